"""Keeps the opening and the closing of channels apart, for Dropbear.

Whenever one of its children ends, Dropbear (seen in 2022.83) closes every channel that has not
started yet. An exec request that crosses that close crashes the connection. Our programs end
only when we close their channels, so it is enough that the two never overlap.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

CONFIRMS_WITHIN = 1.5  # seconds; a program that runs on is never confirmed


class Turns:
    def __init__(self) -> None:
        self._opening = 0
        self._postponed: list[Callable[[], None]] = []
        self._unconfirmed: set[int] = set()
        self._clear = asyncio.Event()
        self._clear.set()

    @contextlib.asynccontextmanager
    async def to_open(self) -> AsyncIterator[None]:
        while not self._clear.is_set():
            await self._clear.wait()
        self._opening += 1
        try:
            yield
        finally:
            asyncio.get_running_loop().call_soon(self._opened)  # after the caller's exec request

    def to_close(self, number: int, close: Callable[[], None]) -> None:
        def in_turn() -> None:
            close()
            asyncio.get_running_loop().call_later(CONFIRMS_WITHIN, self.confirmed, number)

        self._clear.clear()
        self._unconfirmed.add(number)
        self._postponed.append(in_turn)
        self._close_if_free()

    def confirmed(self, number: int) -> None:
        self._unconfirmed.discard(number)
        if not self._unconfirmed:
            self._clear.set()

    def _opened(self) -> None:
        self._opening -= 1
        self._close_if_free()

    def _close_if_free(self) -> None:
        while self._postponed and not self._opening:
            self._postponed.pop(0)()
