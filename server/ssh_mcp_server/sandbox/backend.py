"""Runs each command inside the session's srt sandbox, and makes a new one when that is due."""

import asyncio
import re
from functools import partial
from typing import TYPE_CHECKING, Any

from ..errors import NotStarted
from ..jobs.channel import SupervisorChannel
from ..jobs.driver import OnOutput
from ..jobs.host import Host
from ..jobs.messages import problem_of
from ..jobs.posix import NoPython, Posix
from ..jobs.request import Request
from ..jobs.status import status_of
from ..person import Caller
from ..remote.protocol import Failure, Message
from ..settings import wrapper
from . import hints, plan, probes
from .account import HostCall
from .hints import Hints
from .plan import Plan

if TYPE_CHECKING:
    from ..ssh.session import Session


class ProbeRequest(Request):
    """One of our own scripts."""


class Sandboxed(Posix):
    summary = "posix, in an srt sandbox"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._supervisors.resumes = True
        self.srt = wrapper.parse(self.settings.wrapper).srt or "srt"
        # These three go by `read_only`, since the read tool has a sandbox of its own.
        self._plans: dict[bool, Plan] = {}
        self._opened_on: dict[bool, SupervisorChannel] = {}
        self._probed: set[bool] = set()
        self._planning, self._probing = asyncio.Lock(), asyncio.Lock()
        self.policy_notice: str | None = None
        self._notices: list[str] = []

    async def start_supervisor(self, session: "Session") -> SupervisorChannel:
        try:
            return await super().start_supervisor(session)
        except NoPython:
            raise NotStarted(
                "Nothing ran. The srt sandbox needs Python 3.6 or later on the host.",
                "On the host: sudo apt-get install -y python3",
            ) from None

    async def ask(
        self, request: Message, caller: Caller, body: bytes = b"", on_output: OnOutput | None = None
    ) -> Message:
        try:
            answer = await super().ask(request, caller, body, on_output)
        except Failure as failure:
            if failure.reason == "sandbox-changed":
                self._opened_on.pop(failure.detail == "read", None)
            raise
        notes = [*answer.get("notes", []), *self._notes_on(answer)]
        if request["kind"] == "run" and "owner" in request:  # a probe has none
            notes, self._notices = notes + self._notices, []
        return answer | {"notes": notes}

    async def describe(self, request: Request, channel: SupervisorChannel) -> tuple[Message, bytes]:
        current = await self._open(channel, request.read_only)
        run: Message = {"shell": "bash", "command": request.command, "folders": ["/"]}
        stdin = b""
        if not isinstance(request, ProbeRequest):
            if current.is_default:
                await self._probe_once(current, request.read_only)
            run, stdin = await super().describe(request, channel)
        return run | {"sandbox": current.message["kind"]}, stdin

    def may_send_again(self, failure: Failure) -> bool:
        return failure.reason == "sandbox-changed" or super().may_send_again(failure)

    def explain(self, output: str) -> list[str]:
        current = self._plans.get(False) or self._plans.get(True)
        if not current:
            return []
        if re.search(hints.BUSY, output):
            self._opened_on.pop(False, None)  # a folder that was emptied needs no more guarding
        return Hints(current, self.settings).about_output(output)

    def host_call(self, caller: Caller) -> HostCall:
        return lambda function, /, **arguments: self.call(function, caller, **arguments)

    async def verify(self, caller: Caller) -> list[probes.Outcome]:
        """Runs every probe. Some end the sandbox, so this is for a session that has no work."""
        call, run = self.host_call(caller), partial(self._run_probe, False)
        self._opened_on.clear()
        current = await self._open(await self.channel(caller), read_only=False)
        return await probes.try_ways_out(call, run, current) + await probes.try_signals(call, run)

    async def _open(self, channel: SupervisorChannel, read_only: bool) -> Plan:
        async def call(function: str, /, **arguments: Any) -> Any:
            return await channel.ask({"kind": "call", "function": function, "arguments": arguments})

        if self._opened_on.get(read_only) is channel:
            return self._plans[read_only]
        async with self._planning:
            if self._opened_on.get(read_only) is not channel:
                try:
                    new = await plan.make(call, self.settings, self.srt, read_only)
                    answer = await channel.ask({"kind": "sandbox", "plan": new.message})
                except Failure as failure:
                    raise problem_of(failure, "") from None
                self._plans[read_only], self._opened_on[read_only] = new, channel
                self._take_notices(new, answer)
            return self._plans[read_only]

    def _take_notices(self, new: Plan, answer: Message) -> None:
        notice = Hints(new, self.settings).about_policy()
        if notice and notice != self.policy_notice:
            self._notices.append(notice)
        self.policy_notice = notice
        if answer["left_work"]:
            self._notices.append(
                "The policy or a file that it protects has changed, so this ran in a new sandbox."
                " Earlier jobs go on in the old one: restart a server to reach it from here"
            )

    async def _probe_once(self, current: Plan, read_only: bool) -> None:
        """Nobody has run the `sandbox` verb on this host, so nobody has seen that it holds."""
        async with self._probing:
            if read_only in self._probed:
                return
            call, run = self.host_call(Caller()), partial(self._run_probe, read_only)
            outcomes = await probes.try_ways_out(call, run, current)
            if leaks := probes.failures(outcomes):
                cause = f"Nothing ran. The srt sandbox does not hold on this host. {leaks}"
                raise NotStarted(cause, probes.REPAIR)
            self._probed.add(read_only)

    async def _run_probe(self, read_only: bool, script: str, timeout: float) -> tuple[str, str]:
        said, request = bytearray(), ProbeRequest(script, read_only=read_only)
        staged = await self.stage(request, Caller())
        run = {"kind": "run", "job": staged.job, "timeout": timeout, "seconds": timeout + 5}
        try:
            answer = await self.ask(
                {**staged.fields, **run, "most": 1 << 16},
                Caller(),
                on_output=lambda _, data: said.extend(data),
            )
        except Failure as failure:
            if not self.may_send_again(failure):
                raise problem_of(failure, "") from None
            return await self._run_probe(read_only, script, timeout)
        finally:
            self.done(staged.job, keep=False)
            self.settled(staged.job)
        return status_of(answer).outcome, said.decode(errors="replace")

    def _notes_on(self, status: Message) -> list[str]:
        notes = []
        if why := status.get("sandbox_ended"):
            notes.append(f"The sandbox ended with all that ran in it, because {why}")
        for current in list(self._plans.values())[:1]:
            about = Hints(current, self.settings).about_blocked
            notes += map(about, status.get("blocked", []))
            notes += [about(host, is_certain=False) for host in status.get("maybe_blocked", [])]
        return notes
