"""A forward as a job of this process: it listens, and joins each visitor to the host's port."""

import asyncio
import socket
import time
from collections.abc import Callable

from ..errors import Problem
from ..jobs.line import persist
from ..jobs.work import Task
from ..person import Caller
from ..person.visitors import is_another_account
from ..threads import Tasks, in_thread
from . import pumps
from .targets import Target

MOST_VISITORS = 64  # at once; any more wait for their turn
WAITS_FOR_HOST = 30  # seconds that a visitor is held while the link is down
PAUSE_AFTER_A_FAILURE = 0.1  # seconds


class Forward(Task):
    def __init__(
        self,
        target: Target,
        listeners: list[socket.socket],
        on_closed: Callable[["Forward"], object],
    ) -> None:
        super().__init__()
        self.address = f"http://localhost:{listeners[0].getsockname()[1]}"
        self._target, self._listeners, self._on_closed = target, listeners, on_closed
        self._visits = Tasks()
        self._trouble = ""

    async def run(self) -> None:
        await asyncio.gather(*map(self._accept, self._listeners))

    async def clean_up(self, was_stopped: bool) -> None:
        for listener in self._listeners:
            listener.close()
        for visit in self._visits:
            visit.cancel()
        await self._visits.wait()
        self._on_closed(self)

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            while len(self._visits) >= MOST_VISITORS:
                await asyncio.wait(self._visits, return_when=asyncio.FIRST_COMPLETED)
            try:
                visitor, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:  # it has left already, or we are out of descriptors until one does
                await asyncio.sleep(PAUSE_AFTER_A_FAILURE)
            else:
                self._visits.start(self._serve(visitor))

    async def _serve(self, visitor: socket.socket) -> None:
        until = time.monotonic() + WAITS_FOR_HOST
        with visitor:
            try:
                if await in_thread(is_another_account, visitor):
                    if _left_unused(visitor):
                        return
                    raise Problem("It was not known to come from the user's own account.")
                tunnel = await persist(lambda: self._target.connect(Caller()), until)
            except Problem as problem:
                self._tell(f"A connection was turned away. {problem}\n")
            else:
                self._trouble = ""
                await pumps.join(visitor, tunnel)

    def _tell(self, trouble: str) -> None:
        """Once, since a page may try again every second."""
        if trouble != self._trouble:
            self.print(1, trouble.encode(errors="replace"))
        self._trouble = trouble


def _left_unused(visitor: socket.socket) -> bool:
    """Browsers open spare connections and drop them, which is no trouble to tell of."""
    try:
        return not visitor.recv(1, socket.MSG_PEEK)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
