"""A stream as numbered lines, and the passages in which some of them travel to the client."""

from typing import TYPE_CHECKING, Callable, Iterable, List, NamedTuple, Tuple

from .protocol import Message
from .text import encoding_of

if TYPE_CHECKING:  # the client uses this file too, and may run on Windows
    from .stream import Stream


class Row(NamedTuple):
    """A line, or the part of a long one that is to be shown."""

    number: int
    start: int
    end: int
    copies: int  # the lines that it stands for; 0 if it is only shown beside another


class Lines:
    """The two ends of a stream may have lost lines between them."""

    def __init__(self, head: str, first: int = 1, tail: str = "", tail_line: int = 0) -> None:
        self.text = f"{head}\n{tail}" if tail else head
        self.lost = (first + head.count("\n"), tail_line) if tail else None
        self._first, self._head_end = first, len(head)
        self._counted = self._newlines = 0

    @classmethod
    def of(cls, stream: "Stream", encoding: str, step: Callable[[str], str] = str) -> "Lines":
        """`step` changes the text, but not its newlines."""
        encoding = encoding_of(stream.opening, encoding)
        if stream.held == stream.size:
            return cls(step(stream.joined(0, stream.size).decode(encoding, "replace")))
        head, tail = stream.read(0, stream.size)
        # UTF-16 must start at an even offset.
        rest = tail.data[tail.offset % 2 :] if encoding.startswith("utf-16") else tail.data
        start, end = (step(data.decode(encoding, "replace")) for data in (head.data, rest))
        return cls(start, 1, end, tail.line)

    @property
    def count(self) -> int:
        return self.number_at(len(self.text)) - (not self.text or self.text.endswith("\n"))

    def number_at(self, offset: int) -> int:
        """It is quick near the last offset that was asked for."""
        text, counted, self._counted = self.text, self._counted, offset
        self._newlines += text.count("\n", counted, offset) - text.count("\n", offset, counted)
        jump = self.lost[1] - self.lost[0] - 1 if self.lost and offset > self._head_end else 0
        return self._first + self._newlines + jump

    def runs(self, first: int, context: int) -> List[Tuple[int, int]]:
        """Where the unbroken text from line `first` on starts and ends. What follows lost lines
        cannot be masked, so it serves only as `context`."""
        runs = [(self._skip(0, first - self._first), self._head_end)]
        if self.lost:
            start, end = self._head_end + 1, len(self.text)
            after_context = start + min(context, (end - start) * 3 // 4)
            runs.append((max(self._skip(start, first - self.lost[1]), after_context), end))
        return [(start, end) for start, end in runs if start < end]

    def window(self, start: int, end: int, focus: int, width: int, copies: int) -> Row:
        """At most `width` characters of a line, among them the one at `focus`."""
        start = max(min(focus - width // 4, end - width), start)
        return Row(self.number_at(start), start, min(start + width, end), copies)

    def passages(self, rows: Iterable[Row], context: int) -> List[Message]:
        """Each has its `rows` and a `text` with `context` characters around them, so that the
        client can mask them as it would in the whole. One more tells whether a row is cut."""
        groups: List[List[Row]] = []
        for row in sorted(rows, key=lambda row: row.start):
            if groups and row.start - groups[-1][-1].end <= 2 * (context + 1):
                groups[-1].append(row)
            else:
                groups.append([row])
        return [self._passage(group, context + 1) for group in groups]

    def _passage(self, rows: List[Row], margin: int) -> Message:
        at = max(rows[0].start - margin, 0)
        moved = [row._replace(start=row.start - at, end=row.end - at) for row in rows]
        return {"text": self.text[at : rows[-1].end + margin], "rows": moved}

    def _skip(self, start: int, lines: int) -> int:
        while lines > 0 and start < len(self.text):
            step = self.text.count("\n", start, start + 4096)
            if step < lines:
                start, lines = start + 4096, lines - step
            else:
                start, lines = self.text.index("\n", start) + 1, lines - 1
        return start
