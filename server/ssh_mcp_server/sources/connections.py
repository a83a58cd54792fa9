"""Other SSH MCP servers' JSON: `connections[]`, with their global settings."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

from ..errors import BadInput
from . import binarylane
from .inventory import Entry, Inventory, address, array, table

LISTS = {"allow": "commandWhitelist", "deny": "commandBlacklist"}
KEYS = {
    "host": "host",
    "port": "port",
    "user": "username",
    "key": "privateKeyPath",
    "description": "description",
    "timeout": "timeout",
    "password": "password",
    "passphrase": "passphrase",
    "private_key": "privateKey",
    "sudo_password": "sudoPassword",
    **LISTS,
}
GLOBAL_KEYS = {
    "timeout": "defaultTimeout",
    "idle_timeout": "idleTimeout",
    "max_connections": "maxConnections",
    **LISTS,
}
OTHER_KEYS = ("id", "name", "proxy", "proxyJump")


def read(document: dict[str, Any]) -> Inventory:
    shared = table(document.get("globalSettings"), "globalSettings")
    inventory = Inventory(
        defaults={**_translate(shared, GLOBAL_KEYS), "key": document.get("defaultPrivateKeyPath")},
        spelling={**GLOBAL_KEYS, "key": "defaultPrivateKeyPath"},
    )
    inventory.notes += _unknown("globalSettings", shared, list(GLOBAL_KEYS.values()))
    connections = [
        table(connection, "each connection")
        for connection in array(document.get("connections"), "connections")
    ]
    named = [(_name(connection, n), connection) for n, connection in enumerate(connections, 1)]
    context = (dict(named), inventory)
    for name, connection in named:
        load = partial(_settings, name, connection, *context)
        inventory.entries.append(Entry(name, load, {**KEYS, "jump": "proxy"}))
    _discover(table(document.get("binarylane"), "binarylane"), inventory)
    return inventory


def _name(connection: dict[str, Any], number: int) -> str:
    name = connection.get("id", connection.get("name"))
    if not isinstance(name, str | int):
        raise BadInput(f"connection {number} has no id or name.", "Give it one.")
    return str(name)


def _settings(
    name: str, connection: dict[str, Any], others: Mapping[str, Any], inventory: Inventory
) -> dict[str, Any]:
    if not connection.get("host"):
        raise BadInput("host is missing.", "Add it.")
    inventory.notes += _unknown(name, connection, [*KEYS.values(), *OTHER_KEYS])
    hops = [table(hop, "each proxy") for hop in array(connection.get("proxy"), "proxy")]
    if via := connection.get("proxyJump"):
        if str(via) not in others:
            raise BadInput("proxyJump names no connection.", "Correct it.")
        hops = [others[str(via)]]
    if not all(hop.get("host") for hop in hops):
        raise BadInput("a proxy has no host.", "Add it.")
    if any(hop.get(key) for hop in hops for key in ("password", "passphrase", "privateKey")):
        note = "a proxy's secret is not built in. Give that hop a key file, or use the agent."
        inventory.notes.append(f"{name}: {note}")
    jump = [
        {
            "host": address(hop["host"], hop.get("username"), hop.get("port")),
            "key": hop.get("privateKeyPath") or inventory.defaults["key"],
        }
        for hop in hops
    ]
    return {**_translate(connection, KEYS), "jump": jump}


def _unknown(place: str, given: dict[str, Any], known: list[str]) -> list[str]:
    unknown = sorted(given.keys() - set(known))
    spellings = {key.lower(): key for key in known}
    for key in unknown:
        if meant := spellings.get(key.lower().replace("_", "")):  # it may well hold a limit
            raise BadInput(f"{key} is not known.", f"Did you mean {meant}?")
    return [f"{place}: {', '.join(unknown)} did not carry over."] if unknown else []


def _translate(given: dict[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    found = {key: given[theirs] for key, theirs in keys.items() if given.get(theirs) is not None}
    for key in found.keys() & {"timeout", "idle_timeout"}:
        try:
            found[key] = float(found[key]) / 1000 or None
        except (TypeError, ValueError, OverflowError):
            raise BadInput(f"{keys[key]} must be milliseconds.", "Correct it.") from None
    return found


def _discover(section: dict[str, Any], inventory: Inventory) -> None:
    if section.get("apiToken"):
        note = f"apiToken is not built in. A fleet refreshes with {binarylane.TOKEN}."
        inventory.notes.append(note)
    if section.get("enabled") is not True:
        return
    if not (token := section.get("apiToken") or os.environ.get(binarylane.TOKEN)):
        inventory.notes.append(f"BinaryLane was not asked, as {binarylane.TOKEN} is not set.")
        return
    login = section.get("defaultUsername"), section.get("defaultPrivateKeyPath")
    listed = {entry.name for entry in inventory.entries}
    inventory.entries += [e for e in binarylane.entries(token, *login) if e.name not in listed]
