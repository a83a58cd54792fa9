"""A folder on the user's machine."""

import contextlib
import hashlib
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from ...threads import in_thread
from .. import local
from .tree import TOP, Entry, Parcel, check_count, inside

STANDS_FOR_ANOTHER = 0x2000_0000  # in the tag of a reparse point on Windows, such as a junction


class LocalTree:
    windows = os.name == "nt"
    batches_files = True

    def __init__(self, top: Path, is_private: Callable[[str], bool]) -> None:
        self.complaints: list[str] = []
        self._top, self._is_private = str(top), is_private

    def path(self, inner: str) -> str:
        return self._top if inner == TOP else f"{self._top}{os.sep}{inner.replace('/', os.sep)}"

    async def walk(self) -> list[Entry]:
        return await in_thread(self._walk)

    async def look(self, paths: list[str]) -> dict[str, Entry]:
        return {entry.path: entry for entry in await in_thread(self._entries, paths)}

    async def digests(self, files: list[Entry]) -> dict[str, str]:
        def compute() -> dict[str, str]:
            found = {}
            for file in files:
                with contextlib.suppress(OSError), open(self.path(file.path), "rb") as source:
                    found[file.path] = hashlib.file_digest(source, "sha256").hexdigest()
            return found

        return await in_thread(compute)

    async def read(self, files: list[Entry]) -> dict[str, bytes]:
        def read_all() -> dict[str, bytes]:
            found = {}
            for file in files:
                with contextlib.suppress(OSError), open(self.path(file.path), "rb", 0) as source:
                    if len(data := source.read(file.size + 1)) == file.size:
                        found[file.path] = data
            return found

        return await in_thread(read_all)

    async def create(self, parcels: list[Parcel]) -> None:
        await in_thread(self._create, parcels)

    async def replace(self, parcels: list[Parcel]) -> None:
        for entry, data in parcels:
            path = Path(self.path(entry.path))
            if entry.kind == stat.S_IFLNK:
                if path.is_symlink():
                    path.unlink()
                os.symlink(entry.link, path)
                continue
            async with local.replacing(path, entry.mode) as copy:
                copy.write(data)
            self._set_times([entry])

    async def set_times(self, entries: list[Entry]) -> None:
        await in_thread(self._set_times, entries)

    def _walk(self) -> list[Entry]:
        entries = self._entries([TOP])
        for folder in entries:  # which grows meanwhile
            if folder.kind != stat.S_IFDIR or self._is_private(folder.path):
                continue
            with self._complaining():
                names = os.listdir(self.path(folder.path))
                check_count(len(entries) + len(names))
                entries += self._entries([inside(folder.path, name) for name in names])
        return entries

    def _entries(self, paths: list[str]) -> list[Entry]:
        found = []
        for path in paths:
            with self._complaining():
                found.append(self._entry(path))
        return found

    @contextlib.contextmanager
    def _complaining(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            pass
        except OSError as error:
            self.complaints.append(f"{error.filename}: {error.strerror}")

    def _entry(self, inner: str) -> Entry:
        facts = os.lstat(path := self.path(inner))
        mode, link = facts.st_mode, ""
        if stat.S_ISLNK(mode):
            link = os.readlink(path).replace(os.sep, "/")
        elif getattr(facts, "st_reparse_tag", 0) & STANDS_FOR_ANOTHER:
            mode = stat.S_IFLNK
        return Entry(inner, mode, facts.st_size, int(facts.st_mtime), facts.st_ino, link)

    def _create(self, parcels: list[Parcel]) -> None:
        for entry, data in parcels:
            path, mode = self.path(entry.path), stat.S_IMODE(entry.mode)
            if entry.kind == stat.S_IFLNK:
                os.symlink(entry.link, path)
            elif entry.kind == stat.S_IFDIR:
                Path(path).mkdir(mode, parents=entry.path == TOP)
            else:
                with local.creating(path, mode) as file:
                    file.write(data)
                self._set_times([entry])

    def _set_times(self, entries: list[Entry]) -> None:
        for entry in entries:
            with contextlib.suppress(PermissionError):  # only its owner may
                os.utime(self.path(entry.path), (entry.time, entry.time))
