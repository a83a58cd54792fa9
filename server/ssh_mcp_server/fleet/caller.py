"""The caller as each host of a broadcast sees it."""

import asyncio
import contextlib
import time
from collections.abc import Iterator

from ..errors import NotStarted
from ..person import Caller

GATHER = 0.5  # seconds that a request for approval waits for the same one from another host


class SharedCaller(Caller):
    """Asks once for hosts that want the same approval. The broadcast reports progress itself."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._gathering: dict[str, tuple[list[str], asyncio.Task[bool]]] = {}
        self._waits = 0
        self._last_waited = 0.0

    @property
    def last_waited(self) -> float:
        """The last moment at which a host was waiting for the person."""
        return time.monotonic() if self._waits else self._last_waited

    async def approve(self, question: str) -> bool:
        """A question's first line names the host, and the rest says what would run there."""
        host_line, _, details = question.partition("\n")
        if details not in self._gathering:
            self._gathering[details] = [], asyncio.create_task(self._approve_together(details))
        host_lines, answer = self._gathering[details]
        host_lines.append(host_line)
        with self._waiting():
            return await asyncio.shield(answer)

    async def ask(self, question: str, *, echo: bool = False) -> str | None:
        with self._waiting():
            return await self._caller.ask(question, echo=echo)

    async def show(self, text: str) -> None:
        await self._caller.show(text)

    async def attended(self) -> float:
        return await self._caller.attended()

    async def _approve_together(self, details: str) -> bool:
        host_lines, counted = self._gathering[details][0], 0
        while counted < len(host_lines):
            counted = len(host_lines)
            await asyncio.sleep(GATHER)
        del self._gathering[details]  # a host that comes later is not in this question
        if not self._waits:  # the call was cancelled
            return False
        with contextlib.suppress(NotStarted):
            return await self._caller.approve("\n".join([*sorted(host_lines), details]))
        return False

    @contextlib.contextmanager
    def _waiting(self) -> Iterator[None]:
        self._waits += 1
        try:
            yield
        finally:
            self._waits -= 1
            self._last_waited = time.monotonic()
