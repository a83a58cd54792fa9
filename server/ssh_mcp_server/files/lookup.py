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


async def find(target: Target, store: Store, settings: Settings) -> tuple[Place, list[str]]:
    """The place, and the texts that stand for this call in `deny` and `ask`."""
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

    names_folder = full.endswith("/") or stat.S_ISDIR(place.mode)
    if target.name_in_folder and names_folder:
        inner = target._replace(path=f"{full}/{target.name_in_folder}", name_in_folder="")
        return await find(inner, store, settings)
    real = posixpath.normpath(place.path)
    rules.check_roots(path, real, [root.path for root in others], windows)
    spellings = [real, posixpath.normpath(full)]
    spellings += [rules.from_home(name, top) for name in spellings for top in (home, store.home)]
    spellings += [spelling + "/" for spelling in spellings if names_folder]
    spellings += [rules.native(spelling, windows) for spelling in spellings]
    texts = rules.as_commands(verb, [*spellings, path], target.sudo)
    verdict.check_texts(texts, settings)
    if ".." in place.path.split("/"):
        raise BadInput(f"{shown(path)} passes through a folder that does not exist.")
    if writes and names_folder:
        raise BadInput(f"{shown(path)} names a folder.", "Give the file's name too.")
    if limited and verb in rules.READERS and not names_folder:
        protected.check_path(path, rules.folded(real))
    if limited and writes and (what := await _runs_code(place, home, store, settings)):
        raise protected.withheld(path, what)
    return place, texts


async def _runs_code(file: Place, home: str, store: Store, settings: Settings) -> str | None:
    if what := rules.runs_code(file.path, home):
        return what
    is_program = stat.S_ISREG(file.mode) and file.mode & 0o111 and not store.windows
    if is_program and {"command", "read"} & set(settings.tools):
        return "a program that an allowed command may run"
    logins = [rules.expanded(path, home) for path in rules.MAY_BE_LINKED]
    # Git takes any folder with a HEAD for a repository, and obeys its config.
    heads = [str(folder / "HEAD") for folder in PurePosixPath(file.path).parents]
    found = await store.locate(logins + heads)
    path = rules.folded(file.path)
    if any(is_within(path, rules.folded(login.path)) for login in found[: len(logins)]):
        return "a login file"
    if path.endswith("/head") or any(stat.S_ISREG(head.mode) for head in found[len(logins) :]):
        return "part of git's own files"
    return None
