"""Runs each command inside the session's srt sandbox, and makes a new one when that is due."""

import asyncio
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..errors import NotStarted
from ..jobs.channel import SupervisorChannel
from ..jobs.driver import Capability, OnOutput
from ..jobs.posix import NoPython, Posix
from ..jobs.request import Request
from ..person import Caller
from ..remote.protocol import Failure, Message
from ..settings import wrapper
from ..settings.limits import WORK_FOLDER, from_home, with_bare_domains
from ..ssh.host import Host
from . import probes
from .hints import BUSY, Hints

if TYPE_CHECKING:
    from ..ssh.session import Session


class Sandboxed(Posix):
    summary = "posix, in an srt sandbox"
    # Nothing in the sandbox can lock the account out.
    capabilities = Posix.capabilities - {Capability.REVERT}
    why_limited = "commands run in the srt sandbox"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._supervisors.resumes = True
        # These two go by kind, `write` or `read`, since the read tool has a sandbox of its own.
        self._hints: dict[str, Hints] = {}
        self._opened_on: dict[str, SupervisorChannel] = {}
        self._opening = asyncio.Lock()
        self._served_elsewhere: list[int] = []  # when the last command ended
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
                self._opened_on.pop(failure.detail, None)
            raise
        self._served_elsewhere = answer.get("served_elsewhere", [])
        notes = [*answer.get("notes", []), *self._notes_on(answer)]
        if request["kind"] == "run":
            notes, self._notices = notes + self._notices, []
        return answer | {"notes": notes}

    async def describe(self, request: Request, channel: SupervisorChannel) -> tuple[Message, bytes]:
        kind = "read" if request.read_only else "write"
        if self._opened_on.get(kind) is not channel:
            await self._open(channel, kind)
        run, stdin = await super().describe(request, channel)
        return run | {"sandbox": kind}, stdin

    def may_send_again(self, failure: Failure) -> bool:
        return failure.reason == "sandbox-changed" or super().may_send_again(failure)

    def explain(self, output: str) -> list[str]:
        hints = self._hints.get("write") or self._hints.get("read")
        if re.search(BUSY, output):
            self._opened_on.pop("write", None)  # a folder that was emptied needs no more guarding
        return hints.about_output(output, self._served_elsewhere) if hints else []

    async def verify(self, caller: Caller) -> list[list[str]]:
        """Each probe, and how it failed if it did. Some end the sandbox, so this is for a session
        that has no work."""
        outcomes = []
        for probe in ("ways-out", "STOP", "KILL"):
            channel = await self.channel(caller)
            answer = await self._ready(channel, "write", action="probe", probe=probe)
            outcomes += answer["outcomes"]
        self.policy_notice = self._hints["write"].about_policy()
        return outcomes

    async def extend_policy(
        self, folders: Sequence[str], domains: Sequence[str], hidden: Sequence[str], caller: Caller
    ) -> Message:
        wanted = self._wanted(folders, domains) | {"hidden": list(map(from_home, hidden))}
        channel = await self.channel(caller)
        return await _ask_planner(channel, "Nothing was written:", action="extend", wanted=wanted)

    async def door_to(self, port: int, caller: Caller) -> Message:
        """For one connection to a port inside. remote/sandbox/door.py describes it."""
        channel = await self.channel(caller)
        try:
            return dict(await channel.ask({"kind": "sandbox", "action": "door", "port": port}))
        except Failure as failure:
            raise NotStarted(f"The sandbox cannot be reached. {failure.detail}") from None

    async def _open(self, channel: SupervisorChannel, kind: str) -> None:
        async with self._opening:
            if self._opened_on.get(kind) is channel:
                return
            answer = await self._ready(channel, kind, action="open")
            if leaks := probes.failures(answer["outcomes"]):
                cause = f"Nothing ran. The srt sandbox does not hold on this host. {leaks}"
                raise NotStarted(cause, probes.REPAIR)
            self._opened_on[kind] = channel
        notice = self._hints[kind].about_policy()
        if notice and notice != self.policy_notice:
            self._notices.append(notice)
        self.policy_notice = notice
        if answer["left_work"]:
            self._notices.append(
                "The policy or a file that it protects has changed, so this ran in a new sandbox."
                " Earlier jobs go on in the old one: restart a server to reach it from here"
            )

    async def _ready(self, channel: SupervisorChannel, kind: str, **fields: str) -> Message:
        wanted = self._wanted(self.settings.allow_write, self.settings.allow_domain)
        answer = await _ask_planner(channel, "Nothing ran.", sandbox=kind, wanted=wanted, **fields)
        self._hints[kind] = Hints(answer["view"], self.settings)
        return answer

    def _wanted(self, folders: Sequence[str], domains: Sequence[str]) -> Message:
        return {
            "srt": wrapper.parse(self.settings.wrapper).srt,
            "cwd": self.settings.cwd or "~",
            "folders": list(map(from_home, folders)),
            "usual_folder": WORK_FOLDER,
            "domains": with_bare_domains(domains),
        }

    def _notes_on(self, status: Message) -> list[str]:
        notes = []
        if why := status.get("sandbox_ended"):
            notes.append(f"The sandbox ended with all that ran in it, because {why}")
        for hints in list(self._hints.values())[:1]:
            about = hints.about_blocked
            notes += map(about, status.get("blocked", []))
            notes += [about(host, is_certain=False) for host in status.get("maybe_blocked", [])]
        return notes


async def _ask_planner(channel: SupervisorChannel, if_refused: str, **fields: object) -> Message:
    try:
        return dict(await channel.ask({"kind": "sandbox", **fields}))
    except Failure as failure:
        cause, _, fix = failure.detail.partition("\n")
        if failure.reason != "sandbox":
            cause = f"The host could not check the sandbox's policy: {cause}."
        raise NotStarted(f"{if_refused} {cause}", fix) from None
