"""How long a call waits, and how it tells the client that it is still at work."""

import asyncio
import contextlib
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass

from ..errors import BadInput
from ..jobs.request import Wait
from ..person import Caller
from ..settings import Settings

PROGRESS_EVERY = 2
FIRST_MOMENT = 0.25  # seconds in which a background command can show that it failed at once
STOPS_WITHIN = 10
MAX_PATTERN = 2000


@dataclass(frozen=True)
class Patience:
    """As the model asked for it."""

    wait: float | None = None
    until: str | None = None
    timeout: float | None = None  # for a job that is already running

    def deadline(self, settings: Settings, began: float, start: float) -> float:
        """For a wait from `start`, in a call that came at `began` and must answer in time."""
        if self.wait is None:
            return began + settings.answer_within
        return min(start + self.wait, began + settings.wait_limit)

    def as_wait(
        self, settings: Settings, began: float, background: bool = False, stop: bool = False
    ) -> Wait:
        now = time.monotonic()
        if stop:
            return Wait(max(began + settings.answer_within, now + STOPS_WITHIN), stop=True)
        deadline = self.deadline(settings, began, now)
        if background and not self.until and self.wait is None:
            deadline = min(deadline, now + FIRST_MOMENT)
        return Wait(deadline, self.until, self.wait is not None, timeout=self.timeout)


def check_pattern(name: str, pattern: str | None) -> None:
    if pattern is None:
        return
    if len(pattern) > MAX_PATTERN:
        raise BadInput(f"{name} may be {MAX_PATTERN:,} characters.", "Give a shorter pattern.")
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        fix = "Put a backslash before ( ) [ ] * + ? to mean them as text."
        raise BadInput(f"{name} is not a valid regular expression: {error}.", fix) from None


@contextlib.contextmanager
def reporting_progress(caller: Caller) -> Iterator[None]:
    began, tasks = time.monotonic(), []

    async def report() -> None:
        while True:
            await caller.progress(time.monotonic() - began, None, "still running")
            await asyncio.sleep(PROGRESS_EVERY)

    # Most calls end before the first report, and then cost no task.
    loop = asyncio.get_running_loop()
    timer = loop.call_later(PROGRESS_EVERY, lambda: tasks.append(loop.create_task(report())))
    try:
        yield
    finally:
        timer.cancel()
        for task in tasks:
            task.cancel()
