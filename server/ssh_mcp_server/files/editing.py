"""Replaces passages in a text, and says what is wrong if one is missing or ambiguous."""

import collections
import difflib
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..errors import BadInput
from ..results import masking
from ..results.redact import CONTEXT
from .text import MAX_TEXT, Mask, Style, masked_start, mostly_crlf, with_crlf

MAX_MATCHES = 100_000
LINES_NAMED, LINES_SHOWN, SHOWN_OF_A_LINE = 20, 5, 300
COMPARED = 20_000  # characters of a passage that is almost the wanted one


class NotFound(BadInput):
    """The passage to replace is not in the file."""


class Edit(NamedTuple):
    old: str
    new: str
    everywhere: bool = False


def edited(data: bytes, edit: Edit, host_encoding: str, mask: Mask = str) -> tuple[bytes, str]:
    """The changed file, and words for where it changed.

    A newline stands for the file's own kind, unless the old text spells out a carriage return.
    """
    old, new = edit.old, edit.new
    style = Style.of(data, host_encoding).require_text()
    style.check_fits(new)
    text, literal = style.decode(data), "\r" in old
    searched = text if literal else text.replace("\r\n", "\n")
    starts = _starts(searched, edit, mask)
    bounds = [bound for start in starts for bound in (start, start + len(old))]
    bounds = bounds if literal else list(_with_returns(text, bounds))
    parts, done = [], 0
    for start, end in zip(bounds[::2], bounds[1::2], strict=True):
        is_crlf = not literal and (mostly_crlf(text[start:end]) if "\n" in old else style.crlf)
        parts += [text[done:start], with_crlf(new) if is_crlf else new]
        done = end
    if (changed := "".join([*parts, text[done:]])) == text:
        raise BadInput(
            "This edit would change nothing.",
            "To change line endings, spell out \\r\\n in old_text, or use write_file with exact.",
        )
    times = f"{len(starts):,} times, " if len(starts) > 1 else ""
    return style.encode(changed), times + _at_lines(searched, starts)


def in_whole_lines(data: bytes, edit: Edit, host_encoding: str, patterns: tuple[str, ...]) -> Edit:
    """For showing: `8080` means little without its line. What is added from the file is masked."""
    text = Style.of(data, host_encoding).decode(data).replace("\r\n", "\n")
    if text.count(edit.old) != 1:
        return edit
    before, old, after = text.partition(edit.old)
    head = before.rpartition("\n")[2][-SHOWN_OF_A_LINE:]
    tail = "" if old.endswith("\n") else after.partition("\n")[0][:SHOWN_OF_A_LINE]
    before, after = before.removesuffix(head)[-CONTEXT:], after.removeprefix(tail)[:CONTEXT]
    shown_head = masking.mask(head, patterns, before, old + tail + after)
    shown_tail = masking.mask(tail, patterns, before + head + old, after)
    return Edit(shown_head + old + shown_tail, shown_head + edit.new + shown_tail)


def _starts(text: str, edit: Edit, mask: Mask) -> list[int]:
    old = edit.old
    if not (count := text.count(old)):
        fix = _nearest(text, old, mask) or "Read it again and copy the text exactly."
        if "\ufffd" in old:
            fix = "\ufffd stands for bytes that did not decode, so choose a passage without it."
        raise NotFound("old_text is not in the file.", fix)
    starts = list(itertools.islice(_occurrences(text, old), MAX_MATCHES))
    if edit.everywhere:
        if count > MAX_MATCHES or count * (len(edit.new) - len(old)) > MAX_TEXT:
            cause = f"old_text is in the file {count:,} times."
            raise BadInput(cause, f"An edit may replace {MAX_MATCHES:,} passages and add 16 MiB.")
    elif count > 1:
        cause = f"old_text is in the file {count:,} times, {_at_lines(text, starts)}."
        raise BadInput(cause, "Add the lines around it, or all: true to replace each.")
    elif text.find(old, starts[0] + 1) >= 0:
        cause = f"old_text has matches that overlap, {_at_lines(text, starts)}."
        raise BadInput(cause, "Add the text around it.")
    return starts


def _occurrences(text: str, part: str) -> Iterator[int]:
    at = -len(part)
    while (at := text.find(part, at + len(part))) >= 0:
        yield at


def _line_numbers(text: str, positions: Iterable[int]) -> Iterator[int]:
    line, counted = 1, 0
    for position in positions:
        line, counted = line + text.count("\n", counted, position), position
        yield line


def _at_lines(text: str, starts: list[int]) -> str:
    lines = [str(line) for line in dict.fromkeys(_line_numbers(text, starts))]
    more = " and later" if len(lines) > LINES_NAMED else ""
    return f"at line{'s' if len(lines) > 1 else ''} {', '.join(lines[:LINES_NAMED])}{more}"


def _with_returns(text: str, positions: list[int]) -> Iterator[int]:
    """Where rising positions in the text without its CRLFs' returns lie in the text itself."""
    returns, passed = _occurrences(text, "\r\n"), 0
    following = next(returns, len(text))
    for position in positions:
        while following < position + passed:
            following, passed = next(returns, len(text)), passed + 1
        yield position + passed


def _nearest(text: str, old: str, mask: Mask) -> str:
    """The lines in which the most similar passage differs. Empty if none is similar."""
    wanted = old[:COMPARED].split("\n")
    if not (first := _likeliest_line(text, wanted)):
        return ""
    start = len(text) - len(text.split("\n", first - 1)[-1])
    before = text[max(start - CONTEXT, 0) : start]
    found = masked_start(before, text[start:], COMPARED + CONTEXT, mask)[:COMPARED].split("\n")
    differing = [
        f"line {first + number}: {_spelled_out(_part_like(line, wanted[number]))}"
        for number, line in enumerate(found[: len(wanted)])
        if not _fits(line, wanted, number)
    ]
    if not differing:
        return ""
    heading = f"The nearest passage starts at line {first}, and differs here:"
    return "\n".join([heading, *differing[:LINES_SHOWN]])


def _likeliest_line(text: str, wanted: list[str]) -> int | None:
    """Short pieces of the wanted lines vote for the line at which the passage would start."""
    pieces = {p: row for row, line in enumerate(wanted) for p in re.findall(r"\S{1,6}", line)}
    voters = sorted(pieces, key=len, reverse=True)[:40]
    votes: collections.Counter[int] = collections.Counter()
    for piece in voters:
        lines = _line_numbers(text, itertools.islice(_occurrences(text, piece), 5000))
        votes.update({max(line - pieces[piece], 1): len(piece) for line in lines})
    best = votes.most_common(1)
    return best[0][0] if best and 3 * best[0][1] >= sum(map(len, voters)) else None


def _fits(line: str, wanted: list[str], number: int) -> bool:
    """A passage may start and end in the middle of a line."""
    before, after = "\n" * (number > 0), "\n" * (number < len(wanted) - 1)
    return before + wanted[number] + after in f"\n{line}\n"


def _part_like(line: str, wanted: str) -> str:
    if len(line) <= SHOWN_OF_A_LINE:
        return line
    matcher = difflib.SequenceMatcher(None, line, wanted[:SHOWN_OF_A_LINE])
    start = max(matcher.find_longest_match().a - SHOWN_OF_A_LINE // 3, 0)
    return f"[...]{line[start : start + SHOWN_OF_A_LINE]}[...]"


def _spelled_out(line: str) -> str:
    """As a JSON string, in which a tab, a no-break space and a space at the end can be seen."""
    quoted = json.dumps(line, ensure_ascii=False)
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in quoted)
