"""Groups several hosts' equal results and fits them all into one."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..results.excerpt import Excerpt, share
from ..results.result import Result

NEW_HOST_KEY = re.compile(r"First connection to .*, recorded in (.+?)\.?")
MAX_NEW_HOST_KEYS = 3  # that get a note each


@dataclass(frozen=True)
class Group:
    hosts: dict[str, Result]
    stdout: Excerpt
    stderr: Excerpt
    notes: Excerpt

    @property
    def first(self) -> Result:
        return next(iter(self.hosts.values()))

    @property
    def has_more(self) -> bool:
        """Whether its hosts have kept output that it does not show."""
        streams = (self.stdout, self.stderr)
        is_partial = any(stream.omitted or stream.checksum for stream in streams)
        return is_partial and any(result.kept for result in self.hosts.values())


def remark(text: str) -> Result:
    """A host's result that is only its last line."""
    return Result(Excerpt(), Excerpt(), None, 0, text)


@dataclass(frozen=True)
class Summary:
    results: Mapping[str, Result]
    tool: str  # with `job`, how to go on
    job: str
    unfinished: int = 0

    @property
    def failures(self) -> int:
        return sum(result.is_error for result in self.results.values())

    def as_text(self, max_output: int) -> str:
        def render(groups: list[Group]) -> str:
            closing = [f"[{line}]" for line in (*notes, *self._closing(groups))]
            return "\n".join([*map(_section, groups), *closing])

        results, notes = _with_new_host_keys_counted(self.results)
        groups = _fitted(_grouped(results), render, max_output)
        return str(Excerpt(render(groups)).clipped(max_output))

    def as_data(self, max_output: int) -> dict[str, Any]:
        def data(groups: list[Group]) -> dict[str, Any]:
            optional = {
                "hosts_left_out": len(self.results) - sum(len(group.hosts) for group in groups),
                "job": self.unfinished and self.job,
                "kept": any(group.has_more for group in groups) and self.job,
                "notes": notes,
            }
            return {"results": list(map(_record, groups)), **_present(optional)}

        def render(groups: list[Group]) -> str:
            return json.dumps(data(groups), ensure_ascii=False)

        results, notes = _with_new_host_keys_counted(self.results)
        groups = _fitted(_grouped(results), render, max_output)
        while groups and (size := len(render(groups))) > max_output:
            del groups[len(groups) * max_output // size :]
        return data(groups)

    def _closing(self, groups: list[Group]) -> Iterator[str]:
        how = f'call {self.tool} with job: "{self.job}"'
        if self.failures:
            yield f"an error on {self.failures} of {len(self.results)} hosts"
        if any(group.has_more for group in groups):
            yield f"The rest is kept: {how} and find: PATTERN or line: NUMBER"
        unfinished = f"{self.unfinished} unfinished: {how}"
        if any(result.waiting for result in self.results.values()):
            yield f"{unfinished} and stdin to type to them, or stop: true"
        elif self.unfinished:
            yield f"{unfinished} to wait for them; add stop: true to kill them"


def _with_new_host_keys_counted(
    results: Mapping[str, Result],
) -> tuple[Mapping[str, Result], list[str]]:
    """The results, and one note that stands in for many on first connections."""
    notes = (note for result in results.values() for note in result.notes)
    files = [found[1] for note in notes if (found := NEW_HOST_KEY.fullmatch(note))]
    if len(files) <= MAX_NEW_HOST_KEYS:
        return results, []
    rest = {
        name: replace(result, notes=[n for n in result.notes if not NEW_HOST_KEY.fullmatch(n)])
        for name, result in results.items()
    }
    where = ", ".join(dict.fromkeys(files))
    return rest, [f"First connection to {len(files)} hosts. Their keys are recorded in {where}."]


def _grouped(results: Mapping[str, Result]) -> list[Group]:
    """Failures come first, since the start of a result is never cut.

    An excerpt holds a checksum of what it leaves out, so equal excerpts mean equal outputs.
    """
    alike: dict[tuple[Excerpt, Excerpt, str], dict[str, Result]] = {}
    for name, result in results.items():
        alike.setdefault((result.stdout, result.stderr, _ending(result)), {})[name] = result
    groups = [Group(hosts, *key[:2], _notes(hosts)) for key, hosts in alike.items()]
    return sorted(groups, key=lambda group: (not group.first.is_error, not group.first.exit_code))


def _ending(result: Result) -> str:
    """Without a host's own job id, which would keep equal results apart."""
    if result.is_error:
        return result.ending
    if result.job:
        return "waiting for input" if result.waiting else "still running"
    return f"exit {result.exit_code}" if result.ended_job else result.ending


def _notes(hosts: Mapping[str, Result]) -> Excerpt:
    """Notes such as a new host's fingerprint differ from host to host, and split no group."""
    told: dict[str, list[str]] = {}
    for name, result in hosts.items():
        for note in result.notes:
            told.setdefault(note, []).append(name)
    lines = (
        f"[{note}]" if len(names) == len(hosts) else f"[{', '.join(names)}: {note}]"
        for note, names in told.items()
    )
    return Excerpt("\n".join(lines))


def _fitted(groups: list[Group], render: Callable[[list[Group]], str], most: int) -> list[Group]:
    """Shortens the longest streams until the whole fits, or there is nothing left of them."""
    texts = [text for group in groups for text in (group.stdout, group.stderr, group.notes)]
    room = most
    while True:
        parts = iter(share(texts, room))
        fitted = [
            replace(group, stdout=next(parts), stderr=next(parts), notes=next(parts))
            for group in groups
        ]
        if (size := len(render(fitted))) <= most or not room:
            return fitted
        room = max(room * most // size - most // 100, 0)


def _section(group: Group) -> str:
    names = [name + (f" (job {r.job})" if r.job else "") for name, r in group.hosts.items()]
    stderr = str(group.stderr) and f"[stderr]\n{group.stderr}"
    parts = [f"== {', '.join(names)} ==", str(group.stdout), stderr, str(group.notes)]
    lines = [part.removesuffix("\n") for part in parts if part]
    return "\n".join([*lines, f"[{_ending(group.first)}]"])


def _record(group: Group) -> dict[str, Any]:
    first = group.first
    jobs = {name: result.job for name, result in group.hosts.items() if result.job}
    notes = str(group.notes).splitlines()
    if first.is_error or first.exit_code is None:
        notes.append(_ending(first))
    return {
        "hosts": list(group.hosts),
        "stdout": str(group.stdout),
        "stderr": str(group.stderr),
        "exit_code": first.exit_code,
        "timed_out": first.timed_out,
        "truncated": bool(group.stdout.omitted or group.stderr.omitted),
        "duration_ms": max(result.duration_ms for result in group.hosts.values()),
        **_present({"jobs": jobs, "waiting": first.waiting, "notes": notes}),
    }


def _present(optional: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in optional.items() if value}
