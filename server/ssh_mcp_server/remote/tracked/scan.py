"""Looks at every entry of the tracked folders, and keeps the content of each file that is new.

A command may swap a folder for a link while we look, so all is opened from its parent's descriptor.
"""

import contextlib
import os
import stat
import time
from typing import Any, Dict, Iterator, List, NamedTuple, Set, Tuple

from .. import folders
from ..protocol import Failure
from . import states
from .archive import Archive
from .sight import Sight, lies_in
from .states import State, closing, open_parent

MAX_ENTRIES, MAX_DEPTH = 100_000, 100
MAX_FILE, MAX_KEPT = 4_000_000, 200_000_000  # bytes of one file, and of all in one scan
# Version control's and package managers' folders. Only their coming and going is seen.
LEFT_OUT = {".git", ".hg", ".svn", ".bzr", ".jj", "node_modules", ".venv", "site-packages"}
IGNORED = ("__pycache__", ".ssh-mcp-")  # how names start; the second is the file tools' own
# Nanoseconds. Some disks count in seconds, so a file that had changed this shortly before a scan
# could change again and keep its times. As git does, we read such a file again.
CLOCK_STEP = 2 * 10**9

# Lists, since they are read from JSON for each scan. NOTE is `=` and a SHA-256, `>` and a link's
# target, or `!` and why nothing is kept. It is empty for a folder, and for a file not yet read.
Entry = List[Any]
MODE, UID, GID, INODE, SIZE, MTIME, CTIME, NOTE = range(8)


class Scan(NamedTuple):
    began: int  # nanoseconds
    entries: Dict[str, Entry]

    def state(self, path: str) -> State:
        entry = self.entries.get(path)
        if not entry:
            return None
        mode, note = entry[MODE], entry[NOTE]
        state = {"kind": states.kind_of(mode), "mode": stat.S_IMODE(mode)}
        state.update(owner=entry[UID:INODE], stamp=entry[INODE:NOTE])
        if note:
            state[{"=": "sha256", ">": "target", "!": "unkept"}[note[0]]] = note[1:]
        return state

    def is_blind_to(self, path: str) -> bool:
        """Whether it would lie in a folder that we did not look into."""
        while path not in self.entries and path:
            path = path.rpartition("/")[0]
            if path in self.entries:
                return bool(stat.S_ISDIR(self.entries[path][MODE]) and self.entries[path][NOTE])
        return False

    def digests(self) -> Set[str]:
        return {entry[NOTE][1:] for entry in self.entries.values() if entry[NOTE][:1] == "="}


def take(roots: List[str], sight: Sight, earlier: Scan, archive: Archive) -> Scan:
    """Returns `earlier` itself if that still says all."""
    scan = Scan(int(time.time() * 1e9), walk(roots, sight))
    settled, kept, unread = earlier.began - CLOCK_STEP, 0, []
    for path, entry in scan.entries.items():
        if entry[NOTE] or not stat.S_ISREG(entry[MODE]):
            continue
        old = earlier.entries.get(path)
        if old and old[NOTE][0:1] == "=" and old[CTIME] < settled and old[:NOTE] == entry[:NOTE]:
            entry[NOTE] = old[NOTE]
            kept += entry[SIZE]
        else:
            unread.append(path)
    room, has_read = min(MAX_KEPT - kept, archive.free() // 2), False
    for path in sorted(unread, key=lambda path: scan.entries[path][SIZE]):
        try:
            entry = scan.entries[path] = _keep(path, scan.entries[path], room, archive)
        except FileNotFoundError:
            del scan.entries[path]
            continue
        if entry[NOTE][0] == "=":
            room, has_read = room - entry[SIZE], True
    is_as_before = earlier.began and not has_read and scan.entries == earlier.entries
    return earlier if is_as_before else scan


def differences(old: Scan, new: Scan) -> Iterator[Tuple[str, State, State]]:
    if new is old:
        return
    for path in sorted(old.entries.keys() | new.entries.keys()):
        if old.entries.get(path) == new.entries.get(path):
            continue
        before, after = old.state(path), new.state(path)
        if old.is_blind_to(path) or new.is_blind_to(path):
            continue
        if not states.is_same(before, after) or _may_differ_unseen(before, after):
            yield path, before, after


def _may_differ_unseen(before: Any, after: Any) -> bool:
    """`cp -p` can leave a file's size and mtime as they were."""
    is_unread = before["kind"] == "file" and "unkept" in before and "unkept" in after
    return bool(is_unread and before["stamp"] != after["stamp"])


def walk(roots: List[str], sight: Sight) -> Dict[str, Entry]:
    """Reads no file."""
    entries: Dict[str, Entry] = {}
    hidden_links: List[str] = []
    ours = {folders.in_home(), *folders.all_in_tmp()}
    has_sandbox = any(sight)

    def visit(parent: int, name: str, path: str, depth: int) -> None:
        found = os.stat(name, dir_fd=parent, follow_symlinks=False)
        entry, kind = _entry(found), stat.S_IFMT(found.st_mode)
        if has_sandbox and sight.hides(path):
            entry[NOTE] = "!" + states.HIDDEN
            hidden_links.extend([path] if kind == stat.S_IFLNK else [])
        elif kind == stat.S_IFREG:
            entry[NOTE] = "!" + states.TOO_BIG if found.st_size > MAX_FILE else ""
        elif kind == stat.S_IFLNK:
            entry[NOTE] = ">" + states.portable(os.readlink(name, dir_fd=parent))
        elif kind != stat.S_IFDIR:
            entry[NOTE] = "!" + states.SPECIAL
        elif (depth and name in LEFT_OUT) or depth == MAX_DEPTH:
            entry[NOTE] = "!" + states.LEFT_OUT
        else:
            try:
                enter(parent, name, path, depth)
            except OSError:
                entry[NOTE] = "!" + states.UNREADABLE
        entries[path] = entry

    def enter(parent: int, name: str, path: str, depth: int) -> None:
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        with closing(os.open(name, flags, dir_fd=parent)) as folder:
            names = os.listdir(folder)
            if len(entries) + len(names) > MAX_ENTRIES:
                raise too_large(roots, f"over {MAX_ENTRIES:,} entries")
            for inner in names:
                inner_path = f"{path}/{inner}"
                if inner.startswith(IGNORED) or inner_path in ours:
                    continue
                try:
                    visit(folder, inner, inner_path, depth + 1)
                except FileNotFoundError:  # it has just gone
                    continue

    for root in roots:
        missing = contextlib.suppress(FileNotFoundError, NotADirectoryError)
        with missing, closing(open_parent(root)) as parent:
            visit(parent, os.path.basename(root), root, 0)
    for target in map(os.path.realpath, hidden_links):  # srt hides what such a link leads to
        for path in [path for path in entries if lies_in(path, target)]:
            entries[path][NOTE] = "!" + states.HIDDEN
    return entries


def too_large(roots: List[str], size: str) -> Failure:
    cause = f"There is too much to track in {', '.join(roots)}: {size}."
    return Failure("track", f"{cause}\nThe user can set track to smaller folders.")


def _entry(found: os.stat_result) -> Entry:
    return [
        found.st_mode,
        found.st_uid,
        found.st_gid,
        found.st_ino,
        found.st_size,
        found.st_mtime_ns,
        found.st_ctime_ns,
        "",
    ]


def _keep(path: str, entry: Entry, room: int, archive: Archive) -> Entry:
    """Its entry as it was when it was opened, which may be another file's by now."""
    if entry[SIZE] > room:
        return _unkept(entry, states.NO_ROOM)
    try:
        with closing(open_parent(path)) as parent:
            descriptor = states.open_in(parent, os.path.basename(path), os.O_RDONLY)
        with closing(descriptor):
            entry = _entry(os.fstat(descriptor))
            if not stat.S_ISREG(entry[MODE]):
                return _unkept(entry, states.UNREADABLE)
            with open(descriptor, "rb", closefd=False) as file:
                content = file.read(MAX_FILE + 1)
    except FileNotFoundError:
        raise
    except OSError:
        return _unkept(entry, states.UNREADABLE)
    if len(content) > MAX_FILE:
        return _unkept(entry, states.TOO_BIG)
    try:
        return [*entry[:NOTE], "=" + archive.keep(content)]
    except OSError:
        return _unkept(entry, states.NO_ROOM)


def _unkept(entry: Entry, why: str) -> Entry:
    return [*entry[:NOTE], "!" + why]
