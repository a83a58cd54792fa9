"""Kills a command and all that it started: TERM, then KILL two seconds later."""

import contextlib
import os
import re
import signal
import subprocess
import time
from typing import Callable, List, Optional, Set

from . import processes
from .loop import Loop
from .spawn import tag_of

GRACE = 2
GIVE_UP = 3.5
# Root's daemons hide their environment from us, so root looks for the job's variable itself.
AS_ROOT = 'kill -$0 $2 $(grep -l "$1" /proc/[0-9]*/environ | tr -c 0-9 " ")'


def processes_of(job_id: str, found: Set[int]) -> List[int]:
    """Those that carry the job's variable or tag, and the families and sessions of all found.
    Adds them to `found`, since one that ends may have been the only link to another."""
    variable = f"SSH_MCP_JOB={job_id}.".encode()
    tag = re.compile(rb"Max file locks +%d " % tag_of(f"{job_id}."))
    others = {row.pid: row for row in processes.table() if row.pid != os.getpid()}
    for pid in others.keys() - found:
        if variable in processes.read(pid, "environ") or tag.search(processes.read(pid, "limits")):
            found.add(pid)
    while True:
        more = {
            pid
            for pid, row in others.items()
            if pid not in found and found & {row.parent, row.group, row.session}
        }
        if not more:
            return sorted(found & others.keys())
        found |= more


class Killing:
    def __init__(
        self,
        loop: Loop,
        job_id: str,
        session: Optional[int],
        password: Optional[str],
        on_end: Callable[[List[int]], object],
    ) -> None:
        """`on_end` gets the processes that could not be killed."""
        self._loop, self._password, self._on_end = loop, password, on_end
        self._job_id = job_id
        self._found: Set[int] = {session} if session else set()
        self._began = time.monotonic()
        self._sent_as_root: Set[int] = set()
        self._sudos = 0
        self._timer = loop.timer(self._look_again, 0.005)
        victims = processes_of(self._job_id, self._found)
        # Stopped first, or a shell would go on to its next command as its child dies.
        for number in (signal.SIGSTOP, signal.SIGTERM, signal.SIGCONT):
            self._send(number, victims)

    def _look_again(self) -> None:
        victims, elapsed = processes_of(self._job_id, self._found), time.monotonic() - self._began
        if not (victims or self._sudos) or elapsed > GIVE_UP:
            self._on_end(victims)
            return
        if elapsed > GRACE:
            self._send(signal.SIGKILL, victims)
        self._timer.set(min(elapsed, 0.2))

    def _send(self, number: int, victims: List[int]) -> None:
        needs_root = bool(self._password)
        for pid in victims:
            try:
                os.kill(pid, number)
            except ProcessLookupError:
                pass
            except PermissionError:
                needs_root = True
        is_fatal = number in (signal.SIGTERM, signal.SIGKILL)
        if needs_root and is_fatal and number not in self._sent_as_root:
            self._sent_as_root.add(number)
            with contextlib.suppress(OSError):
                self._send_as_root(number, victims)

    def _send_as_root(self, number: int, victims: List[int]) -> None:
        # Never with an empty password, which would count towards locking the account.
        asking = ["-S", "-p", ""] if self._password else ["-n"]
        pattern = f"SSH_MCP_JOB={self._job_id}[.]"
        arguments = [str(int(number)), pattern, " ".join(map(str, victims))]
        sudo = subprocess.Popen(
            ["sudo", *asking, "sh", "-c", AS_ROOT, *arguments], stdin=subprocess.PIPE, bufsize=0
        )
        sudo.returncode = 0  # the loop reaps it
        self._sudos += 1
        self._loop.on_exit(sudo.pid, self._sudo_ended)
        assert sudo.stdin
        with sudo.stdin:
            sudo.stdin.write(f"{self._password or ''}\n".encode())

    def _sudo_ended(self, status: int) -> None:
        self._sudos -= 1
