"""Starts a program in a session of its own."""

import contextlib
import fcntl
import os
import signal
import subprocess
import sys
import termios
import zlib
from typing import Callable, Dict, Iterator, List, NamedTuple, Optional

from .loop import Loop
from .protocol import Failure

MAX_DESCRIPTORS = 4096
RLIMIT_LOCKS = 10
STRAY_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)  # which the supervisor survives


class Program(NamedTuple):
    argv: List[str]
    environment: Dict[str, str]
    folder: str  # absolute
    descriptors: List[int]  # its stdin, stdout and stderr
    terminal: bool  # they are a terminal, which it is to control

    def check_folder(self) -> None:
        if not (os.path.isdir(self.folder) and os.access(self.folder, os.X_OK)):
            raise Failure("no-cwd", self.folder)


class Spawner:
    """Starts programs as the supervisor's own children. A sandbox has another kind."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop

    def start(
        self,
        program: Program,
        on_start: Callable[[int], object],
        on_exit: Callable[[Optional[int]], object],
        on_failure: Callable[[Failure], object],
    ) -> None:
        """Calls `on_start` with the session's id and later `on_exit`, with None if the exit code
        is unknown. Calls or raises a Failure only if nothing ran. The caller closes the
        descriptors when this returns."""
        pid = spawn(program)
        on_start(pid)
        self._loop.on_exit(pid, on_exit)

    def check_typing(self) -> None:
        """Raises a Failure if its terminal may take no more input."""

    def kill_all(self) -> None:
        """The last resort, when killing one command's processes has not ended it."""


def spawn(program: Program, prepare: Optional[Callable[[], object]] = None) -> int:
    """`prepare` runs in the child, in place of making a new session."""
    program.check_folder()
    stdin, stdout, stderr = program.descriptors
    try:
        with _tagged(program.environment.get("SSH_MCP_JOB")):
            child = subprocess.Popen(
                program.argv,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                cwd=program.folder,
                env=dict(program.environment, PWD=program.folder),
                start_new_session=not prepare,
                preexec_fn=_take_terminal if program.terminal else prepare,
            )
    except OSError as error:
        raise Failure("cannot-start", f"{program.argv[0]}: {error.strerror}") from None
    child.returncode = 0  # the loop reaps it, so Popen must not
    return child.pid


def tag_of(job_variable: str) -> int:
    """A job's processes are known by SSH_MCP_JOB, but ssh-agent hides its environment, and a daemon
    may write its title over it. So they also inherit this number as their limit of file locks,
    which Linux ignores, and shows to all in /proc."""
    return 1 << 30 | zlib.crc32(job_variable.encode()) >> 2


@contextlib.contextmanager
def _tagged(job_variable: Optional[str]) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        if job_variable and sys.platform == "linux":
            with contextlib.suppress(ImportError, OSError, ValueError):
                import resource

                limits = resource.getrlimit(RLIMIT_LOCKS)
                resource.setrlimit(RLIMIT_LOCKS, (tag_of(job_variable), limits[1]))
                undo.callback(resource.setrlimit, RLIMIT_LOCKS, limits)
        yield


def _take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def become_child(*kept: int) -> None:
    """After a fork: lets go of the supervisor's signals, and of other commands' pipes."""
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGCHLD, *STRAY_SIGNALS):
        signal.signal(number, signal.SIG_DFL)
    edges = [2, *sorted(kept), MAX_DESCRIPTORS]
    for below, above in zip(edges, edges[1:]):
        os.closerange(below + 1, above)
