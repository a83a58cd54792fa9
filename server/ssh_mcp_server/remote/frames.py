"""Folds the frames that a progress meter draws over one another, and says that it did."""

import itertools
import re
from typing import List, Optional

LEFT_OUT = "like the next left out"
WORTH_FOLDING = 300  # characters; fewer cost less than the remarks about them
WORTH_FOLDING_ON_A_TERMINAL = 60  # its result has the job's id anyway

# It starts with the way back, which includes any spaces that wipe out the frame before.
_FRAME = re.compile(r"[\r\x08 ]*[^\r\x08]+|[\r\x08]+")
# An amount such as `1.5 MiB/s` or `2m30s`. Digits inside a name, as in `sda1`, are not one.
_AMOUNT = re.compile(r"(?<!\w)(?:\d+(?: ?(?:[kKMGT]i?[Bb]?|B|it|ms|[dhms])(?![^\W\d]))?)+(?:/s)?")
_WORD = re.compile(r"\w+")
_METER = re.compile(
    r"[Bbt]/s\b|\b(?:ETA|eta)\b|--:--|\d:\d\d:\d\d +\d+:\d\d:\d\d"
    r"|[\[|][#=>]|[#=]{3}|[\u2580-\u259f\u2501\u2800-\u28ff]"  # bars, and spinners of dots
    r"|^ ?[|/\\-](?: |$)| [|/\\-]$"
)
_COUNTER = re.compile(r"\d ?%|[^\W\d]{2}:? +[(\[]?\d|\d[)\]]? +[^\W\d]{2}|\w\.\.\.")
_FIELD_SEPARATOR = re.compile(r"\t|[,;|]\S")


def folded(text: str, first_line: int, least: int = WORTH_FOLDING) -> str:
    """`text` has no codes. It keeps its newlines. A `first_line` of 0 is unknown."""
    if "\b" not in text and text.count("\r") == text.count("\r\n"):
        return text
    lines = enumerate(text.split("\n"), first_line)
    return "\n".join(_folded_line(line, first_line and number, least) for number, line in lines)


def kind_of(frame: str) -> Optional[List[str]]:
    """What a meter's frames have in common. None for what looks like a row of data."""
    is_counter = _COUNTER.search(frame) and not _FIELD_SEPARATOR.search(frame)
    if frame.startswith("\b") or is_counter or _METER.search(frame.lstrip("\r")):
        return _WORD.findall(_AMOUNT.sub(" ", frame))
    return None


def _folded_line(line: str, number: int, least: int) -> str:
    if len(line) <= least:
        return line
    kept: List[str] = []
    for kind, group in itertools.groupby(_FRAME.findall(line), kind_of):
        run = list(group)
        if kind is not None and sum(map(len, run[:-1])) > least:
            place = f" of line {number}" if number else ""
            remark = f"[... {len(run) - 1:,} {LEFT_OUT}{place} ...]\r"
            run = ["\r" if kept else "", remark, re.split("[\r\b]", run[-1])[-1]]
        kept += run
    return "".join(kept)
