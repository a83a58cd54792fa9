"""The person who ran a verb."""

import asyncio
import contextlib
import getpass
import os
import sys
from collections.abc import Iterator

from ..threads import in_thread
from .askpass import Askpass
from .caller import Caller
from .text import visible


class Terminal(Caller):
    """Asks on the terminal. With none it uses SSH_ASKPASS if that is set."""

    def __init__(self) -> None:
        self._one_at_a_time = asyncio.Lock()
        self._otherwise = Askpass.from_environment() or Caller()

    async def approve(self, question: str) -> bool:
        with _terminal() as terminal:
            if terminal is None:
                if not isinstance(self._otherwise, Askpass):
                    await self.show("To be asked, run this in a terminal or set SSH_ASKPASS.")
                return await self._otherwise.approve(question)
            answer = await self._prompt(terminal, f"{question}\nAllow this? [y/N]", echo=True)
        return (answer or "").strip().lower() in ("y", "yes")

    async def ask(self, question: str, *, echo: bool = False) -> str | None:
        with _terminal() as terminal:
            if terminal is None:
                return await self._otherwise.ask(question, echo=echo)
            return await self._prompt(terminal, question, echo)

    async def show(self, text: str) -> None:
        print(visible(text), file=sys.stderr, flush=True)

    async def _prompt(self, terminal: int, question: str, echo: bool) -> str | None:
        async with self._one_at_a_time:
            return await _read_line(terminal, visible(question).rstrip() + " ", echo)


if sys.platform == "win32":

    @contextlib.contextmanager
    def _terminal() -> Iterator[int | None]:
        # NUL counts as a terminal too, so stderr must be one as well.
        yield 0 if os.isatty(0) and os.isatty(2) else None

    async def _read_line(terminal: int, prompt: str, echo: bool) -> str | None:
        if not echo:
            return await in_thread(getpass.getpass, prompt)
        print(prompt, end="", file=sys.stderr, flush=True)
        line = await in_thread(sys.stdin.readline)
        return line.rstrip("\n") if line else None

else:
    import termios

    @contextlib.contextmanager
    def _terminal() -> Iterator[int | None]:
        """Like ssh, finds the terminal even when stdin is a pipe."""
        try:
            terminal = os.dup(0) if os.isatty(0) else os.open("/dev/tty", os.O_RDWR)
        except OSError:
            yield None
            return
        try:
            yield terminal
        finally:
            os.close(terminal)

    async def _read_line(terminal: int, prompt: str, echo: bool) -> str | None:
        """Not getpass, which in a thread would leave echo off after Ctrl-C."""
        usual, wanted = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
        if not echo:
            wanted[3] = wanted[3] & ~termios.ECHO | termios.ECHONL
        termios.tcsetattr(terminal, termios.TCSAFLUSH, wanted)  # earlier typing is no answer
        try:
            os.write(terminal, prompt.encode())
            line = await in_thread(os.read, terminal, 4096)
        finally:
            termios.tcsetattr(terminal, termios.TCSANOW, usual)
        return line.decode(errors="replace").rstrip("\r\n") if line else None
