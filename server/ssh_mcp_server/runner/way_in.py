"""Warns when a change has locked the owner out, while this session can still mend it."""

import asyncio

from ..errors import ConnectFailed, Problem
from ..jobs.job import Job
from ..ssh.host import Host

NEW_LOGIN_WITHIN = 8  # seconds
PAUSES = 3  # of a terminal, since a command may ask before it acts. Firewalls limit logins.


class WayIn:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._suspects: dict[str, int] = {}  # jobs that may lock us out, and the checks left

    def suspect(self, job: Job) -> None:
        self._suspects[job.id] = PAUSES

    async def check_after(self, job: Job) -> list[str]:
        status = job.status
        has_paused = status.has_ended or status.waiting in ("input", "quiet")
        if job.id not in self._suspects or not has_paused or status.problem:
            return []
        if (left := self._suspects.pop(job.id) - 1) and not status.has_ended:
            self._suspects[job.id] = left
        return await self.check()

    async def check(self) -> list[str]:
        was_locked_out = self._host.may_be_last_way_in
        problem = await self.try_new_login()
        self._host.may_be_last_way_in = bool(problem)
        if not problem:
            return ["New logins work again"] if was_locked_out else []
        return [
            f"WARNING: a new login now fails. {problem.cause} This session may be the last way in,"
            " so it is kept open. Undo the change now, and tell the user. Give such a command a"
            " revert next time"
        ]

    async def try_new_login(self) -> Problem | None:
        try:
            async with asyncio.timeout(NEW_LOGIN_WITHIN):
                return await self._host.try_new_login()
        except TimeoutError:
            return ConnectFailed("route", f"The host did not answer within {NEW_LOGIN_WITHIN} s.")
