"""Reads a job's kept output by line or by pattern."""

import re
from collections import Counter
from typing import Dict, Iterator, List, Optional, Pattern, Tuple

from . import frames
from .lines import Lines, Row
from .protocol import Message
from .record import Record
from .stream import Stream
from .text import plain, without_codes

NEIGHBOURS = 2  # lines on each side of a match
IN_FULL = 3  # matches of one kind that get their neighbours
WIDEST = 500  # characters shown of a line that was found
MOST_CONTEXT = 1 << 20  # characters in one answer that are sent only for masking
NUMBER = re.compile(r"\d+")
WHEN = re.compile(  # a date, a time, a process's id, or the kernel's clock
    r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d(?:[.,]\d+)?|\[\d+\]:|^\[ *\d+\.\d+\]"
)


def search(job: Record, request: Message) -> List[Message]:
    """For each stream: its count of `lines`, those that are `lost`, and about `most` characters
    from line `first` on. With `find` they are `passages`, beside the count of `matches` and the
    line of the `next` one. Else they are `text`, which follows `before`."""
    return [_search(stream, job.status["encoding"], request) for stream in job.streams]


def _search(stream: Stream, encoding: str, request: Message) -> Message:
    step = plain if request.get("find") else without_codes if request.get("as_text") else str
    lines = Lines.of(stream, encoding, step)
    count, context = lines.count, request.get("context", 0)
    first = request.get("line") or 1
    first = max(count + first + 1, 1) if first < 0 else first
    found: Message = {"lines": count, "first": first, "lost": lines.lost}
    runs = lines.runs(first, context)
    if request.get("find"):
        matches = Matches(lines, request["most"], context)
        found.update(matches.search(re.compile(request["find"], re.M), runs))
    elif runs:
        start, end = runs[0]
        text = _page(lines, start, end, request)
        before = lines.text[max(start - context, 0) : start]
        found.update(first=lines.number_at(start), text=text, before=before)
    return found


def _page(lines: Lines, start: int, end: int, request: Message) -> str:
    """A line that is asked for by its number is never folded: that is the way to its frames."""
    wanted, page = request["most"] + request.get("context", 0), ""
    is_by_number = (request.get("line") or 1) > 0
    while start < end and len(page) < wanted:
        stop = lines.text.find("\n", start, end) + 1 or end
        line = lines.text[start:stop]
        if request.get("as_text") and (page or not is_by_number):
            line = frames.folded(line, lines.number_at(start))
        page, start = page + line, stop
    return page[:wanted]


class Matches:
    """As grep -C finds them, but of equal ones only the first few and the last."""

    def __init__(self, lines: Lines, most: int, context: int) -> None:
        self._lines, self._context = lines, context
        self._text = lines.text.replace("\r", "\n")
        self._room, self._room_for_context = most, MOST_CONTEXT
        self._rows: Dict[int, Row] = {}  # by where their lines start
        self._repeats: Dict[object, Tuple[int, Row]] = {}  # the last of each kind, likewise
        self._equal: Dict[object, int] = Counter()
        self._alike: Dict[str, int] = Counter()
        self._sent_to = 0

    def search(self, pattern: Pattern[str], runs: List[Tuple[int, int]]) -> Message:
        count = previous = 0
        following: Optional[int] = None
        for start, end, focus in self._matching(pattern, runs):
            number = self._lines.number_at(start)
            count, previous = count + (number != previous), number
            if self._room > 0 and self._room_for_context > 0:
                self._add(start, end, focus)
            elif not following:
                following = number
        self._rows.update(self._repeats.values())
        passages = self._lines.passages(self._rows.values(), self._context)
        return {"passages": passages, "matches": count, "next": following}

    def _matching(
        self, pattern: Pattern[str], runs: List[Tuple[int, int]]
    ) -> Iterator[Tuple[int, int, int]]:
        for position, limit in runs:
            while position < limit:
                found = pattern.search(self._text, position, limit)
                if not found or (found.start() == limit and self._text[limit - 1] == "\n"):
                    break
                start = self._text.rfind("\n", position, found.start()) + 1 or position
                end = self._end_of(found.start())
                yield start, end, found.start()
                position = end + 1

    def _add(self, start: int, end: int, focus: int) -> None:
        row, line = self._lines.window(start, end, focus, WIDEST, 1), self._text[start:end]
        is_frame = "\r" in self._lines.text[max(start - 1, 0) : end + 1]
        meter = frames.kind_of(line) if is_frame else None
        kind = WHEN.sub("", line) if meter is None else (row.number, *meter)
        self._equal[kind] += 1
        if self._equal[kind] > IN_FULL:
            if kind not in self._repeats:
                self._pay_for(row)
            self._repeats[kind] = start, row._replace(copies=self._equal[kind] - IN_FULL)
            return
        if start not in self._rows:
            self._pay_for(row)
        self._rows[start] = row
        shape = NUMBER.sub("", line)
        self._alike[shape] += 1
        if self._alike[shape] <= IN_FULL and meter is None:
            self._add_neighbours(start, end)

    def _add_neighbours(self, start: int, end: int) -> None:
        starts = []
        for _ in range(NEIGHBOURS):
            if start:
                start = self._text.rfind("\n", 0, start - 1) + 1
                starts.append(start)
            if end + 1 < len(self._text):
                starts.append(end + 1)
                end = self._end_of(end + 1)
        for start in set(starts).difference(self._rows):
            if self._lines.text[start] != "\r":  # an empty frame
                self._rows[start] = self._lines.window(start, self._end_of(start), start, WIDEST, 0)
                self._pay_for(self._rows[start])

    def _pay_for(self, row: Row) -> None:
        self._room -= row.end - row.start + len(f"{row.number}:\n")
        self._room_for_context -= min(max(row.start - self._sent_to, 0), 2 * self._context)
        self._sent_to = max(row.end, self._sent_to)

    def _end_of(self, offset: int) -> int:
        end = self._text.find("\n", offset)
        return len(self._text) if end < 0 else end
