"""Puts files back as they were. It is run as a command, so the wrapper and sudo apply to it.

Its stdin is a line of JSON with the rows to restore, and then each old content, after a line that
gives its size. It prints a mark and a line of JSON: `refused`, if it wrote nothing, or else
`unrestored`. Both map paths to reasons. `already` says that all was as before.
The client sends states.py with it, in place of the import.
"""

import contextlib
import errno
import functools
import hashlib
import json
import os
import signal
import stat
import sys
from typing import IO, Any, Callable, Dict, List, Optional, Set

from .states import (
    RESTORE_MARK,
    State,
    closing,
    has_same_content,
    is_folder,
    kind_of,
    native,
    open_in,
    open_parent,
    portable,
)

Row = Dict[str, Any]
NO_PARENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def main() -> None:
    rows = sorted(json.loads(sys.stdin.buffer.readline().decode()), key=lambda row: row["path"])
    contents = _read_contents(sys.stdin.buffer)
    paths = {row["path"] for row in rows}
    obstacles = {row["path"]: _obstacle(row, paths, contents) for row in rows}
    outcome: Dict[str, object]
    if all(map(_is_back, rows)):
        outcome = {"unrestored": {}, "already": True}
    elif any(obstacles.values()):
        outcome = {"refused": {path: why for path, why in obstacles.items() if why}}
    else:
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):  # or a file could be cut
            signal.signal(number, signal.SIG_IGN)
        outcome = {"unrestored": _restore(rows, contents)}
    print(f"\n{RESTORE_MARK}{json.dumps(outcome)}")


def needs_root(rows: List[Row]) -> bool:
    paths, account, groups = {row["path"] for row in rows}, os.getuid(), os.getgroups()

    def needs_it(row: Row) -> bool:
        before, after = row["before"], row["after"]
        if before and not (after and all(before[k] == after[k] for k in ("kind", "mode", "owner"))):
            owners = {state["owner"][0] for state in (before, after) if state}
            if owners != {account} or before["owner"][1] not in [os.getgid(), *groups]:
                return True
        return not _may_write(row, paths)

    return account != 0 and any(map(needs_it, rows))


def _read_contents(stdin: IO[bytes]) -> Dict[str, bytes]:
    contents = (stdin.read(int(size)) for size in iter(stdin.readline, b""))
    return {hashlib.sha256(content).hexdigest(): content for content in contents}


# Checking. The supervisor has compared each file, but a wrapper may show us other ones.


def _obstacle(row: Row, paths: Set[str], contents: Dict[str, bytes]) -> str:
    before, after = row["before"], row["after"]
    if before and "sha256" in before and before["sha256"] not in contents:
        return "its old content is no longer kept"
    if not any(_looks_like(native(row["path"]), state) for state in (after, before)):
        return "it has changed since"
    return "" if _may_write(row, paths) else "it cannot be written"


def _is_back(row: Row) -> bool:
    path, before = native(row["path"]), row["before"]
    if not _looks_like(path, before):
        return False
    if not before:
        return True
    found = os.lstat(path)
    facts = [stat.S_IMODE(found.st_mode), found.st_uid, found.st_gid]
    return facts == [before["mode"], *before["owner"]]


def _looks_like(path: str, state: State) -> bool:
    name = os.path.basename(path)
    try:
        with closing(open_parent(path)) as parent:
            found = _look(parent, name)
            if not (state and found):
                return not (state or found)
            if kind_of(found.st_mode) != state["kind"]:
                return False
            if "target" in state:
                return bool(portable(os.readlink(name, dir_fd=parent)) == state["target"])
            if "sha256" not in state:
                return True
            with open(open_in(parent, name, os.O_RDONLY), "rb") as file:
                digest = hashlib.sha256(file.read(state["stamp"][1] + 1)).hexdigest()
            return bool(digest == state["sha256"])
    except PermissionError:
        return False
    except OSError:  # a folder on the way is missing, or is no folder
        return not state


def _may_write(row: Row, paths: Set[str]) -> bool:
    path, before, after = native(row["path"]), row["before"], row["after"]
    stays = before and after and before["kind"] == after["kind"] != "link"
    if not stays and os.path.dirname(row["path"]) in paths:  # that folder's own row decides
        return True
    needed = path if stays else os.path.dirname(path)
    try:
        is_own = stays and os.lstat(path).st_uid == os.getuid()  # so its mode is no obstacle
        is_mounted_read_only = os.statvfs(needed).f_flag & os.ST_RDONLY
    except OSError:
        return False
    return not is_mounted_read_only and (bool(is_own) or os.access(needed, os.W_OK))


# Writing.


def _restore(rows: List[Row], contents: Dict[str, bytes]) -> Dict[str, str]:
    """Returns what failed. Sorted by path, a folder comes before what is in it."""
    failures: Dict[str, str] = {}

    def each(chosen: List[Row], step: Callable[[int, str, Row], object], *harmless: int) -> None:
        for row in chosen:
            path = native(row["path"])
            try:
                with closing(open_parent(path)) as parent:
                    step(parent, os.path.basename(path), row)
            except OSError as error:
                if error.errno not in harmless:
                    failures.setdefault(row["path"], error.strerror or "it failed")

    each(rows, _open_up, *NO_PARENT)
    each(rows[::-1], _clear, *NO_PARENT)
    each([row for row in rows if row["before"]], functools.partial(_put, contents))
    each([row for row in rows[::-1] if row["before"]], _set_owner_and_mode)
    return failures


def _look(parent: int, name: str) -> Optional[os.stat_result]:
    try:
        return os.stat(name, dir_fd=parent, follow_symlinks=False)
    except FileNotFoundError:
        return None


def _open_up(parent: int, name: str, row: Row) -> None:
    """Lets its owner write to it. Root needs none of this, so it follows no link as root."""
    found = _look(parent, name)
    if found and found.st_uid == os.getuid() != 0 and not stat.S_ISLNK(found.st_mode):
        needed = 0o700 if stat.S_ISDIR(found.st_mode) else 0o600
        if found.st_mode & needed != needed:
            os.chmod(name, stat.S_IMODE(found.st_mode) | needed, dir_fd=parent)


def _clear(parent: int, name: str, row: Row) -> None:
    """Removes what is of another kind than before. A folder goes only if it is empty."""
    found = _look(parent, name)
    if found and kind_of(found.st_mode) != (row["before"] or {}).get("kind"):
        (os.rmdir if stat.S_ISDIR(found.st_mode) else os.unlink)(name, dir_fd=parent)


def _put(contents: Dict[str, bytes], parent: int, name: str, row: Row) -> None:
    before, found = row["before"], _look(parent, name)
    if is_folder(before) and not found:
        os.mkdir(name, 0o700, dir_fd=parent)
    # A hard link that the change made must be cut, or the other name would change too.
    is_own = found and (found.st_nlink == 1 or found.st_ino == before["stamp"][0])
    is_there = is_own and has_same_content(before, row["after"])
    if is_there or is_folder(before) or "unkept" in before:
        return
    if is_own and "sha256" in before:  # in place, it keeps its ACL and its hard links
        try:
            _overwrite(parent, name, row, contents[before["sha256"]])
            return
        except OSError as error:
            if error.errno != errno.ETXTBSY:  # a program that is running can only be replaced
                raise
    temporary = f".ssh-mcp-{os.urandom(6).hex()}"
    try:
        if "target" in before:
            os.symlink(native(before["target"]), temporary, dir_fd=parent)
        else:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(temporary, flags, 0o600, dir_fd=parent), "wb") as file:
                file.write(contents[before["sha256"]])
        os.rename(temporary, name, src_dir_fd=parent, dst_dir_fd=parent)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary, dir_fd=parent)


def _overwrite(parent: int, name: str, row: Row, content: bytes) -> None:
    """It grows first, so that a full disk leaves it as it was."""
    with closing(open_in(parent, name, os.O_WRONLY)) as descriptor:
        found = os.fstat(descriptor)
        mode = stat.S_IMODE(found.st_mode)
        if mode & 0o077 & ~row["before"]["mode"]:  # the old content may be a secret
            os.fchmod(descriptor, mode & (row["before"]["mode"] | 0o700))
        try:
            _write_at(descriptor, content[found.st_size :], found.st_size)
        except OSError:
            os.ftruncate(descriptor, found.st_size)
            raise
        _write_at(descriptor, content[: found.st_size], 0)
        os.ftruncate(descriptor, len(content))


def _write_at(descriptor: int, data: bytes, offset: int) -> None:
    while data:
        written = os.pwrite(descriptor, data, offset)
        data, offset = data[written:], offset + written


def _set_owner_and_mode(parent: int, name: str, row: Row) -> None:
    before, found = row["before"], os.stat(name, dir_fd=parent, follow_symlinks=False)
    if kind_of(found.st_mode) != before["kind"]:  # an earlier step has failed
        return
    try:
        if [found.st_uid, found.st_gid] != before["owner"]:
            uid, gid = before["owner"]
            os.chown(name, uid, gid, dir_fd=parent, follow_symlinks=False)
    finally:  # last, since a new owner clears the setuid bit
        if before["kind"] != "link":
            with closing(open_in(parent, name, os.O_RDONLY)) as descriptor:
                if stat.S_IMODE(os.fstat(descriptor).st_mode) != before["mode"]:
                    os.fchmod(descriptor, before["mode"])


if __name__ == "__main__":
    main()
