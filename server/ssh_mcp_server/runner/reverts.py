"""The client's part in `revert`: it makes the fresh login that stops the host's clock, and says
what happened. The host's part, which needs no client, is remote/revert.py."""

import asyncio
import contextlib
import time
from typing import TYPE_CHECKING

from ..errors import Problem
from ..jobs import messages
from ..jobs.job import Job
from ..jobs.line import is_passing, persist
from ..jobs.owner import Owner
from ..person import Caller
from ..remote.protocol import REVERTS_AFTER, Message
from ..threads import Tasks
from . import listing

if TYPE_CHECKING:
    from .runner import Runner

LOOKS_FOR = 20  # seconds, in each request about a job
OUTCOME_WITHIN = 4  # seconds
OUTAGE = 600  # seconds after which we stop asking a host that has not come back


class Pending:
    def __init__(self, revert_id: str, command: Job) -> None:
        self.id, self.command = revert_id, command
        self.has_stopped_trying = False  # a refused login is not repeated, lest we be banned
        self.is_awaited = False  # by a call about its command, whose result then has the verdict
        self.why_no_login = ""
        self.runs_by = 0.0  # on time.monotonic, once the command has ended


class Reverts:
    def __init__(self, runner: "Runner") -> None:
        self._runner, self._jobs = runner, runner.jobs
        self._pending: list[Pending] = []
        self._unsaid: list[str] = []
        self._has_looked_back = False
        self._watching = Tasks()

    @property
    def are_pending(self) -> bool:
        """Then a call waits for a host that is out of reach, as the revert may bring it back."""
        return bool(self._pending)

    def watch(self, job: Job) -> None:
        """Whether or not anyone asks for the job again."""
        assert job.staged
        if job.status.outcome != "not started":
            self._pending.append(Pending(job.staged.fields["revert"]["job"], job))
            self._watching.start(self._see_through(self._pending[-1]))

    def covers(self, job: Job) -> bool:
        return any(pending.command is job for pending in self._pending)

    async def wait_for_verdict(self, job: Job, deadline: float) -> None:
        """Once the command has ended: for the login, and for the revert if it is due in time."""
        for pending in [one for one in self._pending if one.command is job]:
            pending.is_awaited = True
            try:
                await self._wait_for(pending, deadline)
            finally:
                pending.is_awaited = False

    async def _wait_for(self, pending: Pending, deadline: float) -> None:
        while pending in self._pending and time.monotonic() < deadline:
            is_due_later = pending.has_stopped_trying and pending.runs_by > deadline
            if is_due_later or not (pending.command.status.has_ended or pending.why_no_login):
                break
            await asyncio.sleep(0.02)

    async def news(self, asker: Owner, caller: Caller) -> list[str]:
        if not self._has_looked_back:  # an earlier chat's, whose client had gone
            self._has_looked_back = True
            for revert_id in self._jobs.line.first_greeting.get("reverts", []):
                with contextlib.suppress(Problem):
                    await self._jobs.find(revert_id, asker, caller)
                    self._unsaid.append(await self._outcome(revert_id, asker, {}))
        for pending in self._pending[:]:  # the host answers again, so its outcome is on its way
            is_due = pending.why_no_login and pending.runs_by < time.monotonic()
            if is_due and self._runner.connected:
                await self._wait_for(pending, time.monotonic() + OUTCOME_WITHIN)
        said = self._unsaid[:]
        self._unsaid.clear()  # in place, since calls that still wait will add to this list
        return said + [warning for one in self._pending if (warning := _warning(one))]

    async def _see_through(self, pending: Pending) -> None:
        try:
            with self._runner.host.in_use():
                verdict = await self._settle(pending)
        except Problem as problem:
            verdict = [f"Whether the revert ran is not known. {problem.cause}"]
        finally:
            self._pending.remove(pending)
        if pending.is_awaited:
            pending.command.note(*verdict)
        else:
            self._unsaid += verdict

    async def _settle(self, pending: Pending) -> list[str]:
        while (answer := await self._ask(pending, waits_for="clock"))["state"] == "armed":
            pass
        if answer["state"] == "counting":
            pending.runs_by = time.monotonic() + answer["seconds_left"]
            if await self._logs_in_afresh(pending):
                answer = await self._ask(pending, confirm=True)
        pending.has_stopped_trying = True
        while answer["state"] in ("counting", "running"):
            answer = await self._ask(pending)
            pending.runs_by = min(pending.runs_by, time.monotonic() + answer.get("seconds_left", 0))
        if answer["state"] == "confirmed":
            return ["A fresh login works, so the revert will not run"]
        assert pending.command.owner
        outcome = await self._outcome(pending.id, pending.command.owner, answer)
        return [outcome, *await self._runner.way_in.check()]

    async def _logs_in_afresh(self, pending: Pending) -> bool:
        async def attempt() -> None:
            if problem := await self._runner.way_in.try_new_login():
                pending.why_no_login = problem.cause
                raise problem

        with contextlib.suppress(Problem):
            await persist(attempt, pending.runs_by)
            return True
        self._runner.host.may_be_last_way_in = True
        return False

    async def _ask(self, pending: Pending, **fields: object) -> Message:
        request = messages.status_request(pending.id, LOOKS_FOR) | fields
        gives_up_at = time.monotonic() + OUTAGE
        refusals = 0
        while True:
            try:
                answer: Message = await self._jobs.ask(request, Caller())
            except Problem as problem:
                # A refused login gets one more try, for when the revert has run.
                refusals += not is_passing(problem)
                if refusals > 1 or time.monotonic() > gives_up_at:
                    raise
                pending.why_no_login = problem.cause
                await asyncio.sleep(2 if is_passing(problem) else REVERTS_AFTER + 10)
            else:
                if not pending.runs_by:  # no login has failed, and the outage has passed
                    pending.why_no_login = ""
                return answer

    async def _outcome(self, revert_id: str, asker: Owner, last_answer: Message) -> str:
        rows = await self._jobs.rows(asker, Caller())
        if not (row := next((row for row in rows if row["job"] == revert_id), None)):
            return "The revert left no record, so whether it ran is not known"
        if "exit" in last_answer:  # on a slow host, the list may come from an older file
            row = row | last_answer | {"seconds_left": None}
        with self._runner.audit.call("revert", row["title"]) as entry:
            entry.update(job=revert_id, exit_code=row.get("exit"))
            entry.update(("change", change["id"]) for change in row.get("changes", []))
        await self._jobs.ask(messages.status_request(revert_id) | {"told": True}, Caller())
        ran = listing.of([row], self._runner.settings).replace("\n    ", "; its last line: ")
        return f"No fresh login succeeded in time, so the host ran the revert: {ran}"


def _warning(pending: Pending) -> str:
    if not pending.why_no_login:
        return ""
    if 0 < pending.runs_by < time.monotonic():
        return "No fresh login succeeded in time, so the revert is due; a later result says more"
    when = f"{REVERTS_AFTER} s after the command's end"
    if pending.runs_by:
        when = f"in {listing.duration(pending.runs_by - time.monotonic())}"
    return (
        f"WARNING: a new login fails. {pending.why_no_login} The host runs the revert {when};"
        " a later result says how that went"
    )
