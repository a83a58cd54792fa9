"""The jobs of one supervisor: which it has seen, which it holds, and for how long."""

import time
from typing import Dict, List

from .job import Job
from .protocol import Failure, Message, owner_of
from .record import Record
from .store import LISTED, Store

KEPT_FOR = 3600  # seconds, for output that a result had no room for
TOTAL = 256 << 20  # bytes of output in memory
MAX_NUMBER = 10**8
UNSEEN, STARTED, BARRED = range(3)


class Registry:
    def __init__(self, supervisor: str, store: Store) -> None:
        self.jobs: Dict[str, Job] = {}
        self._supervisor, self._store = supervisor, store
        self._stored_at = 0.0
        self._fates = bytearray()  # by job number

    def claim(self, job_id: str, fate: int) -> int:
        """Settles for good whether an id's command starts, and returns how it stood before.
        This is why no command runs twice."""
        number = int(job_id.partition("_")[2])
        if owner_of(job_id) != self._supervisor or not 0 <= number < MAX_NUMBER:
            return STARTED
        self._fates.extend(bytes(max(number + 1 - len(self._fates), 0)))
        before = self._fates[number]
        self._fates[number] = before or fate
        return before

    def add(self, job: Job) -> None:
        self.jobs[job.id] = job
        job.watchers.append(lambda: self._store_if_over(job))

    def find(self, job_id: str) -> Record:
        job = self.jobs.get(job_id) or self._store.load(job_id)
        if job:
            return job
        raise Failure("no-job")

    def hand_over(self, job: Job) -> None:
        """From now on it is listed, and can be read after this supervisor has gone."""
        if not job.is_listed and job.expires is None and not job.failure:
            job.is_listed = True
            job.acknowledge(None)
            if job.is_over:
                self._store_if_over(job)
            else:
                self._store.save(job)

    def release(self, job_id: str, keep: bool) -> None:
        job = self.jobs.get(job_id)
        if job and keep:
            job.expires = time.monotonic() + KEPT_FOR
        elif not keep and (not job or job.is_over):
            self.jobs.pop(job_id, None)
            if not job or job.is_listed:
                self._store.remove(job_id)
        elif job:  # what it left behind goes on
            self.hand_over(job)

    def abandon(self, for_good: bool) -> None:
        """The client has gone. What it never received becomes a job that the next can find."""
        for job in list(self.jobs.values()):
            if for_good or job.sent is None:  # output that must all arrive waits for it
                self.hand_over(job)
            if for_good and job.failure:
                del self.jobs[job.id]

    def rows(self) -> List[Message]:
        """Newest first."""
        rows = {row["job"]: row for row in self._store.rows()}
        for job in self.jobs.values():
            if job.is_listed or not job.is_over:
                rows[job.id] = job.row()
        ordered = sorted(rows.values(), key=lambda row: -row["began"])
        over = [row["job"] for row in ordered if row["state"] in ("ended", "lost")]
        too_old = set(over[LISTED:])
        return [row for row in ordered if row["job"] not in too_old]

    def store(self, job: Job) -> None:
        if job.is_listed and not job.is_over:
            self._store.save(job)

    def store_progress(self) -> None:
        """So that a job's last words can be read even after a crash of the host."""
        for job in self.jobs.values():
            if job.is_listed and not job.is_over and job.last_output > self._stored_at:
                self._store.save(job)
        self._stored_at = time.monotonic()

    def trim(self) -> None:
        """Drops what has expired. Over the total, the oldest go, and then the biggest shrink."""
        excess = sum(job.held for job in self.jobs.values()) - TOTAL
        for job in list(self.jobs.values()):
            if job.expires is not None and (excess > 0 or job.expires < time.monotonic()):
                excess -= self.jobs.pop(job.id).held
        streams = [s for job in self.jobs.values() if job.sent is None for s in job.streams]
        while excess > 0 and streams:
            biggest = max(streams, key=lambda stream: stream.held)
            held = biggest.held
            if held < 1 << 20:
                return
            biggest.shrink(held // 4)
            excess -= held - biggest.held

    def _store_if_over(self, job: Job) -> None:
        if job.is_over and job.is_listed and not job.failure:
            if self._store.save(job):
                self.jobs.pop(job.id, None)
            else:
                job.expires = time.monotonic() + KEPT_FOR
