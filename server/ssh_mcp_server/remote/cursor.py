"""Answers a program that asks its terminal what it is, or where the cursor is. fish and PowerShell
wait for that."""

import re

from .protocol import COLUMNS, ROWS
from .text import CODE

WHERE = b"\x1b[6n"
QUESTION = re.compile(rb"\x1b\[(?:6n|0?c)")
A_VT100 = b"\x1b[?1;2c"
LONGEST_LINE = 4096  # bytes
MOST_ANSWERS = 2  # to one piece of output, since a program that means a question waits


class Cursor:
    """It is taken to be in the last row, as it is once the screen has scrolled."""

    def __init__(self) -> None:
        self._line = b""

    def answer(self, printed: bytes) -> bytes:
        """What to type after this output."""
        printed = self._line + printed
        self._line = QUESTION.sub(b"", _last_line(printed))
        return b"".join(
            _position(printed[: asked.start()]) if asked[0] == WHERE else A_VT100
            for asked in list(QUESTION.finditer(printed))[-MOST_ANSWERS:]
        )


def _position(before: bytes) -> bytes:
    column = len(CODE.sub("", _last_line(before).decode(errors="replace"))) % COLUMNS + 1
    return f"\x1b[{ROWS};{column}R".encode()


def _last_line(printed: bytes) -> bytes:
    return printed[-LONGEST_LINE:].rpartition(b"\n")[2].rpartition(b"\r")[2]
