"""Masks a part of some output as it would be masked in the whole."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..remote.protocol import COLUMNS, Message
from ..remote.text import CODE, UNFINISHED_CODE, without_codes
from . import redact

FULL_ROW = re.compile(rf"(?m)^(.{{{COLUMNS - 1},}})\n")  # it has lost any space at its end

Patterns = tuple[str, ...]


class Line(NamedTuple):
    number: int
    text: str
    copies: int  # the lines that it stands for; 0 if it is only shown beside another


def context_for(patterns: Patterns) -> int:
    """How many characters around a part must be known to mask it."""
    return redact.CONTEXT if patterns else 0


def mask(text: str, patterns: Patterns, before: str = "", after: str = "") -> str:
    """`before` and `after` surround it. Escape codes hide no secret: its line loses them."""
    if not patterns:
        return text
    # Half a code, where two parts meet, goes with the later one.
    whole = without_codes(before + text + after)
    start = _plain_length(before)
    end = _plain_length(before + text) if after else len(whole)
    seen = whole[start:end]
    masked = redact.masked(whole, redact.spans(whole, patterns), start, end)
    if seen == text or seen.count("\n") != text.count("\n"):
        return masked
    versions = zip(text.split("\n"), seen.split("\n"), masked.split("\n"), strict=True)
    text = "\n".join(printed if plain == hidden else hidden for printed, plain, hidden in versions)
    # A link or a window's title is a code with text in it.
    return CODE.sub(
        lambda code: code[0] if code["action"] else redact.redact(code[0], patterns), text
    )


def unwrapped(screen: str, patterns: Patterns) -> str:
    """Joins each full row to the next, if that shows up a secret that the screen's edge has cut."""
    joined = FULL_ROW.sub(lambda row: row[1].ljust(COLUMNS), screen) if patterns else screen
    versions = {"".join(mask(text, patterns).split()) for text in {joined, screen}}
    return joined if len(versions) > 1 else screen


def _plain_length(text: str) -> int:
    return len(without_codes(UNFINISHED_CODE.sub("", text)))


def lines_in(passages: list[Message], patterns: Patterns) -> Iterator[Line]:
    """The rows of passages that remote/lines.py made."""
    for passage in passages:
        text = passage["text"]
        spans = redact.spans(text, patterns)
        for number, start, end, copies in passage["rows"]:
            before, after = (
                "[...]" if beside.strip("\r\n") else ""
                for beside in (text[start - 1 : start], text[end : end + 1])
            )
            yield Line(number, before + redact.masked(text, spans, start, end) + after, copies)
