"""Says why a command ended, where the host itself ended it."""

import math
import signal
import time
from typing import Optional

from . import logind, memory
from .record import Record
from .spawn import STRAY_SIGNALS

TOGETHER = 5  # seconds within which a signal to us and a command's end have one cause
STOPS_WITHIN = 120  # seconds; systemd waits 90 between TERM and KILL
OUT_OF_MEMORY = "The kernel killed a process for lack of memory while this ran"
NOT_MEMORY = "The kernel did not kill it for lack of memory"


class Causes:
    def __init__(self, session: logind.Logind) -> None:
        self._session = session
        self._signalled_at = -math.inf
        self._state_of_host: Optional[str] = None  # when that signal came
        self._memory_kills = memory.kills_so_far()
        self._out_of_memory_at = 0.0
        # `kill $PPID` or `pkill -u` in one command must not cost the others their output.
        for number in STRAY_SIGNALS:
            signal.signal(number, self._signalled)

    @property
    def host_may_be_stopping(self) -> bool:
        return time.monotonic() - self._signalled_at < STOPS_WITHIN

    @property
    def host_is_stopping(self) -> bool:
        """Only systemd can say so."""
        if self._state_of_host is None:
            self._state_of_host = logind.state_of_host()
        return self._state_of_host == "stopping"

    def look(self) -> None:
        """Often enough to tell whether a kill for memory came before a command began."""
        kills = memory.kills_so_far()
        if kills != self._memory_kills:
            self._memory_kills, self._out_of_memory_at = kills, time.time()

    def explain(self, job: Record) -> None:
        code = job.status.get("exit")
        if job.failure or "killed_by" in job.status or "sandbox_ended" in job.status:
            return
        if code == 128 + signal.SIGKILL and self._memory_kills is not None:
            self.look()
            job.note(OUT_OF_MEMORY if self._out_of_memory_at > job.began else NOT_MEMORY)
        elif job.is_over and time.monotonic() - self._signalled_at < TOGETHER:
            self._explain_signal(job)

    def _explain_signal(self, job: Record) -> None:
        if self.host_is_stopping:
            cause, event = "restart", "the host shut down"
        elif self._state_of_host and self._session.fix():
            cause, event = "logind", "logind ended the account's processes"
        else:
            return
        if job.status.get("exit") in (None, 128 + signal.SIGHUP, 128 + signal.SIGTERM):
            job.status.update(state="lost", cause=cause, exit=None)
        else:  # it may have caught the signal, and then exit 0 does not mean that it finished
            job.note(f"It ended as {event}")

    def _signalled(self, *_: object) -> None:
        self._signalled_at, self._state_of_host = time.monotonic(), None
