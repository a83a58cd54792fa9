"""Our own inventory: `[defaults]` and `[hosts.NAME]`, keyed by setting name."""

import tomllib
from functools import partial
from typing import Any

from ..errors import BadInput
from .inventory import Entry, Inventory, table


def read(text: str) -> Inventory:
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        fix = "Correct it. A Windows path or a pattern goes in single quotes."
        raise BadInput(f"it is not valid TOML ({error}).", fix) from None
    if unknown := sorted(document.keys() - {"defaults", "hosts"}):
        raise BadInput(f"{unknown[0]} is not known.", "Use [defaults] and [hosts.NAME].")
    hosts = table(document.get("hosts"), "hosts")
    entries = [Entry(name, partial(_settings, keys)) for name, keys in hosts.items()]
    return Inventory(entries, _settings(table(document.get("defaults"), "defaults")))


def _settings(keys: object) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in table(keys, "it").items():
        if isinstance(value, dict):
            fix = "Put a host name that has dots in quotes, and a hop's table in a list."
            raise BadInput(f"{key} is a table.", fix)
        setting = key.lower().replace("-", "_")
        if found.setdefault(setting, value) != value:
            raise BadInput(f"{setting} is set twice.", "Keep one.")
    return found
