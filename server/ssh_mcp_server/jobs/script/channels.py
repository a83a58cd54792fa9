"""Gives each script a channel, within the host's limit and without crashing Dropbear."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ...errors import ChannelRefused, LinkLost
from ...person import Caller
from ...remote.marks import Mark, MarkReader
from ...ssh.host import Host
from ...threads import Tasks
from .. import shell_text
from ..opening import Opener, OpenOn, is_dropbear
from ..watched_channel import WatchedChannel
from .texts import Texts

if TYPE_CHECKING:
    from ...ssh.channel import OnEnd
    from ...ssh.session import Session

ANSWERS_WITHIN = 45
QUEUES_FOR = 5  # seconds without a free channel, after which we log in again
EXITS_WITHIN = 1.5

OnPiece = Callable[[int, bytes | Mark], None]


class Script(WatchedChannel):
    """One run of a script of ours. It does not exit until it is dismissed."""

    def __init__(self, on_piece: OnPiece, on_end: "OnEnd" = lambda: None) -> None:
        super().__init__(self.read, on_end)
        self.tag = secrets.token_hex(6)
        self.said: dict[str, str] = {}
        self._on_piece = on_piece
        self._readers = {1: MarkReader(self.tag), 2: MarkReader(self.tag)}
        self._greeted_on: set[int] = set()
        self._noise = b""

    async def hear(self, *words: str) -> None:
        """Waits a while for one of these marks. Raises only if the script never started."""
        await self.until(lambda: set(words) & set(self.said), time.monotonic() + ANSWERS_WITHIN)
        if self.closed and not self.said:
            with contextlib.suppress(LinkLost):  # its greeting may have gone down with the link
                await self.session.ping()
                raise shell_text.why_no_shell(self._noise)

    def order(self, word: str) -> None:
        self.type(f"{word}\n".encode())

    def read(self, stream: int, data: bytes) -> None:
        for piece in self._readers[stream].feed(data):
            if isinstance(piece, Mark):
                self.said[piece.word] = piece.detail
                self._greeted_on.add(stream)
            elif stream not in self._greeted_on:  # a login file printed it
                self._noise = (self._noise + piece)[-4096:]
                continue
            self._on_piece(stream, piece)


class Channels(Opener):
    """Queues for a free channel, which is better than a new login where there is a shell."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.texts = Texts(host.settings)
        self.chores = Tasks()
        self.is_crowded = False  # then whoever can do without its channel gives it up
        self._queue = asyncio.Lock()
        self._turn = asyncio.Lock()
        self._scripts: set[Script] = set()

    async def open(self, open_on: OpenOn, caller: Caller) -> None:
        async def attempt() -> None:
            session = await self.host.session(caller)
            async with self._turn_on(session):
                await open_on(session, None)

        with contextlib.suppress(ChannelRefused):
            return await attempt()
        async with self._queue:
            give_up, pause = time.monotonic() + QUEUES_FOR, 0.01
            try:
                while time.monotonic() < give_up:
                    with contextlib.suppress(ChannelRefused, LinkLost):
                        return await attempt()
                    self.is_crowded = True
                    for holder in self._scripts:
                        holder.changes.announce()
                    await asyncio.sleep(pause)
                    pause = min(pause * 2, 0.2)
            finally:
                self.is_crowded = False
            self.host.disconnect()
            return await attempt()

    async def start(self, script: Script, text: bytes, caller: Caller) -> None:
        """If this raises, nothing was sent."""
        await script.open(self, shell_text.EXEC_REQUEST, caller)
        self._scripts.add(script)
        script.type(text)

    async def ask(
        self, job: str, steps: str, caller: Caller, on_piece: OnPiece = lambda *_: None
    ) -> dict[str, str]:
        """Runs steps that take no time, and returns the last of each of their marks."""
        script = Script(on_piece)
        await self.start(script, self.texts.program(script.tag, job, f"{steps}\nleave"), caller)
        try:
            await script.hear("over")
        finally:
            self.dismiss(script)
        if "over" not in script.said:
            raise LinkLost("The connection was lost.", "Try again.")
        return script.said

    def dismiss(self, script: Script) -> None:
        async def in_its_turn() -> None:
            async with self._turn_on(script.session):
                script.channel.send_eof()
                if is_dropbear(script.session):
                    await script.until(lambda: False, time.monotonic() + EXITS_WITHIN)
                script.close()

        if script in self._scripts:
            self._scripts.remove(script)
            self.texts.learn_from(script.said)
            self.chores.start(in_its_turn())

    def _turn_on(self, session: "Session") -> contextlib.AbstractAsyncContextManager[None]:
        """When a child exits, Dropbear (2022.83) closes every channel that has not started yet,
        and the exec request that crosses that close crashes it. So opens and exits take turns."""
        return self._turn if is_dropbear(session) else contextlib.nullcontext()
