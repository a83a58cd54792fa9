"""The AI clients that a bundle can install itself in, and where each keeps its servers."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import platformdirs


class TimeLimit(NamedTuple):
    """The field of an entry that says how long the client waits for a call."""

    field: str
    per_second: int


@dataclass(frozen=True)
class Client:
    title: str
    file: Callable[[], Path]  # the user's own, so that a server works in every project
    key: str = "mcpServers"
    syntax: str = "json"  # or "jsonc" (comments allowed) or "toml"
    typed: bool = False  # entries say `"type": "stdio"`
    project_file: str = ""  # where a project usually keeps servers of its own
    runs_in_a_shell: bool = False  # so it has the variables that the user exports
    lists_variables_in: str = ""  # the entry's field, if it hides variables that are not listed
    expands: str = r"\$\{"  # what it would replace in an argument
    time_limit: TimeLimit | None = None


def _app_folder(name: str) -> Path:
    return platformdirs.user_config_path(name, appauthor=False, roaming=True)


def _home_or(variable: str, *inside_home: str) -> Path:
    return Path(os.environ.get(variable) or Path.home().joinpath(*inside_home))


def _claude_desktop() -> Path:
    folders = []
    if local := os.environ.get("LOCALAPPDATA"):  # the Store's build sees a private AppData
        folders = sorted(Path(local).glob("Packages/Claude_*/LocalCache/Roaming/Claude"))
    return (folders[0] if folders else _app_folder("Claude")) / "claude_desktop_config.json"


CLIENTS = {
    "claude-desktop": Client("Claude Desktop", _claude_desktop),
    "claude-code": Client(
        "Claude Code",
        lambda: _home_or("CLAUDE_CONFIG_DIR") / ".claude.json",
        typed=True,
        project_file=".mcp.json",
        runs_in_a_shell=True,
        time_limit=TimeLimit("timeout", 1000),  # which also lifts its limit on a silent call
    ),
    "codex": Client(
        "Codex",
        lambda: _home_or("CODEX_HOME", ".codex") / "config.toml",
        key="mcp_servers",
        syntax="toml",
        project_file=".codex/config.toml",
        runs_in_a_shell=True,
        lists_variables_in="env_vars",
        time_limit=TimeLimit("tool_timeout_sec", 1),
    ),
    "gemini": Client(
        "Gemini CLI",
        lambda: _home_or("GEMINI_CLI_HOME") / ".gemini/settings.json",
        syntax="jsonc",
        project_file=".gemini/settings.json",
        runs_in_a_shell=True,
        lists_variables_in="env",
        expands=r"\$[{\w]",
        time_limit=TimeLimit("timeout", 1000),
    ),
    "vscode": Client(
        "VS Code",
        lambda: _app_folder("Code") / "User/mcp.json",
        key="servers",
        syntax="jsonc",
        typed=True,
        project_file=".vscode/mcp.json",
    ),
    "cursor": Client(
        "Cursor",
        lambda: Path.home() / ".cursor/mcp.json",
        syntax="jsonc",
        project_file=".cursor/mcp.json",
    ),
}
