"""Jobs' files, which outlive the supervisor.

A file is a line of JSON, then the start and the end of each stream. This is format 2. `ID` is a job
that the model follows, and `ID.kept` is output that a result had no room for. The empty
`ID.revert` marks a revert that has run, until a client has been told.
"""

import contextlib
import enum
import json
import os
import re
import socket
import sys
import time
from typing import BinaryIO, Container, Iterator, List, NamedTuple, Optional

from . import boot, folders, sockets
from .protocol import Message, owner_of
from .record import TAIL, Record
from .stream import SHORT_ENDS, Stream

STORED_FOR, KEPT_FOR = 7 * 86400, 3600  # seconds
LISTED = 100  # jobs that have ended; running ones are all listed
# Of the disk's free space. More could be missed by the commands themselves.
SHARE_OF_ONE, SHARE_OF_ALL, MOST_IN_ALL = 0.01, 0.05, 1 << 30
SHORTEST_ENDS, SMALL_FILE = 512, 8192  # bytes

# We touch no file of any other name.
JOB = re.compile(r"[0-9a-f]{8}_\d+")
KEPT = re.compile(rf"{JOB.pattern}\.kept")
REVERT = re.compile(rf"{JOB.pattern}\.revert")
# With the dot while it is being written.
ANY_OF_OURS = re.compile(rf"\.?{JOB.pattern}(\.kept|\.revert)?")
SCRIPT_JOB = re.compile("[0-9a-f]{12}")


class Stored(enum.Enum):
    NOTHING, ENDS, WHOLE = range(3)


class File(NamedTuple):
    job: Record
    origin: Message  # the `host` and, except from 0.2.0, the `boot` on which it ran

    @property
    def is_of_this_host(self) -> bool:
        """A shared home also holds other hosts' jobs."""
        return bool(self.origin["host"] == socket.gethostname())

    @property
    def is_of_this_boot(self) -> Optional[bool]:
        if self.is_of_this_host and self.origin.get("boot") and boot.identifier():
            return bool(self.origin["boot"] == boot.identifier())
        return None

    def unanswered(self) -> Record:
        """The job, given that its supervisor does not answer for it."""
        if not self.job.is_over:
            self.job.status["state"] = "lost"
            if self.is_of_this_boot is False:
                self.job.status["cause"] = "restart"
        return self.job


class Store:
    def __init__(self, name: str) -> None:
        self._root = folders.in_home()
        self._folder = f"{self._root}/{name}.2"
        self.script_folder = f"{self._root}/{name}"  # format 1, of hosts without Python

    def save(self, job: Record, is_listed: bool) -> Stored:
        name = job.id if is_listed else f"{job.id}.kept"
        try:
            self._make_folder()
            room = int(self._free() * SHARE_OF_ONE)
            is_whole = job.is_over and job.held <= room
            ends = 2 * max(sum(1 for stream in job.streams if stream.size), 1)
            keep = sys.maxsize if is_whole else max(room // ends, SHORTEST_ENDS)
            origin = {"host": socket.gethostname(), "boot": boot.identifier()}
            self._write(name, File(job, origin), keep if job.is_over else min(keep, SHORT_ENDS))
        except OSError:
            return Stored.NOTHING
        if job.is_over:
            with contextlib.suppress(OSError):  # another supervisor may be doing the same
                self._bound_total()
        return Stored.WHOLE if is_whole else Stored.ENDS

    def load(self, job_id: str) -> Optional[Record]:
        file = self._read(job_id) or self._read(f"{job_id}.kept")
        return file.unanswered() if file else None

    def is_final(self, job_id: str) -> bool:
        """Whether its file says all that any supervisor could."""
        file = self._read(job_id, 0) or self._read(f"{job_id}.kept", 0)
        return bool(file and (file.job.is_over or file.is_of_this_boot is False))

    def remove(self, job_id: str) -> None:
        if JOB.fullmatch(job_id) and self._is_ours(self._folder):
            _unlink(f"{self._folder}/{job_id}")
            _unlink(f"{self._folder}/{job_id}.kept")

    def rows(self) -> List[Message]:
        alive, found = sockets.alive(), []
        for file in self._files(TAIL):
            if file.job.is_over or owner_of(file.job.id) in alive:
                found.append(file.job.row())
            elif file.is_of_this_host:
                found.append(file.unanswered().row())
        return found

    def owners_of_running(self) -> List[object]:
        jobs = [file.job for file in self._files(0, sockets.alive())]
        return [job.status.get("owner") for job in jobs if not job.is_over]

    def untold_reverts(self) -> List[str]:
        names = filter(REVERT.fullmatch, folders.names_in(self._folder))
        return [name.partition(".")[0] for name in names]

    def mark_revert(self, job_id: str) -> None:
        with contextlib.suppress(OSError):
            self._make_folder()
            open(f"{self._folder}/{job_id}.revert", "wb", opener=_private).close()

    def revert_was_told(self, job_id: str) -> None:
        if JOB.fullmatch(job_id) and self._is_ours(self._folder):
            _unlink(f"{self._folder}/{job_id}.revert")

    def unfinished(self, supervisors: Container[str]) -> List[Record]:
        """Their jobs of this boot."""
        files = self._files(SHORT_ENDS, supervisors)
        return [file.job for file in files if file.is_of_this_boot and not file.job.is_over]

    def record_error(self, text: str) -> None:
        """Only the last one stays."""
        with contextlib.suppress(OSError):
            self._make_folder()
            with open(f"{self._folder}/last-error", "wb", opener=_private) as file:
                file.write(text.encode(errors="replace"))

    def sweep(self) -> None:
        """Removes old jobs."""
        alive = sockets.alive()
        for name in filter(ANY_OF_OURS.fullmatch, self._deletable(self._folder)):
            path = f"{self._folder}/{name}"
            if not (JOB.fullmatch(name) or REVERT.fullmatch(name)):
                is_old = _age(path) > KEPT_FOR
            else:  # a silent job may run for longer
                is_old = _age(path) > STORED_FOR and owner_of(name) not in alive
            if is_old:
                _unlink(path)
        for name in filter(SCRIPT_JOB.fullmatch, self._deletable(self.script_folder)):
            path = f"{self.script_folder}/{name}"
            if folders.is_ours(path) and _age(path) > STORED_FOR:
                for part in folders.names_in(path):
                    _unlink(f"{path}/{part}")
                with contextlib.suppress(OSError):
                    os.rmdir(path)

    def _bound_total(self) -> None:
        """The oldest ended jobs give up their output. If that is not enough, those go that are too
        old to be listed."""
        names = [n for n in os.listdir(self._folder) if JOB.fullmatch(n) or KEPT.fullmatch(n)]
        found = {name: os.lstat(f"{self._folder}/{name}") for name in names}
        names.sort(key=lambda name: found[name].st_mtime)
        used = {name: max(status.st_size, 4096) for name, status in found.items()}
        total = sum(used.values())
        excess = total - min((self._free() + total) * SHARE_OF_ALL, MOST_IN_ALL)
        for name in names[:-1]:
            file = self._disposable(name) if excess > 0 and used[name] > SMALL_FILE else None
            if file:
                self._write(name, file, SHORTEST_ENDS)
                os.utime(f"{self._folder}/{name}", (found[name].st_atime, found[name].st_mtime))
                excess, used[name] = excess - used[name] + 4096, 4096
        for name in names[:-LISTED]:
            if excess > 0 and self._disposable(name):
                os.unlink(f"{self._folder}/{name}")
                excess -= used[name]

    def _disposable(self, name: str) -> Optional[File]:
        """0.2.0 promised that its jobs stay whole for their week."""
        file = self._read(name, SHORTEST_ENDS)
        return file if file and file.job.is_over and "boot" in file.origin else None

    def _write(self, name: str, file: File, keep: int) -> None:
        """With that much of each end."""
        job, temporary = file.job, f"{self._folder}/.{name}"
        gaps = [stream.gap(keep) for stream in job.streams]
        about = dict(file.origin, title=job.title, began=job.began, status=job.status)
        about.update(deadline=job.deadline, latest=job.latest)
        about["streams"] = [
            [stream.size, stream.newlines, stream.checksum, start, stream.size - end]
            for stream, (start, end) in zip(job.streams, gaps)
        ]
        try:
            with open(temporary, "wb", opener=_private) as output:
                output.write(json.dumps(about).encode() + b"\n")
                for stream, (start, end) in zip(job.streams, gaps):
                    output.writelines(stream.parts(0, start))
                    output.writelines(stream.parts(end, stream.size))
            os.rename(temporary, f"{self._folder}/{name}")
        except OSError:
            _unlink(temporary)
            raise

    def _files(self, keep: int, supervisors: Optional[Container[str]] = None) -> Iterator[File]:
        for name in filter(JOB.fullmatch, folders.names_in(self._folder)):
            is_wanted = supervisors is None or owner_of(name) in supervisors
            file = self._read(name, keep) if is_wanted else None
            if file:
                yield file

    def _read(self, name: str, keep: int = sys.maxsize) -> Optional[File]:
        """With at most that much of each end."""
        path = f"{self._folder}/{name}"
        try:
            if not ANY_OF_OURS.fullmatch(name) or os.lstat(path).st_uid != os.getuid():
                return None
            with open(path, "rb") as file:
                about = json.loads(file.readline().decode())
                job = Record(name.partition(".")[0], about["title"], about["status"])
                job.began, job.deadline = about["began"], about.get("deadline")
                job.latest = about.get("latest", 0)
                job.streams = [_read_stream(file, facts, keep) for facts in about["streams"]]
        except (OSError, ValueError, KeyError):
            return None
        return File(job, {key: about[key] for key in ("host", "boot") if key in about})

    def _make_folder(self) -> None:
        folders.make(self._root)
        folders.make(self._folder)

    def _is_ours(self, folder: str) -> bool:
        return folders.is_ours(self._root) and folders.is_ours(folder)

    def _deletable(self, folder: str) -> List[str]:
        return folders.names_in(folder) if self._is_ours(folder) else []

    def _free(self) -> int:
        disk = os.statvfs(self._folder)
        return disk.f_bavail * disk.f_frsize


def _read_stream(file: BinaryIO, facts: List[int], keep: int) -> Stream:
    size, newlines, checksum, in_head, in_tail = facts
    head = file.read(min(in_head, keep))
    rest = in_head + in_tail - len(head)
    wanted = min(rest if in_head + in_tail == size else in_tail, keep)
    file.seek(rest - wanted, os.SEEK_CUR)
    return Stream.of_ends(size, newlines, checksum, head, file.read(wanted))


def _private(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)


def _age(path: str) -> float:
    try:
        return time.time() - os.lstat(path).st_mtime
    except OSError:
        return 0


def _unlink(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)
