"""The supervisors that we have started on a host: one takes new commands, and the rest may go."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from ..errors import ChannelRefused
from ..person import Caller
from ..ssh.host import Host
from .channel import SupervisorChannel

if TYPE_CHECKING:
    from ..ssh.session import Session


class Supervisors:
    def __init__(
        self, host: Host, start: Callable[["Session"], Awaitable[SupervisorChannel]]
    ) -> None:
        self.current: SupervisorChannel | None = None
        self.resumes = False  # a new login goes on with the last supervisor, for its sandbox
        self.last: SupervisorChannel | None = None
        # By job: only the supervisor that was sent a command can say what became of it.
        self.unsettled: dict[str, SupervisorChannel] = {}
        self._host, self._start = host, start
        self._retired: list[SupervisorChannel] = []  # still to be told that they may go
        self._starting = asyncio.Lock()
        host.before_close.append(self._session_closes)

    async def channel(self, caller: Caller) -> SupervisorChannel:
        """To the current one. Logs in and starts it if need be."""
        try:
            return await self._on(await self._host.session(caller))
        except ChannelRefused:  # old channels may hold the host's last ones
            self._host.disconnect()
        return await self._on(await self._host.session(caller))

    def new_job(self, channel: SupervisorChannel) -> str:
        job = channel.new_job_id()
        self.unsettled[job] = channel
        return job

    def way_to(self, job: str) -> SupervisorChannel | None:
        own = self.unsettled.get(job)
        return own if own and not own.closed else self.current

    def settle(self, job: str) -> None:
        self.unsettled.pop(job, None)
        self.dismiss_retired()

    def retire(self, channel: SupervisorChannel) -> None:
        if channel is self.current:
            self.current = None
            self._retired.append(channel)

    def dismiss_retired(self) -> None:
        """A supervisor whose link was lost waits for us, until it is told that it need not."""
        for old in [old for old in self._retired if old not in self.unsettled.values()]:
            way = self.current if old.closed else old
            if way and not way.closed:
                way.tell({"kind": "bye", "job": old.id})
                self._retired.remove(old)

    async def _on(self, session: "Session") -> SupervisorChannel:
        async with self._starting:
            if current := self.current:
                if current.session is session and not current.closed:
                    return current
                self.retire(current)
            self.dismiss_retired()
            try:
                channel = await self._start(session)
            except ChannelRefused:  # a place is freed a moment after its channel closes
                await asyncio.sleep(0.3)
                channel = await self._start(session)
            if self.resumes and self.last and self.last.closed:
                await self._resume(channel, self.last)
            self.current = self.last = channel
            self.dismiss_retired()
            return channel

    async def _resume(self, channel: SupervisorChannel, last: SupervisorChannel) -> None:
        try:
            if await channel.take_over(last) and last in self._retired:
                self._retired.remove(last)
        except BaseException:
            channel.close()
            self._retired.append(channel)
            raise

    async def _session_closes(self, session: "Session") -> None:
        self.dismiss_retired()
        if self.current and self.current.session is session and session.alive:
            self.retire(self.current)
        leaving = [old for old in self._retired if old.session is session and not old.closed]
        for old in leaving:
            old.tell({"kind": "bye", "job": old.id})
            self._retired.remove(old)
        for old in leaving:
            await old.ended.wait()
