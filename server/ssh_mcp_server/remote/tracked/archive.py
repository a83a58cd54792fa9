"""The folder `~/.ssh-mcp/NAME.changes1`, which all supervisors of a bundle share.

    changes/ID       a change, as JSON; docs/undo.md lists its fields
    contents/SHA256  what a file held
    scans/           the latest scan of each set of folders, so that the next need not read them
    spans/           the work that is being recorded now: see spans.py

Later releases must read the first two. Each file appears whole, by a rename.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import time
from typing import Iterator, List, Optional, Set

from .. import folders
from ..protocol import Message
from .states import closing

CHANGE, DIGEST = re.compile("[0-9a-f]{8}"), re.compile("[0-9a-f]{64}")
STORED_FOR, SWEEPS_EVERY = 30 * 86400, 60  # seconds
MAX_CHANGES, MAX_BYTES = 1000, 500_000_000


class Archive:
    def __init__(self, name: str) -> None:
        """Raises OSError unless the folder can be made, and is this account's alone."""
        self.folder = folders.make(f"{folders.make(folders.in_home())}/{name}.changes1")
        for part in ("changes", "contents", "scans", "spans"):
            with contextlib.suppress(FileExistsError):
                os.mkdir(f"{self.folder}/{part}", 0o700)

    def open(self, name: str, flags: int) -> int:
        return os.open(f"{self.folder}/{name}", flags | os.O_NOFOLLOW, 0o600)

    @contextlib.contextmanager
    def locked(self, name: str, how: int) -> Iterator[None]:
        with closing(self.open(f"{name}.lock", os.O_RDWR | os.O_CREAT)) as lock:
            fcntl.flock(lock, how)
            yield

    def names(self, part: str) -> List[str]:
        return folders.names_in(f"{self.folder}/{part}")

    def read(self, name: str) -> Optional[bytes]:
        try:
            with open(self.open(name, os.O_RDONLY), "rb") as file:
                return file.read()
        except FileNotFoundError:
            return None

    def write(self, name: str, data: bytes) -> None:
        unfinished = f"contents/.{os.getpid()}"  # a sweep finds it there, if we are killed
        try:
            with open(self.open(unfinished, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), "wb") as file:
                file.write(data)
            os.rename(f"{self.folder}/{unfinished}", f"{self.folder}/{name}")
        except OSError:
            self.remove(unfinished)
            raise

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"{self.folder}/{name}")

    def age(self, name: str) -> float:
        try:
            return time.time() - os.lstat(f"{self.folder}/{name}").st_mtime
        except FileNotFoundError:
            return float("inf")

    def free(self) -> int:
        disk = os.statvfs(self.folder)
        return disk.f_bavail * disk.f_frsize

    def keep(self, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        if self._size(f"contents/{digest}") != len(content):
            self.write(f"contents/{digest}", content)
        return digest

    def content(self, digest: str) -> Optional[bytes]:
        return self.read(f"contents/{digest}") if DIGEST.fullmatch(digest) else None

    def change(self, change_id: str) -> Optional[Message]:
        data = self.read(f"changes/{change_id}") if CHANGE.fullmatch(change_id) else None
        try:
            return dict(json.loads(data.decode())) if data else None
        except ValueError:  # a crash of the host has cut it short
            return None

    def changes(self) -> Iterator[Message]:
        """Newest first."""
        names = sorted(self.names("changes"), key=lambda name: self.age(f"changes/{name}"))
        return filter(None, map(self.change, names))

    def sweep(self, in_use: Set[str]) -> None:
        """The oldest changes go, and then every content that nothing refers to."""
        stays: Set[str] = set()
        needed, size = set(in_use), 0
        for change in self.changes():
            name = f"changes/{change['id']}"
            states = [file[side] or {} for file in change["files"] for side in ("before", "after")]
            digests = {state["sha256"] for state in states if "sha256" in state} - needed
            size += sum(max(self._size(f"contents/{digest}"), 0) for digest in digests)
            size += self._size(name)
            if size > MAX_BYTES or len(stays) == MAX_CHANGES or self.age(name) > STORED_FOR:
                break
            stays.add(change["id"])
            needed |= digests
        for part, kept in (("changes", stays), ("contents", needed)):
            for name in set(self.names(part)) - kept:
                self.remove(f"{part}/{name}")

    def _size(self, name: str) -> int:
        try:
            return os.lstat(f"{self.folder}/{name}").st_size
        except FileNotFoundError:
            return -1
