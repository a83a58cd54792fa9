"""Jobs as this process holds them. in_process.py answers the engine's requests about them."""

import asyncio
import contextlib
import logging
import secrets
import sys
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from ..errors import Problem
from ..person import Caller
from ..remote.protocol import Message
from ..remote.text import MAX_PICTURE, picture_type
from .driver import with_problem

LAST_BYTES = 4096
log = logging.getLogger(__name__)


class Changes:
    def __init__(self) -> None:
        self._event = asyncio.Event()

    def announce(self) -> None:
        self._event.set()
        self._event.clear()

    async def until(self, is_done: Callable[[], object], deadline: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(deadline - time.monotonic()):
                while not is_done():
                    await self._event.wait()


class Backlog:
    """What a stream has printed since it was last taken, less the middle if there is much."""

    def __init__(self) -> None:
        self.keep = 0  # bytes at each end
        self.size = self.checksum = 0
        self.last = b""  # its end, even if that has been taken
        self._taken = 0
        self._line = 1  # of the next byte; 0 once the lines cannot be counted
        self._head_line = 1
        self._head, self._tail = bytearray(), bytearray()

    @property
    def has_news(self) -> bool:
        return self.size > self._taken

    @property
    def head_room(self) -> int:
        is_unbroken = self._taken + len(self._head) == self.size
        return max(self.keep - len(self._head), 0) if is_unbroken else 0

    def add(self, data: bytes) -> None:
        if not self.size and picture_type(data):  # it is of use only if it is whole
            self.keep = max(self.keep, MAX_PICTURE)
        room = self.head_room
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self.keep]
        self.size += len(data)
        self.checksum = zlib.crc32(data, self.checksum)
        self.last = (self.last + data[-LAST_BYTES:])[-LAST_BYTES:]
        self._line = self._line and self._line + data.count(b"\n")

    def skip(self, count: int) -> None:
        self.size, self._line, self._tail = self.size + count, 0, bytearray()

    def peek(self) -> bytes:
        return bytes(self._head + self._tail)

    def take(self) -> Iterator[tuple[int, int, bytes]]:
        """Each end, with the offset and the line at which it starts."""
        tail_line = self._line and self._line - self._tail.count(b"\n")
        ends = [
            (self._taken, self._head_line, self._head),
            (self.size - len(self._tail), tail_line, self._tail),
        ]
        self._taken, self._head_line = self.size, self._line
        self._head, self._tail = bytearray(), bytearray()
        return ((offset, line, bytes(data)) for offset, line, data in ends if data)


class Work(ABC):
    """Anything that prints, can be stopped and ends with a status."""

    is_listed = True

    def __init__(self) -> None:
        self.id = secrets.token_hex(6)
        self.streams = {1: Backlog(), 2: Backlog()}
        self.state: Message = {"state": "running"}  # the fields of an answer that say how it ended
        self.details: Message = {}  # see `details_of`
        self.notes: list[str] = []
        self.changes = Changes()

    @property
    def is_over(self) -> bool:
        return self.state["state"] not in ("running", "lingering")

    @property
    def needs_the_link(self) -> bool:
        return not self.is_over

    @abstractmethod
    async def start(self, run: Message, caller: Caller) -> None:
        """If this raises a Problem, nothing has started and nothing will."""

    @abstractmethod
    async def wait(self, request: Message, keys: bytes, caller: Caller) -> Message:
        """Does as the protocol's `wait`. Returns what the answer says besides the status."""

    def forget(self) -> None:  # noqa: B027
        """Nobody will ask for it again."""

    def status(self) -> Message:
        return described(self.state, self.details)

    def keep_as_asked(self, request: Message) -> None:
        for stream in self.streams.values():
            stream.keep = sys.maxsize if request.get("whole") else request["most"]

    def ends_wait(self, request: Message) -> bool:
        if self.is_over or request.get("stop"):
            return self.is_over
        if self.state["state"] == "lingering" and not request.get("lingering"):
            return True
        # Whole output is passed on at once, so a slow reader holds up the host.
        return bool(request.get("whole")) and any(one.has_news for one in self.streams.values())

    def print(self, stream: int, data: bytes) -> None:
        self.streams[stream].add(data)
        self.changes.announce()

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def end(self, state: Message) -> None:
        self.state = state
        self.changes.announce()


class Task(Work):
    """Work that is a coroutine of this process. Stopping it cancels that."""

    def __init__(self) -> None:
        super().__init__()
        self._killed_by: str | None = None
        self._timers: dict[str, asyncio.TimerHandle] = {}

    @abstractmethod
    async def run(self) -> int | None:
        """Returns the exit code, if there is one. A Problem says why the outcome is not known."""

    async def clean_up(self, was_stopped: bool) -> None:
        """Comes once after `run`, even if that was cancelled before it began."""

    async def start(self, run: Message, caller: Caller) -> None:
        self._running = asyncio.create_task(self.run())
        self._ending = asyncio.create_task(self._see_to_the_end())

    async def wait(self, request: Message, keys: bytes, caller: Caller) -> Message:
        if request.get("stop"):
            self.stop("stop")
        if seconds := request.get("timeout"):
            self.details["ends"] = time.time() + seconds
            self.stop_after(seconds, "timeout")
        return await self.attend(request, keys, time.monotonic() + request["seconds"])

    async def attend(self, request: Message, keys: bytes, deadline: float) -> Message:
        await self.changes.until(lambda: self.ends_wait(request), deadline)
        return {}

    def stop(self, why: str) -> None:
        if not self._killed_by and self._running.cancel():
            self._killed_by = why

    def stop_after(self, seconds: float, why: str) -> None:
        if why in self._timers:
            self._timers[why].cancel()
        if not self.is_over:
            self._timers[why] = asyncio.get_running_loop().call_later(seconds, self.stop, why)

    async def _see_to_the_end(self) -> None:
        await asyncio.wait([self._running])
        for timer in self._timers.values():
            timer.cancel()
        was_stopped = self._running.cancelled()
        try:
            await self.clean_up(was_stopped)
            ending = {"killed_by": self._killed_by} if was_stopped else {}
            self.end({"state": "ended", **(ending or {"exit": self._running.result()})})
        except Problem as problem:
            self.end(with_problem({}, problem))
        except Exception as error:  # a bug of ours belongs in the result, or the job never ends
            log.exception("Job %s failed", self.id)
            self.end(with_problem({}, Problem(f"The outcome is unknown, because of {error!r}.")))


def details_of(run: Message) -> Message:
    """What is kept with a job for later requests. Its times are on this machine's clock."""
    now = time.time()
    kept = {name: run.get(name) for name in ("title", "folder", "owner")}
    return kept | {"began": now, "ends": run.get("timeout") and now + run["timeout"]}


def described(state: Message, details: Message) -> Message:
    """A row of the list of jobs, without its id."""
    status = state | {name: details.get(name) for name in ("title", "folder", "owner")}
    if details.get("began"):
        status["age"] = max(time.time() - details["began"], 0)
    if details.get("ends") and state["state"] == "running":
        status["seconds_left"] = max(details["ends"] - time.time(), 0)
    return status
