"""The driver for POSIX hosts without Python: each command gets a channel and a shell script."""

import asyncio
import re
import time

from ...person import Caller
from ...remote.marks import Mark
from ...remote.protocol import Failure, Message
from ...ssh.host import Host
from ..driver import Capability, OnOutput
from ..in_process import InProcess
from ..request import Request
from ..terminals import ON_A_TERMINAL
from ..work import Work
from .channels import Channels
from .command import Command, ShellTerminal
from .stored import StoredJob, status_in

LISTED = 100  # finished jobs
ONLY_ON_A_TERMINAL = {Capability.UNTIL, Capability.NEW_DEADLINE, Capability.WATCH}
JOB_ID = re.compile("[0-9a-f]{12}")


class Scripted(InProcess):
    summary = "posix, through a shell script, since the host has no Python"
    capabilities = (ON_A_TERMINAL | {Capability.SUDO}) - ONLY_ON_A_TERMINAL
    why_limited = "this host has no Python"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._channels = Channels(host)
        self._greeted: object = None  # the session that `greeting` comes from
        self._greeting_turn = asyncio.Lock()
        self._has_sudo_password = host.secrets.has("sudo_password")

    def can(self, capability: Capability, *, on_terminal: bool = False) -> bool:
        return capability in (ON_A_TERMINAL if on_terminal else self.capabilities)

    async def prepare(self, caller: Caller) -> None:
        """At each login it learns whether the host has restarted, and removes old jobs."""
        session = await self.host.session(caller)
        async with self._greeting_turn:
            if session is self._greeted:
                return
            host, jobs = await self._list_stored(caller)
            uptime = host.get("uptime", "")
            self._greeted = session
            self.greeting = {
                "boot": host["hello"],
                "booted": time.time() - int(uptime) if uptime.isdecimal() else None,
                "running": [row["owner"] for row in jobs if row["state"] == "running"],
            }

    async def work_for(self, request: Request, caller: Caller) -> Work:
        texts = self._channels.texts
        texts.check(request)
        await self.prepare(caller)
        if not request.terminal:
            return Command(self._channels, request)
        terminal = ShellTerminal(self._channels, request, self.encoding)
        said = await self._channels.ask(terminal.id, texts.for_login_path(), caller)
        terminal.command_line = texts.for_terminal(request, terminal.id, said["path"])
        return terminal

    async def ask_about_stranger(
        self, request: Message, caller: Caller, on_output: OnOutput | None
    ) -> Message:
        job = request["job"]
        notes = await self._channels.ask(job, "describe", caller) if JOB_ID.fullmatch(job) else {}
        if "title" not in notes:
            raise Failure("no-job")
        if request.get("only_the_end"):
            return status_in(notes)
        stored = StoredJob(self._channels)
        stored.id = job
        stored.keep_as_asked(request)
        self.hold(stored)
        return await self.ask(request, caller, on_output=on_output)

    async def rows(self, caller: Caller) -> list[Message]:
        _, stored = await self._list_stored(caller)
        return await super().rows(caller) + stored

    async def _list_stored(self, caller: Caller) -> tuple[dict[str, str], list[Message]]:
        """What the host says of itself, and the jobs that have files there."""
        listed: list[dict[str, str]] = []

        def take(stream: int, piece: bytes | Mark) -> None:
            if isinstance(piece, Mark) and piece.word == "job":
                listed.append({})
            if isinstance(piece, Mark) and listed:
                listed[-1][piece.word] = piece.detail

        said = await self._channels.ask("", "list_jobs", caller, take)
        return said, [
            {"job": notes["job"], **status_in(notes)}
            for number, notes in enumerate(listed)
            if number < LISTED or "running" in notes
        ]

    def explain(self, output: str) -> list[str]:
        if not (self._has_sudo_password and re.search(r"(?m)^sudo.*(is required|tty)", output)):
            return []
        return ["Without Python here, plain sudo gets no password: use sudo: true, and no terminal"]

    async def settle(self) -> None:
        await self._channels.chores.wait(5)
