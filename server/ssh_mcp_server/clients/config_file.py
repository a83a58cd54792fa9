"""Reads and changes the servers' entries in a client's configuration."""

import contextlib
import json
import shutil
import subprocess
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..errors import BadInput, Problem
from ..records import state
from . import CLIENTS, json_text, toml_text

MAX_BYTES = 64 * 2**20


class ConfigFile:
    def __init__(self, client: str, path: Path | None = None) -> None:
        self.client_name, self.client = client, CLIENTS[client]
        self.path = (path or self.client.file()).absolute()
        self.backup = self.path.with_name(f"{self.path.name}.ssh-mcp.bak")
        is_claudes_own = client == "claude-code" and self.path == self.client.file().absolute()
        self._claude = _claude_program() if is_claudes_own else None
        self._read()

    def update(self, name: str, changes: Mapping[str, Any]) -> None:
        """What the user added to the entry, such as variables, stays."""
        key, text, old = self.client.key, self._text, self.servers.get(name)
        with self._understood():
            if self.client.syntax == "toml":
                text = toml_text.put(text, key, name, changes)
            elif old is None:
                text = json_text.put(text, [key, name], changes)
            else:
                for field in (field for field in changes if old.get(field) != changes[field]):
                    text = json_text.put(text, [key, name, field], changes[field])
            self._save(text, name, {**(old or {}), **changes})

    def remove(self, name: str) -> None:
        with self._understood():
            if self.client.syntax == "toml":
                self._save(toml_text.drop(self._text, self.client.key, name), name, None)
            else:
                self._save(json_text.drop(self._text, [self.client.key, name]), name, None)

    def _read(self) -> None:
        with self._understood():
            self._bytes = b""
            with contextlib.suppress(FileNotFoundError), self.path.open("rb") as file:
                self._bytes = file.read(MAX_BYTES + 1)
            if len(self._bytes) > MAX_BYTES:
                raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
            self._text = self._bytes.decode(json.detect_encoding(self._bytes))
            self._others, self.servers = self._split(self._text)

    def _split(self, text: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Everything but the servers, and the servers."""
        syntax, key = self.client.syntax, self.client.key
        data = tomllib.loads(text) if syntax == "toml" else json_text.parse(text, syntax == "jsonc")
        if not isinstance(data, dict) or not isinstance(data.setdefault(key, {}), dict):
            raise ValueError(f"it does not hold a table of servers under {key}")
        return data, data.pop(key)

    def _save(self, text: str, name: str, entry: dict[str, Any] | None) -> None:
        servers = {key: value for key, value in self.servers.items() if key != name}
        if entry:
            servers[name] = entry
        if self._split(text) != (self._others, servers):
            raise ValueError("its layout cannot be edited safely")
        if servers == self.servers:
            return
        if self._bytes:
            if self.backup.is_symlink():  # a cloned project could point it at any file of ours
                self.backup.unlink()
            state.write_atomically(self.backup, self._bytes)
        if self._claude and not (entry or {}).get("env"):  # `env` must stay out of argv
            self._save_through(self._claude, name, entry)
        else:
            mode = self.path.stat().st_mode & 0o777 if self.path.exists() else 0o600
            state.write_atomically(self.path, text.encode(), mode)
        self._read()

    def _save_through(self, claude: str, name: str, entry: dict[str, Any] | None) -> None:
        """A running Claude Code writes to its file too, and its own command knows how to share."""
        steps = [["remove", name]] if name in self.servers else []
        steps += [["add-json", name, json.dumps(entry)]] if entry else []
        for verb, *words in steps:
            argv = [claude, "mcp", verb, "--scope", "user", "--", *words]
            done = subprocess.run(argv, input="", capture_output=True, errors="replace")
            if done.returncode:
                if self._bytes:
                    state.write_atomically(self.path, self._bytes)
                raise Problem(
                    f"`claude mcp {verb}` failed: {done.stderr.strip()}",
                    "Correct that and try again; no entry has changed.",
                )

    @contextlib.contextmanager
    def _understood(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, RecursionError) as error:
            raise BadInput(
                f"{self.path} is left as it is, because it cannot be understood: {error}.",
                "Repair it and try again.",
            ) from None


def _claude_program() -> str | None:
    """Not a batch file, whose arguments cmd.exe would interpret."""
    found = shutil.which("claude")
    return None if not found or found.lower().endswith((".cmd", ".bat")) else found
