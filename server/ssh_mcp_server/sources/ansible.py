"""The JSON that `ansible-inventory --list` prints."""

import re
import shlex
from functools import partial
from typing import Any

from ..errors import BadInput
from ..settings import SPECS
from .inventory import Entry, Inventory, Unreachable, array, table

# Each setting's variables, less `ansible_`. As in Ansible, the last one that is set wins.
VARIABLES = {
    "host": ("host", "ssh_host"),
    "port": ("port", "ssh_port"),
    "user": ("user", "ssh_user"),
    "key": ("private_key_file", "ssh_private_key_file"),
    "password": ("password", "ssh_pass", "ssh_password"),
    "private_key": ("private_key", "ssh_private_key"),
    "passphrase": ("private_key_passphrase", "ssh_private_key_passphrase"),
    "sudo_password": ("become_password", "become_pass", "sudo_pass"),
}
ARGUMENTS = ("ssh_args", "ssh_common_args", "ssh_extra_args")
# The options of ssh that decide where a connection goes and as whom.
OPTIONS = {
    "jump": ("-J", "proxyjump"),
    "proxy_command": ("proxycommand",),
    "host": ("hostname",),
    "port": ("-p", "port"),
    "user": ("-l", "user"),
    "key": ("-i", "identityfile"),
    "ssh_config": ("-F",),
}
CONNECTIONS = ("ssh", "smart", "paramiko", "paramiko_ssh", "libssh", "network_cli")


def read(document: dict[str, Any]) -> Inventory:
    hostvars = table(table(document.get("_meta"), "_meta").get("hostvars"), "hostvars")
    names = dict.fromkeys(hostvars)  # a host without variables appears only in its groups
    for title, group in document.items():
        group = {"hosts": group} if isinstance(group, list) else table(group, title)
        if group.get("vars"):
            fix = "Run ansible-inventory --list without --export."
            raise BadInput(f"the group {title} still has its own vars.", fix)
        names.update(dict.fromkeys(map(str, array(group.get("hosts"), f"{title}.hosts"))))
    inventory = Inventory()
    for name in names:
        given = table(hostvars.get(name), name)
        spelling = {
            key: f"ansible_{alias}"
            for key, aliases in VARIABLES.items()
            for alias in aliases
            if f"ansible_{alias}" in given
        }
        inventory.entries.append(Entry(name, partial(_settings, name, given, spelling), spelling))
    return inventory


def _settings(name: str, given: dict[str, Any], spelling: dict[str, str]) -> dict[str, Any]:
    connection = str(_value(given, "ansible_connection") or "ssh").rpartition(".")[2]
    if connection not in CONNECTIONS:
        raise Unreachable(f"its ansible_connection is {connection}, not SSH.")
    found = _options(given)
    for key, variable in spelling.items():
        value = given[variable] if SPECS[key].secret else _value(given, variable)
        if value is not None and not (key == "host" and key in found):
            found[key] = value
    return {"host": name, "shell": "raw" if connection == "network_cli" else None, **found}


def _value(given: dict[str, Any], variable: str) -> object:
    value = given.get(variable)
    if isinstance(value, dict) and "__ansible_unsafe" in value:
        return value["__ansible_unsafe"]
    if isinstance(value, dict) or re.search(r"\{[{%]", str(value)):
        fix = "Write its value out, or name only the other hosts."
        raise BadInput(f"{variable} is a template or a vault, which only Ansible can read.", fix)
    return value


def _options(given: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for variable in (f"ansible_{name}" for name in ARGUMENTS):
        try:
            words = iter(shlex.split(str(_value(given, variable) or "")))
        except ValueError:
            raise BadInput(f"{variable} has an unclosed quote.", "Correct it.") from None
        for word in words:
            if word[:2] not in ("-o", "-J", "-p", "-l", "-i", "-F"):
                continue
            option, value = word[:2], word[2:] or next(words, "")
            if option == "-o":
                option, value, *_ = [*re.split(r"\s*=\s*|\s+", value.strip(), maxsplit=1), ""]
                option = option.lower()
            for key, spellings in OPTIONS.items():
                if option in spellings:
                    found.setdefault(key, None if value.lower() == "none" else value)
    return found
