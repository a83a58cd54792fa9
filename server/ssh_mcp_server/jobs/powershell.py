"""The supervisor of a Windows host: how it is sent there, and what it is told to start."""

import base64
import re
import secrets
import struct
from typing import TYPE_CHECKING

from .. import remote
from ..errors import BadInput, NotStarted
from ..person import Caller
from ..remote.protocol import Message
from ..remote.text import plain
from ..ssh.host import Host
from . import shell_text
from .channel import SupervisorChannel
from .driver import Capability, OnOutput, Staged, is_supervised, with_problem
from .request import Request
from .supervised import Supervised
from .terminals import Terminals
from .wrapping import cannot_enter

if TYPE_CHECKING:
    from ..ssh.session import Session

PARTS = ("peers", "output", "logs", "jobs", "supervisor")
LONGEST_LINE = 8100  # that cmd takes
# PowerShell's words, and the error's id, which is the same in every language.
BLOCKED_SCRIPT = re.compile(rb"malicious\s*content", re.IGNORECASE)
ANTIVIRUS = (
    "The host's owner can look in Windows Security's protection history, and allow the script"
)


def script(name: str) -> str:
    return shell_text.load(f"powershell/{name}.ps1", remote.__name__)


def quote(word: str) -> str:
    """PowerShell takes curly quotes as quotes too."""
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"


def arguments() -> str:
    """With no $, %, ! or backslash, cmd, PowerShell and POSIX shells all read this alike.
    -EncodedCommand would turn stderr into CLIXML."""
    encoded = base64.b64encode(script("first_stage").encode()).decode()
    decoded = f"[Text.Encoding]::ASCII.GetString([Convert]::FromBase64String('{encoded}'))"
    return f'-NoProfile -NonInteractive -Command "Invoke-Expression ({decoded})"'


class PowerShell(Supervised):
    summary = "PowerShell, through the supervisor"
    capabilities = frozenset(Capability) - {
        Capability.TRACK,
        Capability.SUDO,
        Capability.REVERT,
        Capability.ANSWERS_SUDO,
        Capability.BARE_ENTER,
    }
    why_limited = "the host runs PowerShell"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._terminals = Terminals(host, self._terminal_line)
        self._executables = ["pwsh", "powershell"]

    @property
    def busy(self) -> bool:
        return self._terminals.busy

    async def stage(self, request: Request, caller: Caller) -> Staged:
        if request.terminal:
            return await self._terminals.stage(request, caller)
        return await super().stage(request, caller)

    async def ask(
        self, request: Message, caller: Caller, body: bytes = b"", on_output: OnOutput | None = None
    ) -> Message:
        if "work" in request or self._terminals.held(request.get("job", "")):
            return await self._terminals.ask(request, caller, body, on_output)
        answer = await super().ask(request, caller, body, on_output)
        if request["kind"] == "list":
            answer["rows"][:0] = (await self._terminals.ask(request, caller))["rows"]
        return answer

    def done(self, job: str, keep: bool) -> None:
        if is_supervised(job):
            super().done(job, keep)
        else:
            self._terminals.done(job, keep)

    def _terminal_line(self, request: Request) -> str:
        steps = [
            f"try {{ Set-Location -LiteralPath {quote(folder)} -ErrorAction Stop }}"
            " catch { 'Nothing ran. ' + $_; exit 1 }"
            for folder in request.folders
        ]
        text = "\n".join([*steps, request.command]).encode("utf-16-le")
        line = (
            f"{self._executables[0]} -NoProfile -EncodedCommand {base64.b64encode(text).decode()}"
        )
        if len(line) > LONGEST_LINE:
            raise BadInput("A terminal's command may be about 3,000 characters.", "Type the rest.")
        return line

    async def start_supervisor(self, session: "Session") -> SupervisorChannel:
        said = b""
        for executable in self._executables:
            channel = SupervisorChannel(session)
            given = f"$supervisor = '{channel.id}'; $bundle = '{self.settings.name}'\n"
            given += f"$workerScript = @'\n{script('worker')}'@\n"
            program = (given + "".join(map(script, PARTS))).encode("ascii")
            if await channel.start(
                f"{executable} {arguments()}", b"%08d%s" % (len(program), program)
            ):
                self._executables = [executable]
                return channel
            if BLOCKED_SCRIPT.search(channel.noise):  # another try would only raise another alarm
                raise NotStarted(
                    "Nothing ran. The host's antivirus blocked the script that runs commands.",
                    f"{ANTIVIRUS}, or set shell to raw.",
                )
            said += channel.noise[-500:]
            if not channel.exit_status:  # a missing program would have given one
                break
        text = plain(said.decode(errors="replace")).strip()
        # Antivirus may also deny the process its start, or kill it, and then nothing names it.
        raise NotStarted(
            "Nothing ran. PowerShell did not start."
            + (f" The host said: {text!r}." if text else ""),
            "It needs pwsh or powershell on its PATH, in full language mode. If access was denied"
            f" or no reason given, antivirus may have stopped it. {ANTIVIRUS},"
            " or set shell to raw.",
        )

    async def describe(self, request: Request, channel: SupervisorChannel) -> tuple[Message, bytes]:
        """The worker reads its command from stdin, ahead of the command's own input."""
        sentinel = secrets.token_hex(6)
        exports = "".join(f"$env:{k} = '{v}'; " for k, v in request.environment.items())
        text = "\0".join([sentinel, exports + request.command, *request.folders]).encode()
        return {"sentinel": sentinel}, b"\n" + struct.pack("<i", len(text)) + text + request.stdin

    def review_start(self, staged: Staged, answer: Message, errors: bytes) -> Message:
        reached = answer.get("reached")
        if reached == "no-cwd":
            return with_problem(answer, cannot_enter(" then ".join(staged.request.folders)))
        has_exited = answer.get("exit") is not None and not answer.get("killed_by")
        if has_exited and "sentinel" in staged.fields and not (reached or answer.get("stored")):
            cause = "Nothing ran. PowerShell ended before it took the command."
            return with_problem(answer, NotStarted(cause, f"Antivirus can do that. {ANTIVIRUS}."))
        return answer
