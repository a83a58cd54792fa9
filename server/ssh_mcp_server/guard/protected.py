"""A bundle that withholds a shell also withholds the private keys that would give one.

A file tool knows where its path leads. Of a command we know only the text, so there this stops
the usual ways of printing a key, and not a caller who sets out to get one.
"""

import fnmatch
import posixpath
import re

from ..errors import Refused
from ..settings import Settings
from . import dialects
from .model import Reading, refusal, shown

PRIVATE_KEY = re.compile(
    r"/\.ssh(?:$|/(?!(?:.*\.pub|config(?:\.d(?:/.*)?)?|(?:known_hosts|authorized_keys)[^/]*)$))"
    r"|/ssh_host_\w+_key$"
)
HOST_KEYS = [f"/etc/ssh/ssh_host_{kind}_key" for kind in ("rsa", "ecdsa", "ed25519")]
HOLDS_KEY = "where a private key is kept"
PRINTS_FILES = re.compile(
    r"(?:z|bz|xz|zstd)?(?:cat|less|more|[ef]?grep)|tac|head|tail|nl|cut|paste|rev|fold|fmt|sort"
    r"|uniq|sed|[gmn]?awk|rg|diff|od|xxd|hexdump|strings|base(?:32|64)|gzip|xz|jq|openssl|dd"
    r"|get-content|gc|select-string|sls|format-hex"
)


def no_free_shell(settings: Settings) -> bool:
    """The read tool is none: it changes nothing."""
    return bool(settings.allow_lists) or "command" not in settings.tools


def withheld(given: str, what: str) -> Refused:
    cause = f"{shown(given)} is {what}, which could give a shell that this bundle withholds"
    return refusal("protected", cause, "Ask the user to do it.")


def check_path(given: str, path: str) -> None:
    if PRIVATE_KEY.search(path):
        raise withheld(given, HOLDS_KEY)


def check(reading: Reading, cwd: str | None) -> None:
    commands = reading.commands
    moves = [command.args[-1] for command in commands if command.name == "cd" and command.args]
    folders = {cwd or "~", *(posixpath.join(cwd or "~", move) for move in moves[:20])}
    printers = [command for command in commands if PRINTS_FILES.fullmatch(command.name)]
    words = [word for command in printers for word in command.words[1:]]
    # What a loop, find or xargs hands to such a program may be any path that the line names.
    if any(word.computed for word in words):
        words += [word for command in commands for word in command.words + command.assignments]
        words += [item for loop in reading.loops for item in loop.items]
    paths = [word.text.removeprefix("if=") for word in words if not word.text.startswith("-")]
    paths += [command.input.path for command in commands if command.input and command.input.path]
    for given in dict.fromkeys(paths):
        for folder in folders:
            path = posixpath.normpath(posixpath.join("" if given[:1] == "~" else folder, given))
            check_path(given, path)
            if path.startswith("/etc/ssh/") and fnmatch.filter(HOST_KEYS, path[:100]):
                raise withheld(given, HOLDS_KEY)


def check_powershell(line: str) -> None:
    for piece in dialects.PIECE.findall(line):
        name, *words = piece.lower().split() or [""]
        if name == "type" or PRINTS_FILES.fullmatch(name):
            for word in words:
                check_path(word, "/" + word.strip("'\"").replace("\\", "/"))
