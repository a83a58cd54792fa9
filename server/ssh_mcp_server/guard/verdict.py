"""The guard's one question: may this command run?"""

from ..errors import Refused
from ..settings import Settings
from . import destructive, dialects, policy, unfold
from . import interactive as interactive_rule
from .model import UNKNOWN, Reading


def check(
    command: str,
    settings: Settings,
    *,
    dialect: str = "posix",
    stdin: bytes | None = None,
    cwd: str | None = None,
    sudo: bool = False,
    interactive: bool = True,
) -> None:
    """Raises Refused unless `command` may run.

    `stdin` is the call's input itself, not a flag, so that a script fed to a shell is checked
    too. `cwd` is the start folder, None for home. With `sudo`, each command in the line counts
    as `sudo COMMAND`. `dialect` is "posix", "powershell" or "raw".
    """
    if dialect != "posix":
        _check_other(command, settings, dialect, stdin, interactive)
        return
    reading = unfold.read(command, stdin, sudo)
    if settings.deny:
        policy.deny(reading, settings.deny)
    destructive.check(reading, cwd, settings.permit)
    for patterns in settings.allow_lists:
        policy.allow(reading, patterns)
    if interactive:
        interactive_rule.check(reading)


def _check_other(
    command: str, settings: Settings, dialect: str, stdin: bytes | None, interactive: bool
) -> None:
    lines = [command]
    if stdin and dialects.runs_its_input(command, dialect):
        lines.append(stdin.decode(errors="replace"))
        Reading().spend(len(lines[-1]))
    for line in lines:
        dialects.check_patterns(line, dialect, settings.deny, settings.allow_lists)
        if dialect == "powershell":
            dialects.check_powershell(line, settings.permit, interactive and not stdin)
    if dialect == "raw":  # there may be a shell behind it after all
        try:
            reading = unfold.read(command)
        except Refused:  # a router's configuration can look endlessly nested
            return
        destructive.check(reading, UNKNOWN.text, settings.permit)
