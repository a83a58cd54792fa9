"""Paths on the host: where they lead and what is there. The client, on any system, imports this."""

import os
import posixpath
import re
from typing import Iterable, List, NamedTuple, Optional

from .text import refusal

POLICY = "~/.srt-settings.json"
MAX_POLICY_BYTES = 65_536
MAX_LINKS = 40  # as in the kernel
WILDCARD = re.compile(r"[*?\[\]]")


class Way(NamedTuple):
    real: str
    links: List[str]  # the symbolic links passed
    exists: bool


def follow(path: str) -> Way:
    """Name by name, since whoever can replace a link on the way decides where it ends."""
    left, real = path.split("/"), "/"
    links: List[str] = []
    while left and len(links) < MAX_LINKS:
        step = os.path.normpath(os.path.join(real, left.pop(0)))
        try:
            target = os.readlink(step)
        except (OSError, ValueError):
            real = step
            continue
        links.append(step)
        left[:0] = target.split("/")
        real = "/" if target.startswith("/") else real
    return Way(real, links, os.path.exists(real))


def steps(ways: Iterable[Way]) -> List[str]:
    """Each name that decides where these lead."""
    return sorted({step for way in ways for step in [way.real, *way.links]})


def absolute(path: str, home: str, base: str) -> str:
    if path == "~" or path.startswith("~/"):
        path = home + path[1:]
    return "/" + posixpath.normpath(posixpath.join(base, path)).lstrip("/")


def lies_in(path: str, *folders: str) -> bool:
    """Whether it is one of them or lies below one. All must be as `absolute` returns them."""
    return any(f"{path}/".startswith(folder.rstrip("/") + "/") for folder in folders)


def entries(folder: str) -> "List[os.DirEntry[str]]":
    """Empty for what cannot be listed."""
    try:
        return sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return []


def links_in(folder: str) -> List[str]:
    return [entry.path for entry in entries(folder) if entry.is_symlink()]


def text_of(path: str) -> str:
    """Empty for what cannot be read."""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def read_policy() -> Optional[bytes]:
    """None if the host has none."""
    path = os.path.expanduser(POLICY)
    if not os.path.lexists(path):
        return None
    try:
        with open(path, "rb") as file:
            return file.read(MAX_POLICY_BYTES + 1)
    except OSError as error:
        raise refusal(f"{POLICY} cannot be read: {error.strerror}.") from None
