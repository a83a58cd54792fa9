"""Runs each command on a channel of its own through run.sh, and follows it through its files."""

import asyncio
import contextlib
import re
import secrets
import time
from collections.abc import Callable
from dataclasses import replace

from ...errors import BadInput, LinkLost, NotStarted, Problem, is_unreachable
from ...person import Caller
from ...remote.protocol import MAX_BODY
from ...threads import Tasks
from .. import shell_text, wrapping
from ..host import Host
from ..marks import Mark
from ..model import Backend, Job, Request, Row, Wait, no_such_job
from ..terminals import Terminals
from .channels import Channels, OnPiece, Script
from .progress import Progress, Report, state_in_words
from .texts import Texts

ATTEMPTS = 5  # to start a command that provably has not started
RECONNECTS_FOR = 20  # seconds at least
STOPS_WITHIN = 30
KEEPS_CHANNEL_FOR = 0.5  # seconds, while other calls wait for one
LISTED = 100  # finished jobs
REMEMBERED = 512
REFUSALS = {
    "no-home": ("The account's home folder is missing.", "Create it, or give a full path as cwd."),
    "no-room": (
        "A background job needs room in ~/.ssh-mcp on the host.",
        "Free some space, or run the command without background.",
    ),
    "long-input": ("This host's sh can pass on only 100 kB of stdin.", "Send it in parts."),
}


class _Command(Progress):
    """A job, with the channel that started it for as long as that is open."""

    def __init__(self, job: Job, request: Request | None = None, is_direct: bool = False) -> None:
        super().__init__(job)
        self.request = request and replace(request, stdin=b"")  # a job is remembered for long
        self.is_direct = is_direct  # its output comes on the channel, and it has no files
        self.script: Script | None = None
        self.was_sent = False
        self.on_over: Callable[[], None] = lambda: None
        self.began = time.monotonic()
        self.boot = ""  # the host's, from before the command was sent
        self._report = Report()

    def on_piece(self, stream: int, piece: bytes | Mark) -> None:
        if self.is_direct and isinstance(piece, bytes):
            self.write(stream, piece)
        else:
            self._report.add(stream, piece)
        if self.is_direct:
            notes = self._report.notes | {"running": ""}
            if "closed" in notes or "lingering" in notes:
                # Its last bytes may still be on their way, on the other stream.
                self.take_notes(notes, needs_end_marks=True)
            if _is_over(self.job):
                self.on_over()
        elif piece == Mark("reported"):
            self.take(self._report)
            self._report.blocks.clear()


class Scripted(Backend):
    summary = "posix, through a shell script, since the host has no Python"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._texts = Texts(self.settings)
        self._channels = Channels(host)
        self._terminals = Terminals(host, self._channels, self._kill_terminal)
        self._commands: dict[str, _Command] = {}
        self._chores = Tasks()
        self._boot = ""
        self._has_sudo_password = host.secrets.has("sudo_password")

    @property
    def busy(self) -> bool:
        return bool(self._running_directly()) or self._terminals.busy

    async def run(self, request: Request, wait: Wait, caller: Caller) -> Job:
        if request.terminal:
            return await self._run_on_terminal(request, wait, caller)
        _refuse_until(wait)
        is_direct = bool(request.sink)
        for _ in range(ATTEMPTS):
            job = Job(secrets.token_hex(6), self.settings, request.sink)
            command = _Command(job, request, is_direct)
            try:
                refusal = await self._start(command, request, caller)
                if refusal is None:
                    await self._follow(command, wait, caller)
            except BaseException:
                self._chores.start(self._call_off(command))
                raise
            if refusal is None and not isinstance(job.problem, _NeverStarted):
                self._remember(command)
                is_over = _is_over(job) and not request.background
                self._let_go(command, forget=is_over)
                return job
            self._let_go(command)
            if refusal == "no-room" and not request.background:
                is_direct = True
            elif refusal:
                raise _refusal(refusal)
        raise NotStarted("Nothing ran. The link kept dropping.", "Try again.")

    async def follow(self, job: Job, wait: Wait, caller: Caller) -> None:
        if self._terminals.owns(job):
            await self._terminals.follow(job, wait)
            return
        if _is_over(job):
            return
        _refuse_until(wait)
        command = self._commands.get(job.id)
        if not command or command.job is not job:
            command = _Command(job)
        await self._follow(command, wait, caller)
        self._remember(command)
        self._let_go(command)

    async def list_jobs(self, caller: Caller) -> list[Row]:
        rows, report = [], Report()

        def take(stream: int, piece: bytes | Mark) -> None:
            report.add(stream, piece)
            if "title" in report.notes:
                title = report.notes["title"].encode(errors="replace").decode()
                rows.append(Row(report.notes["job"], state_in_words(report.notes), title))
                report.notes.clear()

        await self._ask("", "list_jobs", caller, take)
        direct = [
            Row(one.job.id, "running", one.request.title(self.settings))
            for one in reversed(self._running_directly())
            if one.request
        ]
        stored = [row for n, row in enumerate(rows) if n < LISTED or "running" in row.state]
        return self._terminals.rows() + direct + stored

    def explain(self, output: str) -> list[str]:
        if not (self._has_sudo_password and re.search(r"(?m)^sudo.*(is required|tty)", output)):
            return []
        return ["Without Python here, plain sudo gets no password: use sudo: true, and no terminal"]

    async def settle(self) -> None:
        await self._chores.wait(5)

    async def _start(self, command: _Command, request: Request, caller: Caller) -> str | None:
        """None if it has started, or may have. Else why not, which is empty for a lost link."""
        script = Script(command.on_piece)
        text, stdin = self._texts.for_command(
            request, command.job, script.tag, is_direct=command.is_direct, sweep=not self._boot
        )
        command.boot, command.on_over = self._boot, lambda: self._let_go(command)
        try:
            await self._channels.start(script, text, caller)
        except LinkLost:
            return ""
        try:
            with contextlib.suppress(LinkLost):
                last_part = max(len(stdin) - MAX_BODY, 0)
                for start in range(0, last_part, MAX_BODY):
                    await script.channel.send(stdin[start : min(start + MAX_BODY, last_part)])
                script.channel.send_nowait(stdin[last_part:])
                command.script, command.was_sent = script, True
        finally:
            if not command.script:  # without all of its stdin it never starts
                self._chores.start(self._channels.dismiss(script))
        if not command.script:
            return ""
        await script.hear("started", "over")
        self._boot = script.said.get("hello", self._boot)
        self._texts.login = script.said.get("login", self._texts.login)
        command.boot = script.said.get("hello", command.boot)
        command.job.unconfirmed = "started" not in script.said
        return script.said.get("refused")

    async def _run_on_terminal(self, request: Request, wait: Wait, caller: Caller) -> Job:
        job = Job(secrets.token_hex(6), self.settings)
        marks: list[str] = []
        said = await self._ask(job.id, self._texts.for_login_path(), caller)
        self._texts.login = said.get("login", self._texts.login)
        line = self._texts.for_terminal(request, job.id, said["path"])
        await self._terminals.start(job, line, request, wait, caller, marks.append)
        if job.ended:
            self._check_start(job, request, marks[-1] if marks else None)
        return job

    async def _kill_terminal(self, job: Job) -> None:
        with contextlib.suppress(Problem):
            await self._ask(job.id, self._texts.for_kill(), Caller())

    async def _follow(self, command: _Command, wait: Wait, caller: Caller) -> None:
        job, was_lingering = command.job, command.job.lingering

        def is_done() -> bool:
            return job.ended and not (was_lingering and job.lingering)

        if command.script:
            await self._follow_channel(command, command.script, wait, is_done)
        if not (command.is_direct or is_done()):
            self._let_go(command)
            await self._follow_files(command, wait, is_done, caller)
        if job.ended and command.request and not command.is_damaged:
            self._check_start(job, command.request, command.reached)

    async def _follow_channel(
        self, command: _Command, script: Script, wait: Wait, is_done: Callable[[], bool]
    ) -> None:
        if wait.stop:
            script.order("stop")
        if command.is_direct:
            await script.until(lambda: is_done() or command.job.unconfirmed, wait.deadline)
            if (script.closed or command.job.unconfirmed) and not is_done():
                command.lose("Its channel was lost, and it kept no files.")
            return
        if command.job.unconfirmed:
            return
        await script.until(is_done, min(wait.deadline, command.began + KEEPS_CHANNEL_FOR))
        await script.until(
            lambda: is_done() or command.is_in_doubt or self._channels.is_crowded, wait.deadline
        )

    async def _follow_files(
        self, command: _Command, wait: Wait, is_done: Callable[[], bool], caller: Caller
    ) -> None:
        job, pause, last_read = command.job, 0.05, time.monotonic()
        while True:
            try:
                await self._read_files(command, wait.stop, caller)
                last_read = time.monotonic()
            except Problem as problem:
                is_passing = isinstance(problem, LinkLost) or is_unreachable(problem)
                give_up = max(min(wait.deadline, last_read + 600), last_read + RECONNECTS_FOR)
                if not (command.request or job.tool) and not isinstance(problem, LinkLost):
                    raise
                if not is_passing or time.monotonic() > give_up:
                    cause = "The connection is down, so the outcome is unknown for now."
                    job.problem = LinkLost(f"{cause} {problem.cause}", "It was not sent again.")
                    return
            else:
                if is_done() or (time.monotonic() >= wait.deadline and not command.is_in_doubt):
                    return
            left = wait.deadline - time.monotonic()
            await asyncio.sleep(min(pause, left) if left > 0 else pause)
            pause = min(pause * 1.5, 1)

    async def _read_files(self, command: _Command, stop: bool, caller: Caller) -> None:
        job, report = command.job, Report()
        steps = [f"report {command.wanted}"]
        if stop:
            steps.insert(0, 'true >"$folder/stop"')
        if job.unconfirmed:
            steps.insert(0, shell_text.assign(was=command.boot) + 'call_off "${was:-unknown}"')
        await self._ask(job.id, "\n".join(steps), caller, report.add)
        job.problem, job.unconfirmed = None, False
        if "unstarted" in report.notes:
            job.ended = True
            job.problem = _NeverStarted("The command never reached the host.", "Send it again.")
        elif "missing" in report.notes and not (command.request or job.tool):
            raise no_such_job(job.id)
        else:
            command.take(report)

    async def _ask(
        self, job_id: str, steps: str, caller: Caller, on_piece: OnPiece = lambda *_: None
    ) -> dict[str, str]:
        """Runs steps that take no time, and returns the last of each of their marks."""
        script = Script(on_piece)
        text = self._texts.program(script.tag, job_id, f"{steps}\nleave")
        await self._channels.start(script, text, caller)
        try:
            await script.hear("over")
        finally:
            self._chores.start(self._channels.dismiss(script))
        if "over" not in script.said:
            raise LinkLost("The connection was lost.", "Try again.")
        return script.said

    def _check_start(self, job: Job, request: Request, reached: str | None) -> None:
        if reached == "command" or job.killed_by or job.problem:
            return
        job.problem = wrapping.why_not_reached(reached, job.exit_code, request, self.settings)
        job.exit_code = None
        if reached == "no-home":
            job.problem = _refusal(reached)
        elif reached == "no-sudo":  # a password that was right cannot lock the account
            said = job.last_errors or job.captures[2].peek()
            job.sudo_rejected = not re.search(rb"is not allowed to (execute|run)|have a tty", said)

    async def _call_off(self, command: _Command) -> None:
        """After a cancel. If the client is quitting, the command runs on."""
        if command.was_sent and not self.host.quitting:
            with contextlib.suppress(Problem), self.host.in_use():
                if command.script:
                    await command.script.hear("started", "over")
                    command.job.unconfirmed = "started" not in command.script.said
                wait = Wait(time.monotonic() + STOPS_WITHIN, stop=True)
                await self._follow(command, wait, Caller())
        self._let_go(command, forget=command.job.ended and not command.job.problem)

    def _let_go(self, command: _Command, forget: bool = False) -> None:
        """Frees its channel, unless its output has no other way to us."""
        job, script = command.job, command.script
        if forget and not (command.is_direct or (script and not script.closed)):
            self._chores.start(self._remove_files(job.id))
        if not script or (command.is_direct and "started" in script.said and not _is_over(job)):
            return
        command.script = None
        if forget:
            script.order("forget")
        self._chores.start(self._channels.dismiss(script))

    async def _remove_files(self, job_id: str) -> None:
        with contextlib.suppress(Problem):
            await self._ask(job_id, 'rm -rf "$folder"', Caller())

    def _running_directly(self) -> list[_Command]:
        return [
            one
            for one in self._commands.values()
            if one.script and not one.script.closed and not one.job.ended
        ]

    def _remember(self, command: _Command) -> None:
        self._commands[command.job.id] = command
        if _is_over(command.job):
            del self._commands[command.job.id]
        elif len(self._commands) > REMEMBERED:
            del self._commands[
                min(self._commands, key=lambda id_: bool(self._commands[id_].script))
            ]


class _NeverStarted(NotStarted):
    """It was sent into a link that was lost, and can no longer start."""


def _is_over(job: Job) -> bool:
    return job.ended and not job.lingering


def _refuse_until(wait: Wait) -> None:
    if wait.until:
        raise BadInput(
            "until needs Python on the host, except in a terminal.", "Use wait, and look again."
        )


def _refusal(word: str) -> NotStarted:
    cause, fix = REFUSALS[word]
    return NotStarted(f"Nothing ran. {cause}", fix)
