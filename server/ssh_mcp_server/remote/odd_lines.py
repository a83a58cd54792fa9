"""Picks the lines of a flood that report trouble, or that differ from the rest.

A line's shape is what is left of it without some kinds of characters. Shapes are made and counted
a block at a time, since a step of Python for each line would take ten times as long.
"""

import bisect
import itertools
import json
import re
import string
from collections import Counter
from typing import TYPE_CHECKING, Dict, Iterator, List, Tuple

from .lines import Lines, Row
from .protocol import MAX_HEADER, Message
from .text import encoding_of, plain

if TYPE_CHECKING:
    from .record import Record

MOST = 20  # lines
WIDEST = 240  # characters shown of one
BLOCK = 1 << 18
FEW = 40  # rare shapes; where there are more, the output is varied and rarity means nothing
RARE = 1000  # a rare shape is that of one line in so many, or of two lines

DIGITS = string.digits.encode()
NAMES = DIGITS + string.ascii_lowercase.encode() + b"/._-+~@"
WORDS = NAMES + string.ascii_uppercase.encode() + b" ," + bytes(range(128, 256))
LETTER = re.compile(rb"[A-Za-z\x80-\xff]")

FAILURES = (
    "error", "fail", "fatal", "panic", "exception", "traceback", "denied", "refused", "cannot",
    "unable to", "could not", "no such", "no space", "not found", "timed out", "killed",
    "segfault", "abort", "critical", "undefined reference",
)  # fmt: skip
WARNINGS = ("warn",)
# Not in the name of a file or a function, as in `error.c` and `test_fail_fast`.
WHOLE_WORD = r"(?<![/_-]{0})(?:s|ed|ure|ures|ing|ked)?(?![\w/-]|\.\w)"


def of_streams(job: "Record", first_lines: List[int], context: int) -> List[List[Message]]:
    """For an answer's header. A stream whose first line is given as 0 is passed over."""
    chosen = []
    for stream, first in zip(job.streams, first_lines):
        encoding = job.status["encoding"]
        is_text = b"\0" not in stream.opening or encoding_of(stream.opening, "")
        passages = []
        if first and is_text:
            passages = odd_lines(Lines.of(stream, encoding, plain), first, context)
        while len(json.dumps(passages)) > MAX_HEADER // 4:
            passages.pop()  # the last one, with its claim that no other line is odd
        chosen.append(passages)
    return chosen


def odd_lines(lines: Lines, first: int, context: int) -> List[Message]:
    """A passage for each, from line `first` on. The most telling come first."""
    if not lines.runs(first, context):
        return []
    shapes = Shapes(lines, first, context)
    failures, rare = shapes.saying(FAILURES), shapes.rare()
    ranked = [*failures[:6], *rare[:6], *shapes.saying(WARNINGS)[:2], *failures[6:], *rare[6:]]
    chosen = list(dict.fromkeys(ranked))[:MOST]
    passages = [lines.passages([shapes.first_row(shape)], context)[0] for shape in chosen]
    if passages and not lines.lost and shapes.count == len(chosen) + 1:
        passages[-1]["are_all"] = True
    return passages


class Shapes:
    """The lines without their digits, in the order in which each first appears."""

    def __init__(self, lines: Lines, first: int, context: int) -> None:
        self._lines, self._text = lines, lines.text.replace("\r", "\n")
        self._counts: Counter[bytes] = Counter()
        self._blocks = list(self._blocks_of(lines.runs(first, context)))
        self._known_after = []  # each block
        for start, end in self._blocks:
            self._counts.update(self._shapes_in(start, end))
            self._known_after.append(len(self._counts))
        self._shapes = list(self._counts)
        self._joined = b"\n".join(self._shapes)
        self._lowered = self._joined.lower()

    @property
    def count(self) -> int:
        """What follows the last newline is no line."""
        return len(self._shapes) - (self._text.endswith("\n") and self._counts[b""] == 1)

    def saying(self, words: Tuple[str, ...]) -> List[bytes]:
        """The first, then one of each form with the rarest forms first, then the others."""
        found = {}
        for word in words:
            pattern, end = re.compile((word + WHOLE_WORD.format(word)).encode()), 0
            for match in pattern.finditer(self._lowered):
                if match.start() >= end:
                    start = self._joined.rfind(b"\n", 0, match.start()) + 1
                    end = self._joined.find(b"\n", start) + 1 or len(self._joined) + 1
                    found[start] = self._joined[start : end - 1]
        in_order = [found[start] for start in sorted(found)]
        forms: Dict[bytes, List[bytes]] = {}
        for shape in in_order:
            forms.setdefault(shape.translate(None, NAMES), []).append(shape)
        groups = sorted(forms.values(), key=lambda group: sum(map(self._counts.__getitem__, group)))
        turns = itertools.zip_longest(*(group[:3] for group in groups[:MOST]))
        return in_order[:1] + [shape for turn in turns for shape in turn if shape]

    def rare(self) -> List[bytes]:
        """By the finest kind of shape that leaves only a few."""
        limit = max(sum(self._counts.values()) // RARE, 2)
        for ignored in (DIGITS, NAMES, WORDS):
            forms = self._joined.translate(None, ignored).split(b"\n")
            totals = Counter(forms)
            if len(totals) > RARE + FEW:
                continue
            for form, count in zip(forms, self._counts.values()):
                totals[form] += count - 1
            rare = sorted(
                (form for form in totals if totals[form] <= limit), key=totals.__getitem__
            )
            if len(rare) <= FEW:
                return list(
                    filter(LETTER.search, (self._shapes[forms.index(form)] for form in rare))
                )
        return []

    def first_row(self, shape: bytes) -> Row:
        block = bisect.bisect(self._known_after, self._shapes.index(shape))
        start, end = self._blocks[block]
        index = self._shapes_in(start, end).index(shape)
        *before, line = self._text[start:end].split("\n", index + 1)[: index + 1]
        start += sum(map(len, before)) + index
        trouble = re.search("|".join(FAILURES), line, re.I)
        focus = trouble.start() if trouble and trouble.end() > WIDEST else 0
        return self._lines.window(
            start, start + len(line), start + focus, WIDEST, self._counts[shape]
        )

    def _shapes_in(self, start: int, end: int) -> List[bytes]:
        return self._text[start:end].encode(errors="replace").translate(None, DIGITS).split(b"\n")

    def _blocks_of(self, runs: List[Tuple[int, int]]) -> Iterator[Tuple[int, int]]:
        for start, limit in runs:
            while start < limit:
                end = self._text.find("\n", start + BLOCK, limit)
                yield start, limit if end < 0 else end
                start = limit if end < 0 else end + 1
