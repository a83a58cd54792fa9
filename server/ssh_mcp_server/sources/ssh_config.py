"""The concrete hosts of an ssh config, resolved so that they work without it."""

import glob
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import BadInput
from ..settings import Settings
from ..ssh import config, config_file, route
from ..ssh.config import Target
from . import login_options
from .inventory import Entry, Inventory, portable, read_text

MAX_FILES = 1000
SPELLING = {"host": "HostName", "user": "User", "key": "IdentityFile", "jump": "ProxyJump"}

Options = Mapping[str, list[str]]


def read(path: str | None, by_name: bool) -> Inventory:
    """`None` means the files that ssh reads by itself."""
    lines = list(_lines(path or os.path.expanduser("~/.ssh/config")))
    aliases = [word for keyword, words in lines if keyword == "host" for word in words]
    # ssh -G prints every option. We want those that the user wrote and that change something.
    written = {config_file.usual_name(keyword) for keyword, _ in lines}
    with tempfile.TemporaryDirectory() as folder:
        (empty := Path(folder, "config")).touch()
        unchanged = config.resolve("localhost", str(empty)).options
    defaults = {key: unchanged.get(key, []) for key in login_options.KEYWORDS if key in written}
    first_aliases: dict[str, str] = {}

    def load(alias: str) -> dict[str, Any]:
        settings = _settings(alias, path, defaults)
        first = first_aliases.setdefault(repr(settings), alias)
        if settings["user"] == "git" and not by_name:
            raise BadInput("its user is git, so it probably has no shell.", "Name it to build it.")
        if first != alias and not by_name:  # or a command for all hosts would run there twice
            raise BadInput(f"it is another name for {first}.", "Name it to build it.")
        return settings

    concrete = dict.fromkeys(alias for alias in aliases if not re.search("[*?!]", alias))
    return Inventory([Entry(alias, partial(load, alias), SPELLING) for alias in concrete])


def _lines(path: str) -> Iterator[tuple[str, list[str]]]:
    """Each keyword with its words, in this file and in those that it includes."""
    files = [os.path.realpath(path)]
    for file in files:  # grows as it goes
        for keyword, rest in re.findall(r"(?m)^[ \t]*(\w+)[ \t=]+([^#\n]*)", read_text(file)):
            words = [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', rest)]
            yield keyword.lower(), words
            for word in words if keyword.lower() == "include" else ():
                pattern = os.path.join(os.path.expanduser("~/.ssh"), os.path.expanduser(word))
                included = map(os.path.realpath, sorted(glob.glob(pattern)))
                files += [name for name in included if os.path.isfile(name) and name not in files]
        if len(files) > MAX_FILES:
            raise BadInput(f"it includes more than {MAX_FILES} files.", "Narrow its Include.")


def _settings(alias: str, path: str | None, defaults: Options) -> dict[str, Any]:
    stops = route.plan(Settings(alias, host=alias, ssh_config=path))
    *hops, target = [stop.target for stop in stops]
    jump: list[dict[str, Any]] = [
        {"host": hop.label, "key": _key(hop), "options": _options(hop, defaults)} for hop in hops
    ]
    command = stops[0].proxy_command and _without_alias(stops[0].proxy_command, stops[0].target)
    if hops and command:
        jump[0]["options"].append(f"ProxyCommand={command}")
    return {
        "host": f"[{target.host}]" if ":" in target.host else target.host,
        "user": target.user,
        "port": target.port,
        "key": _key(target),
        "jump": jump,
        "proxy_command": None if hops else command,
        "known_hosts": _known_hosts(target),
        "ssh_options": _options(target, defaults),
        "ssh_config": "none" if _misleads(stops, path) else None,
    }


def _key(target: Target) -> str | None:
    present = [key for key in target.keys if os.path.exists(target.path(key))]
    return next((portable(target.path(key)) for key in [*present, *target.keys]), None)


def _known_hosts(target: Target) -> str | None:
    first = target.known_hosts_files[0] if target.option("userknownhostsfile") else Path(os.devnull)
    usual = first.parts[-2:] == (".ssh", "known_hosts") or first == Path(os.devnull)
    return None if usual else portable(first)


def _options(target: Target, defaults: Options) -> list[str]:
    home = os.path.expanduser(f"~{config.local_user()}")  # what ssh -G has put for ~
    options = []
    for keyword, usual in defaults.items():
        values = target.options.get(keyword, usual)
        if values == usual or (keyword == "identityfile" and len(target.keys) < 2):
            continue
        for value in values:
            if usual and value.startswith(f"{usual[0]},"):
                # As it was written, since another machine's ssh has other defaults to add to.
                value = "+" + value.removeprefix(f"{usual[0]},")
            value = re.sub(rf"(?<!\S){re.escape(home)}(?=/)", "~", value)
            options.append(login_options.written(keyword, _without_alias(value, target)))
    return [option for option in options if option]


def _without_alias(text: str, target: Target) -> str:
    """The bundle knows the address but not the alias, so those tokens are filled in now."""
    return re.sub("%.", lambda t: target.expand(t[0]) if t[0] in ("%n", "%k") else t[0], text)


def _misleads(stops: list[route.Stop], path: str | None) -> bool:
    """Whether the config, asked again about the resolved addresses, would lead elsewhere."""
    targets = [stop.target for stop in stops]
    again = [t if t.host == t.alias else config.resolve(t.host, path) for t in targets]
    rerouted = (again[0].jump or again[0].proxy_command) and not stops[0].proxy_command
    return bool(rerouted) or [t.host for t in again] != [t.host for t in targets]
