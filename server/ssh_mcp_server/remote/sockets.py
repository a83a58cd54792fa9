"""The private socket on which a supervisor can be reached after its channel has gone."""

import contextlib
import os
import re
import socket
import stat
import time
import zlib
from typing import Callable, Iterator, List, Optional, Set

from . import boot, folders
from .loop import Loop

SUPERVISOR = re.compile("[0-9a-f]{8}")


def connect(supervisor: str) -> Optional[int]:
    for path in _paths(supervisor):
        with contextlib.suppress(OSError):
            return _connect(path)
    return None


def alive() -> Set[str]:
    return {os.path.basename(path) for path in _paths() if not _is_dead(path)}


def killed() -> Set[str]:
    """Since the boot. Only one that was killed leaves a socket on which nobody listens."""
    return {os.path.basename(path) for path in _paths() if _is_dead(path) and _is_recent(path)}


def sweep() -> None:
    for path in _paths():
        if not _is_recent(path) and _is_dead(path):
            with contextlib.suppress(OSError):
                os.unlink(path)


class Listener:
    """It takes the place of a killed supervisor of that id."""

    def __init__(self, loop: Loop, supervisor: str, on_connection: Callable[[int], object]) -> None:
        self.path = ""
        self._loop, self._supervisor, self._on_connection = loop, supervisor, on_connection
        self._socket: Optional[socket.socket] = None
        self.repair()

    def repair(self) -> None:
        """Commands empty /tmp now and then."""
        if not os.path.exists(self.path):
            self.close()
            # /tmp first: its path is short enough for a socket, and no other host shares it.
            for place in (_in_tmp, _in_home):
                with contextlib.suppress(OSError):
                    self._bind(place())
                    break
        if self._socket:
            self._loop.on_readable(self._socket.fileno(), self._accept)

    def close(self) -> None:
        if self._socket:
            # In this order, so that nobody finds it dead. Another account may have the path by now.
            if self.path in _paths(self._supervisor):
                with contextlib.suppress(OSError):
                    os.unlink(self.path)
            self._loop.close(self._socket.detach())
        self._socket, self.path = None, ""

    def _bind(self, folder: str) -> None:
        folders.make(os.path.dirname(folder))
        path = f"{folders.make(folder)}/{self._supervisor}"
        # Under another name until it listens, so that nobody finds it dead.
        early = f"{folder}/.{os.urandom(3).hex()}"
        listening = socket.socket(socket.AF_UNIX)
        listening.bind(early)
        listening.listen(512)
        os.rename(early, path)
        self._socket, self.path = listening, path

    def _accept(self) -> None:
        assert self._socket
        try:
            self._on_connection(self._socket.accept()[0].detach())
        except (BlockingIOError, ConnectionError):
            pass
        except OSError:  # out of descriptors, so it rests until the next `repair`
            self._loop.ignore(self._socket.fileno())


def _in_tmp() -> str:
    return f"{folders.in_tmp()}/sockets"


def _in_home() -> str:
    return f"{folders.in_home()}/.{zlib.crc32(os.fsencode(socket.gethostname())):x}"


def _folders() -> List[str]:
    found = [*(f"{folder}/sockets" for folder in folders.all_in_tmp()), _in_home()]
    return [f for f in found if folders.is_ours(os.path.dirname(f)) and folders.is_ours(f)]


def _paths(supervisor: Optional[str] = None) -> Iterator[str]:
    """Of one supervisor, or of all."""
    for folder in _folders():
        names = folders.names_in(folder) if supervisor is None else [supervisor]
        for name in filter(SUPERVISOR.fullmatch, names):
            path = f"{folder}/{name}"
            with contextlib.suppress(OSError):
                if stat.S_ISSOCK(os.lstat(path).st_mode):
                    yield path


def _connect(path: str) -> int:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(1)
        connection.connect(path)
        return connection.detach()


def _is_dead(path: str) -> bool:
    try:
        os.close(_connect(path))
    except OSError as error:
        return isinstance(error, ConnectionRefusedError)
    return False


def _is_recent(path: str) -> bool:
    """Made since the boot."""
    try:
        return time.time() - os.lstat(path).st_mtime < boot.uptime()
    except OSError:
        return False
