"""--list: what is installed where, and how one name's copies differ."""

from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

from ssh_mcp_server import __version__
from ssh_mcp_server.errors import Problem

from . import installed, summary
from .installed import Installed


class Description(NamedTuple):
    heading: str
    lines: tuple[str, ...]
    facts: tuple[str, ...]  # each a few words, in which copies can be compared


def show(names: list[str], warn: Callable[[str], None]) -> int:
    if not (chosen := installed.named(names, installed.find(warn))):
        print(installed.NONE)
    for _, copies in groupby(chosen, key=lambda item: item.name):
        places: dict[Description, list[str]] = {}
        for item in copies:
            places.setdefault(_describe(item), []).append(item.place)
        common = set.intersection(*(set(described.facts) for described in places))
        for (heading, lines, facts), clients in places.items():
            print("\n  ".join([heading, f"Clients: {', '.join(clients)}", *lines]))
            if own := [fact for fact in facts if fact not in common]:
                print(f"  Differs: {' '.join(own)}")
    return 0


def _describe(item: Installed) -> Description:
    version = f"version {item.built.version if item.built else 'unknown'}"
    try:
        settings = item.settings()
    except Problem as problem:
        heading = f"{item.name}  (settings unusable)  {version}"
        return Description(heading, (f"BROKEN:  {problem}",), ())
    built = item.contents()
    host = built.reaches(settings)
    lines = list(summary.tools_and_limits(built, settings))
    if others := summary.other_settings(settings):
        lines.append(f"Other:   {' '.join(others)}")
    if fault := item.fault():
        lines.append(f"BROKEN:  {fault}")
    elif item.is_old:
        upgrade = f"ssh-mcp-build --upgrade {item.name}"
        lines.append(f"OLD:     This builder is {__version__}. Run: {upgrade}")
    facts = (host, f"--tools {','.join(settings.tools)}", *summary.as_flags(settings), *others)
    return Description(f"{item.name}  {host or '(no host yet)'}  {version}", tuple(lines), facts)
