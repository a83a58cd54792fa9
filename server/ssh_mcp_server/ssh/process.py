"""A child process in place of a socket: a proxy command, or ssh carrying a tunnel or SFTP."""

import contextlib
import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import IO, cast

from ..threads import start_thread
from .config import NO_WINDOW
from .text import printable

Child = subprocess.Popen[bytes]


def quote(word: str) -> str:
    """For the shell that runs a proxy command."""
    return subprocess.list2cmdline([word]) if sys.platform == "win32" else shlex.quote(word)


def spawn(
    argv: str | Sequence[str], environment: Mapping[str, str], stdin: int = subprocess.PIPE
) -> Child:
    """A string goes to the shell. The child gets no terminal, so it cannot prompt on ours."""
    return subprocess.Popen(
        argv,
        shell=isinstance(argv, str),
        bufsize=0,
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment,
        start_new_session=True,
        creationflags=NO_WINDOW,
    )


def stop(process: Child, patience: float = 0) -> None:
    """Blocks. The child gets `patience` seconds to pass on its input and end by itself."""
    if process.stdin:
        process.stdin.close()
    for end, seconds in ((process.terminate, patience), (process.kill, 1)):
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(seconds)
        end()
    process.wait()


class ProcessStream:
    def __init__(self, process: Child) -> None:
        self._process = process
        self._stdin, self._stdout = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)
        self._said = b""
        self._listener = start_thread(self._listen, process.stderr)

    def send(self, data: bytes) -> int:
        try:
            return self._stdin.write(data)
        except ValueError:
            raise BrokenPipeError("the stream is closed") from None

    def recv(self, size: int) -> bytes:
        return os.read(self._stdout.fileno(), size)

    def recv_ready(self) -> bool:
        """Pipelined SFTP writes ask this before they collect their replies, which is then due."""
        return True

    def settimeout(self, seconds: float | None) -> None:
        """Pipes have none. Closing wakes a reader."""

    def get_name(self) -> str:
        return str(self._process.pid)

    def shutdown(self, how: int) -> None:
        """Only the sending side can be shut."""
        self._stdin.close()

    def close(self) -> None:
        stop(self._process)

    def last_words(self) -> str:
        """Blocks for a moment, since they may still be on their way."""
        self._listener.join(0.2)
        return printable(self._said)

    def _listen(self, stderr: IO[bytes]) -> None:
        with stderr:
            while data := stderr.read(4096):
                self._said = (self._said + data)[-300:]
