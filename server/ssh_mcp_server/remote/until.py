"""Watches a job's new output for a pattern."""

import codecs
import re
import signal
from typing import List, Optional

from .protocol import Message
from .record import Record
from .text import searchable, without_echo

WINDOW = 8192  # characters of older output in which a match may start
SECONDS_A_LOOK = 0.1  # of processor time


class TooSlow(Exception):
    pass


def _interrupt(*_: object) -> None:
    raise TooSlow


class Until:
    def __init__(self, request: Message, job: Record, echo: List[str]) -> None:
        self._pattern = re.compile(request["until"], re.M)
        self._job = job
        self._offsets = list(request.get("offsets", [0, 0]))
        decoder = codecs.getincrementaldecoder(job.status["encoding"])
        self._decoders = [decoder("replace"), decoder("replace")]
        self._windows = ["", ""]
        self._echo = echo
        self._outcome: Optional[str] = None

    def outcome(self) -> Optional[str]:
        """`matched`, `too-slow` for a runaway pattern, or None so far."""
        for index, stream in enumerate(self._job.streams):
            while not self._outcome and self._offsets[index] < stream.size:
                start = self._offsets[index]
                self._offsets[index] = end = min(start + (1 << 18), stream.size)
                data = stream.joined(start, end)
                self._look(index, self._decoders[index].decode(data))
        return self._outcome

    def _look(self, index: int, new: str) -> None:
        text = self._windows[index] = self._windows[index][-WINDOW:] + new
        text = without_echo(searchable(text), self._echo)
        signal.signal(signal.SIGVTALRM, _interrupt)
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS_A_LOOK)
            found = self._pattern.search(text)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        except TooSlow:
            self._outcome = "too-slow"
        else:
            self._outcome = "matched" if found else None
