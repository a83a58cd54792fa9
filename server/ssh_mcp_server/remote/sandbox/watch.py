"""Learns from inotify when the files that a sandbox was made for have changed.

The kernel queues each event as the change happens, so one read before a command shows every earlier
change, however many paths and patterns there are.
"""

import ctypes
import errno
import fnmatch
import os
import re
import stat
import struct
import time
from collections import deque
from typing import Callable, Deque, Dict, Iterable, Iterator, List, Optional, Set, Tuple

from ..login import stamp
from ..loop import Loop, read
from ..protocol import Failure
from .paths import entries, lies_in
from .text import refusal

MODIFIED, MOVED_FROM, MOVED_TO, CREATED, DELETED = 0x2, 0x40, 0x80, 0x100, 0x200
OVERFLOW, WATCH_GONE, ADD_TO_MASK = 0x4000, 0x8000, 0x20000000
APPEARED = CREATED | MOVED_TO
NAMES = APPEARED | DELETED | MOVED_FROM
EVENT = struct.Struct("iIII")
# Seconds of work at a time, so that a big tree delays no other call.
SLICE, BEFORE_A_COMMAND = 0.005, 0.05

libc = ctypes.CDLL(None, use_errno=True)


class Step:
    """One name of a watched path, and the rest of that path."""

    def __init__(self, name: str, is_pattern: bool, rest: "Optional[Step]", label: str) -> None:
        self.name, self.in_pattern, self.rest, self.label = name, is_pattern, rest, label
        self.any_depth = is_pattern and name == "**"
        wild = is_pattern and re.search(r"[*?\[]", name)
        self.pattern = re.compile(fnmatch.translate(name)) if wild else None

    def matches(self, name: str) -> bool:
        return bool(self.pattern.match(name)) if self.pattern else name == self.name

    def alternatives(self) -> "List[Step]":
        """`**` also stands for no folder at all."""
        return [self, *self.rest.alternatives()] if self.any_depth and self.rest else [self]


def pattern_names(pattern: str) -> List[str]:
    """The names of a pattern of srt's. One that is not plain becomes a wider one."""
    names = []
    for name in pattern.replace("[^", "[!").strip("/").split("/"):
        spans_folders = "**" in name and name != "**"
        names += ["**", "*" + name.rsplit("**", 1)[1]] if spans_folders else [name]
    return names


class Watch:
    """Works in the loop's spare time, and calls `on_idle` whenever it has nothing left to do."""

    def __init__(self, loop: Loop, on_idle: Callable[[], object]) -> None:
        self.changed: Set[str] = set()  # the labels of the paths that have changed
        self.failure: Optional[Failure] = None
        self._descriptor: int = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._descriptor < 0:
            raise _at_limit("max_user_instances")
        self._loop, self._on_idle = loop, on_idle
        self._labels: Set[str] = set()
        self._contents: Dict[int, str] = {}
        self._folders: Dict[int, Tuple[str, Set[Step]]] = {}
        self._unvisited: Deque[Tuple[str, List[Step], bool]] = deque()
        self._visited: Set[Tuple[int, Step]] = set()
        self._working = loop.timer(self._work, 0)
        loop.on_readable(self._descriptor, self._work)

    @property
    def is_idle(self) -> bool:
        return bool(self.failure) or not self._unvisited

    def close(self) -> None:
        """What is no longer watched counts as changed."""
        self.changed |= self._labels
        self._working.cancel()
        if self._descriptor >= 0:
            self._loop.close(self._descriptor)
        self._descriptor = -1

    def add_content(self, path: str, label: str) -> None:
        """Notices a write to a file, or to any entry of a folder."""
        self._labels.add(label)
        self._contents[self._add(path, NAMES | MODIFIED)] = label

    def add_path(self, path: str, label: str, pattern: str = "") -> None:
        """Notices when the path, or a match of `pattern` below it, appears, goes or is replaced."""
        self._labels.add(label)
        names = [(name, False) for name in path.split("/") if name]
        names += [(name, True) for name in pattern_names(pattern) if name]
        step = None
        for name, is_pattern in reversed(names):
            step = Step(name, is_pattern, step, label)
        if step:
            self._unvisited.append(("/", step.alternatives(), False))

    def catch_up(self, seconds: float = BEFORE_A_COMMAND) -> bool:
        """Whether `changed` is now complete. If not, the work goes on later."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if self._descriptor < 0:
                return True
            if self._unvisited:
                self._visit(*self._unvisited.popleft())
                continue
            self._visited.clear()
            events = read(self._descriptor)
            if not events:
                return True
            for event in _parse(events):
                self._handle(*event)
        self._working.set(0)
        return False

    def _work(self) -> None:
        self.catch_up(SLICE)
        if self.is_idle:
            self._on_idle()

    def _add(self, path: str, mask: int) -> int:
        """-1 for a path that is missing or that this account may not read."""
        number: int = libc.inotify_add_watch(
            self._descriptor, os.fsencode(path), mask | ADD_TO_MASK
        )
        if number < 0 and ctypes.get_errno() in (errno.ENOSPC, errno.ENOMEM):
            self.failure = _at_limit("max_user_watches")
            self.close()  # the account's other programs need watches too
        return number

    def _handle(self, number: int, mask: int, name: str) -> None:
        if mask & OVERFLOW:
            self.changed |= self._labels
            return
        if number in self._contents:
            self.changed.add(self._contents[number])
        if mask & WATCH_GONE:
            self._folders.pop(number, None)
        elif mask & NAMES and number in self._folders:
            folder, steps = self._folders[number]
            if mask & APPEARED:
                self._look_at(folder, name, steps, is_new=True)
            else:
                # A pattern that loses a match exposes nothing.
                lost = [step for step in steps if step.name == name and not step.in_pattern]
                self.changed.update(step.label for step in lost)

    def _visit(self, folder: str, steps: List[Step], is_new: bool) -> None:
        number = self._add(folder, NAMES)
        if number >= 0:
            # A second name for a folder adds nothing, which also ends loops of links.
            steps = [step for step in steps if (number, step) not in self._visited]
            self._visited.update((number, step) for step in steps)
            _, known = self._folders.get(number, (folder, set()))
            self._folders[number] = (folder, known.union(steps))
        names = {step.name for step in steps if not step.pattern}
        if any(step.pattern for step in steps):
            names.update(
                entry.name
                for entry in entries(folder)
                if is_new or not entry.is_file(follow_symlinks=False)
            )
        for name in names:
            self._look_at(folder, name, steps, is_new)

    def _look_at(self, folder: str, name: str, steps: Iterable[Step], is_new: bool) -> None:
        matching = [step for step in steps if step.matches(name)]
        if not matching:
            return
        path = os.path.join(folder, name)
        try:
            mode = os.lstat(path).st_mode
        except OSError:
            return
        if is_new:
            self.changed.update(step.label for step in matching if not step.rest)
        if stat.S_ISLNK(mode):
            target = os.path.realpath(path)
            if not os.path.isdir(target) or lies_in(folder, target):
                return  # like srt, we follow no link back up the tree
        elif not stat.S_ISDIR(mode):
            return
        following = [step if step.any_depth else step.rest for step in matching]
        below = [each for step in following if step for each in step.alternatives()]
        if below:
            self._unvisited.append((path, below, is_new))


def stamp_of(*paths: str) -> str:
    """Changes when one of them does, which covers the time before they are watched."""
    return repr([stamp(os.path.expanduser(path)) for path in paths])


def _at_limit(name: str) -> Failure:
    return refusal(
        "The sandbox cannot watch the paths that it hides, because this account has reached the"
        f" limit fs.inotify.{name}.",
        "Raise it with sysctl, or narrow the policy's patterns.",
    )


def _parse(events: bytes) -> Iterator[Tuple[int, int, str]]:
    start = 0
    while start < len(events):
        number, mask, _, length = EVENT.unpack_from(events, start)
        start += EVENT.size + length
        yield number, mask, os.fsdecode(events[start - length : start].rstrip(b"\0"))
