"""Notices a link that has gone silent."""

import asyncio
import time
from collections.abc import Callable

TICK = 0.5  # seconds. Counting ticks, not time, keeps a stall on our side from blaming the link.
PING_WHEN_WAITING = 4
PING_WHEN_IDLE = 20
GIVE_UP = 12
SLEPT = 5  # seconds by the wall clock, which unlike the loop's goes on during sleep


class Health:
    def __init__(self, ping: Callable[[], None], give_up: Callable[[], None]) -> None:
        self._ping, self._give_up = ping, give_up
        self._ticks_left = PING_WHEN_IDLE
        self._pinged = False
        self._wind()

    @property
    def in_doubt(self) -> bool:
        return self._pinged or self._slept()

    def heard(self) -> None:
        self._ticks_left, self._pinged = PING_WHEN_IDLE, False

    def sent(self) -> None:
        if not self._pinged:
            self._ticks_left = min(self._ticks_left, PING_WHEN_WAITING)

    def pinged(self) -> None:
        if not self._pinged:
            self._ticks_left, self._pinged = GIVE_UP, True

    def stop(self) -> None:
        self._timer.cancel()

    def _slept(self) -> bool:
        return abs(time.time() - self._wound_at) > SLEPT

    def _wind(self) -> None:
        self._wound_at = time.time()
        self._timer = asyncio.get_running_loop().call_later(TICK, self._tick)

    def _tick(self) -> None:
        slept = self._slept()
        self._wind()
        self._ticks_left -= 1
        if self._pinged and self._ticks_left <= 0:
            self._give_up()
        elif slept or self._ticks_left <= 0:
            self.pinged()
            self._ping()
