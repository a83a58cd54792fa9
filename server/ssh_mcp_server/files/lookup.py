"""Finds where a path leads, and judges that against the bundle's limits."""

import posixpath
import stat
from pathlib import PurePosixPath
from typing import NamedTuple

from ..errors import BadInput
from ..guard import protected, verdict
from ..guard.model import refusal, shown
from ..settings import Settings
from ..settings.paths import is_within
from . import rules
from .store import NOTHING, Place, Prefetch, Store


class Target(NamedTuple):
    """What a call wants to reach."""

    verb: str
    path: str
    sudo: bool = False
    prefetch: Prefetch = NOTHING
    name_in_folder: str = ""  # added if `path` is a folder
    is_folder: bool = False  # a whole folder is to be written


def check_before_connecting(target: Target, settings: Settings) -> None:
    rules.check_form(target.path)
    verdict.check_texts(rules.as_commands(target.verb, [target.path], target.sudo), settings)
    if rules.no_free_shell(settings) and not settings.roots:
        limits = "with an allow-list or without the command tool"
        if target.verb in rules.WRITERS:
            fix = "The user can set root to the folder that may be changed."
            raise refusal("root", f"{limits}, writing needs a root", fix)
        if target.sudo:
            fix = "The user can set root to the folder that may be reached."
            raise refusal("root", f"{limits}, sudo needs a root", fix)


def absolute(path: str, store: Store, start: str = "~/") -> str:
    return rules.expanded(rules.anchored(path, start, store.windows), store.home)


class Limits:
    """Judges a path that has been found, and whatever lies below it.

    `inner` is a path from there that passes through no link, so it is inside any root too.
    """

    def __init__(
        self, target: Target, store: Store, settings: Settings, full: str, real: str, home: str
    ) -> None:
        self.own_texts: list[str] = []
        self.repositories: set[str] = set()  # folded; git obeys the config of any with a HEAD
        self._target, self._store, self._settings = target, store, settings
        self._full, self._real, self._home = posixpath.normpath(full), real, home
        self._logins: list[str] = []

    def texts(self, is_folder: bool, inner: str = "") -> list[str]:
        """What stands for it in `deny` and `ask`."""
        store, target = self._store, self._target
        spellings = [_joined(self._real, inner), _joined(self._full, inner)]
        homes = (self._home, store.home)
        spellings += [rules.from_home(name, home) for name in spellings for home in homes]
        spellings += [spelling + "/" for spelling in spellings if is_folder]
        spellings += [rules.native(spelling, store.windows) for spelling in spellings]
        spellings.append(_joined(target.path, inner))
        return rules.as_commands(target.verb, spellings, target.sudo)

    async def find_what_runs_code(self) -> None:
        logins = [rules.expanded(path, self._home) for path in rules.MAY_BE_LINKED]
        folders = [str(folder) for folder in PurePosixPath(self._real).parents]
        found = await self._store.locate(logins + [_joined(folder, "HEAD") for folder in folders])
        self._logins = [rules.folded(login.path) for login in found[: len(logins)]]
        heads = zip(folders, found[len(logins) :], strict=True)
        self.repositories |= {rules.folded(top) for top, head in heads if stat.S_ISREG(head.mode)}

    def check_protected(self, mode: int, inner: str = "") -> None:
        """`mode` is that of what is on the host now, or else of the kind that is to be made."""
        if not rules.no_free_shell(self._settings):
            return
        verb, given = self._target.verb, _joined(self._target.path, inner)
        path = _joined(self._real, inner)
        if verb in rules.READERS and not stat.S_ISDIR(mode):
            protected.check_path(given, rules.folded(path))
        if verb in rules.WRITERS and (what := self._runs_code(path, mode)):
            raise protected.withheld(given, what)

    def _runs_code(self, path: str, mode: int) -> str | None:
        if what := rules.runs_code(path + "/" * stat.S_ISDIR(mode), self._home):
            return what
        is_program = stat.S_ISREG(mode) and mode & 0o111 and not self._store.windows
        if is_program and {"command", "read"} & set(self._settings.tools):
            return "a program that an allowed command may run"
        if stat.S_ISLNK(mode):
            return "a link, by which a login file might come to mean another file"
        path = rules.folded(path)
        if any(path.startswith(login) and is_within(path, login) for login in self._logins):
            return "a login file"
        is_head = path.endswith("/head") and not stat.S_ISDIR(mode)
        if is_head or any(is_within(posixpath.dirname(path), top) for top in self.repositories):
            return "part of git's own files"
        return None


def _joined(path: str, inner: str) -> str:
    return posixpath.join(path, inner) if inner else path


async def find(target: Target, store: Store, settings: Settings) -> tuple[Place, list[str]]:
    """The place, and the texts that stand for this call in `deny` and `ask`."""
    place, limits = await find_with_limits(target, store, settings)
    return place, limits.own_texts


async def find_with_limits(
    target: Target, store: Store, settings: Settings
) -> tuple[Place, Limits]:
    verb, path, windows = target.verb, target.path, store.windows
    limited, writes = rules.no_free_shell(settings), verb in rules.WRITERS
    has_patterns = bool(settings.deny or settings.ask)
    roots = [absolute(root, store) for root in settings.roots]
    full = absolute(path, store, absolute(settings.cwd or ["~", *roots][-1], store))
    if windows and (roots or limited or has_patterns) and rules.WINDOWS_ALIAS.search(full):
        raise BadInput(
            f"{shown(path)} may be another name of a file.", "Give its plain, long name."
        )
    homes = [store.home] if limited or has_patterns else []
    place, *others = await store.locate([full, *roots, *homes], target.prefetch)
    home = others.pop().path if homes else store.home

    names_folder = target.is_folder or full.endswith("/") or stat.S_ISDIR(place.mode)
    if target.name_in_folder and names_folder:
        inner = target._replace(path=f"{full}/{target.name_in_folder}", name_in_folder="")
        return await find_with_limits(inner, store, settings)
    real = posixpath.normpath(place.path)
    rules.check_roots(path, real, [root.path for root in others], windows)
    limits = Limits(target, store, settings, full, real, home)
    limits.own_texts = limits.texts(names_folder)
    verdict.check_texts(limits.own_texts, settings)
    if ".." in place.path.split("/"):
        raise BadInput(f"{shown(path)} passes through a folder that does not exist.")
    if writes and names_folder and not target.is_folder:
        raise BadInput(f"{shown(path)} names a folder.", "Give the file's name too.")
    if limited and writes:
        await limits.find_what_runs_code()
    limits.check_protected(stat.S_IFDIR if names_folder else place.mode)
    return place, limits
