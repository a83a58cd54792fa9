"""What a login asks of the person, and the login's clock, which stops while they answer."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Iterator

from ..person import Caller, CannotAsk
from ..settings import from_form
from .config import Target
from .text import printable

DEADLINE = 20
SECONDS_TO_APPROVE = 120  # a push to a phone
SECONDS_TO_SIGN_IN = 1800  # as long as Tailscale waits
# Most banners are only legal text. A host that wants something says so and then waits.
SECONDS_UNTIL_SHOWN = 2
LINK = re.compile(r"https?://\S+")


class Questions:
    target: Target  # known once the route is planned

    def __init__(self, caller: Caller) -> None:
        self.caller = Caller()
        self.needed_person = False
        self.missed_person = False  # a question came up while no call was waiting
        self._has_no_way_to_ask = False
        self._somebody = asyncio.Event()
        self._clock: asyncio.Timeout | None = None
        self._showing: asyncio.Task[None] | None = None
        self.put_to(caller)

    def put_to(self, caller: Caller) -> None:
        if is_somebody(caller):
            self.caller = caller
            self._somebody.set()

    @property
    def can_ask(self) -> bool:
        return self._somebody.is_set() and not (self._is_batch or self._has_no_way_to_ask)

    @property
    def how_to_be_asked(self) -> str:
        if self.can_ask:
            return "Try again when the user wants to answer."
        if self._is_batch:
            return "Turn BatchMode off in the ssh config, so that the user can be asked."
        if from_form():
            return "The question opens in a web browser, so this computer needs a default one."
        return "Run this in a terminal, or set SSH_ASKPASS to a program that asks."

    @property
    def _is_batch(self) -> bool:
        return self.target.says("batchmode", True)

    @contextlib.asynccontextmanager
    async def clock(self) -> AsyncIterator[None]:
        """Raises TimeoutError."""
        try:
            async with asyncio.timeout(DEADLINE) as self._clock:
                yield
        finally:
            self._clock = None
            self.host_answered()

    @contextlib.contextmanager
    def clock_stopped(self) -> Iterator[None]:
        self.allow(None)
        try:
            yield
        finally:
            self.allow(SECONDS_TO_APPROVE)

    def allow(self, seconds: float | None) -> None:
        if self._clock and not self._clock.expired():
            self._clock.reschedule(seconds and asyncio.get_running_loop().time() + seconds)

    async def ask(self, question: str, echo: bool = False) -> str | None:
        """For what the person would have to give again at each login."""
        answer = await self._put(question, echo)
        self.needed_person |= bool(answer)
        return answer

    async def confirm(self, question: str) -> bool:
        return (await self._put(question, echo=True) or "").strip().lower() == "yes"

    async def _put(self, question: str, echo: bool) -> str | None:
        self.host_answered()
        if not self.can_ask:
            self.missed_person = not is_somebody(self.caller)
            return None
        try:
            with self.clock_stopped():
                return await self.caller.ask(question, echo=echo)
        except CannotAsk:
            self._has_no_way_to_ask = True
            return None

    def host_said(self, text: str) -> None:
        """Shows the text if the host then keeps us waiting."""
        self.host_answered()
        self._showing = asyncio.create_task(self._show_soon(printable(text, 2000)))

    def host_answered(self) -> None:
        if self._showing:
            self._showing.cancel()

    async def _show_soon(self, text: str) -> None:
        await asyncio.sleep(SECONDS_UNTIL_SHOWN)
        self.needed_person = True
        self.missed_person = not is_somebody(self.caller)
        await self._somebody.wait()
        if self._is_batch:
            return
        self.allow(SECONDS_TO_SIGN_IN if LINK.search(text) else SECONDS_TO_APPROVE)
        if text:
            await self.caller.show(f"{self.target.label} says: {text}")


def is_somebody(caller: Caller) -> bool:
    return type(caller).ask is not Caller.ask
