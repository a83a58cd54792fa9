"""Which paths a tool may reach. Nothing here does I/O."""

import posixpath
import re
import unicodedata

from ..errors import BadInput
from ..guard.model import refusal, shown
from ..guard.protected import no_free_shell as no_free_shell
from ..remote.login import LOGIN_FILES
from ..settings import Settings
from ..settings.paths import is_within
from ..settings.values import is_valid_text

MAX_PATH, MAX_DEPTH = 4096, 100
READERS = ("read_file", "tail_file", "edit_file", "download")
WRITERS = ("write_file", "edit_file", "upload")

# A login or git obeys these, and any of them may be a link to a file inside the root.
MAY_BE_LINKED = [
    *LOGIN_FILES,
    *("~/.ssh", "~/.ssh/authorized_keys", "~/.ssh/config", "~/.srt-settings.json", "~/.docker"),
    *("~/.config", "~/.config/fish", "~/.config/git", "~/.gitconfig", "~/.local/bin", "~/bin"),
]
_HOME = r"^(?:~|/root|/var/root|(?:/var|/usr|/export)?/home/[^/]+|(?:/\w:)?/users/[^/]+)"
_SYSTEM = (
    r"profile|bash|z(?:sh|profile|login)|csh|fish|ssh|dropbear|environment|cron|anacron|periodic"
    r"|sudoers|doas|pam\.|security|passwd|shadow|group|systemd|init|rc[.\d]|ld\.so|gitconfig"
    r"|update-motd|logrotate|udev|apt/|default/|paths"
)
# What a login, a scheduler, git or the system runs or obeys. Matched against `folded` paths.
RUNS_CODE = {
    "a login file": rf"{_HOME}/(?:\.|bin/|library/|appdata/)"
    r"|/\.(?:ssh|ssh-mcp|profile|bash\w+|z(?:sh\w+|profile|login)|t?cshrc|login|envrc)(?:/|$)"
    r"|/authorized_keys2?$|profile\.ps1$|/documents/(?:windows)?powershell/",
    "part of git's own files": r"/\.(?:git|gitconfig|gitmodules|lfsconfig|githooks|husky)(?:/|$)",
    "a system file": rf"^(?:/private|/usr/local)?/etc/(?:{_SYSTEM})|^/var/(?:spool|cron|at)/"
    r"|^(?:/usr|/usr/local|/opt/homebrew)?/(?:s?bin|lib\w*)/|^/(?:proc|sys|dev|boot|run/systemd)/"
    r"|^/\w:/(?:windows|program files[^/]*|programdata/(?:ssh|microsoft))/",
}
# Second names that Windows has for a file: short names, streams, trailing dots, shares, devices
# and the junctions of every profile, which its SFTP server does not reveal.
WINDOWS_ALIAS = re.compile(
    r"(?i)~\d|(?<!^/\w):|[^/.][. ]+(?:/|$)|/\.+ [. ]*(?:/|$)|/\.{3,}(?:/|$)|^//|[*?<>\"]"
    r"|/(?:con|prn|aux|nul|com\d|lpt\d)(?:[./]|$)"
    r"|/(?:application data|local settings|start menu|my documents|documents and settings)(?:/|$)"
)


def check_form(path: str) -> None:
    if not path or not is_valid_text(path):
        raise BadInput("The path is empty, or holds a NUL or invalid text.", "Correct it.")
    if len(path) > MAX_PATH or len(re.findall(r"[/\\]", path)) > MAX_DEPTH:
        raise BadInput(f"A path may have {MAX_PATH} characters and {MAX_DEPTH} parts.")
    if re.match(r"~[\w.-]+/", path):
        raise BadInput("~user is not expanded.", "Give the full path, or start it with ./")


def anchored(path: str, start: str, windows: bool) -> str:
    """Starts with `/` or `~/`, as `start` does. `C:\\x` becomes `/C:/x`."""
    if windows:
        path = re.sub(r"^(\w:)/?", r"/\1/", path.replace("\\", "/"))
    if path == "~":
        return "~/"
    return path if path.startswith(("/", "~/")) else posixpath.join(start, path)


def expanded(path: str, home: str) -> str:
    return home.rstrip("/") + path[1:] if path.startswith("~/") else path


def native(path: str, windows: bool) -> str:
    return re.sub(r"^/(\w:)/?", r"\1/", path).replace("/", "\\") if windows else path


def folded(path: str) -> str:
    """One spelling for all that a Mac or Windows takes for the same name."""
    if path.isascii():
        return path.lower()
    path = unicodedata.normalize("NFC", path.casefold())
    return "".join(letter for letter in path if unicodedata.category(letter) != "Cf")


def from_home(path: str, home: str) -> str:
    return "~" + path[len(home.rstrip("/")) :] if is_within(path, home) else path


def as_commands(verb: str, spellings: list[str], sudo: bool) -> list[str]:
    """The texts that `deny` and `ask` patterns are searched in."""
    starts = [f"{verb} ", "cat "] if verb in READERS else [f"{verb} "]
    if sudo:
        starts += [f"sudo {start}" for start in starts]
    return [start + path for path in dict.fromkeys(spellings) for start in ["", *starts]]


def check_roots(given: str, path: str, roots: list[str], windows: bool) -> None:
    for root in roots:
        if not (is_within(path.lower(), root.lower()) if windows else is_within(path, root)):
            cause = f"{shown(given)} leads outside {native(root, windows)}"
            raise refusal("root", cause, "Use a path inside that folder.")


def mode_on_host(mode: int, settings: Settings) -> int:
    """The permissions of a new file there, before the umask."""
    return mode & (0o666 if no_free_shell(settings) else 0o777) | 0o600


def mode_here(mode: int) -> int:
    """The same for a download. Nothing that comes from a host is executable."""
    return mode & 0o666 | 0o600


def runs_code(path: str, home: str) -> str | None:
    """What the file is, if writing it could start a program."""
    spellings = (folded(path), from_home(folded(path), folded(home)))
    for what, pattern in RUNS_CODE.items():
        if any(re.search(pattern, spelling) for spelling in spellings):
            return what
    return None
