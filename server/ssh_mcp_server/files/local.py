"""The user's side of a transfer, confined to `local_dir`."""

import contextlib
import os
import re
import shutil
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import BinaryIO

import platformdirs

from ..errors import BadInput, Problem
from ..guard import verdict
from ..guard.model import refusal, shown
from ..records import state
from ..settings import Settings
from ..threads import in_thread
from . import rules
from .store import temporary_name

HIDDEN_IN_HOME = re.compile(r"\.|(?:library|appdata|bin)(?:/|$)")


def folder(settings: Settings) -> Path:
    if settings.local_dir:
        return Path.home() / state.local_path(settings.local_dir)
    # A fleet's hosts share one, so that a file can travel from one to another.
    return platformdirs.user_downloads_path() / "ssh-mcp" / (settings.tool_name or settings.name)


def confined(settings: Settings, given: str, name_in_folder: str = "") -> Path:
    """Where `given` really leads. If that is a folder, `name_in_folder` is added."""
    rules.check_form(given)
    top = folder(settings)
    top.mkdir(parents=True, exist_ok=True, mode=0o700)
    real_top = top.resolve()
    path = Path(os.path.abspath(top / os.path.expanduser(given)))
    # By its text first: on Windows, even looking at \\server\share sends the user's login there.
    if path.is_relative_to(os.path.abspath(top)) or path.is_relative_to(real_top):
        path = Path(os.path.realpath(path))
    if not path.is_relative_to(real_top):
        cause = f"{shown(given)} leads outside {top}"
        fix = f"The user can fill that folder, or name another in {settings.named('local_dir')}."
        raise refusal("local_dir", cause, fix)
    if name_in_folder and (path.is_dir() or given.endswith(("/", os.sep))):
        return confined(settings, f"{path}{os.sep}{name_in_folder}")
    if Privacy(settings).covers(spelled(path)):
        cause = f"{shown(given)} is one of this machine's keys, login files or settings"
        raise refusal("local_dir", cause, "Use another name.")
    return path


def why_ask(settings: Settings, target: Path) -> str | None:
    """For a download. `ask changes` covers the user's own files, which no undo brings back."""
    is_asked = verdict.asks_about_changes(settings) and target.exists()
    return "this may replace local files" if is_asked else None


class Privacy:
    """What a `local_dir` as wide as the home, or one that holds a checkout, still keeps back."""

    def __init__(self, settings: Settings) -> None:
        named = (settings.key, settings.known_hosts, settings.ssh_config, settings.audit_log)
        own = [state.folder(), *state.former_folders()]
        own += [state.local_path(name) for name in named if name]
        self._own = tuple(spelled(file).rstrip("/") + "/" for file in own)
        self._home = spelled(Path.home()).rstrip("/") + "/"
        self._may_be_hidden = self._is_hidden(spelled(folder(settings)))  # the user chose it

    def covers(self, text: str) -> bool:
        """`text` is a path as `spelled` gives it."""
        return bool(
            f"{text}/".startswith(self._own)
            or {".ssh", ".git"} & set(text.split("/"))
            or (self._is_hidden(text) and not self._may_be_hidden)
            or (os.name == "nt" and rules.WINDOWS_ALIAS.search(text))
        )

    def _is_hidden(self, text: str) -> bool:
        return text.startswith(self._home) and bool(HIDDEN_IN_HOME.match(text, len(self._home)))


def spelled(path: Path) -> str:
    return rules.folded("/" + Path(os.path.realpath(path)).as_posix().lstrip("/"))


def open_to_send(path: Path) -> BinaryIO:
    if not path.is_file():
        what = "is not a plain file" if path.exists() else "does not exist"
        raise BadInput(f"{path} {what}.", "Give a file or a folder.")
    return path.open("rb")


@contextlib.contextmanager
def creating(path: Path | str, mode: int) -> Iterator[BinaryIO]:
    """A file that did not exist. It is removed unless the block ends well."""
    file = open(path, "x+b", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
    try:
        with file:
            yield file
    except BaseException:
        Path(path).unlink(missing_ok=True)
        raise


@contextlib.asynccontextmanager
async def replacing(path: Path, new_mode: int) -> AsyncIterator[BinaryIO]:
    """What is written becomes the content of `path` only if the block ends well."""
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise BadInput(f"{path} is not a file that may be replaced.", "Use another name.")
    mode = 0o600 if path.exists() else rules.mode_here(new_mode)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{temporary_name()}.part")
    with creating(temporary, mode) as file:
        yield file
        if path.exists():  # this is the only whole copy while that is rewritten
            file.flush()
            await in_thread(os.fsync, file.fileno())
    if path.exists():
        await in_thread(_rewrite, path, temporary)
    else:
        temporary.replace(path)


def _rewrite(path: Path, download: Path) -> None:
    """In place, so that its owner, ACL and links stay. A cancel does not stop it halfway."""
    try:
        with download.open("rb") as new:
            _grow(path, new)
            new.seek(0)
            with path.open("r+b") as file:
                shutil.copyfileobj(new, file)
                file.truncate()
                os.fsync(file.fileno())
    except OSError as error:
        cause = f"{path} could not be rewritten: {error.strerror}."
        raise Problem(cause, f"The whole download is in {download}.") from error
    download.unlink()


def _grow(path: Path, new: BinaryIO) -> None:
    """Takes the room first, so that a full disk leaves the old content whole."""
    old_size = new.seek(path.stat().st_size)
    try:
        with path.open("ab") as file:
            shutil.copyfileobj(new, file)
    except OSError:
        os.truncate(path, old_size)
        raise
