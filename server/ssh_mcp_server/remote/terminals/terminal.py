"""A job's terminal: what is typed into it, and when."""

import contextlib
import os
import re
import signal
import time
from collections import deque
from typing import Callable, Deque, List, Optional

from .. import processes
from ..cursor import Cursor
from ..loop import Loop, Writer
from ..programs import ASKERS, NAMES_SUDO, may_be_shell
from ..protocol import Message
from .device import Device
from .sight import WORKING, Question, Sight, look

LONGEST_LINE = 4095 if processes.HAS_PROC else 1023
LONGEST_PROMPT = 512  # bytes
ENDS_A_LINE = re.compile(rb"[\r\n\x03\x04\x15]")  # or erases it
LINE_END = re.compile(rb"\r\n?|\n|\Z")
INTERRUPT, END_OF_FILE, SUSPEND = b"\x03", b"\x04", b"\x1a"
IS_HELD = "Some input is held until a program waits for it: wait, or type more"
WOULD_CUT = "The input was not typed: the terminal would cut one of its lines. Type shorter ones"
CANNOT_SUSPEND = (
    "Ctrl-Z does nothing to a terminal's own command. It suspends what is started from bash in a"
    " terminal"
)


class Terminal(Device):
    def __init__(self, loop: Loop) -> None:
        super().__init__()
        self.session = 0
        self.reader = ""  # the name of the program that was last seen to wait for input
        self.typed_ahead = b""  # held until the program waits, or it might discard it
        self.last_line = b""  # of what was printed, if it is unfinished
        self.last_typed = time.monotonic()
        self.keys: Deque[str] = deque(maxlen=64)  # of the requests that have typed
        # Gets each question of sudo's first, and says whether it has dealt with it.
        self.on_question: Optional[Callable[[Question], bool]] = None
        self._question: Optional[Question] = None
        self._follows_sudo = False  # that is why input is held
        self._half_typed = b""  # the line that the kernel has yet to pass on
        self._remarks: List[str] = []
        self._cursor = Cursor()
        self._keyboard = Writer(loop, os.dup(self.master))

    def type(self, data: bytes) -> None:
        """After what is still held, unless Ctrl-C calls that off."""
        data = data if INTERRUPT in data else self.typed_ahead + data
        end = self._end_of_safe_part(data)
        if self.would_cut(data[:end]):  # for held input, only now do we know who reads it
            data, end, self._remarks = b"", 0, [WOULD_CUT]
        self.typed_ahead, self._follows_sudo = data[end:], end < len(data)
        if SUSPEND in data[:end] and self._ignores_suspend():
            self._remarks = [CANNOT_SUSPEND]
        self.answer(data[:end])

    def answer(self, data: bytes) -> None:
        """Ahead of what is held."""
        self.last_typed, self._half_typed = time.monotonic(), self._lines_with(data)[-1]
        self._keyboard.write(data)

    def takes_held_input(self, waiting: str, is_at_prompt: bool) -> bool:
        """A quiet sudo command may be at work. It is reading if it shows a prompt, or if the
        input ends with a key that no shell command has."""
        is_at_prompt = is_at_prompt and not self.last_line.endswith(b"^C")
        if self._follows_sudo and waiting == "quiet" and not is_at_prompt:
            return END_OF_FILE in self.typed_ahead or INTERRUPT in self.typed_ahead
        return bool(self.typed_ahead)

    @property
    def hides_input(self) -> bool:
        return self.modes().hides_line

    def would_cut(self, data: bytes) -> bool:
        return max(map(len, self._lines_with(data))) > LONGEST_LINE

    def printed(self, data: bytes) -> None:
        recent = self.last_line + data[-LONGEST_PROMPT:]
        self.last_line = recent.rpartition(b"\n")[2][-LONGEST_PROMPT:]
        answer = self._cursor.answer(data)
        if answer and not self._keyboard.pending:  # else nothing reads, and answers would pile up
            self._keyboard.write(answer)

    def look(self) -> Sight:
        """A question that `on_question` deals with counts as work."""
        if self._keyboard.pending or self.has_unread_input():
            return WORKING
        prompt = self.last_line.decode(errors="replace").replace("\r", "")
        sight = look(self, prompt, time.monotonic() - self.last_typed)
        if sight.question and self.on_question and self.on_question(sight.question):
            return WORKING
        if sight.waiting:
            self.reader, self._question = sight.reader, sight.question
        return sight

    def waiting(self) -> Optional[str]:
        return self.look().waiting

    def report(self, waiting: Optional[str]) -> Message:
        """Its part of a wait's answer. `waiting` is from the latest look."""
        remarks, self._remarks = self._remarks + ([IS_HELD] if self.typed_ahead else []), []
        report: Message = {"remarks": remarks} if remarks else {}
        if waiting:
            report.update(waiting=waiting, reader=self.reader, echoes=self.modes().echoes)
        question = self._question
        if waiting and question and question.is_theirs_alone:
            report.update(asker=min(question.askers.values()), prompt=question.prompt)
        return report

    def hang_up(self) -> None:
        if self.session:
            with contextlib.suppress(OSError):
                os.killpg(self.session, signal.SIGHUP)

    def close(self) -> None:
        self.on_question = None
        self._keyboard.close()
        super().close()

    def _lines_with(self, data: bytes) -> List[bytes]:
        """As the kernel would collect them. It does not if the program edits lines itself."""
        return ENDS_A_LINE.split(self._half_typed + data) if self.modes().is_by_line else [b""]

    def _end_of_safe_part(self, data: bytes) -> int:
        """Input that waits behind a sudo command is taken for the password, or is swallowed by
        sudo's own terminal."""
        if INTERRUPT in data[:-1] and self._has_sudo_in_front():
            return data.rindex(INTERRUPT) + 1
        # From the word `sudo` on, a shell gets one line at a time.
        sudo = NAMES_SUDO.search(data)
        if (sudo or self._follows_sudo) and self.waiting() != "quiet" and may_be_shell(self.reader):
            start = sudo.start() if sudo and not self._follows_sudo else 0
            return next(LINE_END.finditer(data, start)).end()
        return len(data)

    def _has_sudo_in_front(self) -> bool:
        group = self.front_group()
        return any(row.group == group and row.name in ASKERS for row in processes.table())

    def _ignores_suspend(self) -> bool:
        """The kernel does not suspend a session's first group, as no shell could resume it."""
        group = self.front_group()
        is_first = any(row.group == row.session == group for row in processes.table())
        return is_first and self.modes().sends_signals
