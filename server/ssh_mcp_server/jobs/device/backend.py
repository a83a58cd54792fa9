"""Types commands at a device's command line, which keeps its mode from one call to the next."""

import asyncio
import re
import secrets
import time

from ...errors import BadInput, LinkLost, NotStarted, Refused
from ...person import Caller
from ...settings import variable
from ...threads import in_thread
from ..host import Host
from ..model import Backend, Job, Request, Row, Wait, no_such_job
from ..opening import Opener
from . import prompts
from .console import Console

PROMPTS_WITHIN = 20
INTERRUPTS_WITHIN = 3
MAX_UNASKED = 4000  # characters that the device printed between two commands
ENABLE = re.compile(r"(?i)\s*(?:en|ena|enab|enabl|enable|super)(?: \d+)?\s*")
LEAVES_DEVICE = re.compile(r"(?i)\s*(?:do )?(?:ssh|s?tel\w*|connect|rlogin|[\d.]{7,})(?:\s|$)")
EDITING_KEY = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class Device(Backend):
    summary = "cli: commands are typed at the device's prompt"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._opener = Opener(host)
        self._console: Console | None = None
        self._turn = asyncio.Lock()
        self._running: tuple[Job, str, asyncio.Task[None]] | None = None
        self._stop = asyncio.Event()
        self._unasked = ""
        self._expected_prompt = ""  # where the model believes that it is
        self._has_left_device = self._enable_was_rejected = False

    @property
    def busy(self) -> bool:
        return bool(self._running)

    async def run(self, request: Request, wait: Wait, caller: Caller) -> Job:
        lines = self._lines_of(request, wait)
        await self._wait_for_turn(wait)
        try:
            console = await self._ready_console(request, lines[0], caller)
        except BaseException:
            self._turn.release()
            raise
        job = Job(secrets.token_hex(6), self.settings, request.sink)
        job.encoding = "utf-8"  # the console has decoded it
        self._stop.clear()
        work = asyncio.create_task(self._work(console, job, lines, request.timeout))
        self._running = job, request.title(self.settings), work
        try:
            await self.follow(job, wait, caller)
        except asyncio.CancelledError:
            if not job.ended:
                self._stop.set()
            raise
        return job

    async def follow(self, job: Job, wait: Wait, caller: Caller) -> None:
        if job.ended:
            return
        if not self._running or self._running[0] is not job:
            raise no_such_job(job.id)
        if wait.stop:
            self._stop.set()
        await asyncio.wait([self._running[2]], timeout=min(wait.deadline - time.monotonic(), 10**8))
        if not job.ended and self._console and self._console.last_line:
            job.notes.append(f"Its unfinished line: {self._console.last_line[-200:]}")

    async def list_jobs(self, caller: Caller) -> list[Row]:
        return [Row(self._running[0].id, "running", self._running[1])] if self._running else []

    def _lines_of(self, request: Request, wait: Wait) -> list[str]:
        """The device must get just the lines that the guard saw."""
        if request.folders or request.background or request.sudo or request.terminal or wait.until:
            cause = "A device's command line has no cwd, background, terminal, until or sudo."
            raise BadInput(cause, "Leave those out.")
        if request.stdin:
            raise BadInput("A device's command has no stdin.", "Give answers as further lines.")
        text = request.command.replace("\r\n", "\n").removesuffix("\n")
        if EDITING_KEY.search(text):
            cause = "The command holds a tab or another control character, which would edit it."
            raise BadInput(cause, "Write each word in full.")
        if re.search(r"\?.", text):
            cause = "Refused by rule cli: a device drops a ? from a line and runs what is left."
            raise Refused("cli", cause, "Use ? only at the end of a line, for help.")
        try:
            text.encode(self.encoding)
        except UnicodeError:
            cause = f"Nothing ran. The text has characters that {self.encoding} lacks."
            raise BadInput(cause, "Leave them out, or change the encoding setting.") from None
        return text.split("\n")

    async def _wait_for_turn(self, wait: Wait) -> None:
        patience = max(min(wait.deadline - time.monotonic(), 10**8), 1)
        try:
            async with asyncio.timeout(patience):
                await self._turn.acquire()
        except TimeoutError:
            other = f' with job: "{self._running[0].id}"' if self._running else ""
            cause = f"Nothing ran. The device has one command line, which is busy{other}."
            raise NotStarted(cause, "Wait for that, or stop it.") from None

    async def _ready_console(self, request: Request, first_line: str, caller: Caller) -> Console:
        console, session = self._console, await self.host.session(caller)
        if console and not console.line.closed and console.line.session is not session:
            console.line.close()  # the model asked for a new login
            self._expected_prompt = ""
        if not console or console.line.closed:
            console = await self._log_in(caller)
            expected, self._expected_prompt = self._expected_prompt, console.prompt
            shown = f"{console.opening}{console.prompt}"[-1500:]
            if expected and expected != console.prompt:
                menu = f"\n{shown}\n" if console.is_asking else f" `{console.prompt}`."
                raise NotStarted(
                    f"Nothing ran. The session at `{expected}` ended, and a new one is at{menu}",
                    "Go back to where the command belongs, then send it again.",
                )
            if console.is_asking and first_line.strip() not in re.findall(r"\w[\w.-]*\w|\w", shown):
                cause = f"Nothing ran. The host first asks:\n{shown}\n"
                raise NotStarted(cause, "Send the answer as the command.")
        if request.read_only and console.is_asking:
            cause = f"Refused by rule read-only: this would be the answer to `{console.prompt}`."
            raise Refused("read-only", cause, "Answer with the command tool.")
        return console

    async def _log_in(self, caller: Caller) -> Console:
        console = Console(self.encoding)
        await console.line.open(self._opener, None, caller)
        has_prompt = False
        try:
            has_prompt = await console.log_in(time.monotonic() + PROMPTS_WITHIN)
        finally:
            if not has_prompt:
                console.line.close()
        if not has_prompt:
            raise NotStarted(
                f"Nothing ran. The host showed no prompt. It said: {console.opening[-300:]!r}.",
                "If it takes commands without a terminal, set shell to raw.",
            )
        self._console, self._has_left_device, self._unasked = console, False, ""
        console.on_text = self._keep_unasked
        return console

    def _keep_unasked(self, text: str) -> None:
        self._unasked = (self._unasked + text)[-MAX_UNASKED:]

    async def _work(
        self, console: Console, job: Job, lines: list[str], limit: float | None
    ) -> None:
        job.write(1, self._unasked.encode())
        self._unasked, console.on_text = "", lambda text: job.write(1, text.encode())
        typing = asyncio.create_task(self._type_lines(console, job, lines))
        stopping = asyncio.create_task(self._stop.wait())
        try:
            await asyncio.wait([typing, stopping], timeout=limit, return_when="FIRST_COMPLETED")
            if typing.done():
                typing.result()
            else:
                typing.cancel()
                job.killed_by = "stop" if stopping.done() else "timeout"
                await self._interrupt(console, job)
            self._note_the_end(console, job)
        except Exception as error:  # it belongs in this call's result
            console.line.close()
            job.problem = LinkLost(f"The session was closed, so the outcome is unknown. {error}")
        finally:
            stopping.cancel()
            job.ended, self._running, console.on_text = True, None, self._keep_unasked
            self._turn.release()

    async def _type_lines(self, console: Console, job: Job, lines: list[str]) -> None:
        """Stops at an error: after a failed `interface`, `shutdown` would hit the wrong one."""
        for number, line in enumerate(lines, 1):
            self._has_left_device |= bool(LEAVES_DEVICE.match(line))
            is_enable = not console.is_asking and ENABLE.fullmatch(line)
            await console.enter(line)
            has_failed = prompts.reports_error(console.opening)
            if is_enable and console.is_asking and prompts.asks_for_password(console.prompt):
                has_failed = not await self._enable(console, job)
            if has_failed or console.line.closed:
                if number < len(lines):
                    job.notes.append(f"It stopped at line {number}; the rest was not typed")
                job.exit_code = 1 if has_failed else None
                return
        job.exit_code = 0

    async def _enable(self, console: Console, job: Job) -> bool:
        name = variable(self.settings.name, "enable_password")
        password = await in_thread(self.host.secrets.read, "enable_password")
        if not password or EDITING_KEY.search(password) or "\n" in password:
            job.notes.append(f"It wants the enable password: the user can set {name}")
        elif self._has_left_device:
            job.notes.append("The enable password is not sent after a login to another host")
        else:
            if not self._enable_was_rejected:
                show = console.on_text
                console.on_text = lambda text: show(text.replace(password, "***"))
                await console.enter(password)
                if not (console.is_asking or prompts.reports_error(console.opening)):
                    return True
            self._enable_was_rejected = True
            job.notes.append(f"The enable password was rejected: the user can correct {name}")
        if console.is_asking:  # or the next command would be taken for a password
            await self._interrupt(console, job)
        return False

    async def _interrupt(self, console: Console, job: Job) -> None:
        if await console.interrupt(time.monotonic() + INTERRUPTS_WITHIN):
            return
        console.line.close()
        job.notes.append("Ctrl-C did not bring the prompt back, so the session was closed")

    def _note_the_end(self, console: Console, job: Job) -> None:
        if not console.line.closed:
            self._expected_prompt = console.prompt
            label = "It waits for an answer, to be sent as the next command"
            job.notes.append(f"{label if console.is_asking else 'prompt'}: {console.prompt}")
        elif job.killed_by or job.exit_code:
            return
        elif console.line.channel.exit_status is None and not console.line.session.alive:
            cause = "The connection closed before the next prompt, so the outcome is unknown."
            job.problem = LinkLost(cause, "It was not sent again.")
        else:
            self._expected_prompt = ""
            job.exit_code = console.line.channel.exit_status or 0
            job.notes.append("The device closed the session; the next command starts a new one")
