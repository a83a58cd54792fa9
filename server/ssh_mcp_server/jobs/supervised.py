"""The driver that passes requests on to a supervisor on the host."""

import asyncio
import time
from abc import abstractmethod
from typing import TYPE_CHECKING

from ..person import Caller
from ..remote import protocol
from ..remote.protocol import Failure, Message
from ..ssh.host import Host
from .channel import SupervisorChannel
from .driver import Driver, OnOutput, Staged
from .request import Request
from .supervisors import Supervisors

if TYPE_CHECKING:
    from ..ssh.session import Session

LATE_ANSWER = 5  # seconds after a wait's end at which we give up on a supervisor
SHORTEST_PATIENCE = 35  # since it may be waiting for the login files or a wrapper


class Supervised(Driver):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._supervisors = Supervisors(host, self._start_and_greet)

    @abstractmethod
    async def start_supervisor(self, session: "Session") -> SupervisorChannel: ...

    @abstractmethod
    async def describe(self, request: Request, channel: SupervisorChannel) -> tuple[Message, bytes]:
        """The fields of `run` that say what to start, and its stdin."""

    async def prepare(self, caller: Caller) -> None:
        await self.channel(caller)

    async def channel(self, caller: Caller) -> SupervisorChannel:
        return await self._supervisors.channel(caller)

    async def stage(self, request: Request, caller: Caller) -> Staged:
        channel = await self.channel(caller)
        job = self._supervisors.new_job(channel)
        try:
            fields, stdin = await self.describe(request, channel)
            if request.revert:
                fields["revert"] = await self._describe_revert(request.revert, channel)
            last_part = max(len(stdin) - protocol.MAX_BODY, 0)
            await channel.send_input(job, stdin[:last_part])
        except BaseException:
            self.done(job, keep=False)
            self.settled(job)
            raise
        return Staged(job, request, fields, stdin[last_part:])

    async def ask(
        self, request: Message, caller: Caller, body: bytes = b"", on_output: OnOutput | None = None
    ) -> Message:
        if request["kind"] == "run":  # only that channel holds the start of its stdin
            channel = self._supervisors.unsettled[request["job"]]
        else:
            channel = await self.channel(caller)
        try:
            answer = await _watched(channel, request, body, on_output)
        except Failure as failure:
            if failure.reason == "login-changed":  # only a new channel runs the login files afresh
                self._supervisors.retire(channel)
            raise
        if request["kind"] == "run":
            self.encoding = answer.get("encoding", self.encoding)
        return answer

    def may_send_again(self, failure: Failure) -> bool:
        return failure.reason == "login-changed" or super().may_send_again(failure)

    def done(self, job: str, keep: bool) -> None:
        if channel := self._supervisors.way_to(job):
            channel.tell_soon({"kind": "done", "job": job, "keep": keep})

    def settled(self, job: str) -> None:
        self._supervisors.settle(job)

    def start_afresh(self) -> None:
        self._supervisors.last = None

    async def _describe_revert(self, revert: Request, channel: SupervisorChannel) -> Message:
        fields, stdin = await self.describe(revert, channel)
        own = {"job": channel.new_job_id(), "title": revert.title, "timeout": revert.timeout}
        return fields | own | {"stdin": stdin.decode()}

    async def _start_and_greet(self, session: "Session") -> SupervisorChannel:
        channel = await self.start_supervisor(session)
        self.greeting = channel.greeting
        if uptime := self.greeting.get("uptime"):
            self.greeting["booted"] = time.time() - uptime
        return channel


async def _watched(
    channel: SupervisorChannel, request: Message, body: bytes, on_output: OnOutput | None
) -> Message:
    """A supervisor that was stopped, or hangs on a dead disk, is replaced by the next request."""
    patience = max(request.get("seconds", 0) + LATE_ANSWER, SHORTEST_PATIENCE)
    watchdog = asyncio.get_running_loop().call_later(patience, channel.close)
    try:
        answer: Message = await channel.ask(request, body, on_output)
    finally:
        watchdog.cancel()
    return answer
