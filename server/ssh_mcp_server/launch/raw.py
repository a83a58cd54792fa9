"""Sends a command as it is, for routers and forced commands. Nothing of ours runs on the host."""

import asyncio
import contextlib
import time
from typing import TYPE_CHECKING

from ..errors import BadInput, LinkLost, NotStarted
from .execution import Execution, Request, Shell, no_such_job
from .host import Host
from .link import Link
from .marks import new_id

if TYPE_CHECKING:
    from ..ssh.channel import Channel

DROPBEAR_LIMIT = 9000  # it drops the whole connection on a longer request


class RawShell(Shell):
    def __init__(self, host: Host) -> None:
        self._host = host

    async def start(self, request: Request) -> Execution:
        if request.folders or request.background or request.sudo:
            raise BadInput(
                "This host gets commands as they are, without cwd, background or sudo.",
                "Leave those out.",
            )
        try:
            link, channel = await self._open()
        except LinkLost:
            link, channel = await self._open()
        too_long = len(request.command.encode()) > DROPBEAR_LIMIT
        if too_long and "dropbear" in link.session.server_version.lower():
            link.release(channel)
            raise BadInput(f"This host takes at most {DROPBEAR_LIMIT} bytes.", "Use stdin.")
        return RawExecution(link, channel, request, self._host.settings.max_output)

    async def _open(self) -> tuple[Link, "Channel"]:
        # A new channel, not one opened ahead: its round trip shows that the link still works.
        link = await self._host.link()
        link.stop_opening_ahead()
        return link, await link.channel()

    def find(self, job_id: str) -> Execution:
        raise no_such_job(job_id)

    async def list_jobs(self) -> list[tuple[str, str, str]]:
        return []


class RawExecution(Execution):
    def __init__(self, link: Link, channel: "Channel", request: Request, max_output: int) -> None:
        super().__init__(new_id(), max_output, request.sink)
        self._link, self._channel = link, channel
        channel.start(request.command, self.write, self._closed)
        link.in_background(self._feed(request.stdin))
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(request.timeout or 10**9, self._abandon, "timeout")

    async def wait(self, deadline: float) -> None:
        if not self.ended:
            await self._until_changed(deadline - time.monotonic())

    def stop(self) -> None:
        self._abandon("stop")

    async def _feed(self, stdin: bytes) -> None:
        with contextlib.suppress(LinkLost):
            await self._channel.send(stdin)
            self._channel.send_eof()

    def _abandon(self, why: str) -> None:
        if not self.ended:
            self.killed_by = why
            self.notes.append("With shell raw we can only close the channel; it may run on")
            self._release()
            self._end()

    def _closed(self) -> None:
        self._release()
        self.exit_code = self._channel.exit_status
        if self._channel.exec_refused:
            self._end(NotStarted("The host refuses commands.", "It may offer only a terminal."))
        elif self.exit_code is None and not self._link.session.alive:
            self._end(LinkLost("The connection was lost, so the outcome is unknown."))
        else:
            self._end()

    def _release(self) -> None:
        self._timer.cancel()
        self._link.release(self._channel)
