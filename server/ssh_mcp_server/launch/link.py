"""Shares one session's few channels among many calls, and opens some ahead of need."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from ..errors import ChannelRefused, LinkLost

if TYPE_CHECKING:
    from ..ssh.channel import Channel
    from ..ssh.session import Session

SLOTS = 10  # OpenSSH's default MaxSessions; a lower one shows as refusals
OPEN_AHEAD = 2
CROWDED_FOR = 60


class Link:
    def __init__(self, session: "Session", open_ahead: bool) -> None:
        self.session = session
        self.last_used = time.monotonic()
        self.blocked = 0  # calls that wait for a channel to be given up
        # Channels that are merely kept ready, each with the way to give it up.
        self.reserves: dict[Channel, Callable[[], None]] = {}
        self.on_channel_ahead: Callable[[], None] = lambda: None
        self._slots = asyncio.Semaphore(SLOTS)
        self._held: set[Channel] = set()
        self._ahead: list[Channel] = []
        self._opening = 0
        self._no_reserves_until = 0.0 if open_ahead else float("inf")
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def busy(self) -> bool:
        return self.session.alive and len(self._held) > len(self.reserves)

    @property
    def has_room(self) -> bool:
        crowded = self.blocked or time.monotonic() < self._no_reserves_until
        return self.session.alive and not crowded

    async def channel(self) -> "Channel":
        """Give it back with `release`."""
        self.last_used = time.monotonic()
        if channel := self.take_ahead():
            return channel
        if self._slots.locked():
            await self._give_way(self._slots.acquire())
        else:
            await self._slots.acquire()
        try:
            channel = await self._open_patiently()
        except BaseException:
            self._slots.release()
            raise
        self._held.add(channel)
        self.open_ahead()
        return channel

    def take_ahead(self) -> "Channel | None":
        while self._ahead:
            channel = self._ahead.pop()
            del self.reserves[channel]
            if not channel.closed:
                return channel
            self.release(channel)
        return None

    def release(self, channel: "Channel", last_words: bytes = b"") -> None:
        if channel in self._held:
            if self.reserves.pop(channel, None) is None:
                self.last_used = time.monotonic()
            if channel in self._ahead:
                self._ahead.remove(channel)
            self._held.remove(channel)
            channel.close(last_words)
            self._slots.release()

    def open_ahead(self, for_spares: int = 0) -> None:
        """`on_channel_ahead` may take each at once. On Dropbear no other may wait (ssh/turns)."""
        wanted = for_spares if self.session.turns else OPEN_AHEAD
        while self.has_room and len(self._ahead) + self._opening < wanted:
            self._opening += 1
            self.in_background(self._open_one_ahead())

    def stop_opening_ahead(self) -> None:
        self._no_reserves_until = float("inf")

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _open_one_ahead(self) -> None:
        try:
            if self._slots.locked():
                return
            await self._slots.acquire()
            try:
                channel = await self.session.open_channel()
            except (ChannelRefused, LinkLost):
                self._no_reserves_until = time.monotonic() + CROWDED_FOR
                self._slots.release()
                return
        finally:
            self._opening -= 1
        self._held.add(channel)
        self._ahead.append(channel)
        self.reserves[channel] = lambda: self.release(channel)
        if self.has_room:
            self.on_channel_ahead()
        if channel in self._ahead and (self.session.turns or not self.has_room):
            self.release(channel)

    async def _open_patiently(self) -> "Channel":
        pause = 0.02  # a server frees a slot a moment after its channel closes
        while True:
            try:
                return await self.session.open_channel()
            except ChannelRefused:
                await self._give_way(asyncio.sleep(pause))
                pause = min(pause * 1.5, 0.25)

    async def _give_way(self, waiting: Coroutine[Any, Any, Any]) -> None:
        self.blocked += 1
        try:
            for give_up in list(self.reserves.values()):
                give_up()
            await waiting
        finally:
            self.blocked -= 1
