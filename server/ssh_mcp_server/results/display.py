"""A terminal's screen. pyte keeps the cells; it is only given codes that it can carry out."""

import re

import pyte

from ..remote.protocol import COLUMNS, ROWS
from ..remote.text import CODE

CONTROLS = {
    "\b": "backspace",
    "\t": "tab",
    "\n": "linefeed",
    "\v": "linefeed",
    "\f": "linefeed",
    "\r": "carriage_return",
    "\x0e": "shift_out",
    "\x0f": "shift_in",
}
SHORT_CODES = {
    "7": "save_cursor",
    "8": "restore_cursor",
    "D": "index",
    "E": "linefeed",
    "M": "reverse_index",
    "c": "reset",
    "[s": "save_cursor",
    "[u": "restore_cursor",
}
WITH_A_COUNT = {
    "@": "insert_characters",
    "A": "cursor_up",
    "B": "cursor_down",
    "C": "cursor_forward",
    "D": "cursor_back",
    "E": "cursor_down1",
    "F": "cursor_up1",
    "G": "cursor_to_column",
    "L": "insert_lines",
    "M": "delete_lines",
    "P": "delete_characters",
    "X": "erase_characters",
    "d": "cursor_to_line",
}
NUMBERS = re.compile(r"\d{0,9}(?:;\d{0,9})*")
INSERT_MODE = 4


class Display(pyte.Screen):
    def __init__(self) -> None:
        super().__init__(COLUMNS, ROWS)
        self.scrolled: list[str] = []  # the lines that have left its top
        self.is_whole = False  # nothing was on the screen that we have not seen drawn
        self._last_drawn = " "

    def feed(self, printed: str) -> None:
        at = 0
        for code in CODE.finditer(printed):
            self._write(printed[at : code.start()])
            self._obey(code)
            at = code.end()
        self._write(printed[at:])
        # pyte holds only the cells that were drawn or erased.
        self.is_whole |= all(len(self.buffer[row]) >= COLUMNS for row in range(ROWS))

    def row(self, number: int) -> str:
        cells = self.buffer[number]
        return "".join(cells[column].data for column in range(max(cells, default=-1) + 1))

    def take(self) -> str:
        rows, self.scrolled = [*self.scrolled, *map(self.row, range(ROWS))], []
        text = "\n".join(row.rstrip() for row in rows)
        return re.sub(r"(?m)^(~?\n)\1+", r"\1", text).strip("\n")  # vim fills its screen with ~

    def index(self) -> None:
        top, bottom = self.margins or (0, ROWS - 1)
        if self.cursor.y == bottom and top == 0:
            self.scrolled.append(self.row(0))
        super().index()

    def _write(self, text: str) -> None:
        for character in text:  # pyte drops all that follows one that it cannot draw
            if character in CONTROLS:
                getattr(self, CONTROLS[character])()
            else:
                self.draw(character)
                self._last_drawn = character

    def _obey(self, code: re.Match[str]) -> None:
        body = code[0][1:]
        if body in SHORT_CODES:
            getattr(self, SHORT_CODES[body])()
        elif body in ("(0", "(B", ")0", ")B"):
            self.define_charset(body[1], body[0])
        elif body in ("[?7h", "[?7l"):  # whether long lines wrap
            (self.set_mode if body.endswith("h") else self.reset_mode)(7, private=True)
        elif code["action"] and NUMBERS.fullmatch(code["parameters"]):
            first, second, *_ = (int(part or 0) for part in f"{code['parameters']};".split(";"))
            self._act(code["action"], min(first, COLUMNS), second)

    def _act(self, action: str, first: int, second: int) -> None:
        if action in WITH_A_COUNT:
            getattr(self, WITH_A_COUNT[action])(first)
        elif action in "Hf":
            self.cursor_position(first, second)
        elif action == "r":
            self.set_margins(first or 1, second or ROWS)
        elif action == "K" and first <= 2:
            self.erase_in_line(first)
        elif action == "J" and first <= 2:
            self._erase(first)
        elif action in "hl" and first == INSERT_MODE:
            (self.set_mode if action == "h" else self.reset_mode)(INSERT_MODE)
        elif action == "b":
            self._write(self._last_drawn * (first or 1))
        elif action in "ST":
            self._scroll(first or 1, is_up=action == "S")

    def _erase(self, how: int) -> None:
        """0 is from the cursor on, 1 is up to it, and 2 is all."""
        self.erase_in_display(how)
        self.is_whole |= how == 2 or not (how or self.cursor.x or self.cursor.y)
        if not (self.is_whole or how):
            row = self.cursor.y
            for below in range(row + 1, ROWS):
                self.cursor.y = below
                self.erase_in_line(2)
            self.cursor.y = row

    def _scroll(self, count: int, is_up: bool) -> None:
        row, (top, bottom) = self.cursor.y, self.margins or (0, ROWS - 1)
        self.cursor.y = bottom if is_up else top
        for _ in range(min(count, ROWS)):
            (self.index if is_up else self.reverse_index)()
        self.cursor.y = row
