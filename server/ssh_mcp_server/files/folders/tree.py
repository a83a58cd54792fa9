"""What each end of a folder's transfer can do."""

import stat
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol, TypeVar

from ...errors import BadInput
from ..store import MAX_ENTRIES

T = TypeVar("T")
TOP = "."
LARGEST_BATCHED = 2 << 20  # a larger file travels by itself
BATCH = 6 << 20  # bounds the memory, and keeps within the 16 MiB of input that a command takes


class Entry(NamedTuple):
    path: str  # from the top, with `/` between its parts
    mode: int
    size: int
    time: int  # of its last change, in seconds since 1970
    inode: int = 0  # 0 if it is not known
    link: str = ""  # where it points

    @property
    def kind(self) -> int:
        return stat.S_IFMT(self.mode)

    @property
    def parent(self) -> str:
        return self.path.rpartition("/")[0] or TOP


Parcel = tuple[Entry, bytes]  # only a file has content


class Tree(Protocol):
    """A folder and all that lies below it. It need not exist yet."""

    windows: bool
    batches_files: bool  # otherwise it has no digests, and is handed only folders and links
    complaints: list[str]  # about parts that `walk` could not list

    async def walk(self) -> list[Entry]:
        """The top and all below it, following no link."""

    async def look(self, paths: list[str]) -> dict[str, Entry]:
        """Those that exist, also if the file system finds them under another spelling."""

    async def digests(self, files: list[Entry]) -> dict[str, str]:
        """The SHA-256 of those that can be read."""

    async def read(self, files: list[Entry]) -> dict[str, bytes]:
        """It may leave out any. Those are then copied singly, which tells what is wrong."""

    async def create(self, parcels: list[Parcel]) -> None:
        """Folders come before what they hold. It replaces nothing."""

    async def replace(self, parcels: list[Parcel]) -> None:
        """Files, as a single write does it, and links."""

    async def set_times(self, entries: list[Entry]) -> None:
        """Of folders that were just made, and of files that were copied singly."""


def inside(folder: str, path: str) -> str:
    if TOP in (folder, path):
        return path if folder == TOP else folder
    return f"{folder.rstrip('/')}/{path}"


def check_count(count: int) -> None:
    if count > MAX_ENTRIES:
        cause = f"The folder has more than {MAX_ENTRIES:,} entries, so nothing was copied."
        raise BadInput(cause, "Copy its subfolders one by one, or pack it first.")


def packed_size(entry: Entry) -> int:
    """At least what it takes in an archive, but for rounding."""
    content = entry.size if entry.kind == stat.S_IFREG else 0
    return content + 1536 + 4 * len(entry.path + entry.link)


def batches(items: Iterable[T], cost: Callable[[T], int], most: int = BATCH) -> Iterator[list[T]]:
    batch: list[T] = []
    total = 0
    for item in items:
        if (total := total + cost(item)) > most and batch:
            yield batch
            batch, total = [], cost(item)
        batch.append(item)
    if batch:
        yield batch
