"""Sends a command as it is, for routers and forced commands. Nothing of ours runs on the host."""

import math

from ..errors import BadInput, LinkLost, NotStarted
from ..person import Caller
from ..remote.protocol import Message
from ..ssh.host import Host
from .driver import Capability
from .in_process import InProcess
from .opening import DROPBEAR_LIMIT, Opener, is_dropbear
from .request import Request
from .watched_channel import WatchedChannel
from .work import Task, Work


class Raw(InProcess):
    summary = "raw: commands are sent as they are"
    capabilities = InProcess.capabilities | {Capability.STDIN}
    why_limited = "this host gets commands as they are"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._opener = Opener(host)

    async def work_for(self, request: Request, caller: Caller) -> Work:
        session = await self.host.session(caller)
        if len(request.command.encode()) > DROPBEAR_LIMIT and is_dropbear(session):
            raise BadInput(f"This host takes at most {DROPBEAR_LIMIT} bytes.", "Use stdin.")
        return RawCommand(self._opener, request.command, request.stdin)


class Exec(Task):
    """One exec request, which ends with its channel."""

    IF_REFUSED = "The host refuses commands, and may offer only a terminal.", "Set shell to cli."
    IF_CUT = "The connection was lost, so the outcome is unknown.", "It was not sent again."

    def __init__(self, opener: Opener, command_line: str, stdin: bytes = b"") -> None:
        super().__init__()
        self.command_line = command_line
        self._opener, self._stdin = opener, stdin
        self._watched = WatchedChannel(self.print)

    async def start(self, run: Message, caller: Caller) -> None:
        await self._watched.open(self._opener, self.command_line, caller, terminal=run["terminal"])
        if not run["terminal"]:
            self._watched.type(self._stdin)
            self._watched.channel.send_eof()
            self._stdin = b""  # an ended job is held for long
        await super().start(run, caller)

    async def run(self) -> int | None:
        await self._watched.until(lambda: False, math.inf)
        if self._watched.channel.exec_refused:
            raise NotStarted(*self.IF_REFUSED)
        if self._watched.was_cut:
            raise LinkLost(*self.IF_CUT)
        return self._watched.channel.exit_status

    async def clean_up(self, was_stopped: bool) -> None:
        self._watched.close()


class RawCommand(Exec):
    async def clean_up(self, was_stopped: bool) -> None:
        await super().clean_up(was_stopped)
        if was_stopped:
            self.note("With shell raw we can only close the channel; it may run on")
