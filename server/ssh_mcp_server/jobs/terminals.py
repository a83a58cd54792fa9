"""Terminals on SSH's own terminal channel, for hosts where we cannot make any."""

import math
import time
from collections.abc import Callable

from ..person import Caller
from ..remote.cursor import Cursor
from ..remote.protocol import Message
from ..remote.text import plain, searchable, without_echo
from ..ssh.host import Host
from . import patterns
from .driver import Capability
from .in_process import InProcess
from .opening import Opener
from .raw import Exec
from .request import Request
from .work import Work

IDLE_LIMIT = 3600
QUIET_AFTER_PROMPT, QUIET_AFTER_LINE = 0.4, 1.5
ON_A_TERMINAL = InProcess.capabilities | {
    Capability.TERMINAL,
    Capability.UNTIL,
    Capability.CWD,
    Capability.STDIN,
    Capability.BACKGROUND,
}


class Terminals(InProcess):
    """For another driver to hand its terminal jobs to."""

    capabilities = ON_A_TERMINAL

    def __init__(self, host: Host, line_for: Callable[[Request], str]) -> None:
        """`line_for` writes a command for the host's login shell."""
        super().__init__(host)
        self._opener, self._line_for = Opener(host), line_for

    async def work_for(self, request: Request, caller: Caller) -> Work:
        return Terminal(self._opener, self._line_for(request), request, self.encoding)


class Terminal(Exec):
    IF_REFUSED = "Nothing ran. The host refuses a terminal.", "Do without one."
    IF_CUT = (
        "The connection was lost, and on this host a terminal ends with it.",
        "Start a new one.",
    )

    def __init__(self, opener: Opener, command_line: str, request: Request, encoding: str) -> None:
        super().__init__(opener, command_line)
        self._encoding = encoding
        self._cursor = Cursor()
        # It is held until the program is quiet, which might discard it while it starts.
        self._typed_ahead = request.stdin.decode(errors="replace")
        self._echo: list[str] = []
        self._unfinished = ""

    def status(self) -> Message:
        waiting = "quiet" if self._is_quiet and not self.is_over else None
        shown = {"terminal": True, "waiting": waiting, "unfinished": self._unfinished}
        return super().status() | shown

    async def attend(self, request: Message, keys: bytes, deadline: float) -> Message:
        if request.get("stop") or request.get("only_the_end"):
            return await super().attend(request, keys, deadline)
        self.stop_after(IDLE_LIMIT, "idle")
        has_typed, pattern = bool(keys) or request["kind"] == "run", request.get("until")
        if keys:
            self.type(keys.decode())
        if has_typed:
            self._unfinished = request.get("unfinished", "")
        while not self._watched.closed:
            before = self._watched.received
            if pattern and (outcome := await self._look_for(pattern)):
                return {"until": outcome}
            if self._is_quiet and self._typed_ahead:
                self.type("")
            is_news = has_typed or self.streams[1].has_news
            if time.monotonic() >= deadline or (self._is_quiet and is_news and not pattern):
                return {}
            if self._watched.received == before:
                await self._watched.next_change(deadline, self.quiet_needed())
        await self.changes.until(lambda: self.is_over, math.inf)
        return {}

    def type(self, keys: str) -> None:
        keys, self._typed_ahead = self._typed_ahead + keys, ""
        self._echo = keys.splitlines()
        # The Enter key sends a carriage return, and Windows takes nothing else for it.
        keys = keys.replace("\r\n", "\n").replace("\n", "\r")
        self._watched.type(keys.encode(self._encoding, "replace"))

    def quiet_needed(self) -> float:
        """The seconds of silence after which the program may be waiting for input."""
        last_line = self.streams[1].last.rpartition(b"\n")[2].decode(errors="replace")
        return QUIET_AFTER_PROMPT if plain(last_line).strip() else QUIET_AFTER_LINE

    @property
    def _is_quiet(self) -> bool:
        return self._watched.quiet_for >= self.quiet_needed()

    async def _look_for(self, pattern: str) -> str | None:
        text = searchable(self.streams[1].peek().decode(self._encoding, "replace"))
        text = without_echo(text, self._echo)
        try:
            return "matched" if await patterns.is_found(pattern, text) else None
        except TimeoutError:
            return "too-slow"

    def print(self, stream: int, data: bytes) -> None:
        if answer := self._cursor.answer(data):
            self._watched.type(answer)
        super().print(1, data)
