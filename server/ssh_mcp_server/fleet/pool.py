"""A runner for each member, and at most `max_connections` sessions among them."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator

from ..errors import NotStarted
from ..runner import Runner
from ..ssh.jump_hosts import JumpHosts
from .roster import Member, Roster

STALLED = 3  # seconds after which a login that gets nowhere gives up its place
RECHECK = 0.25  # jobs end and logins stall without telling the pool


class Pool:
    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self.unanswering: set[str] = set()  # hosts whose last login was called off
        self._jump_hosts = JumpHosts()
        self._runners: dict[str, tuple[Member, Runner]] = {}
        self._retired: list[Runner] = []
        self._placed: dict[Runner, float] = {}  # when each was last leased, oldest first
        self._leases: Counter[Runner] = Counter()
        self._is_closing = False
        self._queue = asyncio.Lock()
        self._released = asyncio.Event()

    async def close(self) -> None:
        self._is_closing = True
        runners = [runner for _, runner in self._runners.values()] + self._retired
        await asyncio.gather(*(runner.close() for runner in runners), return_exceptions=True)
        self._jump_hosts.close()

    def connected(self, member: Member) -> bool:
        return member.name in self._runners and self._runners[member.name][1].connected

    def runner(self, member: Member) -> Runner:
        """Made at first use, so that one host's bad setting stops no other."""
        if self.roster.members.get(member.name) != member:
            raise NotStarted(f"{member.name} was changed or removed, so nothing ran there.")
        if member.name not in self._runners:
            runner = Runner(self.roster.resolve(member), in_fleet=True, jump_hosts=self._jump_hosts)
            self._runners[member.name] = member, runner
        return self._runners[member.name][1]

    def follow_roster(self) -> None:
        """Lets go of hosts that have moved or gone. Their running commands run on."""
        from ..forwards.opening import Forwards

        self._retired = [runner for runner in self._retired if runner.busy or self._leases[runner]]
        for name, (member, runner) in list(self._runners.items()):
            if self.roster.members.get(name) != member:
                del self._runners[name]
                runner.attachment(Forwards).close()  # since no call could stop them any more
                runner.disconnect()
                self._retired.append(runner)

    @contextlib.asynccontextmanager
    async def lease(self, member: Member, patience: float | None = None) -> AsyncIterator[Runner]:
        runner = self.runner(member)
        if not (runner.connected or self._leases[runner]):
            await self._wait_for_a_place(patience)
            runner = self.runner(member)
        if self._is_closing:  # closing frees places, and a queued command must not take one
            raise NotStarted("Nothing ran, because the server is ending.")
        self._placed.pop(runner, None)
        self._placed[runner] = time.monotonic()
        self._leases[runner] += 1
        try:
            yield runner
        finally:
            self._leases[runner] -= 1
            if runner.connected:
                self.unanswering.discard(member.name)
            self._make_room(0)
            self._released.set()

    async def _wait_for_a_place(self, patience: float | None) -> None:
        try:
            async with asyncio.timeout(patience), self._queue:
                while not self._make_room(1):
                    self._released.clear()
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(RECHECK):
                            await self._released.wait()
        except TimeoutError:
            raise NotStarted(
                f"Nothing ran: all {self.roster.settings.max_connections} sessions are busy.",
                "Wait for a job or stop one, or raise max_connections.",
            ) from None

    def _make_room(self, places: int) -> bool:
        """Closes idle sessions, the longest unused first, until that many places are free."""
        most = self.roster.settings.max_connections - places
        if len(self._placed) <= most:
            return True
        recent = time.monotonic() - STALLED
        holders = []
        for runner, leased in list(self._placed.items()):
            if runner.connected or (self._leases[runner] and leased > recent):
                holders.append(runner)
            elif not self._leases[runner]:
                del self._placed[runner]
        idle = [
            runner
            for runner in holders
            if not (self._leases[runner] or runner.busy or runner.host.may_be_last_way_in)
        ]
        closing = idle[: max(len(holders) - most, 0)]
        for runner in closing:
            runner.disconnect()
            del self._placed[runner]
        return len(holders) - len(closing) <= most
