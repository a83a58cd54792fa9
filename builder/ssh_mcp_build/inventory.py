"""Plans the bundles that `--from` and `--fleet` ask for. Nothing is written here."""

from dataclasses import dataclass
from typing import Any

from ssh_mcp_server.clients.contents import Contents
from ssh_mcp_server.errors import BadInput
from ssh_mcp_server.fleet import addresses, limits, roster
from ssh_mcp_server.fleet.gather import Gathered, blaming, gather
from ssh_mcp_server.fleet.names import refuse_collisions
from ssh_mcp_server.settings import TOOL_GROUPS, Settings, flag, layers, validate
from ssh_mcp_server.settings.values import NAME
from ssh_mcp_server.sources import locate

EXAMPLE = """\
# ssh-mcp-build --from hosts.toml              one bundle for each host
# ssh-mcp-build --from hosts.toml --fleet lab  one bundle for all of them
#
# The keys are the settings' names. A host's own key replaces the default.
# Secrets never go here: set MCP_WEB1_PASSWORD and its like where the bundle runs.

[defaults]
user = "deploy"
key = '~/.ssh/id_ed25519'  # single quotes keep backslashes as they are
timeout = 600

[hosts.web1]
host = "web1.example.com"
description = "The public web server"
wrapper = "nice -n 10"

[hosts.db1]
host = "postgres@db1.example.com:2222"
jump = [{ host = "ops@gate.example.com", key = '~/.ssh/gate' }]
allow = ['^systemctl status\\b', '^df\\b']

[hosts.kali]
host = "kali@kali.example.com"
wrapper = "srt"
"""


@dataclass(frozen=True)
class Plan:
    bundles: list[Contents]
    notes: list[str]


def plan(
    names: list[str],
    sources: list[str],
    flags: dict[str, Any],
    fleet: str | None,
    add_patterns: list[str],
) -> Plan:
    flags = layers.as_json(flags)
    located = list(dict.fromkeys(map(locate, sources)))
    if fleet is not None:
        return _plan_fleet(fleet, names, located, flags, add_patterns)
    if add_patterns:
        raise BadInput("--add-pattern is for fleets.", "Add --fleet NAME.")
    found = gather(located, names, flags)
    _require_hosts(found, located)
    if len(found.hosts) > 1:
        _refuse_flags(flags, "host", "host_key", "tool_name")
    tools: dict[str, str] = {}
    for name, host in found.hosts.items():
        if "hosts" in host["settings"].get("tools", ()):
            raise BadInput(f"{name} is given the hosts tool, which is for fleets.", "Add --fleet.")
        tool = host["settings"].get("tool_name", name)
        if tools.setdefault(tool, name) != name:
            raise BadInput(f"{tools[tool]} and {name} share the tool name {tool}.", "Change one.")
    bundles = [Contents(n, h["settings"], source=h["source"]) for n, h in found.hosts.items()]
    return Plan(bundles, found.notes)


def _plan_fleet(
    name: str, names: list[str], located: list[str], flags: dict[str, Any], patterns: list[str]
) -> Plan:
    if not all(map(NAME.fullmatch, [name] if located else [name, *names])):
        raise BadInput("A name must be 1 to 64 letters, digits, - or _.", "Choose another.")
    _refuse_flags(flags, "host", "host_key")
    shared = roster.for_members(flags)
    found = gather(located, names, shared) if located else Gathered()
    if not located:  # each name is an address or an alias where the bundle runs
        found.hosts = {n: {"settings": {**shared, "host": n}, "source": "build"} for n in names}
    if not patterns:
        _require_hosts(found, located)
    refuse_collisions([name, *found.hosts])
    offered = {*flags.get("tools", ()), *found.defaults.get("tools", ())} & {"hosts"}
    if patterns and not offered:
        raise BadInput("--add-pattern needs the tool that adds hosts.", "Add --tools hosts.")

    with blaming(f"The defaults of {name}"):
        defaults = limits.with_flags(roster.for_members(found.defaults), shared)
        validate.check(layers.resolve(name, defaults))
    for key in ("host", "host_key"):
        defaults.pop(key, None)
    for member, host in found.hosts.items():
        if "host" not in host["settings"]:
            raise BadInput(f"{host['source']}, host {member}: host is missing.", "Add it.")
    for settings in [defaults, *(host["settings"] for host in found.hosts.values())]:
        offered.update(roster.for_members(settings).get("tools", Settings.tools))

    own = {
        **defaults,
        **{key: flags[key] for key in roster.FLEETS_OWN if key in flags},
        "tools": [group for group in TOOL_GROUPS if group in offered],
    }
    record = {
        "hosts": found.hosts,
        "defaults": defaults,
        "add_patterns": list(map(addresses.checked, patterns)),
        "refresh": {"located": located, "wanted": names, "flags": shared},
    }
    return Plan([Contents(name, own, record, source=", ".join(located) or "build")], found.notes)


def _require_hosts(found: Gathered, located: list[str]) -> None:
    if not found.hosts:
        cause = f"There are no hosts in {', '.join(located) or 'the fleet'}."
        raise BadInput(" ".join([cause, *found.notes[:3]]), "Give --from a source that has some.")


def _refuse_flags(flags: dict[str, Any], *keys: str) -> None:
    for key in keys:
        if key in flags:
            raise BadInput(f"{flag(key)} fits one host, not several.", "Set it in the source.")
