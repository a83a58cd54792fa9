"""Files by SFTP, for hosts with no wrapper."""

import asyncio
import contextlib
import errno
import posixpath
import re
import stat
import time
from collections.abc import AsyncIterator
from weakref import WeakKeyDictionary

from ..errors import LinkLost
from ..launch.link import Link
from ..ssh import sftp
from ..ssh.sftp import Answer, Sftp, all_of, attributes_of, fields_of, text_of
from .store import MAX_ENTRIES, MAX_LINKS, Place, Sink, Take, owner_would_change

ANSWERS_WITHIN = 15
_kept: "WeakKeyDictionary[Link, SftpStore | None]" = WeakKeyDictionary()  # None: it has no SFTP


@contextlib.asynccontextmanager
async def borrow(link: Link) -> AsyncIterator["SftpStore | None"]:
    """A channel for one call alone, so that a stuck file holds up no other. One is kept."""
    if link in _kept and not _kept[link]:
        yield None
        return
    store = _kept.pop(link, None)
    if store and not store.client.channel.closed:
        del link.reserves[store.client.channel]
    else:
        if store:
            link.release(store.client.channel)
        if not (store := await _connect(link)):
            _kept[link] = None
            yield None
            return
    channel = store.client.channel
    keep = True
    try:
        yield store
    except asyncio.CancelledError:
        keep = False  # an answer, perhaps with a handle, is still to come
        raise
    finally:
        if keep and link.has_room and link not in _kept and not channel.closed:
            _kept[link] = store
            link.reserves[channel] = lambda: link.release(channel)
            link.last_used = time.monotonic()
        else:
            link.release(channel)


async def _connect(link: Link) -> "SftpStore | None":
    client = Sftp(await link.channel())
    store = None
    try:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(ANSWERS_WITHIN):
                if await client.start():
                    home = await _name(client.send(sftp.REALPATH, "."))
                    store = SftpStore(client, home or "/", link.session.server_version)
    finally:
        if not store:
            link.release(client.channel)
    if not link.session.alive:
        raise LinkLost("The connection was lost.")
    return store


async def _name(answer: Answer) -> str | None:
    try:
        fields = await fields_of(answer)
    except OSError:
        return None
    return text_of(fields) if fields.get_int() else None


class SftpStore:
    def __init__(self, client: Sftp, home: str, server_version: str) -> None:
        self.client = client
        self.windows = "windows" in server_version.lower() or bool(re.match(r"/\w:(/|$)", home))
        self.notes: list[str] = []
        self._home = home

    async def locate(self, paths: list[str]) -> list[Place]:
        paths = [self._home.rstrip("/") + path[1:] if path[0] == "~" else path for path in paths]
        return await asyncio.gather(*(self._locate(path, MAX_LINKS) for path in paths))

    async def _locate(self, path: str, links: int) -> Place:
        if links < 0:
            raise OSError(errno.ELOOP, "Too many levels of symbolic links")
        path = (posixpath.normpath(path) if self.windows else path).rstrip("/") or "/"
        # Windows' realpath only tidies the text, so there we look for a link in every part.
        ends = [found.start() for found in re.finditer("(?<=.)/", path)] if self.windows else []
        targets = {end: self.client.send(sftp.READLINK, path[:end]) for end in [*ends, len(path)]}
        real, facts = self.client.send(sftp.REALPATH, path), self.client.send(sftp.STAT, path)
        place = None
        with contextlib.suppress(OSError):
            attributes = attributes_of(await fields_of(facts))
            if resolved := await _name(real):
                place = Place(resolved, *attributes)
        for end, answer in targets.items() if self.windows or not place else ():
            if target := await _name(answer):
                target = re.sub(r"^(?=\w:)", "/", target) if self.windows else target
                target = posixpath.join(posixpath.dirname(path[:end]), target)
                return await self._locate(target + path[end:], links - 1)
        if place or path == "/":
            return place or Place("/", stat.S_IFDIR)
        folder, name = posixpath.split(path)
        return Place(posixpath.join((await self._locate(folder, links)).path, name))

    async def read(self, file: Place, sink: Sink, offset: int, end: int) -> None:
        await self.client.read(file.path, file.size, offset, end, sink)

    async def rows(self, folder: Place) -> list[str]:
        entries = sorted(await self.client.names(folder.path, MAX_ENTRIES + 2))
        targets = {
            name: self.client.send(sftp.READLINK, posixpath.join(folder.path, name))
            for name, row in entries
            if row.startswith("l")
        }
        return [
            f"{row} -> {await _name(targets[name]) or '?'}" if name in targets else row or name
            for name, row in entries
            if name not in (".", "..")
        ]

    async def write(self, file: Place, temporary: str, take: Take, new_mode: int) -> None:
        client = self.client
        if file.mode:  # a rename would replace even a read-only file
            try:
                client.send(sftp.CLOSE, await client.open(file.path, sftp.FOR_WRITING))
            except PermissionError:
                raise
            except OSError:  # a running program, which may be replaced
                pass
        mode = None if self.windows else 0o600 if file.mode else new_mode
        handle = await self._create(temporary, mode)
        finishing, kept = [], None
        try:
            await client.write(handle, take)
            if file.mode and not self.windows:
                client.send(sftp.FSETSTAT, handle, sftp.OWNER, *file.owner)
                client.send(sftp.FSETSTAT, handle, sftp.MODE, stat.S_IMODE(file.mode))
                kept = client.send(sftp.FSTAT, handle)
            if file.mode and b"fsync@openssh.com" in client.extensions:
                finishing.append(client.send(sftp.EXTENDED, "fsync@openssh.com", handle))
        finally:
            finishing.append(client.send(sftp.CLOSE, handle))
        await all_of(finishing)
        if kept and attributes_of(await fields_of(kept))[::2] != (file.mode, file.owner):
            raise owner_would_change()
        await self._rename(temporary, file)

    async def remove(self, path: str) -> None:
        await self.client.call(sftp.REMOVE, path)

    async def _create(self, path: str, mode: int | None) -> bytes:
        flags = sftp.FOR_WRITING | sftp.CREATE_NEW
        with contextlib.suppress(FileNotFoundError):
            return await self.client.open(path, flags, mode)
        for found in re.finditer("(?<=.)/", path):
            with contextlib.suppress(OSError):  # most are there already
                await self.client.call(sftp.MKDIR, path[: found.start()], 0)
        try:
            return await self.client.open(path, flags, mode)
        except FileNotFoundError:
            raise OSError(errno.EACCES, "Its folder cannot be made") from None

    async def _rename(self, temporary: str, file: Place) -> None:
        client = self.client
        if b"posix-rename@openssh.com" in client.extensions and not self.windows:
            await client.call(sftp.EXTENDED, "posix-rename@openssh.com", temporary, file.path)
        elif not file.mode:
            await client.call(sftp.RENAME, temporary, file.path)
        else:
            # These hosts refuse to rename over a file, or delete it first: set the old one aside.
            aside = temporary + ".old"
            moved = client.send(sftp.RENAME, file.path, aside)
            try:
                await client.call(sftp.RENAME, temporary, file.path)
            except OSError:
                await fields_of(moved)
                await client.call(sftp.RENAME, aside, file.path)
                raise
            with contextlib.suppress(OSError):
                await self.remove(aside)
