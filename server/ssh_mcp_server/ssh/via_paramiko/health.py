"""Notices a link that has gone silent, which paramiko's own keepalive never does."""

import asyncio
import time
from collections.abc import Callable

TICK = 0.5  # seconds. Counting ticks, not time, keeps a stall on our side from blaming the link.
PING_WHEN_WAITING = 4
PING_WHEN_IDLE = 20
GIVE_UP = 12
GIVE_UP_AT_FIRST = 80  # sshd answers nothing while PAM opens the session, which can take 30 seconds
BYTES_PER_TICK = 1 << 16  # a ping behind an upload on a slow link is answered this much later
SLEPT = 5  # seconds by the wall clock, which unlike the loop's goes on during sleep


class Health:
    """`heard`, `logged_in` and `sent` may be called from any thread."""

    def __init__(self, ping: Callable[[], object], give_up: Callable[[], None]) -> None:
        self._ping, self._give_up = ping, give_up
        self._timer: asyncio.TimerHandle | None = None
        self._wound_at = time.time()
        self._ticks = 0  # since we last heard from the host, or pinged it
        self._bytes_unanswered = 0
        self._pinged = False
        self._give_up_after = GIVE_UP

    @property
    def in_doubt(self) -> bool:
        return self._pinged or self._slept()

    def heard(self) -> None:
        self._ticks, self._bytes_unanswered, self._pinged = 0, 0, False
        self._give_up_after = GIVE_UP

    def logged_in(self) -> None:
        self._give_up_after = GIVE_UP_AT_FIRST

    def sent(self, size: int) -> None:
        if not (self._bytes_unanswered or self._pinged):
            self._ticks = 0
        self._bytes_unanswered += size

    def pinged(self) -> None:
        if not self._pinged:
            self._ticks, self._pinged = 0, True

    def start(self) -> None:
        self._wound_at = time.time()
        self._timer = asyncio.get_running_loop().call_later(TICK, self._tick)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _slept(self) -> bool:
        return abs(time.time() - self._wound_at) > SLEPT

    def _tick(self) -> None:
        slept = self._slept()
        self.start()
        self._ticks += 1
        patience = PING_WHEN_WAITING if self._bytes_unanswered else PING_WHEN_IDLE
        if self._pinged:
            if self._ticks >= self._give_up_after + self._bytes_unanswered // BYTES_PER_TICK:
                self._give_up()
        elif slept or self._ticks >= patience:
            self._ping()
