"""Words what a bundle holds, after a build and for --list."""

import shlex
from collections.abc import Iterable, Iterator

from ssh_mcp_server import __version__
from ssh_mcp_server.clients.contents import Contents
from ssh_mcp_server.fleet import names
from ssh_mcp_server.fleet.limits import LIMITS
from ssh_mcp_server.settings import SPECS, Settings, flag, layers

MAX_NAMES = 5
MAX_HOSTS = 100
SHOWN_ELSEWHERE = ("host", "port", "user", "tool_name", *LIMITS)


def tools_and_limits(built: Contents, settings: Settings) -> Iterator[str]:
    if built.hosts:
        yield f"Hosts:   {names.some(list(built.hosts), MAX_HOSTS)}"
    shell = "" if "command" in settings.tools else " (no shell; add command for one)"
    yield f"Tools:   {', '.join(settings.tools)}{shell}"
    if settings.tool_name != built.name and built.version == __version__:
        yield f"Named:   {settings.tool_name}"
    shared = as_flags(settings)
    yield f"Limits:  {' '.join(shared) or 'none'}"
    hosts_by_limits: dict[str, list[str]] = {}
    for name, host in built.hosts.items():
        own = as_flags(member := layers.resolve(name, host["settings"]))
        if set(member.tools) != set(settings.tools) - {"hosts"}:
            own.append(f"--tools {','.join(member.tools)}")
        if own != shared:
            hosts_by_limits.setdefault(" ".join(own) or "none", []).append(name)
    for limits, hosts in hosts_by_limits.items():
        yield f"         on {names.some(hosts, MAX_NAMES)}: {limits}"


def other_settings(settings: Settings) -> list[str]:
    """Those that differ from the defaults and that no other line shows, as flags."""
    words = []
    for key in (key for key in SPECS if key in settings.origins and key not in SHOWN_ELSEWHERE):
        value = getattr(settings, key)
        is_set_by_install = key == "longest_wait" and settings.origins[key] == "flag"
        if value == getattr(Settings, key) or is_set_by_install:
            continue
        if key == "jump":
            value = ",".join(hop.host for hop in value)
        for item in value if isinstance(value, tuple) else [value]:
            words.append(flag(key) if item is True else f"{flag(key)} {shlex.quote(str(item))}")
    return words


def as_flags(settings: Settings) -> list[str]:
    """The limits, as the flags that would set them."""
    given: dict[str, Iterable[str | None]] = {
        "wrapper": [settings.wrapper] if settings.wrapper != "none" else [],
        "allow_write": settings.allow_write,
        "allow_domain": settings.allow_domain,
        "allow": settings.built_in_allow + settings.allow,
        "deny": settings.deny,
        "ask": settings.ask,
        "redact": settings.redact,
        "track": settings.track,
        "root": settings.roots,
        "local_dir": [settings.local_dir],
        "audit_log": [settings.audit_log],
        "permit": settings.permit,
    }
    words = [f"{flag(key)} {shlex.quote(item)}" for key in given for item in given[key] if item]
    if settings.terminal is not None:
        words.append("--terminal" if settings.terminal else "--no-terminal")
    if settings.forward_agent:
        words.append("--forward-agent")
    return words
