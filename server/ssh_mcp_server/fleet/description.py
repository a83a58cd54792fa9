"""Tells the model a fleet's hosts and the limits of each. Hosts that are alike share a line."""

from ..sandbox.description import describe_sandbox
from ..settings import Settings, wrapper
from . import names
from .roster import Roster

MAX_LISTING = 4000  # characters
MAX_NAMES = 100  # in one line
MAX_GROUPS = 20
SHELLS = {"powershell": "PowerShell.", "raw": "No shell.", "cli": "A device's own command line."}


def of_fleet(roster: Roster, members: list[Settings]) -> str:
    fleet = roster.settings
    any_terminals = any(member.offers_terminals for member in members)
    traits = {member.name: _traits(member, fleet, any_terminals) for member in members}
    shared: list[str] = []
    if len(roster.members) == len(members) > 1:
        first = traits[members[0].name]
        shared = [trait for trait in first if all(trait in own for own in traits.values())]
    alike: dict[str, list[str]] = {}
    for name, own in traits.items():
        alike.setdefault(" ".join(t for t in own if t not in shared), []).append(name)

    about = f" ({fleet.description.removesuffix('.')})" if fleet.description else ""
    lines = [f"The hosts of {fleet.name}{about}:"]
    unlisted, room = dict.fromkeys(roster.members), MAX_LISTING
    for told, hosts in alike.items():
        line = names.some(hosts, MAX_NAMES) + (f": {told}" if told else "")
        if (room := room - len(line)) < 0:
            break
        lines.append(line)
        for name in hosts:
            del unlisted[name]
    if unlisted:
        lines.append(f"{names.some(list(unlisted), MAX_NAMES)}: not described here.")
    if shared:
        lines.append(f"On all of them: {' '.join(shared)}")
    groups = [
        f"{title} ({names.some(hosts, 5)})"
        for title in roster.groups[:MAX_GROUPS]
        if (hosts := roster.group(title))
    ]
    if groups:
        lines.append(f"Groups: {', '.join(groups + roster.groups[MAX_GROUPS:MAX_NAMES])}")
    return "\n".join(lines if roster.members else [*lines, "none yet"])


def _traits(host: Settings, fleet: Settings, any_terminals: bool) -> list[str]:
    traits = []
    if host.description:
        traits.append(f"{host.description.removesuffix('.')}.")
    if host.shell in SHELLS:
        traits.append(SHELLS[host.shell])
    if (wrapped := wrapper.parse(host.wrapper)).wraps:
        traits.append(f"Runs under `{host.wrapper[:100]}`.")
    if wrapped.srt:
        traits.append(describe_sandbox(host))
    if set(fleet.tools) - {"hosts"} != set(host.tools):
        traits.append(f"Only these tools: {', '.join(host.tools) or 'none'}.")
    if host.roots:
        traits.append(f"File tools stay in {host.roots[-1]}.")
    if any_terminals and not host.offers_terminals:
        traits.append("No terminal.")
    if host.allow_lists or host.deny or host.ask or host.redact:
        from ..guard import verdict  # most fleets do not need it before their first call

        traits += verdict.describe_limits(host).splitlines()
    return traits
