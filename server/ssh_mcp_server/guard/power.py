"""Recognises commands that restart the host or turn it off. A wrong answer costs only time."""

import re
from enum import Enum, auto

from ..errors import Refused
from . import unfold
from .model import Command

CLUE = re.compile(r"(?i)reboot|shutdown|poweroff|halt|kexec|init [06]|reload|(start|stop)-computer")
WITHOUT_A_SHELL = re.compile(
    r"(?im)(?:^|;) *(?:/?system )?(?:(reboot|reload *$|restart-computer|shutdown\b.* [/-]r\b)"
    r"|poweroff|stop-computer|shutdown\b.* [/-]s\b)"
)


class Outage(Enum):
    RESTART = auto()
    HALT = auto()


BY_WORD = {
    **dict.fromkeys(["reboot", "kexec", "soft-reboot", "6"], Outage.RESTART),
    **dict.fromkeys(["poweroff", "halt", "0"], Outage.HALT),
}


def outage_from(command: str, dialect: str) -> Outage | None:
    if not CLUE.search(command):
        return None
    if dialect != "posix":
        found = WITHOUT_A_SHELL.search(command)
        return found and (Outage.RESTART if found[1] else Outage.HALT)
    try:
        commands = unfold.read(command).commands
    except Refused:  # too large to read
        return None
    return next(filter(None, (_outage_from(one) for one in commands if not one.remote)), None)


def _outage_from(command: Command) -> Outage | None:
    words = [word for word in command.args if not word.startswith("-")]
    if {"--help", "--dry-run", "-c", "-k", "-w"} & set(command.args):
        return None
    if command.name in ("systemctl", "init", "telinit"):
        return BY_WORD.get(words[0]) if words else None
    if command.name == "shutdown" and words[:1] in (["now"], ["+0"], ["0"]):
        return Outage.RESTART if {"-r", "--reboot"} & set(command.args) else Outage.HALT
    return BY_WORD[command.name] if command.name in ("reboot", "poweroff", "halt") else None
