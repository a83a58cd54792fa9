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
        return Exec(self._opener, request)


class Exec(Task):
    def __init__(self, opener: Opener, request: Request) -> None:
        super().__init__()
        self._opener, self._request = opener, request
        self._watched = WatchedChannel(self.print)

    async def start(self, run: Message, caller: Caller) -> None:
        await self._watched.open(self._opener, self._request.command, caller)
        self._watched.type(self._request.stdin)
        self._watched.channel.send_eof()
        del self._request  # an ended job is held for long, and its stdin may be big
        await super().start(run, caller)

    async def run(self) -> int | None:
        await self._watched.until(lambda: False, math.inf)
        if self._watched.channel.exec_refused:
            cause = "The host refuses commands, and may offer only a terminal."
            raise NotStarted(cause, "Set shell to cli.")
        if self._watched.was_cut:
            raise LinkLost("The connection was lost, so the outcome is unknown.")
        return self._watched.channel.exit_status

    async def clean_up(self, was_stopped: bool) -> None:
        self._watched.close()
        if was_stopped:
            self.note("With shell raw we can only close the channel; it may run on")
