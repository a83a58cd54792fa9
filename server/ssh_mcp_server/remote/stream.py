"""Keeps the start and the end of a command's stdout or stderr, in memory."""

import zlib
from typing import List, NamedTuple, Tuple

from .memory import BUDGET

KEEP = min(16 << 20, BUDGET // 3)  # bytes at each end
SHORT_ENDS = 32 << 10  # where there is no room for that


class Piece(NamedTuple):
    offset: int
    line: int  # the number of the line that it starts in
    data: bytes


class Stream:
    def __init__(self) -> None:
        self.size = 0
        self.newlines = 0
        self.checksum = 0  # of all of it, so that hosts can be compared beyond what is shown
        self.keep = KEEP
        self.head = bytearray()
        self.tail = bytearray()

    @property
    def held(self) -> int:
        return len(self.head) + len(self.tail)

    def add(self, data: bytes) -> None:
        room = self.keep - len(self.head) if len(self.head) == self.size else 0
        try:
            self.head += data[:room]
            self.tail += data[room:]
        except MemoryError:  # this leaves a gap, which whoever reads it sees by the offsets
            self.keep = SHORT_ENDS
            self.tail.clear()
            del self.head[min(self.size, self.keep) :]
            self.tail += data
        del self.tail[: -self.keep]
        self.size += len(data)
        self.newlines += data.count(b"\n")
        self.checksum = zlib.crc32(data, self.checksum)

    def cut(self, keep: int) -> Tuple[bytearray, bytearray]:
        """The head and the tail, with at most that much of each."""
        head, tail = self.head, self.tail
        if max(len(head), len(tail)) <= keep:
            return head, tail
        if self.held == self.size and len(tail) < keep:
            return head[:keep], head[max(keep, self.size - keep) :] + tail
        return head[:keep], tail[-keep:]

    def shrink(self, keep: int) -> None:
        """From now on, keeps only this much of each end."""
        self.head, self.tail = self.cut(keep)
        self.keep = keep

    def read(self, start: int, end: int) -> List[Piece]:
        """What is still held of that range."""
        pieces = []
        if start < min(end, len(self.head)):
            line = 1 + self.head.count(b"\n", 0, start)
            pieces.append(Piece(start, line, bytes(self.head[start:end])))
        tail_at = self.size - len(self.tail)
        start = max(start, tail_at)
        if start < min(end, self.size):
            line = 1 + self.newlines - self.tail.count(b"\n", start - tail_at)
            pieces.append(Piece(start, line, bytes(self.tail[start - tail_at : end - tail_at])))
        return pieces

    def ends(self, start: int, most: int) -> List[Piece]:
        """The first and the last `most` bytes of what follows `start`."""
        middle = start + most
        return self.read(start, middle) + self.read(max(middle, self.size - most), self.size)
