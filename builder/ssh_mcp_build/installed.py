"""Finds the bundles that `install` has put into clients, whatever their version."""

import json
import shutil
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ssh_mcp_server.clients import CLIENTS, contents, copies, entries
from ssh_mcp_server.clients.config_file import ConfigFile
from ssh_mcp_server.clients.contents import Contents
from ssh_mcp_server.clients.loosening import Setup
from ssh_mcp_server.errors import BadInput, Problem
from ssh_mcp_server.fleet.names import some
from ssh_mcp_server.settings import Settings, validate
from ssh_mcp_templates.start import this_platform

from .summary import MAX_NAMES

NONE = "No bundle is installed. Claude Desktop lists its own under Settings > Extensions."


@dataclass(frozen=True)
class Installed:
    client: str
    copy: Path
    built: Contents | None  # None if the copy is missing or damaged
    config: Path | None  # None for a file that 0.1.0 was given with --config and did not record
    key: str | None = None  # None if the file has no entry for the copy, or cannot be read
    entry: entries.Entry | None = None
    is_config_readable: bool = True

    @property
    def name(self) -> str:
        return self.copy.stem

    @property
    def place(self) -> str:
        if self.config == CLIENTS[self.client].file().absolute():
            return self.client
        return f"{self.client} ({self.config or 'a file that was named with --config'})"

    @property
    def is_old(self) -> bool:
        return bool(self.built and self.built.release < Contents(self.name, {}).release)

    @property
    def flags(self) -> dict[str, Any]:
        return entries.flags_of(self.entry or {})

    @property
    def variables(self) -> dict[str, str]:
        return entries.variables_of(self.entry or {})

    @property
    def own_flags(self) -> dict[str, Any]:
        """Less longest_wait, which `install` sets to suit this one client."""
        return {key: value for key, value in self.flags.items() if key != "longest_wait"}

    @property
    def own_variables(self) -> dict[str, str]:
        """Less those that only pass on a variable of the client's."""
        return {name: value for name, value in self.variables.items() if value[:2] != "${"}

    @property
    def has_lost_its_python(self) -> bool:
        return bool(self.entry and not shutil.which(str(self.entry.get("command"))))

    @property
    def platform(self) -> str:
        """That of the entry's Python, which may be for another processor than the builder's."""
        carried = list(self.built.layers) if self.built else []
        # 0.1.0's copies carry several.
        is_known = len(carried) == 1 and not self.has_lost_its_python
        return carried[0] if is_known else this_platform()

    def contents(self) -> Contents:
        if not self.built:
            fix = "Build it again with the limits that it had, and install it with --replace."
            raise Problem(f"{self.copy} is missing or damaged.", fix)
        return self.built

    def setup(self) -> Setup:
        return Setup(self.contents(), self.flags, self.variables)

    def settings(self) -> Settings:
        """Those in force when the client starts it. Raises if this version would not start."""
        settings = self.setup().resolve()
        validate.check(settings)
        return settings

    def fault(self) -> str:
        """Why it cannot start although its settings are good, and what to do. Empty if it can."""
        upgrade = f"Run: ssh-mcp-build --upgrade {self.name}"
        if not self.is_config_readable:
            return f"{self.config} cannot be read. Repair that file."
        if self.config and not self.entry:
            return f"{self.config} has no entry for it. Install it again, or use --uninstall."
        if self.entry and self.has_lost_its_python:
            return f"Its Python, {self.entry.get('command')}, is gone. {upgrade}"
        if self.built and self.built.version != "0.1.0":  # whose copies hold their own libraries
            for layer in set().union(*self.built.layers.values()):
                if not zipfile.is_zipfile(copies.layer_file(self.copy, layer)):
                    return f"Some of its libraries are missing or damaged. {upgrade}"
        return ""


def find(warn: Callable[[str], None]) -> list[Installed]:
    all_copies = copies.find()
    configs = _configs(all_copies)
    found, unreadable = [], set()
    for client, path in configs.values():
        try:
            servers = ConfigFile(client, path).servers
        except (Problem, OSError) as error:
            warn(f"Warning: {error}")
            unreadable.add(path)
            continue
        for key, entry in servers.items():
            if (pyz := entries.bundle_of(entry)) and copies.client_of(pyz):
                if not pyz.exists():  # Store Python keeps it elsewhere than it says
                    pyz = next((c for c in all_copies if c.parts[-2:] == pyz.parts[-2:]), pyz)
                found.append(Installed(client, pyz, contents.read(pyz), path, key, entry))
    for pyz in set(all_copies) - {item.copy for item in found}:
        _, config = configs.get(pyz.parent.name, (None, None))
        client, is_readable = str(copies.client_of(pyz)), config not in unreadable
        found.append(
            Installed(client, pyz, contents.read(pyz), config, is_config_readable=is_readable)
        )
    return sorted(found, key=lambda item: (item.name, item.place))


def named(names: list[str], found: list[Installed]) -> list[Installed]:
    """All of them if there are no names."""
    known = list(dict.fromkeys(item.name for item in found))
    if unknown := [name for name in names if name not in known]:
        raise BadInput(
            f"No bundle named {unknown[0]} is installed.",
            f"These are: {some(known, MAX_NAMES)}." if known else "Nor is any other.",
        )
    return [item for item in found if item.name in names or not names]


def distinct(found: list[Installed]) -> list[Installed]:
    """One of each set of copies that have the same settings and are equally healthy."""
    kinds: dict[str, Installed] = {}
    for item in found:
        built = item.built and (item.built.version, item.built.settings, item.built.fleet)
        try:
            traits = [item.name, built, item.own_flags, item.own_variables, item.fault()]
        except BadInput:  # its entry is mistyped, as `settings` will say
            traits = [item.name, item.place]
        kinds.setdefault(json.dumps(traits, sort_keys=True), item)
    return list(kinds.values())


def _configs(all_copies: list[Path]) -> dict[str, tuple[str, Path]]:
    """The files to look in, by the name of their folder of copies."""
    files = [(name, client.file().absolute()) for name, client in CLIENTS.items()]
    for pyz in all_copies:
        client = str(copies.client_of(pyz))
        # Version 0.1.0 kept only a digest of the file's path, so try the project that we are in.
        projects = [Path.cwd(), *Path.cwd().parents]
        guesses = [folder / CLIENTS[client].project_file for folder in projects]
        if noted := copies.noted_config(pyz):
            files.append((client, noted))
        else:
            fitting = (f for f in guesses if copies.folder_name(client, f) == pyz.parent.name)
            files += [(client, file) for file in fitting]
    return {copies.folder_name(client, file): (client, file) for client, file in reversed(files)}
