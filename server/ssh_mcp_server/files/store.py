"""What each way of reaching a host's files can do."""

import asyncio
import hashlib
import secrets
from collections.abc import Callable
from typing import NamedTuple, Protocol

MAX_ENTRIES = 100_000
MAX_LINKS = 40
TO_THE_END = 2**62
TIDY_WITHIN = 5  # seconds
LOCK_PATIENCE = 10  # seconds, after which a lock is taken to be left over from a crash

Sink = Callable[[bytes], object]


class Prefetch(NamedTuple):
    """What to bring along when a path is located, to save a round trip."""

    length: int = 0  # of a file's start
    rows: bool = False  # of a folder


NOTHING = Prefetch()


class Place(NamedTuple):
    path: str  # absolute, through no symlink; `..` remains only after a part that does not exist
    mode: int = 0  # 0 if nothing is there
    size: int = 0
    # Whatever was asked for and could be prefetched.
    start: bytes | None = None
    rows: list[str] | None = None


class Content(NamedTuple):
    read: Callable[[int], bytes]
    size: int
    mode: int = 0o666  # for a new file, less the umask
    replaces: str | None = None  # the SHA-256 that the file must still have


class Changed(Exception):
    """The file no longer has the content that a write was to replace. Nothing was written."""


class WrittenAnyway(asyncio.CancelledError):
    """A write was cancelled too late. It is whole, and whatever was to follow it must not begin."""


class Store(Protocol):
    """Its methods raise OSError for what the host refuses, and the file is then unchanged."""

    windows: bool
    home: str
    notes: list[str]

    async def reopen(self) -> None:
        """After a lost link."""

    async def locate(self, paths: list[str], prefetch: Prefetch = NOTHING) -> list[Place]:
        """The paths are absolute. `prefetch` is for the first, and may be ignored."""

    async def read(self, file: Place, sink: Sink, offset: int, end: int) -> None: ...

    async def rows(self, folder: Place) -> list[str]:
        """As `ls -lA`. More than MAX_ENTRIES means that some may be missing."""

    async def write(self, file: Place, content: Content) -> None:
        """A new file appears whole. An old one is rewritten in place, after a backup.

        Only that keeps its owner, ACL, attributes and hard links, and the handles that other
        processes hold on it.
        """


def temporary_name() -> str:
    return f".ssh-mcp-{secrets.token_hex(6)}"


def stem(path: str) -> str:
    """How the names of a file's lock and backup start. Every client must arrive at the same."""
    return ".ssh-mcp-" + hashlib.sha256(path.encode(errors="surrogateescape")).hexdigest()[:12]
