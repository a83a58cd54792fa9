"""What each way of reaching a host's files can do."""

import errno
from collections.abc import Callable
from typing import NamedTuple, Protocol

MAX_ENTRIES = 100_000
MAX_LINKS = 40
TO_THE_END = 2**62

Sink = Callable[[bytes], object]
Take = Callable[[int], bytes]  # as a file's `read`


class Place(NamedTuple):
    path: str  # absolute, through no symlink; `..` remains only after a part that does not exist
    mode: int = 0  # 0 if nothing is there
    size: int = 0
    owner: tuple[int, int] = (0, 0)


class Store(Protocol):
    """Its methods raise OSError for what the host refuses."""

    windows: bool
    notes: list[str]

    async def locate(self, paths: list[str]) -> list[Place]:
        """Each path starts with `/` or `~/`."""

    async def read(self, file: Place, sink: Sink, offset: int, end: int) -> None: ...

    async def rows(self, folder: Place) -> list[str]:
        """As `ls -lA`. More than MAX_ENTRIES means that some may be missing."""

    async def write(self, file: Place, temporary: str, take: Take, new_mode: int) -> None:
        """Fills `temporary` and renames it. `new_mode`, less the umask, is for a new file."""

    async def remove(self, path: str) -> None: ...


def owner_would_change() -> OSError:
    return OSError(errno.EPERM, "Replacing it would change its owner, group or mode")
