"""The job engine: whatever the driver, a command starts at most once and is followed to its end."""

import asyncio
import contextlib
import math
import re
import time
from dataclasses import replace
from typing import Any

from ..errors import BadInput, LinkLost, NotStarted, Problem, Refused
from ..person import Caller
from ..remote.protocol import Failure, Message
from ..ssh.host import Host
from ..threads import Tasks
from . import messages
from .driver import Capability, Driver, Staged, with_problem
from .in_process import InProcess
from .job import Job
from .line import Line, in_a_moment, persist
from .owner import Owner
from .request import Request, Wait
from .status import State, Status, status_of
from .work import Work

ATTEMPTS = 5  # to start a command that provably has not started
RECONNECTS_FOR = 15  # seconds, unless the call set its own wait; a silent link takes 8 to notice
CALLS_OFF_WITHIN = 60
REMEMBERED_JOBS = 256
JOB_ID = re.compile(r"[0-9a-f]{12}|[0-9a-f]{8}_[0-9]{1,8}")


class Jobs:
    def __init__(self, host: Host) -> None:
        self.line = Line(host)
        self._host, self._settings = host, host.settings
        self._known: dict[str, Job] = {}
        self._own = InProcess(host)  # for work of this process, such as a transfer
        self._calling_off = Tasks()
        host.holds_jobs = lambda: self._own.busy or bool(self.line.driver and self.line.driver.busy)

    @property
    def unfinished(self) -> list[Job]:
        """As far as we know."""
        return [job for job in self._known.values() if not job.status.is_over]

    def knows(self, job_id: str) -> bool:
        return job_id in self._known

    async def start(self, request: Request, wait: Wait, owner: Owner, caller: Caller) -> Job:
        """Raises a Problem only if the command has not run and never will. Cancelling this kills
        the command, unless the host is `quitting`. The job must be given to `release`."""
        driver = self.line.driver or await self.line.open(caller)
        _require(driver, _needs_of(request, wait), request.terminal)
        for _ in range(ATTEMPTS):
            try:
                staged = await persist(lambda: driver.stage(request, caller), in_a_moment())
                return await self._start_once(driver, staged, wait, owner, caller)
            except Failure as failure:
                if not driver.may_send_again(failure):
                    raise messages.problem_of(failure, "") from None
        raise NotStarted("Nothing ran. The host kept changing or dropping the link.", "Try again.")

    async def start_work(self, work: Work, title: str, owner: Owner, caller: Caller) -> Job:
        """Starts work of this process, which is then a job like any other."""
        staged = self._own.staged(work, Request("", title=title))
        return await self._start_once(self._own, staged, Wait(0), owner, caller)

    def held(self, job_id: str) -> Work | None:
        return self._own.held(job_id)

    def release(self, job: Job, keep: bool) -> None:
        """Its first result has been made. With `keep`, that result gave its id for more output."""
        assert job.staged
        request, status = job.staged.request, job.status
        is_listed = (request.background or request.terminal) and not status.problem
        if status.is_over and not is_listed:
            job.driver.done(job.id, keep)
            if not keep:
                self._known.pop(job.id, None)
        if status.state is not State.SENT:
            job.driver.settled(job.id)

    async def find(self, job_id: str, asker: Owner, caller: Caller, to_stop: bool = False) -> Job:
        """The only way to a job by its id, so that every use of one passes the owner's rules."""
        job = self._known.get(job_id) or await self._adopt(job_id, caller)
        if not asker.may_stop(job.owner):
            raise BadInput(f"This tool has no job {job_id}.", "Leave out job to start one.")
        if asker.may_open(job.owner):
            return job
        if to_stop and (job.owner or job_id in [row["job"] for row in await self._rows(caller)]):
            return job
        raise Refused(
            "job",
            f"Refused by rule job: {job_id} was not started under all of this bundle's limits.",
            "It can only be stopped. Start the work again.",
        )

    async def follow(self, job: Job, wait: Wait, caller: Caller) -> None:
        """Brings a job up to date."""
        if job.is_complete:
            return
        _require(job.driver, _needs_of(None, wait), job.status.terminal)
        was_sent = job.status.state is State.SENT
        try:
            await self._wait(job, wait, caller)
        except Failure as failure:
            if failure.reason != "unstarted":
                raise messages.problem_of(failure, job.id) from None
            never = NotStarted("The command never reached the host.", "Send it again.")
            job.take(with_problem({}, never))
            job.is_complete = True
        if was_sent and job.status.state is not State.SENT:
            job.driver.settled(job.id)

    async def drain(self, job: Job, deadline: float, caller: Caller) -> None:
        """Follows what a job left behind for as long as that may print."""
        while job.status.may_print_more:
            if time.monotonic() < deadline:
                await self.follow(job, Wait(deadline), caller)
            else:
                late = Problem("The timeout came first, so the output may be incomplete.")
                job.status = replace(job.status, problem=late)

    async def look(self, job: Job, caller: Caller) -> None:
        """Brings only its status up to date."""
        if not job.status.is_over and job.status.state is not State.SENT:
            job.status = job.status.after(await self.ask(messages.status_request(job.id), caller))

    async def search(self, job: Job, fields: Message, caller: Caller) -> Any:
        """For each stream, what remote/search.py gives."""
        _require(job.driver, [Capability.SEARCH])
        if not job.driver.keeps_output(job.id):
            raise BadInput("This job keeps no output to search.", "Wait for it to see what is new.")
        answer = await self.ask({"kind": "search", "job": job.id, **fields}, caller)
        job.status = job.status.after(answer)
        return answer["streams"]

    async def rows(self, asker: Owner, caller: Caller) -> list[Message]:
        """The jobs that it may stop, newest first. Those that it may not read show no output."""
        rows = []
        for row in await self._rows(caller):
            owner = Owner.read(row.get("owner"))
            if asker.may_stop(owner):
                rows.append(row if asker.may_open(owner) else row | {"tail": ""})
        return rows

    async def about_changes(self, fields: Message, caller: Caller) -> Message:
        """What remote/tracked/queries.py gives."""
        _require(await self.line.open(caller), [Capability.TRACK])
        return dict(await self.ask({"kind": "changes", **fields}, caller))

    async def ending_of(self, job: Job) -> Status | None:
        """Waits for it, if that costs the host nothing. It never logs in just for this."""
        status = Status()
        while job.driver.can(Capability.WATCH) and not status.has_ended:
            try:
                if self._host.connected:
                    request = messages.status_request(job.id, messages.LONGEST_REQUEST)
                    status = status_of(await job.driver.ask(request, Caller()))
                    continue
            except Failure:
                return None
            except Problem:
                pass
            await asyncio.sleep(1)
        return status if status.has_ended else None

    async def ask(self, request: Message, caller: Caller) -> Any:
        """For a request that is safe to send again, and is answered at once."""
        driver = await self.line.open(caller)
        try:
            return await persist(lambda: driver.ask(request, caller), in_a_moment())
        except Failure as failure:
            raise messages.problem_of(failure, request.get("job", "")) from None

    async def settle(self) -> None:
        """The process is about to end: lets what is under way, such as a kill, reach the host."""
        await self._calling_off.wait(5)
        if self.line.driver:
            await self.line.driver.settle()

    async def _start_once(
        self, driver: Driver, staged: Staged, wait: Wait, owner: Owner, caller: Caller
    ) -> Job:
        # A job is remembered for long, and its stdin is not needed again.
        kept = staged._replace(request=replace(staged.request, stdin=b""), body=b"")
        job = self._remember(Job(staged.job, owner, driver, kept))
        try:
            await self._run(job, staged, wait, caller)
        except Failure:
            self._forget(job)
            raise
        except BaseException:
            if not self._host.quitting:
                self._calling_off.start(self._call_off(job))
            raise
        return job

    async def _run(self, job: Job, staged: Staged, wait: Wait, caller: Caller) -> None:
        """The only place that sends `run`. After a lost link it asks what became of the command,
        and the host either has it or bars it for good: only then may `start` send it again."""
        run = messages.run_request(job, staged, wait, self._settings)
        due = _due(wait)
        try:
            await self.line.answer(self._exchange(job, run, staged.body, caller), due)
        except LinkLost as lost:
            if wait.ends_with_link:
                job.status = job.status.out_of_reach(lost.cause)
            else:
                await self._wait(job, wait, caller, due)
        except TimeoutError:
            job.status = job.status.out_of_reach("The host does not answer.")
        while wait.deadline == math.inf and not (job.status.has_ended or job.status.problem):
            await self._wait(job, wait, caller)

    async def _wait(self, job: Job, wait: Wait, caller: Caller, due: float = 0) -> None:
        """Logs in again as often as it takes. If the time runs out, the status says so."""
        key, due, cause = messages.new_key(), due or _due(wait), "The host does not answer."

        async def attempt() -> None:
            nonlocal cause
            try:
                if job.driver is not self._own:  # its account may offer only SFTP
                    await self.line.open_once(caller)
            except Problem as problem:
                cause = problem.cause
                raise
            await self._exchange(
                job, messages.wait_request(job, wait, key), wait.keys.encode(), caller
            )

        try:
            await self.line.answer(persist(attempt, due), due)
        except Failure as failure:
            if failure.reason != "no-job":
                raise
            job.take({"state": State.LOST})
        except TimeoutError:
            job.status = job.status.out_of_reach(cause)
        except BadInput:
            raise
        except Problem as problem:
            job.status = job.status.out_of_reach(problem.cause)

    async def _exchange(self, job: Job, request: Message, body: bytes, caller: Caller) -> None:
        answer = await job.driver.ask(request, caller, body, job.output.take_output)
        if job.staged:
            answer = job.driver.review_start(job.staged, answer, job.output.last_errors)
        job.take(answer)
        job.is_complete = job.status.state in (State.ENDED, State.UNSTARTED)

    async def _call_off(self, job: Job) -> None:
        """Kills a command whose call was cancelled, or keeps it from starting."""
        unread = Job(job.id, job.owner, job.driver)
        with contextlib.suppress(Failure, Problem), self._host.in_use():
            await self._wait(unread, Wait(time.monotonic() + CALLS_OFF_WITHIN, stop=True), Caller())
        self._forget(job)

    async def _adopt(self, job_id: str, caller: Caller) -> Job:
        """One that another process started."""
        if not JOB_ID.fullmatch(job_id):
            raise messages.no_such_job(job_id)
        answer = await self.ask(messages.status_request(job_id), caller)
        if answer["state"] not in set(State):  # a revert is no job until it runs
            raise messages.no_such_job(job_id)
        job = Job(job_id, Owner.read(answer.get("owner")), await self.line.open(caller))
        job.status = status_of(answer)
        if job.status.terminal:
            job.note("This is its output from the start, as this server did not begin it")
        return self._remember(job)

    async def _rows(self, caller: Caller) -> list[Message]:
        on_the_host = (await self.ask({"kind": "list"}, caller))["rows"]
        return [*await self._own.rows(caller), *on_the_host]

    def _remember(self, job: Job) -> Job:
        job = self._known.setdefault(job.id, job)
        if len(self._known) > REMEMBERED_JOBS:
            # The oldest that is over, else the oldest.
            del self._known[min(self._known, key=lambda key: not self._known[key].status.is_over)]
        return job

    def _forget(self, job: Job) -> None:
        self._known.pop(job.id, None)
        job.driver.done(job.id, keep=False)
        job.driver.settled(job.id)


def _due(wait: Wait) -> float:
    """When to give up on the host: soon enough that the client still takes the job's id."""
    return wait.deadline if wait.patient else max(wait.deadline, time.monotonic() + RECONNECTS_FOR)


def _needs_of(request: Request | None, wait: Wait) -> list[Capability]:
    needs: dict[Capability, object] = {
        Capability.UNTIL: wait.until,
        Capability.NEW_DEADLINE: wait.timeout,
    }
    if request:
        needs |= {
            Capability.CWD: request.folders,
            Capability.STDIN: request.stdin,
            Capability.BACKGROUND: request.background,
            Capability.TERMINAL: request.terminal,
            Capability.SUDO: request.sudo,
            Capability.REVERT: request.revert,
            Capability.TRACK: request.track,
            Capability.BARE_ENTER: not request.command.strip(),
        }
    return [capability for capability, is_needed in needs.items() if is_needed]


def _require(driver: Driver, needs: list[Capability], on_terminal: bool = False) -> None:
    """What a driver cannot do is refused here, by name."""
    for need in needs:
        if not driver.can(need, on_terminal=on_terminal):
            cause = f"Nothing ran: {need} does not work here, because {driver.why_limited}."
            raise BadInput(cause, "Do without it.")
