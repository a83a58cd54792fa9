"""The person's own terminal, lent to a job: keys go out as they are, and it is always restored."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Callable, Iterator

from ..threads import on_loop, start_thread
from .raw_mode import raw_mode
from .terminal import Terminal
from .text import visible

ENTER, INTERRUPT, ERASE = "\r\n", "\x03", "\b\x7f"


class Escape:
    """As in ssh: at the start of a line, `~.` leaves and `~~` types one `~`."""

    def __init__(self) -> None:
        self.has_left = False
        self._at_line_start = True
        self._holds_tilde = False

    def sift(self, keys: str) -> str:
        passed = []
        for key in keys:
            was_held, self._holds_tilde = self._holds_tilde, False
            if was_held and key == ".":
                self.has_left = True
                break
            if was_held and key != "~":
                passed.append("~")
            self._holds_tilde = key == "~" and self._at_line_start and not was_held
            if not self._holds_tilde:
                passed.append(key)
            self._at_line_start = key in ENTER + INTERRUPT
        return "".join(passed)


class Console(Terminal):
    """While it is raw, one thread reads the keys, so a question gets its answer from there."""

    def __init__(self) -> None:
        super().__init__()
        self.has_left = asyncio.Event()
        self._is_raw = False
        self._escape = Escape()
        self._keys = ""
        self._has_keys = asyncio.Event()
        self._answer: asyncio.Queue[str] | None = None

    @property
    def window(self) -> tuple[int, int]:
        """Rows and columns, which are 0 if unknown."""
        with contextlib.suppress(OSError):
            size = os.get_terminal_size(sys.stdout.fileno())
            return size.lines, size.columns
        return 0, 0

    @contextlib.contextmanager
    def raw(self) -> Iterator[None]:
        loop = asyncio.get_running_loop()

        def read_all(read: Callable[[], str | None]) -> None:
            while (keys := read()) is not None:
                on_loop(loop, self._receive, keys)
            on_loop(loop, self.leave)

        with raw_mode() as read:
            self._is_raw = True
            try:
                start_thread(read_all, read)
                yield
            finally:
                self._is_raw = False

    def leave(self) -> None:
        self.has_left.set()
        self._has_keys.set()

    async def wait_for_keys(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._has_keys.wait()

    def take_keys(self) -> str:
        keys, self._keys = self._keys, ""
        self._has_keys.clear()
        return keys

    async def show(self, text: str) -> None:
        self._write(f"\n{visible(text)}\n" if self._is_raw else f"{visible(text)}\n")

    async def _prompt(self, terminal: int, question: str, echo: bool) -> str | None:
        if not self._is_raw:
            return await super()._prompt(terminal, question, echo)
        async with self._one_at_a_time:
            self._write(f"\n{visible(question).rstrip()} ")
            self._answer, line = asyncio.Queue(), ""
            try:
                while (key := await self._answer.get()) not in ENTER + INTERRUPT:
                    shown = ("\b \b" if line else "") if key in ERASE else visible(key)
                    line = line[:-1] if key in ERASE else line + key
                    self._write(shown if echo else "")
            finally:
                self._answer = None
                self._write("\n")
        return None if key == INTERRUPT else line

    def _receive(self, keys: str) -> None:
        if self._answer:
            for key in keys:
                self._answer.put_nowait(key)
        elif not self._escape.has_left:
            self._keys += self._escape.sift(keys)
            self._has_keys.set()
            if self._escape.has_left:
                self.leave()

    def _write(self, text: str) -> None:
        with contextlib.suppress(OSError):  # the window has been closed
            sys.stderr.write(text.replace("\n", "\r\n") if self._is_raw else text)
            sys.stderr.flush()
