"""Watches a job's terminal for the real sudo's questions.

A command that has no terminal gets a hidden one for this, and keeps its pipes. Nobody can type
there, so a question that the password does not answer gets end of input.
"""

import os
from typing import Callable, Optional

from ..job import Job
from ..loop import Loop, read
from ..protocol import SUDO_PROMPT, Failure
from ..spawn import Program, Spawner
from . import sudo_session
from .sight import Sight
from .sudo_password import Password
from .terminal import END_OF_FILE, LONGEST_PROMPT, Terminal

LOOK_EVERY, LOOK_SOON = 0.25, 0.002  # seconds


class SudoPrompts(Spawner):
    def __init__(self, loop: Loop, job: Job, password: str) -> None:
        super().__init__(loop)
        self.may_be_needed = False  # by work that the command left behind, as in `sudo x &`
        self._job = job
        self._is_hidden = not job.terminal
        self._terminal = job.terminal or Terminal(loop)
        self._password = Password(job, self._terminal, password)
        self._terminal.on_question = self._password.deals_with
        self._delay = LOOK_EVERY
        self._timer = loop.timer(self._look, LOOK_EVERY)
        if self._is_hidden:
            loop.on_readable(self._terminal.master, self._receive)

    @property
    def was_accepted(self) -> bool:
        return self._password.is_proven

    def start(
        self,
        program: Program,
        on_start: Callable[[int], object],
        on_exit: Callable[[Optional[int]], object],
        on_failure: Callable[[Failure], object],
    ) -> None:
        program.check_folder()  # the child could not tell us
        incoming, outgoing = os.pipe()

        def receive_status() -> None:
            said = read(incoming)
            if said == b"":  # all that the command left behind has ended too
                self._loop.close(incoming)
                self.may_be_needed = False
            if said is not None:
                on_exit(said[0] if said else None)

        self._loop.on_readable(incoming, receive_status)
        try:
            pid = os.fork()
            if not pid:
                sudo_session.lead(program, self._terminal, outgoing)
        finally:
            os.close(outgoing)
        self._terminal.session, self.may_be_needed = pid, True
        on_start(pid)

    def close(self) -> None:
        self._timer.cancel()
        if self._is_hidden:
            rest = self._terminal.last_line + (read(self._terminal.master) or b"")
            self._job.streams[1].add(self._worth_showing(rest))
            self._loop.ignore(self._terminal.master)
            self._terminal.close()
        self._password.look_for_refusal()

    def _receive(self) -> None:
        """Whole lines go to stderr. The last is kept back, as it may be a prompt that we answer."""
        terminal, data = self._terminal, read(self._terminal.master)
        if data == b"":  # macOS revokes a terminal when its first process ends
            self._loop.ignore(terminal.master)
            self._timer.cancel()
        if not data:
            return
        said = terminal.last_line + data
        end = said.rfind(b"\n") + 1
        end = end if len(said) - end <= LONGEST_PROMPT else len(said)
        terminal.last_line, self._delay = said[end:], LOOK_SOON
        if terminal.last_line:
            self._timer.set(LOOK_SOON)
        self._show(said[:end])

    def _look(self) -> None:
        terminal = self._terminal
        # sudo is often still awake just after it has printed its prompt.
        self._delay = min(self._delay * 2, LOOK_EVERY) if terminal.last_line else LOOK_EVERY
        self._timer.set(self._delay)
        if self._is_hidden:
            sight = terminal.look()
            if sight.takes_keys:
                self._end_input(sight)
            return
        # A wait looks by itself. This is for the time between calls, so it must be cheap.
        modes = terminal.modes()
        if not (modes.echoes or modes.is_raw) or SUDO_PROMPT.encode() in terminal.last_line:
            terminal.look()

    def _end_input(self, sight: Sight) -> None:
        prompt, self._terminal.last_line = self._terminal.last_line, b""
        question = sight.question
        if question and question.is_theirs_alone and "su" not in question.askers.values():
            self._job.status.setdefault("sudo", "asks-more")
        elif SUDO_PROMPT.encode() in prompt and not (question or sight.reader):
            self._job.status.setdefault("sudo", "unseen")
        self._terminal.answer(END_OF_FILE)
        self._show(prompt + b"\n")

    def _show(self, said: bytes) -> None:
        said = self._worth_showing(said)
        if said:
            self._job.add(1, said)

    def _worth_showing(self, said: bytes) -> bytes:
        lines = said.replace(b"\r\n", b"\n").splitlines(keepends=True)
        return b"".join(line for line in lines if not self._password.is_part_of_answering(line))
