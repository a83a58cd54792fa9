"""Names what would be lost, limits above all, if one bundle or entry replaced another."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import BadInput, Problem
from ..records import state
from ..settings import Settings, flag, layers, limits, wrapper
from ..settings.paths import is_within
from .contents import Contents


class Setup(NamedTuple):
    """A bundle, with what a client's entry adds to it."""

    built: Contents
    flags: Mapping[str, Any] = {}
    variables: Mapping[str, str] = {}

    def resolve(self) -> Settings:
        """As the client would start it on this machine, with the answers that `setup` saved."""
        name, built_in = self.built.name, self.built.settings
        if self.built.fleet:  # where --host chooses members and is no address
            return layers.resolve(name, built_in, {**self.flags, "host": None}, self.variables)
        return layers.resolve(name, built_in, self.flags, self.variables, state.answers(name))


def refusal(what: str, name: str, losses: Sequence[str]) -> BadInput:
    listed = "".join(f"\n  - {loss}" for loss in losses)
    return BadInput(
        f"{what} is not replaced, because something would be lost:{listed}\n"
        "If you want that, add --replace. To change some settings and keep the rest, give them to "
        f"`ssh-mcp-build --upgrade {name}`."
    )


def losses(old: Setup, new: Setup) -> list[str]:
    if old.built.release > new.built.release:  # then we may not know all of its limits
        return [f"version {old.built.version} would go back to {new.built.version}"]
    after = new.resolve()
    try:
        before = old.resolve()
        found = list(_between(before, after))
        if _is_given_a_host(old, before) and not _is_given_a_host(new, after):
            found.append(f"the host {before.host or 'list'} would be lost, and none is given")
        return found + list(_fleet_losses(old, new, found))
    except Problem as problem:
        return [f"perhaps: the old settings cannot be compared. {problem.cause}"]


def _is_given_a_host(setup: Setup, settings: Settings) -> bool:
    """One that `setup` saved does not count: it comes without the user and port that were given."""
    return bool(setup.built.fleet) or settings.origins.get("host", "setup") != "setup"


def _fleet_losses(old: Setup, new: Setup, known: list[str]) -> Iterator[str]:
    before, after = old.built.fleet or {}, new.built.fleet or {}
    if before and (chosen := old.flags.get("host")) and chosen != new.flags.get("host"):
        yield f"--host {chosen} would no longer choose the fleet's hosts"
    if before:
        for pattern in after.get("add_patterns", ()):
            if pattern not in before["add_patterns"]:
                yield f"--add-pattern {pattern} would be added"
    hosts_by_loss: dict[str, list[str]] = {}
    for name, host in old.built.hosts.items():
        if name in new.built.hosts:
            was = layers.resolve(name, host["settings"])
            for loss in _between(was, layers.resolve(name, new.built.hosts[name]["settings"])):
                hosts_by_loss.setdefault(loss, []).append(name)
    for loss, names in hosts_by_loss.items():
        if loss not in known:
            more = f" and {len(names) - 3} more" if len(names) > 3 else ""
            yield f"on {', '.join(names[:3])}{more}, {loss}"


def _between(old: Settings, new: Settings) -> Iterator[str]:
    for key, value in _dropped(old, new):
        yield f"{flag(key)} {shlex.quote(value)} would be lost"
    for key, added in _added(old, new):
        for value in added:
            yield f"{flag(key)} {shlex.quote(value)} would be added"
    has_free_shell = "command" in old.tools and not (old.allow_lists or old.deny or old.ask)
    if not has_free_shell:
        for group in limits.tools_beyond(new.tools, old.tools):
            yield f"--tools would add {group}{', a full shell' if group == 'command' else ''}"
    if new.offers_terminals and not old.offers_terminals and old.terminal != new.terminal:
        yield "terminals would be turned on"
    if new.forward_agent and not old.forward_agent:
        yield "agent forwarding would be turned on"


def _dropped(old: Settings, new: Settings) -> Iterator[tuple[str, str]]:
    before, after = wrapper.parse(old.wrapper), wrapper.parse(new.wrapper)
    kept_words = f" {shlex.join(before.words)} " in f" {shlex.join(after.words)} "
    if (before.srt and not after.srt) or (before.words and not kept_words):
        yield "wrapper", old.wrapper
    for key, kept in (("deny", new.deny), ("ask", new.ask + new.deny), ("redact", new.redact)):
        yield from ((key, pattern) for pattern in getattr(old, key) if pattern not in kept)
    for folder in old.track:
        if not any(is_within(folder, outer) for outer in new.track):
            yield "track", folder
    if not new.allow_lists:
        yield from (("allow", pattern) for patterns in old.allow_lists for pattern in patterns)
    for root in old.roots:
        if not any(is_within(inner, root) for inner in new.roots):
            yield "root", root
    if old.local_dir and not is_within(new.local_dir or "", old.local_dir):
        yield "local_dir", old.local_dir
    if old.host_key and not new.host_key:
        yield "host_key", old.host_key
    if old.audit_log and not new.audit_log:
        yield "audit_log", old.audit_log


def _added(old: Settings, new: Settings) -> Iterator[tuple[str, Sequence[str]]]:
    for allowed in old.allow_lists if new.allow_lists else ():
        # A command must pass every list, so one that adds nothing is enough.
        extras = [[p for p in patterns if p not in allowed] for patterns in new.allow_lists]
        yield "allow", min(extras, key=len)
    yield "permit", [rule for rule in new.permit if rule not in old.permit]
    if wrapper.parse(old.wrapper).srt and wrapper.parse(new.wrapper).srt:
        writable = new.allow_write or [limits.WORK_FOLDER]
        yield "allow_write", limits.folders_beyond(writable, old.allow_write)
        reachable = limits.with_bare_domains(old.allow_domain)
        yield "allow_domain", limits.domains_beyond(new.allow_domain, reachable)
