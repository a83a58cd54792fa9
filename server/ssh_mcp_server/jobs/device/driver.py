"""Runs commands at a device's command line, which keeps its mode from one call to the next."""

import asyncio
import re

from ...errors import BadInput, LinkLost, NotStarted, Problem, Refused
from ...person import Caller
from ...remote.protocol import Message
from ...ssh.host import Host
from ...threads import in_thread
from ..driver import Capability
from ..in_process import InProcess, check_encodable
from ..opening import Opener
from ..request import Request
from ..work import Task, Work
from . import prompts
from .console import Console

ENABLE = re.compile(r"(?i)\s*(?:en|ena|enab|enabl|enable|super)(?: \d+)?\s*")
LEAVES_DEVICE = re.compile(r"(?i)\s*(?:do )?(?:ssh|s?tel\w*|connect|rlogin|[\d.]{7,})(?:\s|$)")
EDITING_KEY = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class Device(InProcess):
    summary = "cli: commands are typed at the device's prompt"
    capabilities = (InProcess.capabilities | {Capability.BARE_ENTER}) - {Capability.EXIT_CODES}
    why_limited = "commands are typed at a device's prompt, and answers are further lines"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.expected_prompt = ""  # where the model believes that it is
        self.enable_was_rejected = False
        self._opener = Opener(host)
        self._console: Console | None = None
        self._turn = asyncio.Lock()
        self._whose_turn = ""

    async def work_for(self, request: Request, caller: Caller) -> Work:
        lines = _lines_of(request.command, self.encoding)
        await self.host.session(caller)
        return Typing(self, lines, request.read_only)

    async def take_turn(self, job: str, seconds: float) -> None:
        try:
            async with asyncio.timeout(max(seconds, 1)):
                await self._turn.acquire()
        except TimeoutError:
            cause = "Nothing ran. The device has one command line, which is busy with job:"
            raise NotStarted(
                f'{cause} "{self._whose_turn}".', "Wait for that, or stop it."
            ) from None
        self._whose_turn = job

    def end_turn(self) -> None:
        self._turn.release()

    async def console_for(self, first_line: str, caller: Caller) -> Console:
        """Refuses a new one that is not where the command was meant to be typed."""
        console, session = self._console, await self.host.session(caller)
        if console and not console.line.closed:
            if console.line.session is session:
                return console
            console.line.close()  # the model asked for a new login
            self.expected_prompt = ""
        console = Console(self.encoding)
        await console.log_in(self._opener, caller)
        expected, self.expected_prompt = self.expected_prompt, console.prompt
        self._console, shown = console, f"{console.opening}{console.prompt}"[-1500:]
        if expected and expected != console.prompt:
            menu = f"\n{shown}\n" if console.is_asking else f" `{console.prompt}`."
            raise NotStarted(
                f"Nothing ran. The session at `{expected}` ended, and a new one is at{menu}",
                "Go back to where the command belongs, then send it again.",
            )
        if console.is_asking and first_line.strip() not in re.findall(r"\w[\w.-]*\w|\w", shown):
            cause = f"Nothing ran. The host first asks:\n{shown}\n"
            raise NotStarted(cause, "Send the answer as the command.")
        return console


class Typing(Task):
    """One command. It has the device's turn from its start to its end."""

    def __init__(self, device: Device, lines: list[str], read_only: bool) -> None:
        super().__init__()
        self._device, self._lines, self._read_only = device, lines, read_only

    async def start(self, run: Message, caller: Caller) -> None:
        await self._device.take_turn(self.id, run["seconds"])
        try:
            self._console = console = await self._device.console_for(self._lines[0], caller)
            if self._read_only and console.is_asking:
                cause = (
                    f"Refused by rule read-only: this would be the answer to `{console.prompt}`."
                )
                raise Refused("read-only", cause, "Answer with the command tool.")
        except BaseException:
            self._device.end_turn()
            raise
        console.show_to(lambda text: self.print(1, text.encode()))
        await super().start(run, caller)

    async def attend(self, request: Message, keys: bytes, deadline: float) -> Message:
        await super().attend(request, keys, deadline)
        line = "" if self.is_over else self._console.last_line[-200:]
        remarks = [f"Its unfinished line: {line}"] if line else []
        waiting = "input" if self.is_over and self._console.is_asking else None
        encoding = "utf-8"  # the console has decoded it
        return {"encoding": encoding, "remarks": remarks, "waiting": waiting}

    async def run(self) -> int | None:
        """Stops at an error: after a failed `interface`, `shutdown` would hit the wrong one."""
        console = self._console
        for number, line in enumerate(self._lines, 1):
            if console.is_paused and len(line) > 1:  # the device would swallow it
                self.note(f"It waits for Enter, an empty line; line {number} on was not typed")
                return 1
            is_accepted = await self._enter(line)
            if (console.line.closed or not is_accepted) and number < len(self._lines):
                self.note(f"It stopped at line {number}; the rest was not typed")
            if not is_accepted:
                return 1
            if console.line.closed:
                return self._after_hang_up()
        return 0

    async def clean_up(self, was_stopped: bool) -> None:
        console = self._console
        try:
            if was_stopped:
                await self._interrupt()
            if not console.line.closed:
                self._device.expected_prompt = console.prompt
                label = "It waits for an answer, to be sent as the next command"
                self.note(f"{label if console.is_asking else 'prompt'}: {console.prompt}")
        finally:
            console.show_to(None)
            self._device.end_turn()

    async def _enter(self, line: str) -> bool:
        """Whether the device accepts it."""
        console = self._console
        console.has_left_device |= bool(LEAVES_DEVICE.match(line))
        is_enable = not console.is_asking and ENABLE.fullmatch(line)
        await console.enter(line)
        if not (is_enable and console.is_asking and prompts.asks_for_password(console.prompt)):
            return not prompts.reports_error(console.opening)
        if why_not := await self._give_enable_password():
            self.note(why_not)
            if console.is_asking:  # or the next command would be taken for a password
                await self._interrupt()
        return not why_not

    async def _give_enable_password(self) -> str | None:
        """Returns why that did not work."""
        device, console = self._device, self._console
        name = device.settings.named("enable_password")
        try:
            password = await in_thread(device.host.secrets.read, "enable_password")
        except Problem as problem:
            return str(problem)
        if not password or EDITING_KEY.search(password) or "\n" in password:
            return f"It wants the enable password: the user can set {name}"
        if console.has_left_device:
            return "The enable password is not sent after a login to another host"
        if not device.enable_was_rejected:
            console.show_to(lambda text: self.print(1, text.replace(password, "***").encode()))
            await console.enter(password)
            if not (console.is_asking or prompts.reports_error(console.opening)):
                return None
        device.enable_was_rejected = True
        return f"The enable password was rejected: the user can correct {name}"

    async def _interrupt(self) -> None:
        if not await self._console.interrupt():
            self._console.line.close()
            self.note("Ctrl-C did not bring the prompt back, so the session was closed")

    def _after_hang_up(self) -> int:
        line = self._console.line
        if line.was_cut:
            cause = "The connection closed before the next prompt, so the outcome is unknown."
            raise LinkLost(cause, "It was not sent again.")
        self._device.expected_prompt = ""
        self.note("The device closed the session; the next command starts a new one")
        return line.channel.exit_status or 0


def _lines_of(command: str, encoding: str) -> list[str]:
    """The device must get just the lines that the guard saw."""
    text = command.replace("\r\n", "\n").removesuffix("\n")
    if EDITING_KEY.search(text):
        cause = "The command holds a tab or another control character, which would edit it."
        raise BadInput(cause, "Write each word in full.")
    if re.search(r"\?.", text):
        cause = "Refused by rule cli: a device drops a ? from a line and runs what is left."
        raise Refused("cli", cause, "Use ? only at the end of a line, for help.")
    check_encodable(text, encoding)
    return text.split("\n")
