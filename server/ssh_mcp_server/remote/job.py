"""One command, from its start to its end.

running --> ended          it has exited or was killed, and its output has ended
running --> lingering      it has exited, but what it left behind may still print
lingering --> ended
"""

import os
import time
from typing import TYPE_CHECKING, Callable, List, Optional

from . import boot, processes
from .loop import Loop
from .pipes import Pipes
from .protocol import Failure, Message
from .record import Record
from .spawn import Program, Spawner

if TYPE_CHECKING:
    from .terminals.sudo import SudoPrompts
    from .terminals.terminal import Terminal
    from .tracked.recorder import Recorder

LOOK_EVERY, BUSY_LEFTOVERS = 0.1, 3
TERMINAL_IDLE = 3600


class Watched(Record):
    """A job that this supervisor can kill, and does at its deadline."""

    def __init__(self, loop: Loop, job_id: str, title: str, status: Message) -> None:
        super().__init__(job_id, title, status)
        self._loop = loop
        self._timeout = loop.timer(lambda: self.kill("timeout"))
        self._deadline_keys: List[str] = []

    def kill(self, why: str) -> None:
        raise NotImplementedError

    def set_deadline(self, seconds: float, key: str = "") -> None:
        """Once for each key, since a request may come again after a lost link."""
        if not self.is_over and key not in self._deadline_keys:
            self._deadline_keys.append(key)
            self.deadline = boot.uptime() + seconds
            self._timeout.set(seconds)

    def _drop_deadline(self) -> None:
        self.deadline = None
        self._timeout.cancel()

    def _tell_watchers(self) -> None:
        for watcher in self.watchers[::-1]:
            watcher()


class Job(Watched):
    def __init__(
        self,
        loop: Loop,
        request: Message,
        encoding: str,
        explain_end: Callable[[Record], object] = lambda job: None,
    ) -> None:
        status: Message = {key: request[key] for key in ("owner", "folder") if key in request}
        status.update(state="running", encoding=encoding)
        if request.get("terminal"):
            status.update(terminal=True, unfinished=request.get("unfinished", ""))
        super().__init__(loop, request["job"], request.get("title", ""), status)
        self.pipes = Pipes(loop, self, request, self.add, self._end_if_over)
        self.spawner: Optional[Spawner] = None
        self.terminal: Optional[Terminal] = None
        self.sudo: Optional[SudoPrompts] = None
        self.recorder: Optional[Recorder] = None  # of what it changes in tracked folders
        self.last_output = time.monotonic()
        self._password: Optional[str] = request.get("password")
        self._as_root = bool(request.get("as_root"))
        self._is_revert = bool(request.get("is_revert"))
        self._session: Optional[int] = None
        self._idle = loop.timer(lambda: self.kill("idle"))
        self._explain_end = explain_end
        if request.get("timeout") is not None and not request.get("track"):  # see Recorder.begin
            self.set_deadline(request["timeout"])

    @property
    def has_started(self) -> bool:
        return self._session is not None and self.pipes.has_reached_command

    @property
    def _has_exited(self) -> bool:
        return "exit" in self.status

    @property
    def _is_killed(self) -> bool:
        return "killed_by" in self.status

    def start(self, spawner: Spawner, program: Program, stdin: bytes, answers_sudo: bool) -> None:
        if self.is_over or self._is_killed:  # it was stopped first
            return
        self.spawner = spawner
        theirs: List[int] = []
        try:
            if program.terminal:
                self._open_terminal(stdin, theirs)
            else:
                self.pipes.make(stdin, theirs)
            if answers_sudo and self._password:
                from .terminals.sudo import SudoPrompts

                self.sudo = SudoPrompts(self._loop, self, self._password)
                spawner = spawner if self.terminal else self.sudo
            program = program._replace(descriptors=theirs)
            spawner.start(program, self._started, self._exited, self.fail)
        except Failure as failure:
            self.fail(failure)
        except OSError as error:
            self.fail(Failure("cannot-start", str(error)))
        finally:
            for descriptor in theirs:
                os.close(descriptor)

    def kill(self, why: str) -> None:
        from .kill import Killing

        if self.is_over or self._is_killed:
            return
        self.status["killed_by"] = why
        if not self.spawner:
            self._end()
            return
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

    def _open_terminal(self, typed: bytes, theirs: List[int]) -> None:
        from .terminals.terminal import Terminal

        self.terminal = Terminal(self._loop)
        self.terminal.typed_ahead = typed
        theirs.extend(os.dup(self.terminal.slave) for _ in range(3))
        self.pipes.read_from(os.dup(self.terminal.master), 0)
        self.keep_awake()

    def _started(self, session: int) -> None:
        self._session = session
        if self.terminal:
            self.terminal.session = session
        self._tell_watchers()

    def fail(self, failure: Failure) -> None:
        if self._is_revert:  # no call is waiting to be told, so it ends as in a shell
            self.status["exit"] = 127
            self.add(1, os.fsencode(f"It did not start: {failure.reason} {failure.detail}\n"))
        else:
            self.failure = failure
        self._end()

    def _exited(self, exit_code: Optional[int]) -> None:
        """A spawner may call this again when it has finished with the command."""
        if self.is_over:
            return
        is_first = not self._has_exited
        if is_first:
            self.status["exit"] = exit_code
            self._drop_deadline()
        self.pipes.drain()
        self._end_if_over()
        if is_first and not self.is_over:
            leftovers = Leftovers(self._session)
            delay = 0 if self.terminal else LOOK_EVERY
            self._loop.timer(lambda: self._look_at(leftovers), delay)

    def _end_if_over(self) -> None:
        if not self._has_exited or self.pipes.are_open:
            return
        if self._is_killed or (self.sudo and self.sudo.may_be_needed):
            self.status["output_ended"] = True
            self._tell_watchers()
        else:
            self._end()

    def _look_at(self, leftovers: "Leftovers") -> None:
        if self.is_over or self._is_killed:
            return
        if self.terminal:
            self._end()
        elif self.pipes.are_held_up or leftovers.may_finish():
            self._loop.timer(lambda: self._look_at(leftovers), LOOK_EVERY)
        else:
            self._once_recorded(self._linger)

    def _linger(self) -> None:
        if not self.is_over:
            self.status["state"] = "lingering"
            self._explain_end(self)
            self._tell_watchers()

    def _once_recorded(self, step: Callable[[], None]) -> None:
        """So that whoever learns of its end also learns what it changed."""
        if self.recorder:
            self.recorder.end(step)
        else:
            step()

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
        self._once_recorded(self._close)

    def _close(self) -> None:
        if self.is_over:
            return
        for part in (self.pipes, self.sudo, self.terminal):
            if part:
                part.close()
        self._drop_deadline()
        self._idle.cancel()
        self._password = self.sudo = self.terminal = self.recorder = None
        is_explained = self.status["state"] == "lingering"
        self.status["state"] = "ended"
        if not is_explained:
            self._explain_end(self)
        self._tell_watchers()


class Leftovers:
    """What a command leaves behind, as `tee` in `> >(tee log)`, gets time to finish."""

    def __init__(self, session: Optional[int]) -> None:
        self._session = session
        self._until = time.monotonic() + BUSY_LEFTOVERS
        self._slept = False

    def may_finish(self) -> bool:
        """Until two looks in a row find it asleep, or it has worked for a few seconds."""
        slept_before = self._slept
        rows = processes.table()
        self._slept = not any(row.session == self._session and row.is_busy for row in rows)
        return not (slept_before and self._slept) and time.monotonic() < self._until
