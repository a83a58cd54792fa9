"""Moves a file's content over SFTP, with many requests under way. Everything here blocks."""

import contextlib
import errno
import hashlib
import os
import posixpath
import re
import stat
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from paramiko import SFTPClient, SFTPFile

from ..errors import Problem
from ..records import state
from .store import LOCK_PATIENCE, TO_THE_END, Changed, Content, Place, Sink, stem, temporary_name

REQUEST = 32_768  # bytes; every server takes this much
BATCH = 16 << 20  # bytes asked for at once, which bounds the memory that a download takes


def raw(path: str) -> bytes:
    return path.encode(errors="surrogateescape")


def copy_from(client: SFTPClient, file: Place, sink: Sink, offset: int, end: int) -> None:
    if not file.size:  # those in /proc claim to be empty
        with client.open(raw(file.path)) as source:
            source.seek(offset)
            while offset < end and (data := source.read(min(REQUEST, end - offset))):
                sink(data)
                offset += len(data)
    for start in range(offset, min(end, file.size), BATCH):
        stop = min(end, file.size, start + BATCH)
        pieces = [(at, min(REQUEST, stop - at)) for at in range(start, stop, REQUEST)]
        # Opened anew, since on a fast link paramiko holds on to answers that it did not use.
        with client.open(raw(file.path)) as source:
            for (_, length), data in zip(pieces, source.readv(pieces), strict=False):
                sink(data)
                if len(data) < length and start > offset:
                    raise OSError(errno.EIO, "It was shortened or replaced while it was being read")
                if len(data) < length:  # paramiko would wait for the rest
                    return


def make_folders_above(client: SFTPClient, path: str) -> None:
    for found in re.finditer("(?<=.)/", path):
        with contextlib.suppress(OSError):  # most are there already
            client.mkdir(raw(path[: found.start()]))


def _fill(target: SFTPFile, read: Callable[[int], bytes]) -> None:
    data = read(REQUEST)
    while data:
        following = read(REQUEST)
        # Only a write that is not pipelined checks the answers so far, which tell of a full disk.
        target.set_pipelined(bool(following))
        target.write(data)
        data = following


class Write:
    """One write, and what undoes it.

    SFTP cannot copy on the host, so the backup is kept on this machine.
    """

    def __init__(self, file: Place, content: Content, windows: bool) -> None:
        self.stopped = False
        self._file, self._content, self._windows = file, content, windows
        self._folder = posixpath.dirname(file.path)
        self._leftovers: list[str] = []  # on the host
        self._backup: Path | None = None
        self._damaged = False

    def run(self, client: SFTPClient) -> None:
        try:
            if self._file.mode:
                self._rewrite(client)
            else:
                self._create(client)
        finally:
            self.undo(client)

    def undo(self, client: SFTPClient) -> None:
        """After a write that went well, this only releases the lock."""
        if self._damaged and self._backup:
            with self._backup.open("rb") as old, client.open(raw(self._file.path), "w") as target:
                _fill(target, old.read)
            self._damaged = False
        while self._leftovers:
            with contextlib.suppress(FileNotFoundError):
                client.remove(raw(self._leftovers[-1]))
            self._leftovers.pop()

    def report_damage(self) -> None:
        if self._damaged:
            kept = f"Its old content is in {self._backup} on the user's machine."
            raise Problem(
                f"The write was cut short, and {self._file.path} is left incomplete.",
                kept if self._backup else "It could not be read, so there is no backup.",
            )
        if self._backup:
            self._backup.unlink(missing_ok=True)

    def _create(self, client: SFTPClient) -> None:
        staged = posixpath.join(self._folder, f"{temporary_name()}.part")
        self._leftovers.append(staged)
        with self._open_new(client, staged) as target:
            if self._content.mode != 0o666 and not self._windows:
                allowed = stat.S_IMODE(target.stat().st_mode or 0)  # what the umask left
                target.chmod(self._content.mode & (allowed | (allowed & 0o444) >> 2))
            _fill(target, self._read_unless_stopped)
        client.rename(raw(staged), raw(self._file.path))
        self._leftovers.pop()

    def _open_new(self, client: SFTPClient, path: str) -> SFTPFile:
        with contextlib.suppress(FileNotFoundError):
            return client.open(raw(path), "wx")
        make_folders_above(client, path)
        try:
            return client.open(raw(path), "wx")
        except FileNotFoundError:
            raise OSError(errno.EACCES, "Its folder cannot be made") from None

    def _rewrite(self, client: SFTPClient) -> None:
        self._lock(client)
        digest = self._back_up(client)
        if self._content.replaces not in (None, digest):
            raise Changed
        self._damaged = True  # the link may be lost just after the host has emptied the file
        try:
            target = client.open(raw(self._file.path), "w")
        except OSError:
            self._damaged = False
            raise
        with target:
            _fill(target, self._read_unless_stopped)
            self._damaged = False
            if self._file.mode & (stat.S_ISUID | stat.S_ISGID):  # a write clears these
                with contextlib.suppress(PermissionError):
                    target.chmod(stat.S_IMODE(self._file.mode))

    def _lock(self, client: SFTPClient) -> None:
        """The same lock as in files.sh. It is taken over once the file has long been still."""
        lock = posixpath.join(self._folder, f"{stem(self._file.path)}.lock")
        seen, deadline, misses = None, 0.0, 0
        while not self.stopped:
            with contextlib.suppress(OSError):
                client.open(raw(lock), "wx").close()
                break
            try:
                held = client.lstat(raw(lock))
                now = held.st_mtime, client.stat(raw(self._file.path)).st_mtime
            except FileNotFoundError:  # it was just released, or none can be made there
                if (misses := misses + 1) == 3:
                    return
                continue
            if held.st_size or not stat.S_ISREG(held.st_mode or 0):  # not ours to take and remove
                return
            if now != seen:
                seen, deadline = now, time.monotonic() + LOCK_PATIENCE
            if time.monotonic() > deadline:
                break
            time.sleep(0.02)
        else:
            raise InterruptedError
        self._leftovers.append(lock)

    def _back_up(self, client: SFTPClient) -> str | None:
        """Gives the SHA-256 of what it saved. None if the account may only write to the file."""
        folder = state.folder() / "backups"
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        hint = re.sub(r"[^\w.-]", "_", posixpath.basename(self._file.path))[:50]
        descriptor, name = tempfile.mkstemp(prefix=f"{hint}.", dir=folder)
        self._backup = Path(name)
        with open(descriptor, "w+b") as backup:

            def save(data: bytes) -> None:
                self._check_stopped()
                backup.write(data)

            now = self._file._replace(size=client.stat(raw(self._file.path)).st_size or 0)
            with contextlib.suppress(PermissionError):
                copy_from(client, now, save, 0, TO_THE_END)
                backup.seek(0)
                os.fsync(descriptor)
                return hashlib.file_digest(backup, "sha256").hexdigest()
        self._backup.unlink()
        self._backup = None
        return None

    def _read_unless_stopped(self, count: int) -> bytes:
        self._check_stopped()
        return self._content.read(count)

    def _check_stopped(self) -> None:
        if self.stopped:
            raise InterruptedError
