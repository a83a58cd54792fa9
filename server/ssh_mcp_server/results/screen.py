"""Turns what a terminal printed into what a person would see, less the echo of their typing."""

import re
from enum import Enum
from typing import NamedTuple

from ..remote.protocol import COLUMNS, ROWS
from ..remote.text import hold_back_code, without_codes
from .display import Display
from .masking import Patterns, unwrapped

SWITCHES_SCREEN = re.compile(r"\x1b\[\?(?:1049|1047|47)([hl])")
PLACES_CURSOR = re.compile(r"\x1b\[[\d;]*H")
MOVES_CURSOR = re.compile(r"\x1b\[[\d;]*[ABCDGJKP@b]|\x08| \r(?!\n)")
EDITS_LINE = re.compile(r"\x1b\[[\d;]*[ABCDP@]|\x08")
STATUS_LINE = re.compile(r"(?s)\x1b7.{0,2000}?\x1b8")  # drawn elsewhere, as by apt
RUN = re.compile(r"[^\r\n\x08]+")
CONTINUATION_PROMPTS = ("> ", "... ")
MAX_PROMPT = 2000


class Form(Enum):
    """Each value is what a result says of it."""

    LINES = ""
    WHOLE_SCREEN = "This is its whole screen"
    PART_OF_SCREEN = (
        "This is only the part of its screen that it drew lately. Most programs redraw it on"
        " Ctrl-L, and tmux on Ctrl-B r"
    )


class Seen(NamedTuple):
    text: str
    form: Form  # of its end
    echoed: int  # lines that were left out at its start
    is_drawn_over: bool  # some text that was printed is not in it


class Screen:
    def __init__(self, patterns: Patterns = ()) -> None:
        self._patterns = patterns  # of secrets, which the edge of the screen must not part
        self.last_line = ""  # as shown; mostly a prompt
        self._display: Display | None = None
        self._is_full_screen = self._is_unseen = False
        self._unfinished_line = self._unfinished_code = ""  # as printed
        self._typed: list[str] = []
        self._prompts: list[str] = []  # that may stand before the echo of a typed line
        self._echoed, self._is_drawn_over = 0, False

    def expect_echo(self, keys: str, echoes: bool | None = None) -> None:
        """`echoes` is whether the terminal will echo them. If that is unknown or left to the
        program, only a line that continues the prompt on the screen is taken for an echo."""
        prompt = self.last_line if self._unfinished_line else ""
        is_expected = echoes or (echoes is None and prompt.strip())
        self._typed = re.split(r"\r\n|[\r\n]", keys)[:-1] if is_expected else []
        self._prompts = [prompt, *CONTINUATION_PROMPTS, *([""] if echoes else [])]

    def show(self, printed: str) -> Seen:
        printed, self._unfinished_code = hold_back_code(self._unfinished_code + printed)
        self._echoed, self._is_drawn_over = 0, False
        text, form = "", Form.LINES
        parts = SWITCHES_SCREEN.split(printed) if printed else []
        for drawn, switch in zip(parts[::2], [*parts[1::2], ""], strict=False):
            if self._is_full_screen and self._display:
                more, form = self._full_screen(self._display, drawn, is_left=bool(switch))
            else:
                more, form = self._ordinary_screen(drawn)
            text, self._typed = text + more, []
            if switch:
                self._is_full_screen = self._is_unseen = switch == "h"
                self._display, self._unfinished_line = None, ""
            if switch == "h":
                self._display = Display()
                self._display.is_whole = True
        self._typed = []
        return Seen(text, form, self._echoed, self._is_drawn_over)

    def show_after_gap(self, printed: str) -> Seen:
        """What was on the screen may have been drawn over in the gap, so it is forgotten."""
        self._is_full_screen &= bool(PLACES_CURSOR.search(printed))
        self._display = Display() if self._is_full_screen else None
        self._unfinished_line = self._unfinished_code = ""
        placed = PLACES_CURSOR.search(printed) if self._is_full_screen else None
        if left := SWITCHES_SCREEN.search(printed):
            placed = placed and min(placed, left, key=re.Match.start)
        return self.show(printed[placed.start() :] if placed else printed)

    def _full_screen(self, display: Display, drawn: str, is_left: bool) -> tuple[str, Form]:
        display.feed(drawn)
        display.scrolled.clear()
        # A screen that came and went within one call would else never be seen.
        text = display.take() + "\n" if self._is_unseen or not is_left else ""
        self._is_unseen = False
        self._is_drawn_over |= _lacks(text, drawn)
        return unwrapped(text, self._patterns), _form_of(display)

    def _ordinary_screen(self, printed: str) -> tuple[str, Form]:
        """Some programs, such as top, draw on it too."""
        self._is_drawn_over |= any(_lacks("", line) for line in STATUS_LINE.findall(printed))
        printed = STATUS_LINE.sub("", printed)
        if not (placed := PLACES_CURSOR.search(printed)):
            self._display = None
            return self._lines(printed), Form.LINES
        before = "" if self._display else self._lines(printed[: placed.start()])
        drawn = printed if self._display else printed[placed.start() :]
        self._display = self._display or Display()
        self._display.feed(drawn)
        text, cursor = unwrapped(self._display.take(), self._patterns), self._display.cursor
        prompt = self._display.row(cursor.y).ljust(cursor.x)[: cursor.x]
        self._unfinished_line = self.last_line = prompt
        self._is_drawn_over |= _lacks(text, drawn)
        return f"{before.rstrip()}\n{text}\n".lstrip("\n"), _form_of(self._display)

    def _lines(self, printed: str) -> str:
        if not printed:
            return ""
        already_shown = self.last_line.rstrip() if self._unfinished_line else ""
        raw = (self._unfinished_line + printed).split("\n")
        lines = [_as_seen(line) for line in raw]
        self._unfinished_line, self.last_line = raw[-1][-MAX_PROMPT:], lines[-1]
        echoed = self._count_echoed(lines[:-1])
        for index in range(echoed, len(lines)):
            if not _lacks(lines[index], raw[index]):
                continue
            if index == len(lines) - 1 or EDITS_LINE.search(raw[index]):
                self._is_drawn_over = True
            else:  # it was only wiped and written again, so it can be shown frame by frame
                lines[index] = without_codes(raw[index]).strip("\r")
        if already_shown and not echoed and lines[1:] and lines[0].startswith(already_shown):
            lines[0] = lines[0].removeprefix(already_shown).removeprefix(" ")
            echoed = int(not lines[0])
        self._echoed += echoed
        return "\n".join(lines[echoed:])

    def _count_echoed(self, lines: list[str]) -> int:
        """An echo is the very next thing printed: a prompt, and just what was typed."""
        count = 0
        for line, typed in zip(lines, self._typed, strict=False):
            prompts = self._prompts if count else self._prompts[:1]
            if _squeezed(line) not in (_squeezed(prompt + typed) for prompt in prompts):
                break
            count += 1
        return count


def _form_of(display: Display) -> Form:
    return Form.WHOLE_SCREEN if display.is_whole else Form.PART_OF_SCREEN


def _as_seen(line: str) -> str:
    line = line.rstrip("\r")
    if not MOVES_CURSOR.search(line) or len(line) > COLUMNS * ROWS:
        return without_codes(line).lstrip("\r").replace("\x07", "")
    display = Display()
    display.feed(line)
    return "".join(map(display.row, range(display.cursor.y + 1))).rstrip()


def _lacks(shown: str, printed: str) -> bool:
    """Whether some run of text that was printed is not to be seen."""
    # Most runs are shown as they were printed, and a search for each would take quadratic time.
    runs = set(RUN.findall(without_codes(printed))).difference(RUN.findall(shown))
    shown = _squeezed(shown)
    return any(_squeezed(run) not in shown for run in runs if re.search(r"\w", run))


def _squeezed(text: str) -> str:
    """A line editor adds spaces where it wraps, and shows tabs as spaces."""
    return re.sub(r"[\s\x07]+", "", text)
