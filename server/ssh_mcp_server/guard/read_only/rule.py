"""Chooses the read-only rule for a dialect."""

import re

from .. import dialects
from ..model import Reading, shown
from . import posix, powershell
from .usage import NotARead

DEVICE_READ = re.compile(
    r"(?:show|display)(?! +(?:tech|diag)\S* +\S)(?: .*)?|(?:ping|traceroute) .*"
)


def doubt_about(
    command: str, dialect: str, stdin: bytes | None, sudo: bool, terminal: bool
) -> str | None:
    """The first part that is not known to change nothing."""
    Reading().spend(len(command))
    try:
        if terminal:
            raise NotARead("a terminal, to which anything could be typed")
        if dialect == "posix":
            posix.check(command, stdin, sudo)
        elif dialect == "powershell":
            powershell.check(command)
        else:
            _check_device(command + "\n" + (stdin or b"").decode(errors="replace"))
    except NotARead as part:
        return str(part)
    return None


def _check_device(lines: str) -> None:
    commands, rest = dialects.plain_commands(lines, "raw")
    for command in commands:
        if not DEVICE_READ.fullmatch(command):
            raise NotARead(shown(command))
    if rest:
        raise NotARead(shown(rest.strip()))
