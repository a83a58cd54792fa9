"""One call of a tool. Nothing reaches the host but through here, so all of it is recorded."""

import contextlib
import logging
import math
import re
import time
from dataclasses import replace
from typing import TYPE_CHECKING

from ..errors import BadInput, ConnectFailed, LinkLost, Problem, Refused, is_unreachable
from ..jobs.driver import Driver
from ..jobs.job import Job
from ..jobs.owner import ANY_JOB, Owner
from ..jobs.request import Request, Wait
from ..person import Caller
from ..records.audit import Entry, input_fields
from ..remote.programs import may_be_shell
from ..results.result import Result
from ..threads import in_thread
from . import approval, hints, judging, listing, report, typed
from .approval import Proposal
from .judging import Judged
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
        self.room = runner.settings.max_output
        self.is_shared = False  # with other hosts, in one result that gives the advice once

    def only_jobs_of(self, tool: str) -> None:
        """For a tool that may not touch other tools' jobs, and follows its own."""
        self.owner = self.owner._replace(tool=tool)

    async def run(self, request: Request, patience: Patience = AS_USUAL) -> Result:
        """A command of the model's: judges, asks, records, runs and reports."""
        self.entry.update(cwd=request.folder or None, sudo=request.sudo)
        try:
            request, reason, unfinished = await self._judge(request, patience)
            stdin = request.stdin.decode(errors="replace") if reason else ""
            await self._ask(
                reason, Proposal(request.command, stdin, request.folder or "~", request.sudo)
            )
        except Refused:
            self.entry.update(input_fields(request.stdin))  # there will be no start line
            raise
        self.entry.start(request.stdin)
        return await self.start(request, patience, unfinished)

    async def confirm(
        self,
        texts: list[str],
        shown: str,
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
        await self._ask(reason, Proposal(shown, folder=folder, sudo=sudo))
        await self.caller.attended()
        self.entry.start()

    async def connect(self, patience: Patience = AS_USUAL) -> Driver:
        """Logs in. It waits for a host that is down if the call says so, or after a reboot."""
        is_patient = patience.wait is not None or self.runner.news.expects_restart
        until = patience.deadline(self.settings, self.began, self.began) if is_patient else 0
        was_connected = self.runner.connected
        try:
            with reporting_progress(self.caller):
                driver = await self.jobs.line.open(self.caller, until)
        except ConnectFailed as failure:
            raise self._without_blame(failure, is_patient) from None
        await self.caller.attended()
        is_slow = time.monotonic() - self.began > self.settings.answer_within / 2
        if is_slow and not (was_connected or is_patient):
            self.began = time.monotonic()  # a person was being asked
        return driver

    async def start(
        self, request: Request, patience: Patience = AS_USUAL, unfinished: str = ""
    ) -> Result:
        """Runs what has been judged and recorded, and reports on it."""
        from ..guard import power, verdict

        await self.connect(patience)
        dialect, boot = self.runner.dialect, self.jobs.line.boot
        wait = patience.as_wait(self.settings, self.began, request.background)
        wait = Wait(math.inf) if request.sink else replace(wait, unfinished=unfinished)
        outage = None if request.read_only else power.outage_from(request.command, dialect)
        awaits_restart = outage is power.Outage.RESTART and not (request.sink or request.background)
        wait = replace(wait, ends_with_link=bool(outage) and not awaits_restart)

        job = await self._run(request, wait)
        if request.sink:
            await self._pass_on_the_rest(job, request.timeout)
        if request.terminal:
            job.output.typed(request.stdin.decode(errors="replace"))
        if not request.read_only and verdict.touches_access(
            request.command, request.stdin, dialect
        ):
            self.runner.way_in.suspect(job)
        went_down = bool(outage and job.status.problem and job.status.outcome == "unknown")
        if awaits_restart and (went_down or job.status.exit_code in report.AS_THE_HOST_GOES_DOWN):
            with reporting_progress(self.caller):
                job.note(
                    *await self.runner.news.see_restart_through(boot, wait.deadline, self.caller)
                )

        result = await self._report(job, patience, request)
        self.jobs.release(job, keep=bool(result.kept))
        if result.job and not went_down:
            self.runner.record_its_end(job, self.entry)
        return report.as_expected_outage(result) if went_down else result

    async def execute(self, request: Request) -> Result:
        """Runs a tool's own command to its end, under the wrapper. The tool has done the judging,
        and the result is raw."""
        with self.runner.host.in_use():
            await self.connect()
            job = await self._run(replace(request, is_tools_own=True), Wait(math.inf))
            self.jobs.release(job, keep=False)
            job.note(*self.runner.host.take_notices())
            return report.raw_result(self, job)

    async def follow(
        self, job_id: str, patience: Patience = AS_USUAL, *, stop: bool = False, keys: str = ""
    ) -> Result:
        check_pattern("until", patience.until)
        job = await self._find(job_id, patience, to_stop=stop)
        secret, unfinished = await self._admit_keys(job, keys) if keys else ("", "")
        wait = patience.as_wait(self.settings, self.began, stop=stop)
        with reporting_progress(self.caller):
            await self.jobs.follow(
                job, replace(wait, keys=keys, unfinished=unfinished), self.caller
            )
        if secret and job.output.has_echoed(secret):  # so it was none
            self.entry.update(input_fields(keys.encode()))
        if not self.owner.may_open(job.owner):
            job = job.without_output()
        return await self._report(job, patience)

    async def search(self, job_id: str, find: str | None, line: int | None) -> Result:
        check_pattern("find", find)
        job = await self._find(job_id)
        fields = {"find": find, "line": line, "most": self.settings.max_output}
        return report.search_result(
            self, job, await self.jobs.search(job, fields, self.caller), find
        )

    async def list_jobs(self) -> str:
        await self.connect()
        self.runner.news.of_earlier_jobs(self.owner)  # the list says more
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

    async def _ask(self, reason: str | None, proposal: Proposal) -> None:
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
        secrets = self.runner.host.secrets
        title = " ".join(secrets.mask(request.command)[:1000].split())[:120]
        request = replace(request, title=title)
        if request.background or wait.until:  # or a server's first line would stay in its buffer
            request = replace(request, environment={**request.environment, "PYTHONUNBUFFERED": "1"})
        if request.sudo:
            self.runner.check_sudo()
        if request.sudo or hints.may_use_sudo(self.runner, request):
            request = replace(request, password=await in_thread(secrets.read, "sudo_password"))
        with reporting_progress(self.caller):
            job = await self.jobs.start(request, wait, self.owner, self.caller)
        self.runner.sudo_rejected |= job.status.sudo_rejected
        return job

    async def _report(self, job: Job, patience: Patience, started: Request | None = None) -> Result:
        self.runner.sudo_rejected |= job.status.sudo_rejected
        job.note(*await self.runner.way_in.check_after(job))
        if not job.output.sink:
            earlier = self.runner.news.of_earlier_jobs(self.owner)
            job.note(*earlier if started else ())  # whoever follows a job knows that there are some
            job.note(*await self.runner.news.of_a_restart(self.owner, self.caller))
        result = report.result(self, job, patience, bool(started and started.background))
        self.entry.update(exit_code=job.status.exit_code, outcome=job.status.outcome)
        if result.job or result.ended_job or not started:
            self.entry["job"] = job.id
        log.info("%s: %s in %d ms", job.id, job.status.outcome, result.duration_ms)
        return result

    async def _find(self, job_id: str, patience: Patience = AS_USUAL, to_stop: bool = False) -> Job:
        if not self.jobs.knows(job_id):
            await self.connect(patience)
        else:  # if the host is down, the wait goes on trying, and the result gives the id again
            with contextlib.suppress(ConnectFailed, LinkLost):
                await self.connect()
        return await self.jobs.find(job_id, self.owner, self.caller, to_stop)

    async def _admit_keys(self, job: Job, keys: str) -> tuple[str, str]:
        """Judges, asks and records. Returns the line that the log leaves out, and the line that
        the keys leave half typed."""
        from ..guard import verdict

        await self.connect()
        if not job.status.terminal and self.settings.offers_terminals:
            raise BadInput(
                "stdin with job types into a terminal, and this job has none.",
                "Start the command with terminal: true, or give it stdin when it starts.",
            )
        before, dialect = job.status.unfinished, self.runner.dialect
        reason, unfinished = judging.judge_keys(before, keys, self.settings, dialect)
        await self._ask(reason, Proposal(f"Type into job {job.id}", before + keys))
        if job.status.waiting == "password":  # that prompt may have given up since
            await self.jobs.look(job, self.caller)
        secret = typed.first_line(keys) if typed.may_be_secret(job) else ""
        self.entry["job"] = job.id
        self.entry.start(keys.encode(), hidden=len(secret.encode()))

        status = job.status
        job.output.typed(keys)
        if status.has_ended:
            job.note("It had ended, so nothing was typed")
        if verdict.touches_access(before + keys, None, dialect):
            self.runner.way_in.suspect(job)
        is_for_a_shell = status.waiting != "password" and may_be_shell(status.reader)
        if is_for_a_shell and status.reader and re.search(r"\t.*\n", keys):
            job.note("A shell takes a tab as a request to complete a word, not as text")
        return secret, unfinished if is_for_a_shell else ""

    async def _pass_on_the_rest(self, job: Job, timeout: float | None) -> None:
        """As ssh does, since the reader of a sink cannot ask for it later."""
        if job.status.may_print_more:
            await self.caller.show(WAITING_FOR_LEFTOVERS)
            await self.jobs.drain(job, self.began + (timeout or math.inf), self.caller)

    def _without_blame(self, failure: ConnectFailed, has_waited: bool) -> Problem:
        """A host that has answered before is more likely restarting than firewalled."""
        if not (is_unreachable(failure) and self.jobs.line.driver):
            return failure
        fix = "Call again to wait longer." if has_waited else "If it is restarting, add wait."
        return ConnectFailed(
            failure.step, f"Nothing ran, as the host is down. {failure.cause}", fix
        )
