"""A session that the system's ssh carries: a master process, and one more ssh for each channel.

Windows' ssh has no masters, so there each channel logs in for itself. It also locks its log
file while it runs.
"""

import contextlib
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import weakref
from pathlib import Path
from typing import IO, cast

import paramiko

from ...errors import ChannelRefused
from ...threads import in_thread
from .. import process
from ..config import NO_WINDOW
from ..login import Login
from ..process import Child
from ..session import TERMINAL, Session, Stream
from ..text import printable
from . import command_line
from .askpass import Askpass

HAS_MASTERS = sys.platform != "win32"
SECONDS_TO_OPEN = 60
# What ssh logs. It gives 255 for its own failures too, so only the log tells them apart.
OPENED = re.compile(r"master session id|Sending subsystem")
EXITED = re.compile(r"(?:Received exit status from master|Exit status) 255")
REFUSED = re.compile(r"(exec|shell) request failed on channel")
ANSWERED = re.compile(r"client_input_global_request|Sending (?:command|subsystem)")
TUNNEL_OPENED = re.compile(r"channel \d+: open confirm")
TUNNEL_REFUSED = re.compile(r"channel \d+: open failed: ([a-z ]+)")
# What ssh adds to stderr after a command on a terminal.
SIGN_OFF = re.compile(rb"(Shared c|C)onnection to \S+ closed\.\r?\n\Z")
LOG_EXIT_STATUS = "clientloop.c:client_loop():*"
# A master tells nobody of a refused command. This has it log the host's replies (100 is a refusal).
LOG_REPLIES = "channels.c:channel_input_status_confirm():*"


def complaints(log: str) -> str:
    """What ssh would have said without its debug output."""
    chatter = (
        "debug",
        "OpenSSH_",
        "Authenticated ",
        "Transferred",
        "Bytes per",
        "clientloop.c",
        "Warning: Perm",
    )
    lines = [line.strip("@ ") for line in log.splitlines() if not line.startswith(chatter)]
    return printable(" ".join(lines[-4:])).rstrip(".")


def read_log(path: Path, start: int = 0) -> str:
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        file.seek(start)
        return file.read().decode(errors="replace").replace("\r\n", "\n")
    return ""


def _new_folder() -> Path:
    """A master's socket goes in it, and the path of a socket is limited to 104 bytes."""
    is_too_long = HAS_MASTERS and len(os.fsencode(tempfile.gettempdir())) > 64
    return Path(tempfile.mkdtemp(prefix="ssh-mcp-", dir="/tmp" if is_too_long else None))


class SshSession(Session):
    opens_before_it_runs = False

    def __init__(self, login: Login, through: Session | None) -> None:
        super().__init__(login.target, through)
        self._memory = login.memory
        self.folder = _new_folder()
        self.master_log = self.folder / "log"
        self.line = command_line.for_host(login.target, self.folder, login.forwards_agent)
        self.master: Child | None = None  # if it is ours
        self.has_master = False
        # With no master, each channel's ssh asks again for the same password or passphrase.
        self.answers: dict[str, str] = {}
        if isinstance(through, SshSession):
            self.answers |= through.answers
        self.askpass = Askpass(self.repeat_answer)
        self.seconds_to_open = SECONDS_TO_OPEN
        # By the wall clock, which also runs while this machine sleeps.
        self.heard_at = time.time()
        self.unanswered_since: float | None = None
        self._numbers = itertools.count()
        self._children: weakref.WeakSet[Child] = weakref.WeakSet()

    def use_master(self, socket: str) -> None:
        # Without the proxy command, an ssh that the master turns away would log in by itself.
        path = command_line.literal(socket)
        self.line.set(ControlPath=path, ControlMaster="no", ProxyCommand="false")
        self.has_master = True

    def sent(self) -> None:
        self.unanswered_since = self.unanswered_since or time.time()

    def heard(self) -> None:
        self.heard_at, self.unanswered_since = time.time(), None

    async def repeat_answer(self, prompt: str, is_notice: bool) -> str | None:
        return self.answers.get(prompt)

    def master_answers(self) -> bool:
        """Blocks."""
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            return not subprocess.run(
                self.line.argv("-O", "check"),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=self.line.environment,
                timeout=5,
                creationflags=NO_WINDOW,
            ).returncode
        return False

    def proxy_command(self, host: str, port: int) -> str:
        """What another ssh runs to reach a host through this one."""
        argv = self.line.argv("-W", f"[{host}]:{port}", LogLevel="ERROR")
        return " ".join(map(process.quote, argv))

    async def ping(self) -> float:
        seconds = await in_thread(self._time_a_refusal)
        if self.ended:
            raise self.lost()
        return seconds

    def _time_a_refusal(self) -> float:
        """ssh has no ping, so we ask for a subsystem that no host has."""
        start, said = time.perf_counter(), ""
        with self._spawn(
            self.line.argv("-s", command=["ssh-mcp-ping"], LogLevel="DEBUG1")
        ) as child:
            for line in map(printable, child.stderr or ()):
                said += f"{line}\n"
                if OPENED.search(line):
                    start = time.perf_counter()
        round_trips = 2 if self.has_master else 1  # a master also waits for the channel to close
        seconds = (time.perf_counter() - start) / round_trips
        if self.has_master or not OPENED.search(said):
            self.end_if_lost(said)
        return seconds

    def end(self, reason: str) -> None:
        self.askpass.close()
        super().end(reason)

    def end_if_lost(self, log: str) -> None:
        """Blocks. For an ssh that has ended with no exit status from the host."""
        if self.has_master and self.master_answers():
            return
        if self.has_master:
            log = read_log(self.master_log)
            if "not responding" in log and not ANSWERED.search(log):
                self._memory.starts_slowly = True
            self.end_soon(complaints(log) or "ssh's master has ended")
        elif said := complaints(log):
            self.end_soon(said)

    def _spawn(self, argv: list[str], stdin: int = subprocess.PIPE) -> Child:
        try:
            child = process.spawn(argv, self.line.environment, stdin)
        except OSError as error:
            raise ChannelRefused(f"ssh cannot start: {error.strerror}.") from None
        self._children.add(child)
        return child

    def _start(
        self, *flags: str, command: list[str], stdin: int = subprocess.PIPE
    ) -> tuple[Child, Path]:
        """With a master, returns once the host has opened the channel."""
        log = self.folder / f"log{next(self._numbers)}"
        options = {"LogLevel": "DEBUG2" if self.has_master else "ERROR"}  # which prints no banner
        if not self.has_master and "logverbose" in self.target.options:
            options["LogVerbose"] = LOG_EXIT_STATUS
        child = self._spawn(
            self.line.argv(*flags, "-E", str(log), command=command, **options), stdin
        )
        if not self.has_master:
            return child, log
        started = time.monotonic()
        while True:
            waited = time.monotonic() - started
            has_ended = child.poll() is not None or waited > self.seconds_to_open
            if OPENED.search(said := read_log(log)):
                return child, log
            if has_ended:
                break
            time.sleep(min(0.001 + waited / 20, 0.05))
        with child:
            process.stop(child)
        log.unlink(missing_ok=True)
        if waited > self.seconds_to_open:
            self._got_no_answer()
        self.end_if_lost(said)
        raise ChannelRefused("The host refused a channel.")

    def _got_no_answer(self) -> None:
        """To a request for a channel. A master of our own notices a dead link by itself."""

    def _end_of_master_log(self) -> int:
        with contextlib.suppress(OSError):  # a master that is not ours has no log
            return self.master_log.stat().st_size
        return 0

    def _open_command(self, command: str | None, terminal: bool) -> "_Command":
        words = [] if command is None else [command]
        log_start = self._end_of_master_log()
        if terminal and sys.platform != "win32":
            child, log, stdin = self._start_on_a_terminal(words)
        else:
            child, log = self._start("-tt" if terminal else "-T", command=words)
            stdin = cast(IO[bytes], child.stdin)
        return _Command(self, child, stdin, log, log_start, terminal)

    def _start_on_a_terminal(self, words: list[str]) -> tuple[Child, Path, IO[bytes]]:
        """ssh takes the size and modes of the host's terminal from its own stdin."""
        assert sys.platform != "win32"
        import termios
        import tty

        ours, theirs = os.openpty()
        keyboard = open(ours, "wb", buffering=0)  # noqa: SIM115
        try:
            _, columns, rows = TERMINAL
            termios.tcsetwinsize(theirs, (rows, columns))
            child, log = self._start("-tt", command=words, stdin=theirs)
            tty.setraw(theirs, termios.TCSANOW)
        finally:
            os.close(theirs)
        return child, log, keyboard

    def _open_sftp(self) -> Stream:
        return self._stream(self._start("-T", "-s", command=["sftp"])[0], is_sftp=True)

    def _start_sftp(self, stream: Stream) -> paramiko.SFTPClient:
        return paramiko.SFTPClient(cast(paramiko.Channel, stream))

    def _open_tunnel(self, host: str, port: int, window: int) -> Stream:
        flags = ("-W", f"[{host}]:{port}")
        if not self.has_master:
            return self._tunnel_with_a_login(flags)
        log_start = self._end_of_master_log()
        try:
            child, log = self._start(*flags, command=[])
        except ChannelRefused as refusal:
            raise _tunnel_refusal(read_log(self.master_log, log_start)) or refusal from None
        log.unlink(missing_ok=True)
        return self._stream(child)

    def _tunnel_with_a_login(self, flags: tuple[str, ...]) -> Stream:
        child, said = self._spawn(self.line.argv(*flags, LogLevel="DEBUG2")), ""
        for line in map(printable, child.stderr or ()):
            if TUNNEL_OPENED.search(line):
                return self._stream(child)
            said += f"{line}\n"
        with child:
            process.stop(child)
        if refusal := _tunnel_refusal(said):
            raise refusal
        self.end_if_lost(said)
        raise self.lost()

    def _stream(self, child: Child, is_sftp: bool = False) -> Stream:
        return process.ProcessStream(child)

    def _hang_up(self) -> None:
        for child in filter(None, [*self._children, self.master]):
            process.stop(child)
        if self.master and self.master.stdout:  # the other pipes are closed by their readers
            self.master.stdout.close()
        shutil.rmtree(self.folder, ignore_errors=True)


def _tunnel_refusal(log: str) -> ChannelRefused | None:
    reasons = TUNNEL_REFUSED.findall(log)
    return ChannelRefused(f"The host refused a channel ({reasons[-1]}).") if reasons else None


class _Command:
    def __init__(
        self,
        session: SshSession,
        child: Child,
        stdin: IO[bytes],
        log: Path,
        master_log_start: int,
        terminal: bool,
    ) -> None:
        self.refused = False
        self._session, self._child, self._stdin, self._log = session, child, stdin, log
        self._master_log_start, self._terminal = master_log_start, terminal

    def start(self) -> None:
        """ssh has already asked for it."""

    def read(self, stream: int, size: int) -> bytes:
        pipe = cast(IO[bytes], self._child.stdout if stream == 1 else self._child.stderr)
        if data := pipe.read(size):
            self._session.heard()
        if stream == 2 and self._terminal:
            data = SIGN_OFF.sub(b"", data)
        if not data:
            pipe.close()
        return data

    def write(self, data: bytes) -> None:
        self._session.sent()
        rest = memoryview(data)
        while rest:
            if self._stdin.closed:
                raise BrokenPipeError
            rest = rest[self._stdin.write(rest) :]

    def write_eof(self) -> None:
        if self._stdin is self._child.stdin:  # a terminal has no end of input
            self._stdin.close()

    def wait(self) -> int | None:
        status = self._child.wait()
        said = read_log(self._log)
        self._log.unlink(missing_ok=True)
        if 0 <= status < 255 or (status == 255 and EXITED.search(said)):
            return status
        self.refused = bool(REFUSED.search(said)) or self._was_refused_at_the_master(said)
        if not self.refused and not self._session.ended:
            self._session.end_if_lost(said)
        return None

    def _was_refused_at_the_master(self, said: str) -> bool:
        number = ["none", *re.findall(r"master session id: (\d+)", said)][-1]
        since = read_log(self._session.master_log, self._master_log_start)
        ours = since.partition(f"channel {number}: new")[2].partition(f"channel {number}: free")[0]
        return re.findall(rf"type (\d+) id {number}\b", ours)[-1:] == ["100"]

    def close(self) -> None:
        process.stop(self._child, patience=0.3)
        self._stdin.close()
