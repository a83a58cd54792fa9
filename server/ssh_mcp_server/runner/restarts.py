"""Sees a restart of the host through, and tells of one that happened between calls."""

import asyncio
import contextlib
import time

from ..errors import Problem
from ..jobs.engine import Jobs
from ..jobs.job import Job
from ..jobs.owner import Owner
from ..person import Caller
from . import listing

GOES_DOWN_WITHIN = 30  # seconds after the command that asked for it
RESTARTS_WITHIN = 600
AS_THE_HOST_GOES_DOWN = (0, 129, 137, 143)  # exit codes: it asked for that, or was ended by it
NAMED_JOBS = 10


class Restarts:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs, self._line = jobs, jobs.line
        self._told_boot = ""
        self._back_by = 0.0

    @property
    def is_expected(self) -> bool:
        """Then a call waits for the host without being asked to."""
        return time.monotonic() < self._back_by

    async def news(self, asker: Owner, caller: Caller) -> list[str]:
        before = self._told_boot or self._line.first_greeting.get("boot")
        self._told_boot = self._line.boot
        if not before or self._line.boot in ("", before):
            return []
        self._back_by = 0
        booted = self._line.greeting.get("booted")
        when = f" {listing.duration(time.time() - booted)} ago" if booted else ""
        return [f"The host restarted{when}{await self._what_it_ended(asker, caller)}"]

    async def see_through(self, job: Job, deadline: float, caller: Caller) -> list[str]:
        """After a command that restarts the host. The next one must not run before it has."""
        if job.status.waiting:  # a device asks first whether it should
            return []
        if job.status.outcome != "unknown" and job.status.exit_code not in AS_THE_HOST_GOES_DOWN:
            return []
        self._back_by = time.monotonic() + RESTARTS_WITHIN
        gone_by = min(deadline, time.monotonic() + GOES_DOWN_WITHIN)
        while self._line.boot == job.boot:
            while self._line.host.connected:
                if time.monotonic() > gone_by:
                    return ["The host has not gone down yet"]
                await asyncio.sleep(0.1)
            try:
                await self._line.open(caller, deadline)
            except Problem as problem:
                return [f"The host is not back yet; the next call waits for it. {problem.cause}"]
            if not job.boot:  # this host cannot tell us
                self._back_by = 0
                return ["The host went down, and answers again"]
        return []

    async def _what_it_ended(self, asker: Owner, caller: Caller) -> str:
        ours = {job.id for job in self._jobs.unfinished if job.boot != self._line.boot}
        ended = []
        with contextlib.suppress(Problem):
            rows = await self._jobs.rows(asker, caller) if ours else []
            ended = [row for row in rows if row["job"] in ours and row["state"] != "running"]
        named = [f"{row['job']} ({listing.state_of(row)})" for row in ended[:NAMED_JOBS]]
        more = f" and {len(ended) - NAMED_JOBS} more" if ended[NAMED_JOBS:] else ""
        return f". These jobs are over: {', '.join(named)}{more}" if ended else ""
