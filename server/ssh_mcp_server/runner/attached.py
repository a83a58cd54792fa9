"""The person watches a job, types into it or stops it, under the bundle's rules for the model."""

import asyncio
import contextlib
import re
import time
from dataclasses import replace

from ..errors import BadInput, Problem, Refused
from ..jobs import for_person
from ..jobs.job import Job
from ..jobs.request import Wait
from ..person.console import INTERRUPT, Console
from ..person.layout import Part
from ..records.audit import input_fields
from ..remote.text import CODE
from ..results.live import Live, Show
from ..settings import Settings
from .approval import Proposal
from .call import Call
from .judging import judge_keys
from .waiting import Patience

ASKS_EVERY, POLLS_EVERY = 10, 0.5  # seconds; the second is for a host that cannot wait for output
WAITS_FOR_HOST = 600
WINDOW_EVERY, ECHO_WITHIN = 0.25, 0.3
LONGEST_ECHO, LONGEST_UNFINISHED = 1 << 16, 4096  # characters
LINE_END = re.compile("[\r\n\x03\x04]")
KEYS_OF_A_LINE = re.compile("[^\r\n\x03\x04]*[\r\n\x03\x04]?")
CONTROL_KEY = re.compile(f"{CODE.pattern}|\x1bO.|[\0-\x1f\x7f]")


def why_read_only(settings: Settings) -> str:
    """Empty if keys may be typed. Single keys, such as a cursor's, cannot be held to a pattern."""
    if "command" not in settings.tools:
        return "this bundle has no command tool"
    limits = {"allow": settings.allow_lists, "deny": settings.deny, "ask": settings.ask}
    if names := [name for name, limit in (limits | {"redact": settings.redact}).items() if limit]:
        return f"keys cannot be held to this bundle's {' and '.join(names)}"
    return "" if settings.offers_terminals else "this bundle offers no terminals"


async def stop(call: Call, job_id: str) -> Job:
    """Not `Call.follow`, whose report takes news that is meant for the model."""
    job = await call.find(job_id, to_stop=True)
    call.entry["job"] = job.id
    call.entry.start()
    wait = Patience().as_wait(call.settings, call.began, stop=True)
    await call.jobs.follow(job, replace(wait, by_person=True), call.caller)
    call.entry.update(exit_code=job.status.exit_code, outcome=job.status.outcome)
    return job


class Attached:
    """One request always waits on the host for output, and keys go beside it in their order. So a
    key is echoed in one round trip."""

    def __init__(self, call: Call, job: Job, console: Console, show: Show) -> None:
        self._call, self._job, self._console, self._show = call, job, console, show
        job.output = self._output = Live(call.settings, self._printed)
        self._window = (0, 0)
        # The keys since the last Enter, and what was printed meanwhile.
        self._line = self._echo = ""
        self._is_hidden = False
        self._has_printed = asyncio.Event()
        self._unfinished = ""  # earlier lines of a command that is still open
        call.entry["job"] = job.id
        call.entry.start()

    @property
    def takes_keys(self) -> bool:
        """Known after the first `look`."""
        return self._output.is_prompt

    async def look(self, seconds: float = 0) -> None:
        call, job = self._call, self._job
        await call.jobs.follow(job, Wait(time.monotonic() + seconds, patient=True), call.caller)
        if job.status.problem and not job.status.has_ended:
            await self._console.show("[The connection is down. Trying again...]")
            await asyncio.sleep(1)
            await call.jobs.line.open(call.caller, time.monotonic() + WAITS_FOR_HOST)
        call.entry.update(exit_code=job.status.exit_code, outcome=job.status.outcome)

    async def watch(self) -> None:
        """Until the job has ended, with all that it printed."""
        while not self._job.status.has_ended or self._job.status.may_print_more:
            await self.look(ASKS_EVERY if self._output.is_prompt else POLLS_EVERY)

    async def pass_keys(self) -> None:
        """Until the person leaves."""
        console = self._console
        while True:
            is_last = console.has_left.is_set()
            try:
                await self._type(console.take_keys())
            except Problem as problem:
                console.take_keys()  # they were typed in the belief that these had arrived
                await console.show(f"[Keys may not have been typed. {problem.cause}]")
                self._call.runner.audit.require_written()
            if is_last:
                with contextlib.suppress(Problem):  # then the host restores the size by itself
                    await self._send("", window=(0, 0))
                return
            if not console.has_left.is_set():
                await console.wait_for_keys(WINDOW_EVERY)

    def record_rest(self) -> None:
        if self._line:
            with self._call.runner.audit.call("type", self._job.id, by_person=True) as entry:
                entry.update(input_fields(self._line.encode(), self._unseen_bytes()))

    async def _type(self, keys: str) -> None:
        end = max((found.end() for found in LINE_END.finditer(keys)), default=0)
        try:
            if end:
                await self._enter(keys[:end])
        except (Refused, BadInput) as refusal:
            await self._console.show(f"[Not entered; Ctrl-C clears the line. {refusal.cause}]")
            return
        if keys[end:] or self._window != self._console.window:
            await self._send(keys[end:], self._console.window)

    async def _enter(self, keys: str) -> None:
        """Keys that end a line are a call of their own: judged, asked about and recorded."""
        runner, job, line = self._call.runner, self._job, self._line + keys
        async with runner.call("type", job.id, self._console) as call:
            call.entry["job"], unfinished = job.id, ""
            if keys != INTERRUPT:
                before = self._unfinished or job.status.unfinished
                reason, unfinished = judge_keys(before, line, call.settings, runner.dialect)
                await call.ask(reason, Proposal([Part(f"Enter your line in job {job.id}")]))
            call.entry.start(line.encode(), hidden=len(line.encode()))
            await self._send(keys, self._console.window)
            if runner.audit.enabled:
                await self._wait_for_echo()
            call.entry.update(input_fields(line.encode(), self._unseen_bytes()))
        is_dropped = self._is_hidden or len(unfinished) > LONGEST_UNFINISHED
        self._unfinished = "" if is_dropped else unfinished
        self._line, self._is_hidden = "", False

    async def _send(self, keys: str, window: tuple[int, int]) -> None:
        self._echo = self._echo if self._line else ""
        self._line, self._window = self._line + keys, window
        was_hidden, self._is_hidden = self._is_hidden, self._is_hidden or bool(keys)
        jobs, job, console = self._call.jobs, self._job, self._console
        answer = await for_person.send(jobs, job, "type", console, keys=keys, window=window)
        self._is_hidden = was_hidden or bool(keys and answer.get("hidden", True))

    def _printed(self, stream: int, text: str) -> None:
        self._echo += text[: LONGEST_ECHO - len(self._echo)]
        self._has_printed.set()
        self._show(stream, text)

    async def _wait_for_echo(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(ECHO_WITHIN):
                while not self._is_hidden and self._unseen_bytes() and "\n" not in self._echo:
                    self._has_printed.clear()
                    await self._has_printed.wait()

    def _unseen_bytes(self) -> int:
        """All of the line, unless the terminal has shown it."""
        is_seen = not self._is_hidden and was_echoed(self._line, self._echo)
        return 0 if is_seen else len(self._line.encode())


def was_echoed(keys: str, printed: str) -> bool:
    """Behind a line editor or a relay, only the echo tells a command from a secret. Each typed
    line must be in the line that was printed for it."""
    echoes = CODE.sub("", printed).split("\n")
    return all(
        number < len(echoes) and text in echoes[number]
        for number, line in enumerate(KEYS_OF_A_LINE.findall(keys))
        for text in CONTROL_KEY.sub("\n", line).split("\n")
        if text
    )
