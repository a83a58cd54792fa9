"""The folders that we may write and delete in. Anyone can make one of the same name in /tmp."""

import contextlib
import glob
import os
import stat
from typing import List


def is_ours(path: str) -> bool:
    """A folder, not a link, that only this account can change. Prove its parent first."""
    try:
        status = os.lstat(path)
    except OSError:
        return False
    is_own_folder = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid()
    return is_own_folder and not status.st_mode & 0o022


def make(path: str) -> str:
    """Makes it if need be, and closes it to others. Raises OSError unless it is ours."""
    with contextlib.suppress(FileExistsError):
        os.mkdir(path, 0o700)
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        status = os.fstat(folder)
        if status.st_uid == os.getuid() and status.st_mode & 0o077:
            os.fchmod(folder, 0o700)
    finally:
        os.close(folder)
    if not is_ours(path):
        raise PermissionError(f"{path} is not this account's own")
    return path


def names_in(folder: str) -> List[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def in_home() -> str:
    """Not yet proved ours. The account may have moved it to another disk and left a link."""
    path = os.path.expanduser("~/.ssh-mcp")
    with contextlib.suppress(OSError):
        if os.lstat(path).st_uid == os.getuid():
            return os.path.realpath(path)
    return path


def in_tmp() -> str:
    """Made and proved ours. If another account has taken its name, it gets a random ending."""
    with contextlib.suppress(OSError):
        return make(_usual())
    return next(iter(all_in_tmp()), "") or make(f"{_usual()}.{os.urandom(6).hex()}")


def all_in_tmp() -> List[str]:
    """Those that `in_tmp` may have given to a supervisor that is still there."""
    if is_ours(_usual()):
        return [_usual()]
    return sorted(filter(is_ours, glob.glob(f"{_usual()}.*")))


def _usual() -> str:
    return f"{os.path.realpath('/tmp')}/ssh-mcp-{os.getuid()}"
