"""One command: its output and its state, while it runs and after."""

import os
import re
import time
from typing import TYPE_CHECKING, Dict, List, Optional

from . import boot
from .loop import Loop, Writer, read
from .protocol import Failure, Message
from .record import Record as Record
from .spawn import Program, Spawner

if TYPE_CHECKING:
    from .sudo import SudoPrompts
    from .terminal import Terminal

# What a command leaves behind, as `tee` in `> >(tee log)`, gets time to finish: until two looks
# in a row find it asleep, or for this many seconds while it computes or waits for a disk.
LOOK_EVERY, BUSY_LEFTOVERS = 0.1, 3
UNSENT = 8 << 20  # bytes at which a command whose output must all arrive is held up
TERMINAL_IDLE = 3600


class Job(Record):
    def __init__(self, loop: Loop, request: Message, encoding: str) -> None:
        status: Message = {key: request[key] for key in ("owner", "folder") if key in request}
        status.update(state="running", encoding=encoding)
        super().__init__(request["job"], request.get("title", ""), status)
        if request.get("terminal"):
            self.status.update(terminal=True, unfinished=request.get("unfinished", ""))
        self.is_listed = False  # the model has its id, so it is stored when it ends
        self.expires: Optional[float] = None  # set once its result has been delivered
        self.terminal: Optional[Terminal] = None
        self.sudo: Optional[SudoPrompts] = None
        self.last_output = time.monotonic()
        self.sent = [0, 0] if request.get("whole") else None  # how much the client has
        self._loop = loop
        self.spawner: Optional[Spawner] = None
        self._password: Optional[str] = request.get("password")
        self._as_root = bool(request.get("as_root"))
        self._sentinel: Optional[bytes] = request.get("sentinel", "").encode() or None
        self._undecided = [b"", b""]
        self._pipes: Dict[int, int] = {}  # the stream that each descriptor feeds
        self._stdin: Optional[Writer] = None
        self._session: Optional[int] = None
        self._has_exited = self._is_killing = False
        self._timeout = loop.timer(lambda: self.kill("timeout"))
        self._deadline_keys: List[str] = []
        if request.get("timeout") is not None:
            self.set_deadline(request["timeout"], "")
        self._idle = loop.timer(lambda: self.kill("idle"))
        self._leftovers = loop.timer(self._look_at_leftovers)
        self._leftovers_until, self._leftovers_slept = 0.0, False

    @property
    def has_started(self) -> bool:
        """Under a wrapper, that is when the sentinel comes."""
        is_reached = not self._sentinel and self.status.get("reached", "command") == "command"
        return self._session is not None and is_reached

    def start(self, spawner: Spawner, program: Program, stdin: bytes, answers_sudo: bool) -> None:
        if self.is_over:  # it was stopped first
            return
        self.spawner = spawner
        theirs: List[int] = []
        try:
            if program.terminal:
                self._open_terminal(theirs, stdin)
            else:
                self._open_pipes(theirs, stdin)
            if answers_sudo and self._password:
                from .sudo import SudoPrompts

                self.sudo = SudoPrompts(self._loop, self, self._password)
                spawner = spawner if self.terminal else self.sudo
            program = program._replace(descriptors=theirs)
            spawner.start(program, self._started, self._exited, self._failed)
        except Failure as failure:
            self._failed(failure)
        except OSError as error:
            self._failed(Failure("cannot-start", str(error)))
        finally:
            for descriptor in theirs:
                os.close(descriptor)

    def kill(self, why: str) -> None:
        from .kill import Killing

        if self.is_over or self._is_killing:
            return
        self.status["killed_by"] = why
        if not self.spawner:
            self._end()
            return
        self._is_killing = True
        # Once its first process has gone, the number may have passed to another.
        is_reused = self._has_exited and os.path.exists(f"/proc/{self._session}")
        # Only a password that sudo has taken, since a wrong one counts towards a lock-out.
        is_root = self._as_root and self.status.get("reached") == "command"
        is_proven = is_root or (self.sudo and self.sudo.was_accepted)
        password = self._password if is_proven else None
        session = None if is_reused else self._session
        Killing(self._loop, self.id, session, password, self._killed)
        if self.terminal:
            self.terminal.hang_up()  # an interactive shell ignores TERM

    def set_deadline(self, seconds: float, key: str) -> None:
        """Once for each key, since a request may come again after a lost link."""
        if not self.is_over and key not in self._deadline_keys:
            self._deadline_keys.append(key)
            self.deadline = boot.uptime() + seconds
            self._timeout.set(seconds)

    def acknowledge(self, offsets: Optional[List[int]]) -> None:
        """The client has this much. None: it has gone, so nothing need be held up for it."""
        self.sent = offsets if self.sent else None
        for descriptor in self._pipes:
            self._listen(descriptor)

    def keep_awake(self) -> None:
        if self.terminal and not self.is_over:
            self._idle.set(TERMINAL_IDLE)

    def add(self, index: int, data: bytes) -> None:
        self.streams[index].add(data)
        self.latest = index if data else self.latest
        if self.terminal:
            self.terminal.printed(data)
        self.last_output = time.monotonic()
        self.keep_awake()
        self._tell_watchers()

    def drain(self) -> None:
        for descriptor in list(self._pipes):
            self._receive(descriptor)

    def _open_pipes(self, theirs: List[int], stdin: bytes) -> None:
        if stdin:
            reading, writing = os.pipe()
            self._stdin = writer = Writer(self._loop, writing, lambda: writer.close())
            writer.write(stdin)
            if not writer.pending:
                writer.close()
        theirs.append(reading if stdin else os.open(os.devnull, os.O_RDONLY))
        for index in (0, 1):
            reading, writing = os.pipe()
            theirs.append(writing)
            self._pipes[reading] = index
            self._listen(reading)

    def _open_terminal(self, theirs: List[int], typed: bytes) -> None:
        from .terminal import Terminal

        self.terminal = Terminal(self._loop)
        self.terminal.typed_ahead = typed
        theirs.extend(os.dup(self.terminal.slave) for _ in range(3))
        reading = os.dup(self.terminal.master)
        self._pipes[reading] = 0
        self._listen(reading)
        self.keep_awake()

    def _listen(self, descriptor: int) -> None:
        self._loop.on_readable(descriptor, lambda: self._receive(descriptor))

    def _is_held_up(self, index: int) -> bool:
        return self.sent is not None and self.streams[index].size - self.sent[index] > UNSENT

    def _receive(self, descriptor: int) -> None:
        if descriptor not in self._pipes:
            return
        index, data = self._pipes[descriptor], read(descriptor)
        if data:
            self.add(index, self._without_sentinel(index, data))
            if self._is_held_up(index):
                self._loop.ignore(descriptor)
        elif data == b"":
            del self._pipes[descriptor]
            self._loop.close(descriptor)
            self._end_if_over()

    def _without_sentinel(self, index: int, data: bytes) -> bytes:
        """A wrapper's shell prints one line to say whether it has reached the command."""
        data, self._undecided[index] = self._undecided[index] + data, b""
        if not self._sentinel:
            return data
        found = re.search(b"\x1e" + self._sentinel + rb" ([a-z-]+)\r*\n", data)
        if found:
            self.status["reached"], self._sentinel = found[1].decode(), None
            return data[: found.start()] + data[found.end() :]
        cut = data.rfind(b"\x1e", -40)
        if cut >= 0:
            data, self._undecided[index] = data[:cut], data[cut:]
        return data

    def _started(self, session: int) -> None:
        self._session = session
        if self.terminal:
            self.terminal.session = session
        self._tell_watchers()

    def _failed(self, failure: Failure) -> None:
        self.failure = failure
        self._end()

    def _exited(self, exit_code: Optional[int]) -> None:
        """A spawner may call this again when it has finished with the command."""
        if self.is_over:
            return
        if not self._has_exited:
            self._has_exited, self.status["exit"] = True, exit_code
            self._timeout.cancel()
            self.deadline = None
            self._leftovers.set(0 if self.terminal else LOOK_EVERY)
            self._leftovers_until = time.monotonic() + BUSY_LEFTOVERS
        self.drain()
        self._end_if_over()

    def _end_if_over(self) -> None:
        is_needed = self._pipes or self._is_killing or (self.sudo and self.sudo.may_be_needed)
        if self._has_exited and not is_needed:
            self._end()
        elif self._has_exited and not self._pipes:
            self.status["output_ended"] = True
            self._tell_watchers()

    def _look_at_leftovers(self) -> None:
        if self._is_killing or any(map(self._is_held_up, self._pipes.values())):
            self._leftovers.set(LOOK_EVERY)
        elif self.terminal:
            self._end()
        elif self._leftovers_may_finish():
            self._leftovers.set(LOOK_EVERY)
        else:
            self.status["state"] = "lingering"
            self._tell_watchers()

    def _leftovers_may_finish(self) -> bool:
        from .processes import table

        slept_before = self._leftovers_slept
        self._leftovers_slept = not any(
            row.session == self._session and row.is_busy for row in table()
        )
        is_idle = slept_before and self._leftovers_slept
        return not is_idle and time.monotonic() < self._leftovers_until

    def _killed(self, survivors: List[int]) -> None:
        if survivors:
            self.status["survivors"] = survivors
        if self._has_exited and not survivors:
            self._end()
        else:
            self._loop.timer(self._give_up_killing, 0.1)

    def _give_up_killing(self) -> None:
        if self.spawner and (not self._has_exited or "survivors" in self.status):
            self.spawner.kill_all()
        self._end()

    def _end(self) -> None:
        if self.is_over:
            return
        for descriptor, index in self._pipes.items():
            # A terminal gives 4 kB a read. A leftover process could go on for ever.
            for _ in range(64):
                data = read(descriptor)
                if not data:
                    break
                self.streams[index].add(self._without_sentinel(index, data))
            self._loop.close(descriptor)
        self._pipes.clear()
        for stream, rest in zip(self.streams, self._undecided):
            stream.add(rest)
        for part in (self._stdin, self.sudo, self.terminal):
            if part:
                part.close()
        for timer in (self._timeout, self._idle, self._leftovers):
            timer.cancel()
        self._password = self.sudo = self.terminal = None
        self.status["state"] = "ended"
        self._tell_watchers()

    def _tell_watchers(self) -> None:
        for watcher in self.watchers[::-1]:
            watcher()
