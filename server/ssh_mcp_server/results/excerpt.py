"""The part of a stream that a result shows. Whatever it leaves out, it says so."""

from typing import NamedTuple

from .masking import Line

WHOLE_LINES_WITHIN = 200  # characters that a cut may give up to fall between two lines
ODD_ROOM = 1700  # characters
ODD_OPENING, ODD_CLOSING = ". These stand out:\n", "...]\n"
ALL_ODD_OPENING = ". Only these differ from the rest in more than numbers:\n"


class Excerpt(NamedTuple):
    """A stream's text, with `omitted` bytes missing between its two parts."""

    head: str = ""
    omitted: int = 0
    tail: str = ""
    first_line: int = 0  # of the head. If it is 0, the numbers of lines are not to be shown.
    last_omitted_line: int = 0
    tail_line: int = 0
    checksum: int = 0  # of the whole stream, if the host left some of it out
    odd: tuple[Line, ...] = ()  # shown if they lie in the gap; the most telling come first
    odd_are_all: bool = False  # the other lines are all alike but for their numbers
    odd_room: int = ODD_ROOM

    def __str__(self) -> str:
        return self.head + self._gap() + self.tail

    @property
    def size(self) -> int:
        return len(self.head.encode()) + self.omitted + len(self.tail.encode())

    @property
    def ending(self) -> str:
        return self.tail if self.omitted else self.head

    def clipped(self, characters: int) -> "Excerpt":
        if len(str(self)) <= characters:
            return self
        widest = len(str(self.cut(1, 0)._replace(odd=()))) + len(f"{self._last_line}")
        room = max(characters - widest, 0)
        odd_room = min(self.odd_room, room // 2) if self.odd else 0
        room -= odd_room
        head = min(max(room // 2, room - len(self.ending)), len(self.head))
        return self.cut(head, room - head)._replace(odd_room=odd_room)

    def cut(self, first: int, last: int) -> "Excerpt":
        """Keeps at most its `first` and its `last` so many characters."""
        head, ending = self.head[:first], self.ending
        if len(head) < len(self.head):
            head = head[: head.rfind("\n", -WHOLE_LINES_WITHIN) + 1 or None]
        start = max(len(ending) - last, 0)
        line_start = ending.find("\n", max(start - 1, 0), start + WHOLE_LINES_WITHIN) + 1
        starts_a_line = 0 < line_start < len(ending) or (not last and ending.endswith("\n"))
        tail = ending[line_start if starts_a_line else start :]
        tail_line = self._last_line - tail.count("\n")
        return self._replace(
            head=head,
            omitted=self.size - len(head.encode()) - len(tail.encode()),
            tail=tail,
            last_omitted_line=tail_line - starts_a_line,
            tail_line=tail_line,
        )

    @property
    def _last_line(self) -> int:
        return (self.tail_line if self.omitted else self.first_line) + self.ending.count("\n")

    def _gap(self) -> str:
        if not self.omitted:
            return ""
        first, last = self.first_line + self.head.count("\n"), self.last_omitted_line
        lines = f", lines {first}-{last}" if self.first_line else ""
        opening = "" if self.head.endswith("\n") or not self.head else "\n"
        odd = self._odd_lines(first, last)
        return f"{opening}[... {self.omitted:,} bytes left out{lines}{odd or ' '}{ODD_CLOSING}"

    def _odd_lines(self, first: int, last: int) -> str:
        opening = ALL_ODD_OPENING if self.odd_are_all else ODD_OPENING
        room, rows = self.odd_room - len(opening), []
        for number, text, copies in self.odd:
            more = f" [and {copies - 1:,} like it]" if copies > 1 else ""
            row = (f"{number}:" if self.first_line else "") + f"{text}{more}\n"
            is_shown = (number == first and text in self.head) or (
                number == last and text in self.tail
            )
            if first <= number <= last and not is_shown and len(row) <= room:
                room -= len(row)
                rows.append((number, row))
            elif copies > 1 or (first <= number <= last and not is_shown):
                opening = ODD_OPENING  # it, or a copy of it, may lie in the gap unshown
        return opening + "".join(row for _, row in sorted(rows)) if rows else ""


def share(excerpts: list[Excerpt], characters: int) -> list[Excerpt]:
    """Fits them all into `characters`; short ones leave their share to long ones."""
    fitted = list(excerpts)
    by_size = sorted(range(len(excerpts)), key=lambda index: len(str(excerpts[index])))
    for done, index in enumerate(by_size):
        fitted[index] = excerpts[index].clipped(characters // (len(excerpts) - done))
        characters -= len(str(fitted[index]))
    return fitted
