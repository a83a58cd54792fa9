"""Takes over what a killed supervisor left running, so that timeouts and `stop` still work.

Its output and its exit code went with that supervisor. Only Linux lets us find its processes.
"""

from typing import Callable, Dict, List, Set

from . import boot, processes, sockets
from .job import Watched
from .loop import Loop
from .protocol import owner_of
from .record import Record
from .registry import Registry
from .store import Store

LOOK_EVERY = 0.5
RAN_ON = "The process that watched this job was killed, so its later output and exit code are lost"


class Orphan(Watched):
    def __init__(self, loop: Loop, stored: Record) -> None:
        super().__init__(loop, stored.id, stored.title, stored.status)
        self.began, self.streams, self.latest = stored.began, stored.streams, stored.latest
        self._processes: List[int] = []
        self._looking = loop.timer(self.look)
        if stored.deadline is not None:
            self.set_deadline(stored.deadline - boot.uptime())

    def look(self) -> None:
        from .kill import processes_of

        rows = filter(None, map(processes.find, self._processes))
        if all(row.state == "Z" for row in rows):
            self._processes = processes_of(self.id, set())
        if self._processes:
            self.note(RAN_ON)
            self._looking.set(LOOK_EVERY)
        else:
            self._end([])

    def kill(self, why: str) -> None:
        if not self.is_over and "killed_by" not in self.status:
            self.status["killed_by"] = why
            self.stop_processes()

    def stop_processes(self) -> None:
        from .kill import Killing

        self._looking.cancel()
        Killing(self._loop, self.id, None, None, self._end)

    def _end(self, survivors: List[int]) -> None:
        self._drop_deadline()
        if survivors:
            self.status["survivors"] = survivors
        if "exit" in self.status or "killed_by" in self.status:
            self.status["state"] = "ended"
        else:
            self.status.update(state="lost", cause="killed")
        self._tell_watchers()


class Successor:
    def __init__(
        self, loop: Loop, store: Store, registry: Registry, on_connection: Callable[[int], object]
    ) -> None:
        self._loop, self._store, self._registry = loop, store, registry
        self._on_connection = on_connection
        # On the killed supervisors' own sockets, so that their jobs have only one successor.
        self._listeners: Dict[str, sockets.Listener] = {}

    def take_over(self) -> Set[str]:
        """Returns the supervisors that are known to have been killed."""
        killed = sockets.killed()
        for stored in self._store.unfinished(killed) if killed else []:
            if self._registry.holds(stored.id):
                continue
            orphan, supervisor = Orphan(self._loop, stored), owner_of(stored.id)
            self._registry.add(orphan)
            self._registry.hand_over(orphan)
            orphan.look()
            if not orphan.is_over and supervisor not in self._listeners:
                listener = sockets.Listener(self._loop, supervisor, self._on_connection)
                self._listeners[supervisor] = listener
        return killed | self._listeners.keys()

    def stop_unlisted(self, job_id: str) -> None:
        """For a command whose call was under way. It has no file, so its deadline is unknown."""
        was_killed = owner_of(job_id) in self.take_over()
        if not was_killed or self._registry.holds(job_id) or self._store.is_final(job_id):
            return
        orphan = Orphan(self._loop, Record(job_id, "", {"state": "running", "encoding": "utf-8"}))
        self._registry.add(orphan)
        orphan.look()
        if not orphan.is_over:
            orphan.note("What still ran of it has been stopped")
            orphan.stop_processes()

    def keep_house(self) -> None:
        needed = {owner_of(job.id) for job in self._registry.jobs}
        for supervisor in list(self._listeners):
            if supervisor in needed:
                self._listeners[supervisor].repair()
            else:
                self._listeners.pop(supervisor).close()

    def close(self) -> None:
        while self._listeners:
            self._listeners.popitem()[1].close()
