"""Gets a script of ours to `sh` on a POSIX host, whatever the login shell is."""

import functools
import re
from importlib import resources
from shlex import quote

from ..errors import NotStarted
from ..remote.text import plain

# The script travels on stdin, so the login shell parses none of it and no size limit applies.
# It is a line that starts with `#`, which any other shell that gets hold of stdin would ignore.
EXEC_REQUEST = (
    "exec sh -c 'while IFS= read -r _l; do"
    ' case $_l in "#"*) _n=${IFS#??}; eval "${_l#?}"; exit;; esac; done\''
)
STRAY_SHELL = "ssh-mcp-stray-shell"
# The empty lines are for a login file that asks a question.
_BEFORE = '\n\n\n\nexec echo ssh-mcp-"stray"-shell\n'

# What a host says in place of starting our script, the cause, and the fix.
REFUSALS = {
    r"(?i)password (has )?expired|password change required|required to change your password": (
        "The account's password has expired, so the host runs no command.",
        "Log in once with ssh and choose a new password.",
    ),
    r'(?i)please log ?in as the user "?([\w.-]+)': (
        "This account is closed to logins, and the host asks for the user {}.",
        "Set user to {}.",
    ),
    r"(?i)account is currently not available|account has expired": (
        "The account has expired, or its shell is nologin.",
        "Use another account, or give this one a shell.",
    ),
    r"(?i)sftp connections only": (
        "This account allows only SFTP.",
        "Use the file tools, or another account.",
    ),
    STRAY_SHELL: (
        "A login file on the host starts another shell before any command can run, as `exec zsh`"
        " at the top of ~/.bashrc does.",
        "Put that line below a test for interactive shells: `case $- in *i*) exec zsh;; esac`.",
    ),
}


@functools.cache
def load(name: str, package: str | None) -> str:
    """A script without comments and indentation, since the host reads it a byte at a time."""
    text = resources.files(package or "").joinpath(name).read_text(encoding="utf-8")
    return re.sub(r"(?m)^ *(#.*\n|\n)?| # .*", "", text)


def assign(**variables: object) -> str:
    """None, False and 0 become empty."""
    return "".join(f"{name}={quote(str(value or ''))}\n" for name, value in variables.items())


def as_input(script: str, encoding: str = "utf-8") -> bytes:
    """What EXEC_REQUEST waits for. What follows is the script's own stdin."""
    line = quote(script).replace("\n", "'\"$_n\"'")
    return f"{_BEFORE}#eval {line}\n".encode(encoding, "surrogateescape")


def why_no_shell(said: bytes) -> NotStarted:
    text = plain(said.decode(errors="replace")).strip()
    for sign, (cause, fix) in REFUSALS.items():
        if found := re.search(sign, text):
            details = found.groups() if "{}" in cause else ()
            return NotStarted(f"Nothing ran. {cause.format(*details)}", fix.format(*details))
    quoted = f" It said: {text[-300:]!r}." if text else " It may only be overloaded."
    return NotStarted(
        f"The host did not answer as a POSIX shell.{quoted}",
        "For a device with its own command line set shell to cli; for a forced command set shell"
        " to raw; for Windows, to powershell.",
    )
