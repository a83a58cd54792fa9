"""Runs the command that a narrow tool puts together, and follows it if it takes long."""

import functools
import re
import shlex
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import BadInput
from ..jobs import powershell
from ..person import Caller
from ..runner import Runner
from ..runner.call import Call
from ..settings.values import is_valid_text
from .base import Arguments, Definition, Reply, Tool

MAX_LINE = 100_000  # bytes
TEXT = {"type": "string"}
JOB = {
    "job": {"type": "string", "description": "Only to wait for an unfinished call"},
    "stop": {"type": "boolean", "description": "End that job"},
}
KEPT_OUTPUT = {
    "find": {"type": "string", "description": "With job: search its output"},
    "line": {"type": "integer", "description": "With job: its output from this line"},
}


@dataclass
class Draft:
    """A command that is being put together."""

    call: Call
    arguments: Arguments
    folder: str | None = None
    paths: list[str] = field(default_factory=list)  # further texts for `ask` patterns
    reason_to_ask: str | None = None

    def word(self, key: str, form: str, example: str) -> str:
        """No form starts with a dash, so no argument can pass for an option."""
        value: str = self.arguments[key].strip()
        if len(value) > 255 or not re.fullmatch(form, value, re.ASCII):
            raise BadInput(f"{value[:80]!r} is not a valid {key}.", f"Give one such as {example}.")
        return value

    def judge(self, *words: str, interactive: bool = False) -> None:
        """The guard sees the command as a user would write it, without the options that we add."""
        from ..guard import verdict  # not needed before the handshake

        self.call.entry["command"] = line = shlex.join(words)
        if not is_valid_text(line) or len(line.encode()) > MAX_LINE:
            raise BadInput("The command is too long, or holds a NUL or invalid text.")
        settings = replace(self.call.settings, terminal=False)  # so that no hint offers one
        only_reads = verdict.asks_about_changes(settings) and verdict.is_known_read(line, "posix")
        self.reason_to_ask = verdict.check(
            line, settings, interactive=interactive, read_only=only_reads
        )

    async def dialect(self) -> str:
        await self.call.connect()  # the first login tells it
        return self.call.runner.dialect

    async def line(self, words: Sequence[str]) -> str:
        if await self.dialect() != "powershell":
            return shlex.join(words)
        if any('"' in word or word.endswith("\\") for word in words):
            raise BadInput(
                "PowerShell would garble a double quote or a last backslash.", "Use single quotes."
            )
        return " ".join([words[0], *map(powershell.quote, words[1:])])


Compose = Callable[[Draft], Awaitable[str]]  # gives the command line


def line_count() -> dict[str, Any]:
    return {"lines": {"type": "integer", "minimum": 1, "description": "Default 100"}}


def tool(definition: Definition, compose: Compose) -> Tool:
    definition = replace(definition, parameters={**definition.parameters, **JOB, **KEPT_OUTPUT})
    return Tool(definition, functools.partial(run, definition.verb, compose))


async def run(
    verb: str, compose: Compose, runner: Runner, arguments: Arguments, caller: Caller
) -> Reply:
    job, stop = arguments.get("job", "").strip(), arguments.get("stop", False)
    find, line = arguments.get("find") or None, arguments.get("line") or None
    async with runner.call(verb, job, caller) as call:
        call.only_jobs_of(verb)
        if not job and (stop or find or line):
            raise BadInput("stop, find and line need a job id.", "Give one, or leave them out.")
        if job and (find or line) and not stop:
            result = await call.search(job, find, line)
        elif job:
            result = await call.follow(job, stop=stop)
        else:
            draft = Draft(call, arguments)
            command = await compose(draft)
            call.entry.update(command=command, cwd=draft.folder)
            await call.confirm(
                draft.paths, command, folder=draft.folder, reason=draft.reason_to_ask
            )
            result = await call.start(runner.request(command, draft.folder))
    return Reply.of(result, runner.settings)
