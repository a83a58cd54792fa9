"""The way to a host's driver: it waits for a host that is down, and notices one that is silent."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from ..errors import LinkLost, Problem, is_unreachable
from ..person import Caller
from ..remote.protocol import Message
from ..ssh.host import Host
from . import choice
from .driver import Driver

if TYPE_CHECKING:
    from ..ssh.session import Session

AT_ONCE = 5  # tries after a lost link, even when no time is left to wait
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 2
LISTENS_AGAIN = 3  # seconds for a host that has worked, as when its sshd is restarted
LAST_TRY = 5  # seconds that a login may go on after the time is up
OUTAGE = 70  # seconds after which even a wait without an end gives up on a host
OVERDUE, PINGS_WITHIN = 2, 3
T = TypeVar("T")


class Line:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.dialect = choice.dialect_of(host.settings, None)  # `auto` may change it at a login
        self.driver: Driver | None = None  # chosen at the first login
        self.first_greeting: Message = {}  # from before this process had any job there
        self._choosing = asyncio.Lock()

    @property
    def greeting(self) -> Message:
        return self.driver.greeting if self.driver else {}

    @property
    def boot(self) -> str:
        """It changes when the host restarts. Empty if the host cannot tell."""
        return self.greeting.get("boot") or ""

    async def session(self, caller: Caller) -> "Session":
        session = await self.host.session(caller)
        self.dialect = choice.dialect_of(self.host.settings, session.server_version)
        return session

    async def open(self, caller: Caller, until: float = 0) -> Driver:
        """Logs in and does all that must come before a command. It waits for a host that is down
        until that time. The first try has no limit, since it may have to ask the person."""
        last_try = max(until, in_a_moment()) if self.driver else until
        try:
            return await self.open_once(caller)
        except Problem as problem:
            now = time.monotonic()
            if not (isinstance(problem, LinkLost) or (is_unreachable(problem) and now < last_try)):
                raise
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(until - now + LAST_TRY if now < until else None):
                    return await persist(lambda: self.open_once(caller), last_try)
            raise

    async def answer(self, asking: Awaitable[T], due: float) -> T:
        """Raises TimeoutError if it is overdue, and the host does not answer a ping either."""
        task = asyncio.ensure_future(asking)
        try:
            patience = None if due == math.inf else max(due - time.monotonic(), 0) + OVERDUE
            await asyncio.wait([task], timeout=patience)
            while not task.done():
                if not await self._answers_ping() and not task.done():
                    raise TimeoutError
                await asyncio.wait([task], timeout=OVERDUE)
            return task.result()
        finally:
            task.cancel()

    async def open_once(self, caller: Caller) -> Driver:
        if self.driver:
            await self.driver.prepare(caller)
            return self.driver
        await self.session(caller)
        async with self._choosing:
            if not self.driver:
                self.driver = await choice.driver_for(self.host, self.dialect, caller)
                self.first_greeting = self.driver.greeting
            return self.driver

    async def _answers_ping(self) -> bool:
        with contextlib.suppress(TimeoutError, Problem):
            async with asyncio.timeout(PINGS_WITHIN):
                if self.host.connected:
                    await (await self.host.session(Caller())).ping()
                    return True
        return False


async def persist(attempt: Callable[[], Awaitable[T]], until: float) -> T:
    """The one retry loop, for what is safe to repeat while the link or the host is down.
    A refused login or host key is never tried again."""
    tries, pause, last_worked = 0, FIRST_PAUSE, time.monotonic()
    while True:
        began = time.monotonic()
        try:
            return await attempt()
        except Problem as problem:
            now, tries = time.monotonic(), tries + 1
            if isinstance(problem, LinkLost) and now - began > 1:
                last_worked, pause = now, FIRST_PAUSE
            left = (last_worked + OUTAGE if until == math.inf else until) - now
            if isinstance(problem, LinkLost) and tries < AT_ONCE:
                continue
            if left <= 0 or not is_passing(problem):
                raise
        await asyncio.sleep(min(pause, left))
        pause = min(pause * 2, LONGEST_PAUSE)


def in_a_moment() -> float:
    """Until when a host that has worked is tried, if the call did not ask to wait for it."""
    return time.monotonic() + LISTENS_AGAIN


def is_passing(problem: Problem) -> bool:
    return isinstance(problem, LinkLost) or is_unreachable(problem)
