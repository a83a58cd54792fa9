"""What a bundle's entry in a client's configuration holds."""

import math
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import BadInput
from ..settings import LONGEST, SPECS, Settings, flags, layers, values, variable
from . import Client
from .contents import Contents
from .paths import LOCAL_PATHS, anchor

Entry = Mapping[str, Any]
# What the agent, Kerberos, the keychain and asking the person need.
DESKTOP_VARIABLES = (
    *("SSH_AUTH_SOCK", "SSH_ASKPASS", "KRB5CCNAME", "BROWSER", "DISPLAY", "WAYLAND_DISPLAY"),
    *("XAUTHORITY", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"),
)
MAX_LISTED_HOSTS = 20
LONGEST_WAIT = 3600  # seconds, where the client can wait and its user has not said how long
TIME_TO_ANSWER = 10  # seconds between our longest wait and the client's limit


def python() -> str:
    """Not a virtual environment's Python, which pipx and uv replace or delete."""
    return getattr(sys, "_base_executable", sys.executable)


def launch_fields(client: Client, copy: Path, words: list[str]) -> dict[str, Any]:
    kind = {"type": "stdio"} if client.typed else {}
    return {**kind, "command": python(), "args": ["-I", "-S", str(copy), *words]}


def variable_fields(client: Client, built: Contents, old: Entry) -> dict[str, Any]:
    """Names, never values, for the clients that pass on only the variables that are listed."""
    if client.lists_variables_in == "env_vars":
        wanted = [*old.get("env_vars", []), *DESKTOP_VARIABLES, *secret_variables(built)]
        return {"env_vars": list(dict.fromkeys(wanted))}
    if client.lists_variables_in == "env":
        # It hides only names that look secret, and passes a listed one as empty if it is unset.
        display = ["XAUTHORITY"] if "XAUTHORITY" in os.environ else []
        wanted = ["SSH_AUTH_SOCK", *display, *secret_variables(built)]
        return {"env": {name: f"${{{name}:-}}" for name in wanted} | old.get("env", {})}
    return {}


def waiting_fields(
    client: Client, settings: Settings, args: list[str], old: Entry
) -> dict[str, Any]:
    """Sets longest_wait and the client's limit to fit each other. What the user chose stays."""
    if not client.time_limit:
        return {}
    field, per_second = client.time_limit
    is_chosen = isinstance(old.get(field), int | float) and old[field] > 0
    limit = old[field] / per_second if is_chosen else LONGEST_WAIT + TIME_TO_ANSWER
    if settings.longest_wait:
        limit = max(limit, settings.wait_limit + TIME_TO_ANSWER)
    elif settings.answer_within < (room := int(limit - TIME_TO_ANSWER)):
        args = [*args, *flags.join({"longest_wait": min(room, LONGEST)})]
    elif not is_chosen:
        limit = settings.answer_within + TIME_TO_ANSWER
    return {"args": args, field: math.ceil(limit * per_second)}


def secret_variables(built: Contents) -> list[str]:
    """For a large fleet, only those that are set now."""
    owners = list(built.hosts) if built.fleet else [built.name]
    names = [variable(name, key) for name in owners for key in SPECS if SPECS[key].secret]
    return [name for name in names if len(owners) <= MAX_LISTED_HOSTS or name in os.environ]


def as_words(client: Client, given: layers.Raw) -> list[str]:
    checked = {key: given[key] for key in layers.read(given) if given.get(key) is not None}
    for key in checked.keys() & LOCAL_PATHS:
        checked[key] = anchor(values.path(checked[key]))
    for word in (words := flags.join(checked)):
        if re.search(client.expands, word):
            raise BadInput(
                f"{word.partition('=')[0]} holds a $, which {client.title} would take for a "
                "variable.",
                "Give it to ssh-mcp-build instead, so that it is built in.",
            )
    return words


def bundle_of(entry: object) -> Path | None:
    return next((Path(word) for word in _arguments(entry) if word.endswith(".pyz")), None)


def flags_of(entry: Entry) -> dict[str, Any]:
    return flags.split(_around_bundle(entry)[1])[0]


def arguments_with(entry: Entry, copy: Path, given: Mapping[str, Any]) -> list[str]:
    """The entry's arguments, with another bundle and other settings."""
    before, after = _around_bundle(entry)
    return [*before, str(copy), *flags.join(given), *flags.split(after)[1]]


def _around_bundle(entry: Entry) -> tuple[list[str], list[str]]:
    words = _arguments(entry)
    place = next((n for n, word in enumerate(words) if word.endswith(".pyz")), len(words))
    return words[:place], words[place + 1 :]


def variables_of(entry: Entry) -> dict[str, str]:
    given = entry.get("env")
    return {name: str(value) for name, value in given.items()} if isinstance(given, dict) else {}


def _arguments(entry: object) -> list[str]:
    words = entry.get("args") if isinstance(entry, dict) else None
    return list(map(str, words)) if isinstance(words, list) else []
