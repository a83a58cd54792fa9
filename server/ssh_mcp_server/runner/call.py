"""One call of a tool. Nothing reaches the host but through here, so all of it is recorded."""

import logging
import math
import re
import time
from dataclasses import replace
from typing import TYPE_CHECKING

from ..errors import BadInput, Problem, Refused
from ..jobs.model import Backend, Job, Request, Wait
from ..person import Caller
from ..records.audit import Entry, input_fields
from ..remote.programs import may_be_shell
from ..results.redact import redact
from ..results.result import Result
from ..threads import in_thread
from . import hints, report
from .waiting import Patience, check_pattern, reporting_progress

if TYPE_CHECKING:
    from .runner import Runner

MAX_COMMAND = 120_000
MAX_STDIN = 16 << 20
MAX_TYPED = 100_000
MAX_SHOWN = 4000  # characters of stdin in a question to the person
AS_USUAL = Patience()
WAITING_FOR_LEFTOVERS = (
    "The command has ended. Waiting for the output of what it left in the background;"
    " to return at once, redirect that, as in: server >log 2>&1 &"
)
log = logging.getLogger(__name__)


class Call:
    """Its methods raise a Problem only if nothing ran."""

    def __init__(self, runner: "Runner", tool: str, entry: Entry, caller: Caller) -> None:
        self.runner, self.settings = runner, runner.settings
        self.tool, self.entry, self.caller = tool, entry, caller
        self.began = time.monotonic() - caller.late_by
        self.room = runner.settings.max_output
        self.is_shared = False  # with other hosts, in one result that gives the advice once
        self.tool_of_jobs = ""  # if set, it may follow only the jobs of that tool

    def only_jobs_of(self, tool: str) -> None:
        """For a tool that may not touch other tools' jobs, and follows its own."""
        self.tool_of_jobs = tool

    async def run(self, request: Request, patience: Patience = AS_USUAL) -> Result:
        """A command of the model's: guards, asks, records, and hands back a job if it is slow."""
        check_pattern("until", patience.until)
        await self.admit(request)
        return await self.start(request, patience)

    async def admit(self, request: Request) -> None:
        """Returns only if the guard and, where it must be asked, the person let it run."""
        self.entry.update(cwd="/".join(request.folders) or None, sudo=request.sudo)
        try:
            await self._judge_and_ask(request)
        except Refused:
            self.entry.update(input_fields(request.stdin))  # there will be no start line
            raise
        self.entry.start(request.stdin)

    async def _judge_and_ask(self, request: Request) -> None:
        dialect, reason = self.runner.dialect, judge(self.runner, request)
        await self.connect()
        if self.runner.dialect != dialect:
            reason = judge(self.runner, request)
        if reason:
            shown = request.command
            if request.stdin:
                text = request.stdin.decode(errors="replace")
                more = f"\n[and {len(text) - MAX_SHOWN:,} more characters]"
                shown += f"\n\nIts input:\n{text[:MAX_SHOWN]}{more if text[MAX_SHOWN:] else ''}"
            await self._ask(reason, shown, request.sudo, "/".join(request.folders) or "~")

    async def confirm(
        self,
        texts: list[str],
        shown: str,
        *,
        sudo: bool = False,
        folder: str | None = None,
        reason: str | None = None,
    ) -> None:
        """As `admit`, for a tool's own work. `deny` and `ask` are searched in `texts`.

        A tool that has consulted the guard itself passes on its `reason` for asking.
        """
        from ..guard import verdict

        if reason := verdict.check_texts(texts, self.settings) or reason:
            await self._ask(reason, shown, sudo, folder)
        await self.caller.attended()
        self.entry.start()

    async def connect(self) -> Backend:
        was_connected = self.runner.connected
        backend = await self.runner.connect(self.caller)
        await self.caller.attended()
        if not was_connected and time.monotonic() - self.began > self.settings.answer_within / 2:
            self.began = time.monotonic()  # a person was being asked
        return backend

    async def start(self, request: Request, patience: Patience = AS_USUAL) -> Result:
        """Runs what has been admitted, and words its result for the model."""
        from ..guard import verdict

        backend = await self.connect()
        wait = patience.as_wait(self.settings, self.began, request.background)
        if request.sink:
            wait = Wait(math.inf)
        if request.background or wait.until:  # or a server's first line would stay in its buffer
            request = replace(request, environment={"PYTHONUNBUFFERED": "1"})
        keys = request.stdin.decode(errors="replace") if request.terminal else ""
        if keys:
            typed = verdict.check_typed("", keys, self.settings, dialect=self.runner.dialect)
            wait = replace(wait, unfinished=typed.pending)
        job = await self._run(backend, request, wait)
        if request.sink and job.lingering and not job.output_ended:
            await self._pass_on_the_rest(backend, job, request.timeout)
        if request.terminal:
            report.screen_of(job).expect_echo(keys)
        job.touches_access = not request.read_only and verdict.touches_access(
            request.command, request.stdin or None, self.runner.dialect
        )
        await self._check_way_in(job)
        result = self._report(backend, job, wait, is_background=request.background)
        if result.job:
            self.runner.record_its_end(job, self.entry)
        if result.job or result.ended_job or result.kept:
            self.runner.remember(job)
        is_listed = (request.background or request.terminal) and not job.problem
        if job.ended and not (is_listed or job.lingering):
            backend.release(job, keep=bool(result.kept))
        return result

    async def execute(self, request: Request) -> Result:
        """Runs a tool's own command to its end, under the wrapper. The tool has done the judging,
        and the result is raw."""
        with self.runner.host.in_use():
            backend = await self.connect()
            job = await self._run(backend, request, Wait(math.inf))
            if job.ended:
                backend.release(job, keep=False)
            job.notes += self.runner.host.take_notices()
            return report.raw_result(self, job)

    async def follow(
        self, job_id: str, patience: Patience = AS_USUAL, *, stop: bool = False, keys: str = ""
    ) -> Result:
        check_pattern("until", patience.until)
        job, backend = self._job(job_id), await self.connect()
        wait = patience.as_wait(self.settings, self.began, stop=stop)
        if keys:
            wait = replace(wait, keys=keys, unfinished=await self._admit_keys(backend, job, keys))
        with reporting_progress(self.caller):
            await backend.follow(job, wait, self.caller)
        if job.terminal and not job.tool:
            job.notes.append("This is its output from the start, as this server did not begin it")
        job.tool = job.tool or self.tool
        await self._check_way_in(job)
        self.runner.remember(job)
        return self._report(backend, job, wait)

    async def search(self, job_id: str, find: str | None, line: int | None) -> Result:
        check_pattern("find", find)
        self._job(job_id)
        job = Job(job_id, self.settings)  # looking must not use up what a wait would return
        streams = await (await self.connect()).search(job, find, line, self.caller)
        return report.search_result(self, job, streams, find)

    async def list_jobs(self) -> str:
        rows = await (await self.connect()).list_jobs(self.caller)
        listing = "\n".join("  ".join(row) for row in rows) or "No jobs."
        return redact(listing, self.settings.redact, is_command=True)

    def _job(self, job_id: str) -> Job:
        job = self.runner.job(job_id)
        if self.tool_of_jobs and job.tool != self.tool_of_jobs:
            raise BadInput(f"This tool has no job {job_id}.", "Leave out job to start one.")
        return job

    async def _run(self, backend: Backend, request: Request, wait: Wait) -> Job:
        if request.read_only:
            from ..guard import verdict

            request = replace(
                request, environment={**request.environment, **verdict.READ_ONLY_ENVIRONMENT}
            )
        if request.sudo:
            self.runner.check_sudo()
        if request.sudo or hints.may_use_sudo(self.runner, request):
            password = await in_thread(self.runner.host.secrets.read, "sudo_password")
            request = replace(request, password=password)
        with reporting_progress(self.caller):
            job = await backend.run(request, wait, self.caller)
        job.tool = self.tool
        self.runner.sudo_rejected |= job.sudo_rejected
        return job

    async def _pass_on_the_rest(self, backend: Backend, job: Job, timeout: float | None) -> None:
        """As ssh does, since the reader of a sink cannot ask for it later."""
        await self.caller.show(WAITING_FOR_LEFTOVERS)
        wait = Wait(self.began + (timeout or math.inf))
        while job.lingering and not (job.output_ended or job.problem):
            if time.monotonic() < wait.deadline:
                await backend.follow(job, wait, self.caller)
            else:
                job.problem = Problem("The timeout came first, so the output may be incomplete.")

    async def check_way_in_after_writing(self, path: str) -> list[str]:
        from ..guard.access import FILES

        return await hints.about_way_in(self.runner) if FILES.search(path) else []

    async def _check_way_in(self, job: Job) -> None:
        is_done = job.ended or job.waiting in ("input", "quiet")
        if job.touches_access and is_done and not job.problem:
            job.touches_access = False
            job.notes += await hints.about_way_in(self.runner)

    async def _admit_keys(self, backend: Backend, job: Job, keys: str) -> str:
        """Returns the line that they leave half typed."""
        from ..guard import verdict

        if not self.settings.offers_terminals:
            raise _no_terminals()
        if len(keys.encode(errors="replace")) > MAX_TYPED or re.search("[\ud800-\udfff]", keys):
            raise BadInput(
                f"A call may type {MAX_TYPED:,} bytes of valid text.", "Type it in parts."
            )
        if not job.tool:  # an earlier process started it
            await backend.follow(job, Wait(time.monotonic()), self.caller)
        if not job.terminal:
            raise BadInput(
                "stdin with job types into a terminal, and this job has none.",
                "Start the command with terminal: true, or give it stdin when it starts.",
            )
        is_secret = report.asks_for_secret(job)
        # Whatever program reads them, since it may end and leave the rest to a shell. We may be
        # wrong about the half-typed line, so the keys are checked without it too.
        dialect = self.runner.dialect
        alone = verdict.check_typed("", keys, self.settings, dialect=dialect)
        typed = verdict.check_typed(job.unfinished, keys, self.settings, dialect=dialect)
        if reason := typed.approval or alone.approval:
            shown = "" if is_secret else f":\n{job.unfinished}{keys}"
            await self._ask(reason, f"Type into job {job.id}{shown}")
        self.entry["job"] = job.id
        self.entry.start(keys.encode(), hidden=is_secret)
        if job.ended:
            job.notes.append("It had ended, so nothing was typed")
        report.screen_of(job).expect_echo(keys)
        job.last_shown.clear()  # what follows the prompt `Token: ` is not the token
        job.touches_access |= verdict.touches_access(job.unfinished + keys, None, dialect)
        is_for_a_shell = job.waiting != "password" and may_be_shell(job.reader)
        if is_for_a_shell and job.reader and re.search(r"\t.*\n", keys):
            job.notes.append("A shell takes a tab as a request to complete a word, not as text")
        return typed.pending if is_for_a_shell else ""

    async def _ask(
        self, reason: str, shown: str, sudo: bool = False, folder: str | None = None
    ) -> None:
        settings = self.settings
        place = "@".join(filter(None, [self.runner.host.user, settings.host]))
        is_root = sudo or self.runner.host.user == "root"
        lines = [
            f"Allow this on {settings.name} ({place})?",
            "",
            self.runner.host.secrets.mask(shown),
            "",
            *([f"Folder: {folder}"] if folder else []),
            f"As root: {'yes' if is_root else _by_sudo(shown)}",
            f"You are asked because {self.runner.host.secrets.mask(reason)}.",
        ]
        approved = await self.caller.approve("\n".join(lines))
        self.entry["approval"] = "approved" if approved else "declined"
        if not approved:
            raise Refused(
                "ask",
                f"Nothing ran: this needs the user's approval, which was not given ({reason}).",
                "Do not try another way; ask the user.",
            )
        self.began = time.monotonic()

    def _report(
        self, backend: Backend, job: Job, wait: Wait, is_background: bool = False
    ) -> Result:
        self.runner.sudo_rejected |= job.sudo_rejected
        result = report.result(self, backend, job, wait, is_background)
        self.entry.update(exit_code=job.exit_code, outcome=job.outcome)
        if result.job or result.ended_job or self.tool in ("job", "stop", "type"):
            self.entry["job"] = job.id
        log.info("%s: %s in %d ms", job.id, job.outcome, result.duration_ms)
        return result


def judge(runner: "Runner", request: Request) -> str | None:
    from ..guard import verdict  # not needed before the handshake

    _check_form(request)
    if request.sudo:
        runner.check_sudo()
    if request.terminal and not runner.settings.offers_terminals:
        raise _no_terminals()
    cwd, settings = "/".join(request.folders) or None, runner.settings
    reason = verdict.check(
        request.command,
        settings,
        dialect=runner.dialect,
        stdin=None if request.terminal else request.stdin or None,
        cwd=cwd,
        sudo=request.sudo,
        read_only=request.read_only,
        terminal=request.terminal,
    )
    if request.terminal and request.stdin:
        keys = request.stdin.decode(errors="replace")
        if len(request.stdin) > MAX_TYPED or not keys.endswith(("\n", "\r")):
            cause = f"With terminal, stdin must be whole lines of at most {MAX_TYPED:,} bytes."
            raise BadInput(cause, "End it with a newline, or type it in a later call.")
        typed = verdict.check_typed("", keys, settings, dialect=runner.dialect)
        return reason or typed.approval
    return reason


def _check_form(request: Request) -> None:
    if not request.command.strip():
        raise BadInput("The command is empty.", "Give one.")
    if re.search("[\0\ud800-\udfff]", "".join([request.command, *request.folders])):
        raise BadInput("The command or cwd holds a NUL or invalid text.", "Write it with printf.")
    if len(request.command.encode()) > MAX_COMMAND:
        raise BadInput(f"A command may be {MAX_COMMAND:,} bytes.", "Pass long text as stdin.")
    if any(len(folder) > 4096 for folder in request.folders):
        raise BadInput("cwd may be 4,096 characters.", "Give a shorter path.")
    if len(request.stdin) > MAX_STDIN:
        raise BadInput("stdin may be 16 MiB.", "Send it in parts.")


def _no_terminals() -> Refused:
    return Refused(
        "terminal",
        "Refused by rule terminal: this bundle offers no terminals.",
        "Run the command without one.",
    )


def _by_sudo(shown: str) -> str:
    return "where it says sudo" if re.search(r"\b(sudo|su|doas)\b", shown) else "no"
