"""An encrypted stream of SSH messages over any route, driven by the event loop."""

import asyncio
import logging
from collections.abc import Callable

from paramiko import Message, common

from ..errors import LinkLost
from .config import Target
from .engine import Engine, NoCommonAlgorithm
from .wire import packet, printable

log = logging.getLogger(__name__)
MAX_UNREAD = 64
# Until its first command, OpenSSH holds each packet until TCP has acknowledged the one before.
# An empty message carries that acknowledgement at once, not 40 to 200 ms later.
NUDGE = packet(common.MSG_IGNORE, "")


class Link:
    """The route calls `attach`, `feed` and `end`. The login reads, then a Session takes over."""

    def __init__(self, target: Target, host_key_types: list[str]) -> None:
        self.target = target
        self.engine = Engine(target, host_key_types, self._deliver)
        self.ended: str | None = None  # why
        self.dismissed = False  # the host said why
        self.nudging = True
        self.mismatch: NoCommonAlgorithm | None = None
        self.on_bytes: Callable[[], None] = lambda: None
        self._on_end: Callable[[], None] = lambda: self._unread.put_nowait(None)
        self._on_message: Callable[[int, Message], None] = self._keep
        self._unread: asyncio.Queue[tuple[int, Message] | None] = asyncio.Queue()
        self._write: Callable[[bytes], None] = lambda data: None
        self._close: Callable[[], None] = lambda: None

    @property
    def is_openssh(self) -> bool:
        return bool(self.engine.remote_version.startswith("SSH-2.0-OpenSSH_"))

    def attach(self, write: Callable[[bytes], None], close: Callable[[], None]) -> None:
        self._write, self._close = write, close
        if self.ended:
            close()
        self.send()

    def feed(self, data: bytes) -> None:
        self.on_bytes()
        try:
            self.engine.feed(data)
        except NoCommonAlgorithm as mismatch:
            self.mismatch = mismatch
            self.end("no algorithm in common")
        except Exception as error:  # paramiko meets a broken peer with errors of many kinds
            log.debug("Bad data from %s", self.target.label, exc_info=True)
            self.end(printable(str(error).encode()) or "it sent damaged data")
        self.send(*[NUDGE] * (self.nudging and self.is_openssh and self.engine.initial_kex_done))

    def send(self, *payloads: bytes) -> None:
        if self.ended:
            return
        for payload in payloads:
            self.engine.send(payload)
        if data := self.engine.output():
            self._write(data)

    def end(self, reason: str) -> None:
        if not self.ended:
            self.ended = reason
            self._close()
            self._on_end()

    async def receive(self) -> tuple[int, Message]:
        if (message := await self._unread.get()) is None:
            self._unread.put_nowait(None)
            raise self.lost()
        return message

    def hand_over(
        self, on_message: Callable[[int, Message], None], on_end: Callable[[], None]
    ) -> None:
        self._on_message, self._on_end = on_message, on_end
        while not self._unread.empty():
            message = self._unread.get_nowait()
            on_message(*message) if message else on_end()

    def lost(self) -> LinkLost:
        return LinkLost(f"The connection to {self.target.label} ended: {self.ended}.")

    def _deliver(self, kind: int, message: Message) -> None:
        if kind == common.MSG_DISCONNECT:
            message.get_int()
            self.dismissed = True
            self.end(f'the host said "{printable(message.get_binary())}"')
        elif not self.ended:
            self._on_message(kind, message)

    def _keep(self, kind: int, message: Message) -> None:
        if self._unread.qsize() > MAX_UNREAD:
            self.end("it sent a flood of messages before the login")
        else:
            self._unread.put_nowait((kind, message))
