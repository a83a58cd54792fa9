"""One call of a tool. Nothing reaches the host but through here, so all of it is recorded."""

import contextlib
import logging
import math
import time
from dataclasses import replace
from typing import TYPE_CHECKING

from ..errors import ConnectFailed, LinkLost, Problem, Refused, is_unreachable
from ..jobs.driver import Driver
from ..jobs.job import Job
from ..jobs.owner import ANY_JOB, Owner
from ..jobs.request import Request, Wait
from ..person import Caller
from ..records.audit import Entry, input_fields
from ..results.found import search_fields
from ..results.result import Result
from ..threads import in_thread
from . import approval, hints, keys, listing, report
from .approval import Proposal
from .changes import Changes
from .judging import Judged
from .questions import Questions
from .waiting import Patience, check_pattern, reporting_progress

if TYPE_CHECKING:
    from .runner import Runner

AS_USUAL = Patience()
WAITING_FOR_LEFTOVERS = (
    "The command has ended. Waiting for the output of what it left in the background;"
    " to return at once, redirect that, as in: server >log 2>&1 &"
)
log = logging.getLogger(__name__)


class Call:
    """Its methods raise a Problem only if nothing ran."""

    def __init__(self, runner: "Runner", tool: str, entry: Entry, caller: Caller) -> None:
        self.runner, self.settings, self.jobs = runner, runner.settings, runner.jobs
        self.tool, self.entry, self.caller = tool, entry, caller
        self.began = time.monotonic()
        self.owner = Owner.of(self.settings, ANY_JOB)
        self.changes = Changes(self)
        self.room = runner.settings.max_output
        self.is_shared = False  # with other hosts, in one result that gives the advice once

    def only_jobs_of(self, tool: str) -> None:
        """For a tool that may not touch other tools' jobs, and follows its own."""
        self.owner = self.owner._replace(tool=tool)

    async def run(self, request: Request, patience: Patience = AS_USUAL) -> Result:
        """A command of the model's: judges, asks, records, runs and reports."""
        request, unfinished = await self.admit(request, patience)
        self.entry.start(request.stdin)
        return await self.start(request, patience, unfinished)

    async def admit(self, request: Request, patience: Patience) -> tuple[Request, str]:
        """Judges and asks. Returns what `start` takes."""
        self.entry.update(cwd=request.folder or None, sudo=request.sudo)
        self.entry.update({"revert": request.revert.command} if request.revert else {})
        try:
            request, reason, unfinished = await self._judge(request, patience)
            await self.ask(reason, Proposal.of(request))
        except Refused:
            self.entry.update(input_fields(request.stdin))  # there will be no start line
            raise
        return request, unfinished

    async def confirm(
        self,
        texts: list[str],
        shown: approval.Action,
        *,
        sudo: bool = False,
        folder: str | None = None,
        reason: str | None = None,
    ) -> None:
        """Judges, asks and records a tool's own work. `deny` and `ask` are searched in `texts`.

        A tool that has consulted the guard itself passes on its `reason` for asking.
        """
        from ..guard import verdict

        reason = verdict.check_texts(texts, self.settings) or reason
        await self.ask(reason, Proposal(shown, folder=folder, sudo=sudo))
        await self.caller.attended()
        self.entry.start()
        self.changes.expect()

    async def connect(self, patience: Patience = AS_USUAL) -> Driver:
        """Logs in. It waits for a host that is down if the call says so, or after a reboot."""
        is_patient = patience.wait is not None or self.runner.is_expected_back
        until = patience.deadline(self.settings, self.began, self.began) if is_patient else 0
        try:
            with reporting_progress(self.caller):
                driver = await self.jobs.line.open(self.caller, until)
        except ConnectFailed as failure:
            raise self._without_blame(failure, is_patient) from None
        self.began = max(self.began, await self.caller.attended())
        return driver

    async def start(
        self, request: Request, patience: Patience = AS_USUAL, unfinished: str = ""
    ) -> Result:
        """Runs what has been judged and recorded, and reports on it."""
        from ..guard import power, verdict

        await self.connect(patience)
        runner, dialect = self.runner, self.runner.dialect
        outage = None if request.read_only else power.outage_from(request.command, dialect)
        awaits_restart = outage is power.Outage.RESTART and not (request.sink or request.background)
        wait = patience.as_wait(self.settings, self.began, request.background)
        wait = Wait(math.inf) if request.sink else replace(wait, unfinished=unfinished)
        wait = replace(wait, ends_with_link=bool(outage) and not awaits_restart)

        job = await self._run(request, wait)
        if request.terminal:
            job.output.typed(request.stdin.decode(errors="replace"))
        if request.revert:
            runner.reverts.watch(job)
        elif not request.read_only and verdict.touches_access(
            request.command, request.stdin, dialect
        ):
            runner.way_in.suspect(job)
        if request.sink and job.status.may_print_more:  # its reader cannot ask for that later
            await self.caller.show(WAITING_FOR_LEFTOVERS)
            await self.jobs.drain(job, self.began + (request.timeout or math.inf), self.caller)
        if awaits_restart:
            with reporting_progress(self.caller):
                job.note(*await runner.restarts.see_through(job, wait.deadline, self.caller))

        result = await self.report(job, patience, request)
        self.jobs.release(job, keep=bool(result.kept))
        if outage and job.status.outcome == "unknown":
            return report.as_expected_outage(result)
        if result.job:
            runner.record_its_end(job, self.entry)
        return result

    async def execute(self, request: Request) -> Result:
        """Runs a tool's own command to its end, under the wrapper. The tool has done the judging,
        and the result is raw."""
        with self.runner.host.in_use():
            await self.connect()
            job = await self._run(replace(request, is_tools_own=True), Wait(math.inf))
            self.jobs.release(job, keep=False)
            self.changes.take(job)
            job.note(*self.runner.host.take_notices())
            return report.raw_result(self, job)

    async def follow(
        self, job_id: str, patience: Patience = AS_USUAL, *, stop: bool = False, text: str = ""
    ) -> Result:
        """`text` is typed first."""
        check_pattern("until", patience.until)
        job = await self.find(job_id, patience, to_stop=stop)
        typed = await keys.admit(self, job, text) if text else keys.Keys()
        wait = patience.as_wait(self.settings, self.began, stop=stop)
        wait = replace(wait, keys=typed.text, unfinished=typed.unfinished)
        with reporting_progress(self.caller):
            await self.jobs.follow(job, wait, self.caller)
        typed.record_if_echoed(self, job)
        return await self.report(
            job if self.owner.may_open(job.owner) else job.without_output(), patience
        )

    async def search(self, job_id: str, find: str | None, line: int | None) -> Result:
        check_pattern("find", find)
        job = await self.find(job_id)
        fields = search_fields(find, line, self.settings)
        streams = await self.jobs.search(job, fields, self.caller)
        return report.search_result(self, job, streams, find)

    async def list_jobs(self) -> str:
        await self.connect()
        self.runner.take_earlier_jobs(self.owner)  # the list says more
        return listing.of(await self.jobs.rows(self.owner, self.caller), self.settings)

    async def check_way_in_after_writing(self, path: str) -> list[str]:
        from ..guard.access import FILES

        return await self.runner.way_in.check() if FILES.search(path) else []

    async def _judge(self, request: Request, patience: Patience) -> Judged:
        """Before the login, so that a refusal needs none, and again if that tells the dialect."""
        check_pattern("until", patience.until)
        dialect, judged = self.runner.dialect, self.runner.judge(request)
        await self.connect(patience)
        return judged if self.runner.dialect == dialect else self.runner.judge(request)

    async def ask(self, reason: str | None, proposal: Proposal) -> None:
        if not reason:
            return
        approved = await self.caller.approve(approval.question(self.runner.host, proposal, reason))
        self.entry["approval"] = "approved" if approved else "declined"
        if not approved:
            raise Refused(
                "ask",
                f"Nothing ran: this needs the user's approval, which was not given ({reason}).",
                "Do not try another way; ask the user.",
            )
        self.began = time.monotonic()

    async def _run(self, request: Request, wait: Wait) -> Job:
        if request.background or wait.until:  # or a server's first line would stay in its buffer
            request = replace(request, environment={**request.environment, "PYTHONUNBUFFERED": "1"})
        request = await self._completed(request)
        owner = self.owner._replace(had_sudo=bool(request.password))
        with reporting_progress(self.caller):
            job = await self.jobs.start(request, wait, owner, self.caller)
        self.runner.sudo_rejected |= job.status.sudo_rejected
        return job

    async def _completed(self, request: Request) -> Request:
        """With its title, and with the sudo password if it may need that."""
        secrets, password = self.runner.host.secrets, None
        if request.sudo:
            self.runner.check_sudo()
        if request.sudo or hints.may_use_sudo(self.runner, request):
            password = await in_thread(secrets.read, "sudo_password")
        title = " ".join(secrets.mask(request.command)[:1000].split())[:120]
        revert = request.revert and await self._completed(request.revert)
        track = self.changes.to_track(request)
        return replace(request, title=title, password=password, revert=revert, track=track)

    async def report(self, job: Job, patience: Patience, started: Request | None = None) -> Result:
        runner, asker, caller = self.runner, self.owner, self.caller
        await runner.attachment(Questions).pass_on(self, job, patience)
        runner.sudo_rejected |= job.status.sudo_rejected
        job.note(*await runner.way_in.check_after(job))
        if runner.reverts.covers(job):
            # Even a short wait includes the login, since the change is taken back without it.
            longest = Patience(max(patience.wait or 0, self.settings.answer_within))
            with reporting_progress(caller):
                deadline = longest.deadline(self.settings, self.began, self.began)
                await runner.reverts.wait_for_verdict(job, deadline)
        if not job.output.sink:
            earlier = runner.take_earlier_jobs(asker)
            job.note(*earlier if started else ())  # whoever follows a job knows that there are some
            job.note(*await runner.restarts.news(asker, caller))
            job.note(*await runner.reverts.news(asker, caller))
        self.changes.take(job)
        job.note(*self.changes.lines())
        result = report.result(self, job, patience, bool(started and started.background))
        result = replace(result, change=self.changes.latest)
        self.entry.update(exit_code=job.status.exit_code, outcome=job.status.outcome)
        if result.job or result.ended_job or not started:
            self.entry["job"] = job.id
        log.info("%s: %s in %d ms", job.id, job.status.outcome, result.duration_ms)
        return result

    async def find(self, job_id: str, patience: Patience = AS_USUAL, to_stop: bool = False) -> Job:
        if not self.jobs.knows(job_id):
            await self.connect(patience)
        else:  # if the host is down, the wait goes on trying, and the result gives the id again
            with contextlib.suppress(ConnectFailed, LinkLost):
                await self.connect()
        return await self.jobs.find(job_id, self.owner, self.caller, to_stop)

    def _without_blame(self, failure: ConnectFailed, has_waited: bool) -> Problem:
        """A host that has answered before is more likely restarting than firewalled."""
        if not (is_unreachable(failure) and self.jobs.line.driver):
            return failure
        fix = "Call again to wait longer." if has_waited else "If it is restarting, add wait."
        return ConnectFailed(
            failure.step, f"Nothing ran, as the host is down. {failure.cause}", fix
        )
