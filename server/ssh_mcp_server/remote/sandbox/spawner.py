"""Starts one job's command in a sandbox, and ends the sandbox if that command cannot be killed."""

import contextlib
import fcntl
import os
import signal
import struct
from typing import TYPE_CHECKING, Callable, List, Optional

from ..protocol import Failure, Message
from ..spawn import Program, Spawner
from .paths import read_policy

if TYPE_CHECKING:
    from .srt import Sandbox

STARTS_WITHIN, REPORTS_WITHIN = 20, 3  # seconds
F_GETOWN_EX = 16
MAX_BLOCKED, MAX_PORTS = 10, 100


class Command(Spawner):
    """The spawner of one job."""

    def __init__(self, sandbox: "Sandbox") -> None:
        super().__init__(sandbox.loop)
        self.has_started = self._has_ended = self._is_given_up = False
        self._session = 0
        self._policy: Optional[bytes] = None  # as it was when its terminal began
        self.status: Message = {}  # the job's, to which we add what the sandbox did
        self._sandbox = sandbox
        self._deadline = sandbox.loop.timer(
            lambda: sandbox.end("its inner process stopped answering")
        )

    def start(
        self,
        program: Program,
        on_start: Callable[[int], object],
        on_exit: Callable[[Optional[int]], object],
        on_failure: Callable[[Failure], object],
    ) -> None:
        self._on_start, self._on_exit, self._on_failure = on_start, on_exit, on_failure
        self._policy = read_policy() if program.terminal else None
        self._sandbox.start(self, program)
        self._stdout = [os.dup(program.descriptors[1])]
        self._deadline.set(STARTS_WITHIN)
        if program.terminal:  # what is typed into it may fail long before it ends
            self._note_servers_elsewhere()

    def check_typing(self) -> None:
        """Or a shell would take new commands under the old policy for as long as it lives."""
        if read_policy() != self._policy:
            raise Failure("old-policy")

    def kill_all(self) -> None:
        if self._has_ended:
            self._sandbox.end("a command in it could not be killed")
            return
        # On a busy host its start, or the report of its end, may only be late.
        self._is_given_up = True
        self._deadline.set(0 if self._sandbox.is_stopped else REPORTS_WITHIN)
        if self._session:
            with contextlib.suppress(OSError):
                os.killpg(self._session, signal.SIGKILL)

    def started(self) -> None:
        self._session, self.has_started = pid_outside(self._stdout[0]), True
        self._let_go()
        self._on_start(self._session)
        if self._is_given_up:
            self.kill_all()

    def failed(self, failure: Failure) -> None:
        self._let_go()
        self._on_failure(failure)

    def exited(self, code: Optional[int]) -> None:
        self._has_ended = True
        self._let_go()
        self._note_servers_elsewhere()
        self._on_exit(code)

    def lost(self, why: str) -> None:
        """Even one that was not reported as started may have run."""
        self.status["sandbox_ended"] = why
        if not self.has_started:
            self.started()
        self.exited(128 + signal.SIGKILL)

    def note_blocked(self, key: str, host: str) -> None:
        blocked = self.status.setdefault(key, [])
        if host not in blocked and len(blocked) < MAX_BLOCKED:
            blocked.append(host)

    def leave_blocked_to(self, later: "Command") -> None:
        """srt does not say who asked. The later command is the likelier, and one report will do."""
        for host in later.status.get("maybe_blocked", []):
            if host in self.status.get("maybe_blocked", []):
                self.status["maybe_blocked"].remove(host)

    def _note_servers_elsewhere(self) -> None:
        """So that the client can say why a connection to localhost was refused."""
        ports = sorted(self._sandbox.folder.ports_of_others())
        if ports or "served_elsewhere" in self.status:
            self.status["served_elsewhere"] = ports[:MAX_PORTS]

    def _let_go(self) -> None:
        self._deadline.cancel()
        close_all(self._stdout)


def pid_outside(descriptor: int) -> int:
    """The process that the inside has made the owner of an open file that we share; 0 if it has
    gone. The kernel translates its number, and accepts none from outside the sandbox."""
    _, pid = struct.unpack("ii", fcntl.fcntl(descriptor, F_GETOWN_EX, bytes(8)))
    return int(pid)


def close_all(descriptors: List[int]) -> None:
    while descriptors:
        os.close(descriptors.pop())
