"""A command's stdin, and the descriptors on which its output comes."""

import os
from typing import Callable, Dict, List, Optional

from .loop import Loop, Writer, read
from .marks import MarkReader
from .memory import BUDGET
from .protocol import Message
from .record import Record

UNSENT = min(8 << 20, BUDGET // 16)  # bytes at which output that must all arrive is held up


class Pipes:
    def __init__(
        self,
        loop: Loop,
        job: Record,
        request: Message,
        on_output: Callable[[int, bytes], object],
        on_close: Callable[[], object],
    ) -> None:
        self.sent = [0, 0] if request.get("whole") else None  # how much the client has
        self._loop, self._job, self._on_output, self._on_close = loop, job, on_output, on_close
        sentinel = request.get("sentinel")
        self._marks = [MarkReader(sentinel) for _ in job.streams] if sentinel else []
        # Before the command is reached, stdout holds only what sudo and PAM have to say.
        self._is_under_sudo = bool(request.get("as_root")) and not request.get("terminal")
        self._open: Dict[int, int] = {}  # the stream that each descriptor feeds
        self._stdin: Optional[Writer] = None

    @property
    def are_open(self) -> bool:
        return bool(self._open)

    @property
    def are_held_up(self) -> bool:
        return any(map(self._is_held_up, self._open.values()))

    @property
    def has_reached_command(self) -> bool:
        """A wrapper's shell prints a mark to say so."""
        return not self._marks or self._job.status.get("reached") == "command"

    def make(self, stdin: bytes, theirs: List[int]) -> None:
        """Adds the command's ends to `theirs`, which the caller closes even if this fails."""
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
            self.read_from(reading, index)

    def read_from(self, descriptor: int, index: int) -> None:
        self._open[descriptor] = index
        self._loop.on_readable(descriptor, lambda: self._receive(descriptor))

    def acknowledge(self, offsets: Optional[List[int]]) -> None:
        """The client has this much. None: it has gone, so nothing need be held up for it."""
        self.sent = offsets if self.sent else None
        for descriptor, index in self._open.items():
            self.read_from(descriptor, index)

    def drain(self) -> None:
        for descriptor in list(self._open):
            self._receive(descriptor)

    def close(self) -> None:
        """What is still in them goes straight to the job's streams."""
        while self._open:
            descriptor, index = self._open.popitem()
            # A terminal gives 4 kB a read. A leftover process could go on for ever.
            for _ in range(64):
                data = read(descriptor)
                if not data:
                    break
                self._job.streams[index].add(self._without_marks(index, data))
            self._loop.close(descriptor)
        for stream, marks in zip(self._job.streams, self._marks):
            stream.add(marks.flush())
        if self._stdin:
            self._stdin.close()

    def _is_held_up(self, index: int) -> bool:
        return self.sent is not None and self._job.streams[index].size - self.sent[index] > UNSENT

    def _receive(self, descriptor: int) -> None:
        if descriptor not in self._open:
            return
        index, data = self._open[descriptor], read(descriptor)
        if data:
            self._on_output(index, self._without_marks(index, data))
            if self._is_held_up(index):
                self._loop.ignore(descriptor)
        elif data == b"":
            del self._open[descriptor]
            self._loop.close(descriptor)
            self._on_close()

    def _without_marks(self, index: int, data: bytes) -> bytes:
        if not self._marks:
            return data
        printed = b""
        for piece in self._marks[index].feed(data):
            if not isinstance(piece, bytes):
                self._job.status.setdefault("reached", piece.word)
            elif index == 0 and self._is_under_sudo and not self.has_reached_command:
                self._job.streams[1].add(piece)
            else:
                printed += piece
        return printed
