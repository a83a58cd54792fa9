"""Jobs' files, which outlive the supervisor: one for each job whose id the model was given.

A file is a line of JSON, then the start and the end of each stream. This is format 2.
"""

import contextlib
import json
import os
import socket
import time
from typing import List, Optional, Tuple

from . import boot, sockets
from .protocol import Message, owner_of
from .record import TAIL, Record

DAYS = 7
LISTED = 100  # jobs that have ended; running ones are all listed
SHARE_OF_FREE_SPACE = 0.01  # more could be missed by the commands themselves
SHORT_ENDS = 32 << 10  # bytes stored of each end while it runs, or without room for all


class Store:
    def __init__(self, name: str) -> None:
        self._root = os.path.expanduser("~/.ssh-mcp")
        self._folder = f"{self._root}/{name}.2"
        self.script_folder = f"{self._root}/{name}"  # format 1, of hosts without Python

    def save(self, job: Record) -> bool:
        """Whether all that is held of the job was stored."""
        temporary = f"{self._folder}/.{job.id}"
        try:
            for folder in (self._root, self._folder):
                with contextlib.suppress(FileExistsError):
                    os.mkdir(folder, 0o700)
            disk = os.statvfs(self._folder)
            has_room = job.held <= disk.f_bavail * disk.f_frsize * SHARE_OF_FREE_SPACE
            is_whole = job.is_over and has_room
            with open(temporary, "wb", opener=_private) as file:
                file.writelines(_contents(job, is_whole))
            os.rename(temporary, f"{self._folder}/{job.id}")
        except OSError:
            _remove(temporary)
            return False
        return is_whole

    def load(self, job_id: str) -> Optional[Record]:
        """For a job that no supervisor answers for."""
        stored = self._read(job_id, None)
        return _as_lost(*stored) if stored else None

    def remove(self, job_id: str) -> None:
        _remove(f"{self._folder}/{job_id}")

    def rows(self) -> List[Message]:
        found = []
        for job, about in filter(None, (self._read(name, TAIL) for name in _names(self._folder))):
            if job.is_over or sockets.is_alive(owner_of(job.id)):
                found.append(job.row())
            elif about["host"] == socket.gethostname():  # a shared home holds other hosts' jobs
                found.append(_as_lost(job, about).row())
        return found

    def owners_of_running(self) -> List[object]:
        """Opens only the files of supervisors that are still there."""
        alive = {name for folder in sockets.folders() for name in _names(folder)}
        alive = set(filter(sockets.is_alive, alive))
        names = [name for name in _names(self._folder) if owner_of(name) in alive]
        jobs = filter(None, (self._read(name, 0) for name in names))
        return [job.status.get("owner") for job, _ in jobs if not job.is_over]

    def _read(self, job_id: str, last: Optional[int]) -> Optional[Tuple[Record, Message]]:
        """The job and its file's first line. `last` limits each stream to its last bytes."""
        try:
            with open(f"{self._folder}/{job_id}", "rb") as file:
                about = json.loads(file.readline().decode())
                job = Record(job_id, about["title"], about["status"])
                job.began, job.deadline = about["began"], about.get("deadline")
                job.latest = about.get("latest", 0)
                for stream, facts in zip(job.streams, about["streams"]):
                    stream.size, stream.newlines, stream.checksum, head, tail = facts
                    if last is not None:
                        kept = min(last, head + tail if head + tail == stream.size else tail)
                        file.seek(head + tail - kept, os.SEEK_CUR)
                        head, tail = 0, kept
                    stream.head = bytearray(file.read(head))
                    stream.tail = bytearray(file.read(tail))
        except (OSError, ValueError, KeyError):
            return None
        return job, about

    def sweep(self) -> None:
        """Removes old jobs, and the sockets of supervisors that were killed."""
        for folder in (self._folder, self.script_folder, *sockets.folders()):
            for name in _names(folder):
                path = f"{folder}/{name}"
                with contextlib.suppress(OSError):
                    is_old = os.lstat(path).st_mtime < time.time() - DAYS * 86400
                    if is_old and not sockets.is_alive(owner_of(name)):
                        _remove(path)


def _as_lost(job: Record, about: Message) -> Record:
    if not job.is_over:
        job.status["state"] = "lost"
        if about["host"] == socket.gethostname() and about.get("boot") and boot.identifier():
            job.status["cause"] = "killed" if about["boot"] == boot.identifier() else "restart"
    return job


def _contents(job: Record, is_whole: bool) -> List[bytes]:
    ends, facts = [], []
    for stream in job.streams:
        head, tail = stream.head, stream.tail
        if not is_whole:
            rest = head[SHORT_ENDS:][-SHORT_ENDS:] if stream.held == stream.size else bytearray()
            head, tail = head[:SHORT_ENDS], (rest + tail[-SHORT_ENDS:])[-SHORT_ENDS:]
        ends += [bytes(head), bytes(tail)]
        facts.append([stream.size, stream.newlines, stream.checksum, len(head), len(tail)])
    about = {"title": job.title, "began": job.began, "host": socket.gethostname()}
    about.update(boot=boot.identifier(), deadline=job.deadline, latest=job.latest)
    return [json.dumps(dict(about, status=job.status, streams=facts)).encode() + b"\n", *ends]


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _names(folder: str) -> List[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        if os.path.isdir(path) and not os.path.islink(path):
            for name in _names(path):
                os.unlink(f"{path}/{name}")
            os.rmdir(path)
        else:
            os.unlink(path)
