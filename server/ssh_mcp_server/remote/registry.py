"""The jobs of one supervisor: which it has seen, which it holds, and for how long."""

import time
from typing import Dict, List, Optional

from .job import Job, Watched
from .loop import Loop
from .memory import BUDGET, give_back
from .pipes import UNSENT
from .protocol import Failure, Message, owner_of
from .record import Record
from .store import KEPT_FOR, Store, Stored
from .stream import SHORT_ENDS

MAX_NUMBER = 10**8
UNSEEN, STARTED, BARRED = range(3)


class Entry:
    def __init__(self, job: Watched) -> None:
        self.job = job
        self.is_listed = False  # the model follows it by its id, so it is stored
        self.is_stored = False  # as it is now
        self.expires: Optional[float] = None  # set once it has ended and nobody is due to ask
        self.counted = 0  # its part of the bytes that the registry holds


class Registry:
    def __init__(self, loop: Loop, supervisor: str, store: Store) -> None:
        self.has_client = True  # without one, no ended command's output stays in memory
        self._supervisor, self._store = supervisor, store
        self._entries: Dict[str, Entry] = {}  # oldest first
        self._fates = bytearray()  # by job number
        self._held = self._garbage = 0
        self._collecting = loop.timer(self._collect)

    @property
    def jobs(self) -> List[Watched]:
        return [entry.job for entry in self._entries.values()]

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

    def add(self, job: Watched) -> None:
        entry = self._entries[job.id] = Entry(job)
        job.watchers.append(lambda: self._changed(entry))

    def holds(self, job_id: str) -> bool:
        return job_id in self._entries

    def find(self, job_id: str) -> Record:
        if job_id in self._entries:
            return self._entries[job_id].job
        job = self._store.load(job_id)
        if not job:
            raise Failure("no-job")
        self._let_go_of(job.held)
        return job

    def hand_over(self, job: Watched) -> None:
        """From now on it is listed, and can be read after this supervisor has gone."""
        entry = self._entries.get(job.id)
        if entry and not entry.is_listed and entry.expires is None and not job.failure:
            entry.is_listed = True
            if isinstance(job, Job):
                job.pipes.acknowledge(None)
            self._save(entry)

    def store_now(self, job: Watched) -> None:
        entry = self._entries.get(job.id)
        if entry and entry.is_listed:
            self._save(entry)

    def release(self, job_id: str, keep: bool) -> None:
        """Its result has been delivered."""
        entry = self._entries.get(job_id)
        if entry and not entry.job.is_over:  # what it left behind goes on
            self.hand_over(entry.job)
        elif keep and entry:
            entry.expires = time.monotonic() + KEPT_FOR
        elif not keep:
            self._forget(job_id)

    def abandon(self) -> None:
        """The channel has closed. What the client never received becomes a job that the next one
        can find, and output that was kept goes to disk."""
        for entry in list(self._entries.values()):
            if self.has_client and (entry.job.failure or _must_all_arrive(entry.job)):
                continue  # it may come back for these
            if entry.job.failure:
                self._forget(entry.job.id)
            elif entry.expires is None:
                self.hand_over(entry.job)
            else:
                self._save(entry)

    def rows(self) -> List[Message]:
        entries = self._entries.values()
        return [entry.job.row() for entry in entries if entry.is_listed or not entry.job.is_over]

    def keep_house(self) -> None:
        """Stores progress, so that a job's last words outlive a crash of the host. That also tries
        again what a full disk refused."""
        for entry in list(self._entries.values()):
            if entry.expires is not None and entry.expires < time.monotonic():
                self._drop(entry)
            elif entry.is_listed and not entry.is_stored and not entry.job.failure:
                self._save(entry)

    def free_memory(self) -> None:
        """The host has less than our share of it left."""
        self._make_room(self._held // 4)

    def _changed(self, entry: Entry) -> None:
        job, entry.is_stored = entry.job, False
        if not self.holds(job.id):
            return
        self._count(entry)
        if job.failure and not self.has_client:
            self._forget(job.id)
        elif job.is_over and entry.is_listed and not job.failure:
            self._save(entry)
        if self._held > BUDGET:
            self._make_room(BUDGET)

    def _save(self, entry: Entry) -> None:
        job = entry.job
        stored = self._store.save(job, entry.is_listed)
        entry.is_stored = stored is not Stored.NOTHING
        if not job.is_over:
            return
        entry.expires = entry.expires or time.monotonic() + KEPT_FOR
        if stored is Stored.WHOLE or not self.has_client:
            self._give_up_output(entry)

    def _make_room(self, most: int) -> None:
        """The oldest output that was only kept goes first, and then the biggest streams shrink."""
        for entry in list(self._entries.values()):
            if self._held > most and entry.expires is not None:
                self._give_up_output(entry)
        while self._held > most:
            shrinkable = [
                (stream, entry)
                for entry in self._entries.values()
                for stream in entry.job.streams
                if stream.held > 2 * _least_kept(entry.job)
            ]
            if not shrinkable:
                return
            stream, entry = max(shrinkable, key=lambda pair: pair[0].held)
            stream.shrink(max(stream.held // 4, _least_kept(entry.job)))
            self._count(entry)

    def _give_up_output(self, entry: Entry) -> None:
        if entry.is_stored or not entry.is_listed:
            self._drop(entry)
            return
        for stream in entry.job.streams:  # only we can say how it ended
            stream.shrink(SHORT_ENDS)
        self._count(entry)

    def _count(self, entry: Entry) -> None:
        held = entry.job.held
        self._held += held - entry.counted
        entry.counted = held

    def _forget(self, job_id: str) -> None:
        entry = self._entries.get(job_id)
        if entry:
            self._drop(entry)
        if not entry or entry.is_listed or entry.is_stored:
            self._store.remove(job_id)

    def _drop(self, entry: Entry) -> None:
        del self._entries[entry.job.id]
        self._held -= entry.counted
        self._let_go_of(entry.counted)

    def _let_go_of(self, size: int) -> None:
        self._garbage += size
        if self._garbage > BUDGET // 16 or (self._garbage and not self.has_client):
            self._collecting.set(0)

    def _collect(self) -> None:
        self._garbage = 0
        give_back()


def _must_all_arrive(job: Watched) -> bool:
    return isinstance(job, Job) and job.pipes.sent is not None


def _least_kept(job: Watched) -> int:
    """Of each end. A pipe can hold another megabyte when its command is held up."""
    return UNSENT + (1 << 20) if _must_all_arrive(job) else SHORT_ENDS
