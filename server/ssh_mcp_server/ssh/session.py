"""What both carriers give: a logged-in connection that opens commands, SFTP and tunnels."""

import asyncio
import contextlib
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol, TypeVar

import paramiko

from ..errors import ChannelRefused, LinkLost
from ..threads import in_thread, on_loop, start_thread, tidy_up
from .channel import Channel, Command, OnData, OnEnd
from .config import Target

TERMINAL = ("xterm", 200, 50)  # columns and rows as in remote/protocol.py
SECONDS_FOR_SFTP = 15
BULK_WINDOW = 1 << 24
# A host at its MaxSessions frees a closed channel's place only a moment later.
PAUSES_WHEN_REFUSED = (0.02, 0.1)


class Stream(Protocol):
    """As much of a socket as paramiko and a forward need."""

    def send(self, data: bytes, /) -> int: ...
    def recv(self, size: int, /) -> bytes: ...
    def settimeout(self, seconds: float | None, /) -> None: ...
    def shutdown(self, how: int, /) -> None: ...
    def close(self) -> None: ...


Opened = TypeVar("Opened", Command, Stream)


class Session(ABC):
    opens_before_it_runs: bool  # whether giving up on `_open_command` is sure to run nothing

    def __init__(self, target: Target, through: "Session | None") -> None:
        self.target = target
        self.server_version = ""
        self.carrier = ""  # which, and why
        self.needed_person = False
        self.agent_hint: str | None = None  # for a command that fails for want of an agent
        self.ended: str | None = None  # why
        self.carried: set[Session] = set()  # those that use this one as their jump host
        self.through = through
        self._channels: weakref.WeakSet[Channel] = weakref.WeakSet()
        self._loop = asyncio.get_running_loop()
        self._has_ended: asyncio.Future[None] = self._loop.create_future()
        if through:
            through.carried.add(self)

    @property
    def alive(self) -> bool:
        return not self.ended

    @property
    def in_doubt(self) -> bool:
        """Whether to ping before a command's fate hangs on this session."""
        return False

    async def open(
        self,
        command: str | None,
        on_data: OnData,
        on_end: OnEnd,
        *,
        terminal: bool = False,
        within: float | None = None,
    ) -> Channel:
        """`None` starts the account's shell. ChannelRefused or LinkLost means that nothing ran.

        `within` limits the wait for a channel, since some devices never answer a second request.
        """
        try:
            async with asyncio.timeout(within if self.opens_before_it_runs else None):
                opened = await self._patiently(lambda: self._open_command(command, terminal))
        except TimeoutError:
            raise ChannelRefused("The host did not answer the request for a channel.") from None
        # paramiko waits for ever if the connection ends just as it sends the request.
        starting = asyncio.ensure_future(in_thread(opened.start))
        try:
            await asyncio.wait([starting, self._has_ended], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            close_later(opened)
            raise
        channel = Channel(opened, on_data, on_end, self.lost)
        self._channels.add(channel)
        return channel

    async def sftp(self) -> paramiko.SFTPClient | None:
        """A blocking client on a channel of its own, or None if the host has no SFTP."""
        stream = await self._patiently(self._open_sftp)
        client = None
        try:
            async with asyncio.timeout(SECONDS_FOR_SFTP):
                client = await in_thread(self._start_sftp, stream)
        except (OSError, EOFError, paramiko.SSHException, paramiko.SFTPError):
            if self.ended:
                raise self.lost() from None
        finally:
            if not client:
                close_later(stream)
        return client

    async def tunnel(self, host: str, port: int, window: int = BULK_WINDOW) -> Stream:
        """A TCP connection that the host makes for us. ChannelRefused gives the host's reason.

        `window` is how many bytes the host may send ahead. ssh keeps to its own 2 MiB.
        """
        return await self._in_thread(lambda: self._open_tunnel(host, port, window))

    @abstractmethod
    async def ping(self) -> float:
        """The seconds of one round trip. Raises LinkLost."""

    def close(self) -> None:
        self.end("it was closed on this side")
        for channel in list(self._channels):
            channel.end()

    def end(self, reason: str) -> None:
        """Each channel ends once it has delivered what had already arrived."""
        if self.ended:
            return
        self.ended = reason
        self._has_ended.set_result(None)
        if self.through:
            self.through.carried.discard(self)
        closing = [channel for channel in self._channels if channel.closed]
        tidy_up(lambda: self._flush_and_hang_up(closing), seconds=3)

    def end_soon(self, reason: str) -> None:
        """From any thread."""
        on_loop(self._loop, self.end, reason)

    def lost(self) -> LinkLost:
        if not self.ended:
            return LinkLost("The channel has ended.")
        return LinkLost(f"The connection to {self.target.label} ended: {self.ended}.")

    def _flush_and_hang_up(self, closing: list[Channel]) -> None:
        deadline = time.monotonic() + 1
        for channel in closing:
            channel.wait_until_closed(deadline - time.monotonic())
        self._hang_up()

    async def _patiently(self, opener: Callable[[], Opened]) -> Opened:
        for pause in PAUSES_WHEN_REFUSED:
            with contextlib.suppress(ChannelRefused):
                return await self._in_thread(opener)
            await asyncio.sleep(pause)
        return await self._in_thread(opener)

    async def _in_thread(self, opener: Callable[[], Opened]) -> Opened:
        if self.ended:
            raise self.lost()
        opening = asyncio.ensure_future(in_thread(opener))
        try:
            return await asyncio.shield(opening)
        except asyncio.CancelledError:  # the host's place must not stay taken
            opening.add_done_callback(_close_unwanted)
            raise
        except (ChannelRefused, LinkLost):
            if self.ended:
                raise self.lost() from None
            raise

    # What a carrier supplies. All of these block.

    @abstractmethod
    def _open_command(self, command: str | None, terminal: bool) -> Command: ...

    @abstractmethod
    def _open_sftp(self) -> Stream: ...

    @abstractmethod
    def _start_sftp(self, stream: Stream) -> paramiko.SFTPClient: ...

    @abstractmethod
    def _open_tunnel(self, host: str, port: int, window: int) -> Stream: ...

    @abstractmethod
    def _hang_up(self) -> None: ...


def _close_unwanted(opening: "asyncio.Future[Opened]") -> None:
    if not (opening.cancelled() or opening.exception()):
        close_later(opening.result())


def close_later(opened: Command | Stream) -> None:
    def close() -> None:
        with contextlib.suppress(OSError, EOFError):
            opened.close()

    start_thread(close)
