"""A folder on a host that has only SFTP. Each entry costs some round trips."""

import contextlib
import functools
import posixpath
import stat

from ..over_sftp import Facts, SftpStore, is_lost, link_target
from ..rules import folded
from ..sftp_copy import make_folders_above, raw
from ..store import MAX_ENTRIES
from .tree import TOP, Entry, Parcel, check_count, inside


class SftpTree:
    batches_files = False

    def __init__(self, store: SftpStore, top: str) -> None:
        self.windows = store.windows
        self.complaints: list[str] = []
        self._store, self._top = store, top

    async def walk(self) -> list[Entry]:
        return await self._store.run(self._walk)

    async def look(self, paths: list[str]) -> dict[str, Entry]:
        return await self._store.run(self._look, paths)

    async def digests(self, files: list[Entry]) -> dict[str, str]:
        return {}

    async def read(self, files: list[Entry]) -> dict[str, bytes]:
        return {}

    async def create(self, parcels: list[Parcel]) -> None:
        for entry, _ in parcels:
            await self._store.run(self._create, entry)

    async def replace(self, parcels: list[Parcel]) -> None:
        for link, _ in parcels:
            await self._store.run(self._store.client.remove, self._path(link.path))
            await self._store.run(self._create, link)

    async def set_times(self, entries: list[Entry]) -> None:
        for entry in entries:
            path, times = self._path(entry.path), (entry.time, entry.time)
            with contextlib.suppress(OSError):  # only its owner may, and not on every server
                await self._store.run(self._store.client.utime, path, times)

    def _walk(self) -> list[Entry]:
        self.complaints = []
        entries = [self._entry(TOP, self._store.client.lstat(self._path(TOP)))]
        for folder in entries:  # which grows meanwhile
            if folder.kind != stat.S_IFDIR:
                continue
            try:
                listing = self._store.listing(inside(self._top, folder.path))
            except OSError as error:
                if is_lost(error):
                    raise
                self.complaints.append(f"{folder.path}: {error.strerror or error}")
                continue
            check_count(len(entries) + len(listing))
            entries += [self._entry(inside(folder.path, name), listing[name]) for name in listing]
        return entries

    def _look(self, paths: list[str]) -> dict[str, Entry]:
        """One listing answers for a whole folder, but for names that it spells otherwise."""

        @functools.lru_cache(maxsize=100)
        def listed(folder: str) -> tuple[dict[str, Facts], set[str]]:
            listing = {}
            with contextlib.suppress(FileNotFoundError, PermissionError):
                listing = self._store.listing(inside(self._top, folder))
            return listing, set(map(folded, listing))

        found = {}
        for path in paths:
            folder, name = posixpath.split(path)
            listing, spellings = listed(folder or TOP)
            if name in listing:
                found[path] = self._entry(path, listing[name])
            elif path == TOP or folded(name) in spellings or len(listing) > MAX_ENTRIES:
                with contextlib.suppress(FileNotFoundError):
                    found[path] = self._entry(path, self._store.client.lstat(self._path(path)))
        return found

    def _entry(self, path: str, facts: Facts) -> Entry:
        entry = Entry(path, facts.st_mode or 0, facts.st_size or 0, facts.st_mtime or 0)
        if entry.kind != stat.S_IFLNK:
            return entry
        return entry._replace(link=link_target(self._store.client, inside(self._top, path)) or "")

    def _create(self, entry: Entry) -> None:
        client, path = self._store.client, self._path(entry.path)
        if entry.kind == stat.S_IFLNK:
            client.symlink(raw(entry.link), path)
            return
        if entry.path == TOP:
            make_folders_above(client, self._top)
        client.mkdir(path, stat.S_IMODE(entry.mode))

    def _path(self, inner: str) -> bytes:
        return raw(inside(self._top, inner))
