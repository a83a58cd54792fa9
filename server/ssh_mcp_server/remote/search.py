"""Reads a job's kept output by line or by pattern."""

import codecs
import re
from typing import Iterator, List, Pattern, Tuple

from .protocol import Message
from .record import Record
from .stream import Stream

CONTEXT = 2  # lines on each side of a match
WIDEST = 500  # characters shown of a line that was found
COLOURS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\r+(?=\n)")
BYTE_ORDER_MARKS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def search(job: Record, request: Message) -> List[Message]:
    """For each stream: its count of `lines`, those that are `lost`, and from line `first` on
    either `text` or `rows` and `matches`, in about `most` characters."""
    return [_search(stream, job.status["encoding"], request) for stream in job.streams]


def _search(stream: Stream, encoding: str, request: Message) -> Message:
    blocks = _blocks(stream, encoding)
    last_first, last_text = blocks[-1]
    count = last_first + last_text.count("\n") - (not last_text or last_text.endswith("\n"))
    first = request.get("line") or 1
    first = max(count + first + 1, 1) if first < 0 else first
    found: Message = {"lines": count, "first": first}
    if blocks[1:]:
        found["lost"] = [blocks[0][0] + blocks[0][1].count("\n"), last_first]
    blocks = [(max(at, first), _skip(text, first - at)) for at, text in blocks]
    blocks = [(at, text) for at, text in blocks if text]
    if request.get("find"):
        found.update(_matches(blocks, re.compile(request["find"], re.M), request["most"]))
    elif blocks:
        found.update(first=blocks[0][0], text=blocks[0][1][: request["most"]])
    return found


def _blocks(stream: Stream, encoding: str) -> List[Tuple[int, str]]:
    """The unbroken runs of text, each with the number of its first line."""
    encoding = BYTE_ORDER_MARKS.get(bytes(stream.head[:2]), encoding)
    if stream.held == stream.size:
        return [(1, (stream.head + stream.tail).decode(encoding, "replace"))]
    pieces = stream.read(0, stream.size)
    return [(line, data[at % 2 :].decode(encoding, "replace")) for at, line, data in pieces]


def _skip(text: str, lines: int) -> str:
    start = 0
    while lines > 0 and start < len(text):
        step = text.count("\n", start, start + 4096)
        if step < lines:
            start, lines = start + 4096, lines - step
        else:
            start, lines = text.index("\n", start) + 1, lines - 1
    return text[start:]


def _matches(blocks: List[Tuple[int, str]], pattern: Pattern[str], most: int) -> Message:
    """`rows` are a line's number, whether it matched, and its text."""
    rows = {}
    matches = size = 0
    for first, text in blocks:
        if "\x1b" in text or "\r" in text:  # far quicker than a pattern that finds nothing
            text = COLOURS.sub("", text)
        for number, start, column in _matching_lines(text, first, pattern):
            matches += 1
            for near, line in _around(text, start, number) if size < most else ():
                if near == number or near not in rows:
                    size += min(len(line), WIDEST) + 4 if near not in rows else 0
                    shown = _window(line, column if near == number else 0)
                    rows[near] = (near, near == number, shown)
    return {"rows": sorted(rows.values()), "matches": matches}


def _matching_lines(
    text: str, number: int, pattern: Pattern[str]
) -> Iterator[Tuple[int, int, int]]:
    counted = position = 0
    while position < len(text):
        found = pattern.search(text, position)
        if not found or (found.start() == len(text) and text.endswith("\n")):
            return
        start = text.rfind("\n", 0, found.start()) + 1
        number, counted = number + text.count("\n", counted, start), start
        yield number, start, found.start() - start
        position = text.find("\n", found.start()) + 1 or len(text)


def _around(text: str, start: int, number: int) -> Iterator[Tuple[int, str]]:
    last = number + CONTEXT
    for _ in range(CONTEXT):
        if start:
            start, number = text.rfind("\n", 0, start - 1) + 1, number - 1
    while number <= last and start < len(text):
        end = text.find("\n", start) + 1 or len(text) + 1
        yield number, text[start : end - 1]
        start, number = end, number + 1


def _window(line: str, column: int) -> str:
    start = max(min(column - WIDEST // 4, len(line) - WIDEST), 0)
    before = "[...]" if start else ""
    after = "[...]" if start + WIDEST < len(line) else ""
    return before + line[start : start + WIDEST] + after
