"""What was at a path, and how to reach it without following a link. The client imports this too.

A state is None if nothing was there. Otherwise it has `kind` (file, folder, link or other), `mode`,
`owner` as [uid, gid], `stamp` as [inode, size, mtime, ctime], and one of these unless it is a
folder that was looked into: `sha256`, a link's `target`, or `unkept`, which says why we have
neither.
"""

import contextlib
import os
import stat
from typing import Any, Dict, Iterator, Optional

State = Optional[Dict[str, Any]]

UNREADABLE, TOO_BIG, NO_ROOM = "unreadable", "too big", "no room"
HIDDEN, LEFT_OUT, SPECIAL = "hidden by the sandbox", "left out", "not a plain file"
KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
RESTORE_MARK = "ssh-mcp-undo:"  # before what restore.py says


def kind_of(mode: int) -> str:
    return KINDS.get(stat.S_IFMT(mode), "other")


def is_folder(state: State) -> bool:
    return bool(state and state["kind"] == "folder")


def has_same_content(one: State, other: State) -> bool:
    if not (one and other):
        return one is other
    if one["kind"] != other["kind"]:
        return False
    unkept = {one.get("unkept"), other.get("unkept")} - {None}
    if unkept:
        compared = 1 if unkept == {LEFT_OUT} else 3  # the inode, and else size and mtime too
        return bool(one["stamp"][:compared] == other["stamp"][:compared])
    return all(one.get(key) == other.get(key) for key in ("sha256", "target"))


def is_same(one: State, other: State) -> bool:
    if one and other and (one["mode"], one["owner"]) != (other["mode"], other["owner"]):
        return False
    return has_same_content(one, other)


def portable(path: str) -> str:
    """The same text for the same bytes, whatever this Python's locale."""
    return os.fsencode(path).decode("utf-8", "surrogateescape")


def native(path: str) -> str:
    return os.fsdecode(path.encode("utf-8", "surrogateescape"))


@contextlib.contextmanager
def closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def open_in(parent: int, name: str, flags: int) -> int:
    """Not through a link. A pipe that has taken the file's place does not hold it up."""
    return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=parent)


def open_parent(path: str) -> int:
    """Name by name, so that it fails if a folder on the way has been swapped for a link."""
    flags = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    folder = os.open("/", flags)
    for name in path.split("/")[1:-1]:
        with closing(folder) as outer:
            folder = os.open(name, flags, dir_fd=outer)
    return folder
