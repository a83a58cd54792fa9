"""Files by SFTP, for hosts that run no POSIX commands: Windows, devices, SFTP-only accounts."""

import asyncio
import contextlib
import errno
import functools
import itertools
import posixpath
import re
import stat
from collections.abc import Awaitable, Callable
from typing import TypeVar

import paramiko
import paramiko.sftp_client

from ..errors import LinkLost, Problem
from ..threads import in_thread
from .sftp_copy import Write, copy_from, raw
from .store import (
    MAX_ENTRIES,
    MAX_LINKS,
    NOTHING,
    TIDY_WITHIN,
    Content,
    Place,
    Prefetch,
    Sink,
    WrittenAnyway,
)

T = TypeVar("T")
Client = paramiko.SFTPClient
Facts = paramiko.SFTPAttributes
Connect = Callable[[], Awaitable[Client | None]]


class _AnyNameMessage(paramiko.Message):
    def get_text(self) -> str:
        return self.get_binary().decode(errors="surrogateescape")


# Without this, one name that is not UTF-8 makes paramiko fail on a whole folder.
paramiko.sftp_client.Message = _AnyNameMessage  # type: ignore[attr-defined]


class SftpStore:
    """One channel, for one call at a time, so that a stuck file holds up no other."""

    def __init__(self, client: Client, connect: Connect, follows_links: bool) -> None:
        self.windows = False
        self.notes: list[str] = []
        self.usable = True
        self.busy = False  # still so after a call has given up on a stuck file
        self.client = client
        self._connect = connect
        self._follows_links = follows_links
        self.home = "/"

    async def start(self, server_version: str) -> None:
        with contextlib.suppress(OSError):
            self.home = await self.run(self.client.normalize, ".")
        self.windows = "windows" in server_version.lower() or bool(re.match(r"/\w:", self.home))

    def close(self) -> None:
        self.usable = False
        with contextlib.suppress(OSError, EOFError):
            self.client.close()

    async def reopen(self) -> None:
        """The new channel lasts for this call only."""
        self.close()
        if not (client := await self._connect()):
            raise LinkLost("The connection was lost, and the host now offers no SFTP.")
        self.client = client

    async def locate(self, paths: list[str], prefetch: Prefetch = NOTHING) -> list[Place]:
        finder = _Finder(self.client, self.windows, self._follows_links)
        return [await self.run(finder.locate, path) for path in paths]

    async def read(self, file: Place, sink: Sink, offset: int, end: int) -> None:
        await self.run(copy_from, self.client, file, sink, offset, end)

    async def rows(self, folder: Place) -> list[str]:
        return await self.run(self._rows, folder.path)

    async def write(self, file: Place, content: Content) -> None:
        write = Write(file, content, self.windows)
        running = asyncio.ensure_future(self.run(write.run, self.client))
        try:
            await asyncio.shield(running)
        except asyncio.CancelledError:
            write.stopped = True  # it undoes itself on its own channel, behind what it has sent
            self.usable = False
            with contextlib.suppress(OSError, LinkLost), contextlib.closing(self):
                await running
                raise WrittenAnyway from None
            raise
        except LinkLost:
            with contextlib.suppress(OSError, Problem):
                async with asyncio.timeout(TIDY_WITHIN + file.size / 125_000):
                    await self._undo_on_new_session(write)
            raise
        finally:
            write.report_damage()

    async def _undo_on_new_session(self, write: Write) -> None:
        """The old session may pass for alive a moment longer, so this tries until cancelled."""
        while True:
            with contextlib.suppress(LinkLost):
                if client := await self._connect():
                    with contextlib.closing(SftpStore(client, self._connect, False)) as store:
                        return await store.run(write.undo, client)
            await asyncio.sleep(0.1)

    async def run(self, work: Callable[..., T], *args: object) -> T:
        self.busy = True
        try:
            return await in_thread(work, *args)
        except asyncio.CancelledError:
            self.close()  # which wakes the thread
            raise
        except (OSError, EOFError, paramiko.SSHException, paramiko.SFTPError) as error:
            if is_lost(error):
                self.close()
                raise LinkLost("The connection was lost.") from None
            if str(error) == "Failure":
                said = "The host reports a failure, as it does for a full or read-only disk"
                raise OSError(errno.EIO, said) from None
            raise
        finally:
            self.busy = False

    def listing(self, folder: str) -> dict[str, Facts]:
        """It blocks. More than MAX_ENTRIES means that some may be missing."""
        entries = self.client.listdir_iter(raw(folder), read_aheads=16)
        found = {facts.filename: facts for facts in itertools.islice(entries, MAX_ENTRIES + 1)}
        if len(found) > MAX_ENTRIES:
            self.usable = False  # the folder is still open
        return found

    def _rows(self, folder: str) -> list[str]:
        try:
            self.client.stat(raw(f"{folder.rstrip('/')}/."))
        except PermissionError:  # the listing would come back empty
            raise OSError(errno.EACCES, "Permission denied: it cannot be searched") from None
        rows = []
        for count, (name, entry) in enumerate(sorted(self.listing(folder).items())):
            rows.append(entry.longname or name)
            if stat.S_ISLNK(entry.st_mode or 0) and count < 200:  # each costs a round trip
                target = link_target(self.client, posixpath.join(folder, name))
                rows[-1] += f" -> {target or '?'}"
        return rows


class _Finder:
    """Resolves paths. Each request is a round trip, so it remembers the answers."""

    def __init__(self, client: Client, windows: bool, follows_links: bool) -> None:
        self._client, self._windows = client, windows
        # Windows' realpath only tidies the text, so there we look for a link in every part.
        self._reads_each_part = windows and follows_links
        self._target = functools.cache(functools.partial(link_target, client))
        self._found: dict[str, Place] = {"/": Place("/", stat.S_IFDIR)}

    def locate(self, path: str, links: int = MAX_LINKS) -> Place:
        if links < 0:
            raise OSError(errno.ELOOP, "Too many levels of symbolic links")
        path = (posixpath.normpath(path) if self._windows else path).rstrip("/") or "/"
        if path not in self._found:
            self._found[path] = self._find(path, links)
        return self._found[path]

    def _find(self, path: str, links: int) -> Place:
        try:
            facts = self._client.lstat(raw(path))
        except OSError as error:
            if is_lost(error):
                raise
            folder, name = posixpath.split(path)
            return Place(posixpath.join(self.locate(folder, links).path, name))
        ends = [len(path)] if stat.S_ISLNK(facts.st_mode or 0) else []
        if self._reads_each_part:
            ends = [part.end() for part in re.finditer("[^/]+", path)]
        for end in ends:
            if target := self._target(path[:end]):
                target = re.sub(r"^(?=\w:)", "/", target) if self._windows else target
                target = posixpath.join(posixpath.dirname(path[:end]), target)
                return self.locate(target + path[end:], links - 1)
        real = path if self._windows else self._client.normalize(raw(path))
        return Place(real, facts.st_mode or 0, facts.st_size or 0)


def link_target(client: Client, link: str) -> str | None:
    try:
        target: str | bytes | None = client.readlink(raw(link))
    except OSError as error:
        if is_lost(error):
            raise
        return None
    return target.decode(errors="surrogateescape") if isinstance(target, bytes) else target


def is_lost(error: Exception) -> bool:
    """paramiko raises OSError both for the host's refusals and for a closed channel."""
    is_refusal = isinstance(error, OSError) and not isinstance(error, ConnectionError)
    return not is_refusal or str(error) == "Socket is closed"
