"""A span is the time between two scans, and what differs between them is its change.

`spans/NAME` has a line of JSON about a span, then a line for each job that overlapped it, and
`spans/NAME.scan` is its first scan. Its supervisor holds a lock on the first file, so others can
tell when that has been killed, and end the span for it. All but `claim` runs in a forked child.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import socket
import sys
import time
from typing import Iterator, List, Optional, Set, Tuple

from ..protocol import Message
from . import changes, scan, undoable
from .archive import STORED_FOR, Archive
from .scan import Scan
from .sight import Sight
from .states import closing


def claim(archive: Archive, name: str) -> int:
    """The span lives for as long as this descriptor is open."""
    descriptor = archive.open(f"spans/{name}", os.O_RDWR | os.O_CREAT | os.O_EXCL)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


def drop(archive: Archive, name: str) -> None:
    archive.remove(f"spans/{name}.scan")
    archive.remove(f"spans/{name}")


def advance(archive: Archive, ending: Optional[Message], beginning: Optional[Message]) -> Message:
    """With one scan, ends a span or begins one, or both. Returns the change's summary, if any."""
    if beginning:
        end_abandoned(archive)
        _announce(archive, beginning)
    with archive.locked("sweep", fcntl.LOCK_SH):
        return _advance(archive, ending, beginning)


def end_abandoned(archive: Archive) -> None:
    for span in _spans(archive):
        if _is_held(archive, span["name"]):
            continue
        with archive.locked("sweep", fcntl.LOCK_SH), archive.locked("abandoned", fcntl.LOCK_EX):
            try:
                if _parsed(archive.read(f"spans/{span['name']}.scan")).began:
                    _advance(archive, dict(span, between_calls=True, end_unseen=True), None)
            finally:
                drop(archive, span["name"])


def sweep(archive: Archive) -> None:
    """Not during a scan, whose contents nothing refers to yet."""
    with archive.locked("sweep", fcntl.LOCK_EX):
        in_use: Set[str] = set()
        for part in ("scans", "spans"):
            for name in archive.names(part):
                path = f"{part}/{name}"
                is_alive = part == "spans" and _is_held(archive, name.partition(".")[0])
                if archive.age(path) > STORED_FOR and not is_alive:
                    archive.remove(path)
                elif name.endswith(".scan"):
                    in_use |= _parsed(archive.read(path)).digests()
        archive.sweep(in_use)


def _advance(archive: Archive, ending: Optional[Message], beginning: Optional[Message]) -> Message:
    span = ending or beginning
    assert span
    key = hashlib.sha256(json.dumps(span["roots"]).encode()).hexdigest()[:16]
    latest = f"scans/{key}.scan"
    data = archive.read(f"spans/{ending['name']}.scan" if ending else latest)
    earlier = _parsed(data)
    if ending and not earlier.began:
        raise OSError(0, "its first scan has been deleted")
    now = scan.take(span["roots"], Sight(*span["sight"]), earlier, archive)
    summary: Message = {}
    if ending and now is not earlier:
        overlaps = _read(archive, ending["name"])[1]
        summary = changes.record(archive, ending, overlaps, scan.differences(earlier, now))
    if now is not earlier or not data:
        data = json.dumps([sys.getfilesystemencoding(), *now], separators=(",", ":")).encode()
        with contextlib.suppress(OSError):  # it only saves time
            archive.write(latest, data)
    if beginning:
        if beginning.get("undoes"):
            undone = changes.find(archive, beginning["undoes"])
            undoable.check_unchanged(archive, undone, beginning["roots"], now)
        archive.write(f"spans/{beginning['name']}.scan", data)
    if ending:
        drop(archive, ending["name"])
    return summary


def _parsed(data: Optional[bytes]) -> Scan:
    """Empty if a crash has cut it short."""
    try:
        encoding, began, entries = json.loads((data or b"").decode())
    except ValueError:
        return Scan(0, {})
    if encoding != sys.getfilesystemencoding():  # a login in another locale wrote it
        entries = {os.fsdecode(k.encode(encoding, "surrogateescape")): entries[k] for k in entries}
    return Scan(began, entries)


def _announce(archive: Archive, span: Message) -> None:
    """Before it looks for others, so that of two that begin together, one sees the other."""
    _append(archive, span["name"], json.dumps(dict(span, host=socket.gethostname())))
    for other in _spans(archive):
        is_own = other["id"] == span["id"] or other["job"] == span["job"]
        if not (is_own or other["is_idle"] or span["is_idle"]):
            _append(archive, span["name"], other["job"])
            _append(archive, other["name"], span["job"])


def _spans(archive: Archive) -> Iterator[Message]:
    """Those of this host, since others may share the home."""
    for name in archive.names("spans"):
        span = None if name.endswith(".scan") else _read(archive, name)[0]
        if span and span["host"] == socket.gethostname():
            yield span


def _read(archive: Archive, name: str) -> Tuple[Optional[Message], List[str]]:
    lines = (archive.read(f"spans/{name}") or b"").decode().splitlines()
    try:
        return json.loads(lines[0]), sorted(set(lines[1:]))
    except (IndexError, ValueError):  # it is still being written
        return None, []


def _append(archive: Archive, name: str, line: str) -> None:
    has_ended = contextlib.suppress(FileNotFoundError)
    with has_ended, closing(archive.open(f"spans/{name}", os.O_WRONLY | os.O_APPEND)) as file:
        os.write(file, f"{line}\n".encode())


def _is_held(archive: Archive, name: str) -> bool:
    try:
        with closing(archive.open(f"spans/{name}", os.O_RDONLY)) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def new(job: Message, number: int, is_idle: bool) -> Message:
    """`job` has what all of its spans share. The client has chosen the first one's id."""
    span = dict(job, name=f"{job['job']}-{number}", began=time.time(), is_idle=is_idle)
    span["between_calls"] = is_idle
    return span if number == 0 and job["id"] else dict(span, id=os.urandom(4).hex())
