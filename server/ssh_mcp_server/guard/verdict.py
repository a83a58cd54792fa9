"""The guard's one question: may this command run?"""

import re

from ..errors import Refused
from ..settings import Settings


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
    """Raises Refused unless `command` may run. `stdin` is the call's input, if it has any."""
    for pattern in settings.deny:
        if re.search(pattern, command):
            raise Refused("deny", f"Refused by rule deny: the command matches {pattern}.")
    for patterns in settings.allow_lists:
        plain = re.fullmatch(r"[\w ./=:,@%+-]*", command)
        if not plain or not any(re.search(pattern, command) for pattern in patterns):
            raise Refused("allow", "Refused by rule allow: the command is not on the list.")
