"""Reaches the person without the client's help: through SSH_ASKPASS, else their browser."""

import asyncio
import functools
import subprocess
import sys

from ..threads import in_thread
from .askpass import Askpass
from .caller import CannotAsk
from .markup import Kind
from .page import Page
from .programs import environment

MAX_WINDOWS = 4  # further questions, such as a fleet's, wait their turn
MAX_ARGUMENT = 30_000  # bytes of a question that every system can hand to a program
# webbrowser reports success once xdg-open has started, so only its exit status tells of a failure.
_OPEN = """
import contextlib, os, sys, webbrowser
if not webbrowser.open(input()):
    sys.exit(1)
if os.name == "posix":
    with contextlib.suppress(ChildProcessError):
        sys.exit(os.wait()[1] != 0)
"""


class Desktop:
    def __init__(self, title: str) -> None:
        self.title = title
        self._askpass = Askpass.from_environment()
        self._windows = asyncio.Semaphore(MAX_WINDOWS)

    async def put(self, kind: Kind, text: str) -> str | None:
        """What was typed, which for an approval is empty. None means no."""
        async with self._windows:
            if not self._askpass or len(text.encode()) > MAX_ARGUMENT:
                return await Page(self.title, kind, text).answer(_open_in_browser)
            if kind == "approval":
                return "" if await self._askpass.approve(text) else None
            if kind == "notice":
                await self._askpass.show(text)
                return ""
            return await self._askpass.ask(text)


async def _open_in_browser(address: str) -> bool:
    # A process of its own, because openers print the address and our stderr is the client's log.
    run_opener = functools.partial(
        subprocess.run,
        [sys.executable, "-I", "-S", "-c", _OPEN],
        input=address.encode(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=environment() | {"TERM": ""},  # else a text browser could take the client's terminal
        start_new_session=True,
    )
    if (await in_thread(run_opener)).returncode:
        raise CannotAsk
    return True
