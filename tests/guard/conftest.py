import re
from pathlib import Path

import pytest

from ssh_mcp_server.errors import Refused
from ssh_mcp_server.guard.verdict import check
from ssh_mcp_server.settings import Settings

LIMITS = {"allow", "deny", "ask", "permit", "built_in_allow"}


@pytest.fixture(scope="session")
def verdict():
    """`verdict(command, **settings_and_arguments)` is "runs", "asks" or the refusing rule."""

    def judge(command, settings=None, **call):
        limits = {key: call.pop(key) for key in call.keys() & LIMITS}
        settings = Settings("box", **limits, **(settings or {}))
        try:
            return "asks" if check(command, settings, **call) else "runs"
        except Refused as refusal:
            return refusal.rule

    return judge


@pytest.fixture(scope="session")
def mislabelled(verdict):
    """`mislabelled(table, **settings)` lists the rows of a table that get another verdict."""

    def compare(table, **settings):
        text = (Path(__file__).parent / "tables" / table).read_text(encoding="utf-8")
        _, *sections = re.split(r"(?m)^\[([a-z-]+)\]\n", text)
        rows = [
            (label, line.replace("⏎", "\n"))
            for label, lines in zip(sections[::2], sections[1::2], strict=True)
            for line in lines.splitlines()
        ]
        assert rows
        results = [(line, label, verdict(line, **settings)) for label, line in rows]
        return [f"{line!r}: {got}, not {label}" for line, label, got in results if got != label]

    return compare
