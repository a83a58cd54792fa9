"""The concrete hosts of an ssh config, resolved so that they work without it."""

import glob
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import BadInput
from ..ssh import config
from ..ssh.config import Target
from .inventory import Entry, Inventory, portable, read_text

MAX_FILES = 1000
MAX_HOPS = 16
SPELLING = {"host": "HostName", "user": "User", "key": "IdentityFile", "jump": "ProxyJump"}
NO_SETTING_FOR = ("HostKeyAlias", "CertificateFile", "IdentityAgent", "BindAddress")


def read(path: str | None) -> Inventory:
    """`None` means the files that ssh reads by itself."""
    inventory = Inventory()
    for alias in dict.fromkeys(_aliases(path or os.path.expanduser("~/.ssh/config"))):
        load = partial(_settings, alias, path, inventory.notes)
        inventory.entries.append(Entry(alias, load, SPELLING))
    return inventory


def _aliases(path: str) -> Iterator[str]:
    files = [os.path.realpath(path)]
    for file in files:  # grows as it goes
        lines = re.findall(r"(?im)^[ \t]*(host|include)[ \t=]+([^#\n]*)", read_text(file))
        for keyword, rest in lines:
            words = [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', rest)]
            if keyword.lower() == "host":
                yield from (word for word in words if not re.search("[*?!]", word))
                continue
            for word in words:
                pattern = os.path.join(os.path.expanduser("~/.ssh"), os.path.expanduser(word))
                included = map(os.path.realpath, sorted(glob.glob(pattern)))
                files += [name for name in included if os.path.isfile(name) and name not in files]
        if len(files) > MAX_FILES:
            raise BadInput(f"it includes more than {MAX_FILES} files.", "Narrow its Include.")


def _settings(alias: str, path: str | None, notes: list[str]) -> dict[str, Any]:
    route = [config.resolve(alias, path)]
    while jump := _jump(route[0]):
        route[:0] = [config.resolve(hop, path) for hop in jump.split(",")]
        if len(route) > MAX_HOPS + 1:
            raise BadInput("its ProxyJump loops.", "Give the first jump host `ProxyJump none`.")
    *hops, target = route
    command = route[0].proxy_command
    if hops and command:
        notes.append(f"{alias}: its first jump host's ProxyCommand stays in the ssh config.")
        hops[0] = Target(hops[0].alias, hops[0].alias, hops[0].port, hops[0].user, hops[0].options)
    if lost := sorted({option for stop in route for option in _not_carried(stop)}):
        fix = f"To keep it, build with --host {alias} and not --from."
        notes.append(f"{alias}: {', '.join(lost)} did not carry over. {fix}")
    return {
        "host": target.label,
        "key": _key(target),
        "jump": [{"host": hop.label, "key": _key(hop)} for hop in hops],
        "proxy_command": _proxy_command(target) if not hops else None,
        "known_hosts": _known_hosts(target),
        "ssh_config": path if hops and command else "none" if _misleads(route, path) else None,
    }


def _jump(target: Target) -> str | None:
    """ProxyJump, also in its older form of `ProxyCommand ssh -W %h:%p HOST`."""
    words = [word for word in (target.proxy_command or "").split() if word != "-q"]
    older = re.fullmatch(r"ssh(?:\.exe)? (?:-W %h:%p (\S+)|(\S+) -W %h:%p)", " ".join(words))
    jump = older[1] or older[2] if older else target.jump
    return jump and target.expand(jump)


def _key(target: Target) -> str | None:
    present = [key for key in target.keys if os.path.exists(target.path(key))]
    return next((portable(target.path(key)) for key in [*present, *target.keys]), None)


def _proxy_command(target: Target) -> str | None:
    """The bundle knows the address but not the alias, so those tokens are filled in now."""
    command = target.proxy_command
    return command and re.sub(
        "%.",
        lambda token: target.expand(token[0]) if token[0] in ("%n", "%k") else token[0],
        command,
    )


def _known_hosts(target: Target) -> str | None:
    first = target.known_hosts_files[0] if target.option("userknownhostsfile") else Path(os.devnull)
    usual = first.parts[-2:] == (".ssh", "known_hosts") or first == Path(os.devnull)
    return None if usual else portable(first)


def _not_carried(target: Target) -> Iterator[str]:
    yield from (option for option in NO_SETTING_FOR if target.option(option.lower()))
    if target.says("stricthostkeychecking", True):
        yield "StrictHostKeyChecking"
    if len(target.keys) > 1:
        yield "more than one IdentityFile"


def _misleads(route: list[Target], path: str | None) -> bool:
    """Whether the config, asked again about the resolved addresses, would lead elsewhere."""
    again = [stop if stop.host == stop.alias else config.resolve(stop.host, path) for stop in route]
    rerouted = (again[0].jump or again[0].proxy_command) and not route[0].proxy_command
    return bool(rerouted) or [stop.host for stop in again] != [stop.host for stop in route]
