"""A job's output as it comes, for the person."""

import codecs
import re
from collections.abc import Callable
from typing import Any

from ..remote.text import CODE, hold_back_code
from ..settings import Settings
from .transcript import Transcript

AT_FIRST, AT_ONCE = 16 << 10, 512 << 10  # bytes at each end of what is new
# The codes that only draw, or choose what keys send. The person's terminal would answer a question
# as if they had typed, and other codes reach the clipboard, the title or a printer.
DRAWS = re.compile(
    r"\x1b(?:\[[\d;:]*[@A-MPSTXZ`abdefgmrsu]|\[\d q|\[4[hl]|[()][0B]|[78=>DEM]"
    r"|\[\?(?:(?:1|5|6|7|12|25|47|100[0-6]|104[789]|2004|2026);?)+[hl])"
)
CODE_OR_CONTROL = re.compile(f"{CODE.pattern}|[\x05\x1b\x80-\x9f]")
OTHER_SCREEN = re.compile(r"\x1b\[\?(?:[\d;]*;)?(?:47|104[79])(?:;[\d;]*)?([hl])")
AS_IT_WAS = (
    "\x1b7\x1b[r\x1b[?6l\x1b8\x1b[m\x1b(B\x0f\x1b>\x1b[4l\x1b[0 q\x1b[?7;25h"
    "\x1b[?1;5;1000;1002;1003;1004;1005;1006;2004;2026l"
)

Show = Callable[[int, str], None]  # gets the stream, 1 or 2, and its next text


class Live(Transcript):
    """With `redact` it takes the path of a result, since a stream of bytes cannot be masked."""

    def __init__(self, settings: Settings, show: Show) -> None:
        super().__init__(settings)
        self.is_prompt = False  # the host answers at the first output, and takes the person's keys
        self._show, self._is_masked, self._most = show, bool(settings.redact), AT_FIRST
        self._undecoded = {1: b"", 2: b""}
        self._events: list[tuple[int, int, bytes]] = []

    def wanted(self) -> dict[str, Any]:
        wanted = super().wanted()
        if not self._is_masked:
            wanted = {"offsets": wanted["offsets"], "most": self._most}
        return wanted | {"person": "watch"}

    def take_output(self, event: dict[str, Any], data: bytes) -> None:
        if self._is_masked:
            super().take_output(event, data)
            return
        capture = self.captures[event["stream"]]
        ahead = event["offset"] - capture.offset
        self._events.append((event["stream"], max(ahead, 0), data[max(-ahead, 0) :]))
        capture.offset = max(capture.offset, event["offset"] + len(data))

    def take_answer(self, answer: dict[str, Any]) -> None:
        """Only now is the encoding known."""
        super().take_answer(answer)
        self.is_prompt, self._most = bool(answer.get("watched")), AT_ONCE
        is_final = answer["state"] in ("ended", "lost")
        if self._is_masked:
            is_terminal = bool(answer.get("terminal"))
            both = self.take(is_final=is_final, is_terminal=is_terminal, is_kept=False)
            for stream, shown in enumerate(both, 1):
                self._show(stream, str(shown.excerpt))
        events, self._events = self._events, []
        for stream, gap, data in events:
            if gap:
                self._show(stream, f"\r\n[{gap:,} bytes are left out]\r\n")
            decoder = codecs.getincrementaldecoder(self.encoding)("replace")
            self._show(stream, decoder.decode((b"" if gap else self._undecoded[stream]) + data))
            self._undecoded[stream] = decoder.getstate()[0]


class Drawing:
    """Lets a program draw on the person's terminal, and do nothing else to it."""

    def __init__(self) -> None:
        self._unfinished = ""
        self._has_drawn = self._is_on_other_screen = False

    def of(self, text: str) -> str:
        text, self._unfinished = hold_back_code(self._unfinished + text)
        text = CODE_OR_CONTROL.sub(lambda code: code[0] if DRAWS.fullmatch(code[0]) else "", text)
        self._has_drawn |= "\x1b" in text or "\x0e" in text
        if switches := OTHER_SCREEN.findall(text):
            self._is_on_other_screen = switches[-1] == "h"
        return text

    def undo(self) -> str:
        """The codes that put back whatever the program may have changed."""
        return "\x1b[?1049l" * self._is_on_other_screen + AS_IT_WAS * self._has_drawn
