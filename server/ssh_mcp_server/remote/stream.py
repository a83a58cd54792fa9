"""Keeps the start and the end of a command's stdout or stderr, in memory."""

import sys
import zlib
from bisect import bisect_left
from typing import Iterator, List, NamedTuple, Tuple

from .memory import BUDGET

KEEP = min(16 << 20, BUDGET // 3)  # bytes at each end
SHORT_ENDS = 32 << 10  # where there is no room for that
# One big buffer would be copied as it grows or shrinks, and leave holes that nothing else fits.
BLOCK = 16 << 10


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
        self._blocks: List[Piece] = []  # the two beside the gap may reach into it
        self._gap_start, self._gap_end = sys.maxsize, 0

    @classmethod
    def of_ends(cls, size: int, newlines: int, checksum: int, head: bytes, tail: bytes) -> "Stream":
        stream = cls()
        stream.size, stream.newlines, stream.checksum = size, newlines, checksum
        tail_at, tail_line = size - len(tail), 1 + newlines - tail.count(b"\n")
        stream._blocks = [Piece(0, 1, head), Piece(tail_at, tail_line, tail)]
        if len(head) < tail_at:
            stream._gap_start, stream._gap_end = len(head), tail_at
        return stream

    @property
    def held(self) -> int:
        start, end = self.gap()
        return self.size - (end - start)

    @property
    def opening(self) -> bytes:
        """Enough to tell what kind of data it is."""
        return self.joined(0, min(4096, self._gap_start))

    def gap(self, keep: int = sys.maxsize) -> Tuple[int, int]:
        """What is lost, or would be with only that much of each end. It may be empty."""
        start = min(self._gap_start, keep, self.size)
        return start, max(self._gap_end, self.size - keep, start)

    def add(self, data: bytes) -> None:
        for at in range(0, len(data), BLOCK):
            try:
                self._append(data[at : at + BLOCK])
            except MemoryError:  # this leaves a gap, which whoever reads it sees by the offsets
                self.shrink(SHORT_ENDS)
                self._append(data[at : at + BLOCK])
        self.shrink(self.keep)

    def shrink(self, keep: int) -> None:
        """From now on, keeps only this much of each end."""
        self.keep = keep
        start, end = self.gap(keep)
        if start < end:
            self._gap_start, self._gap_end = start, end
            del self._blocks[self._index(start - 1) + 1 : self._index(end)]

    def read(self, start: int, end: int) -> List[Piece]:
        """What is still held of that range."""
        gap_start, gap_end = self.gap()
        ranges = (start, min(end, gap_start)), (max(start, gap_end), min(end, self.size))
        return [self._piece(start, end) for start, end in ranges if start < end]

    def joined(self, start: int, end: int) -> bytes:
        """The same, for a reader that need not know of a gap in it."""
        return b"".join(piece.data for piece in self.read(start, end))

    def ends(self, start: int, most: int) -> List[Piece]:
        """The first and the last `most` bytes of what follows `start`."""
        middle = start + most
        return self.read(start, middle) + self.read(max(middle, self.size - most), self.size)

    def parts(self, start: int, end: int) -> Iterator[bytes]:
        """A range that lies outside the gap, without a copy of it all."""
        for at, _, data in self._blocks[self._index(start) : self._index(end - 1) + 1]:
            yield data[max(start - at, 0) : end - at]

    def _piece(self, start: int, end: int) -> Piece:
        at, line, data = self._blocks[self._index(start)]
        line += data.count(b"\n", 0, start - at)
        return Piece(start, line, b"".join(self.parts(start, end)))

    def _index(self, offset: int) -> int:
        """Of the last block that starts at or before it."""
        return bisect_left(self._blocks, (offset + 1,)) - 1

    def _append(self, data: bytes) -> None:
        if self._blocks and len(self._blocks[-1].data) + len(data) <= BLOCK:
            at, line, earlier = self._blocks[-1]
            self._blocks[-1] = Piece(at, line, earlier + data)
        else:
            self._blocks.append(Piece(self.size, 1 + self.newlines, data))
        self.size += len(data)
        self.newlines += data.count(b"\n")
        self.checksum = zlib.crc32(data, self.checksum)
