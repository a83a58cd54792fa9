"""An SSH channel that can be waited on. We see only what its program prints."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from .opening import Opener
from .work import Changes

if TYPE_CHECKING:
    from ..person import Caller
    from ..ssh.channel import Channel, OnData, OnEnd
    from ..ssh.session import Session


class WatchedChannel:
    session: "Session"
    channel: "Channel"

    def __init__(self, on_data: "OnData", on_end: "OnEnd" = lambda: None) -> None:
        self.closed = False
        self.received = 0  # bytes
        self.last_active = time.monotonic()  # when anything was last printed or typed
        self.changes = Changes()
        self._on_data, self._on_end = on_data, on_end

    @property
    def quiet_for(self) -> float:
        return time.monotonic() - self.last_active

    @property
    def was_cut(self) -> bool:
        return self.channel.exit_status is None and not self.session.alive

    async def open(
        self, opener: Opener, command: str | None, caller: "Caller", *, terminal: bool = False
    ) -> None:
        async def open_on(session: "Session", within: float | None) -> "Channel":
            self.channel = await session.open(
                command, self._receive, self._end, terminal=terminal, within=within
            )
            self.session = session
            return self.channel

        await opener.open(open_on, caller)
        self.last_active = time.monotonic()

    def type(self, keys: bytes) -> None:
        self.last_active = time.monotonic()
        self.channel.send_nowait(keys)

    async def until(self, is_done: Callable[[], object], deadline: float) -> None:
        """Also returns when the channel has closed."""
        await self.changes.until(lambda: self.closed or is_done(), deadline)

    async def next_change(self, deadline: float, quiet_for: float = 0) -> None:
        """Returns at new output, the end, the deadline, or when it has been quiet for so long."""
        if quiet_for > self.quiet_for:
            deadline = min(deadline, self.last_active + quiet_for)
        before = self.received
        await self.until(lambda: self.received != before, deadline)

    def close(self) -> None:
        if not self.closed:
            self.channel.close()
            self._end()

    def _receive(self, stream: int, data: bytes) -> None:
        self.received += len(data)
        self.last_active = time.monotonic()
        self._on_data(stream, data)
        self.changes.announce()

    def _end(self) -> None:
        if not self.closed:
            self.closed = True
            self._on_end()
            self.changes.announce()
