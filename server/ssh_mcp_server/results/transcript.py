"""One job's output, as far as it has come and has not been shown."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..errors import Problem
from ..settings import Settings
from .found import how_shown
from .view import Shown, View

if TYPE_CHECKING:
    from .screen import Screen

Sink = Callable[[int, bytes], None]  # gets the stream, 1 or 2, and its next bytes


class Transcript:
    def __init__(self, settings: Settings, sink: Sink | None = None) -> None:
        self._settings = settings
        self._views = View("stdout", settings), View("stderr", settings)
        self.captures = {1: self._views[0].capture, 2: self._views[1].capture}
        self.encoding = settings.encoding or "utf-8"
        self.sink = sink  # it gets all output as it comes, in place of the captures
        self.last_errors = b""  # the end of stderr, for hints
        self.half_lines = 0  # that calls have typed since the last answer
        # Whether a terminal echoes what is typed, by the last answer and by the last result. None
        # if that is unknown, or up to the program.
        self._echoes: bool | None = None
        self._will_echo: bool | None = None

    @cached_property
    def _screen(self) -> "Screen":
        from .screen import Screen  # it loads a terminal emulator

        return Screen(self._settings.redact)

    @property
    def last_line(self) -> str:
        """Of a terminal, as it was last shown. Mostly that is a prompt."""
        return self._screen.last_line

    def wanted(self) -> dict[str, Any]:
        """The fields of a `wait` that say which output to send."""
        offsets = [capture.offset for capture in self.captures.values()]
        fields = {"offsets": offsets, "most": self.captures[1].limit}
        return fields | ({"whole": True} if self.sink else how_shown(self._settings))

    def take_output(self, event: dict[str, Any], data: bytes) -> None:
        """After a lost link, or with two waits at once, some of it may have come before."""
        stream, capture = event["stream"], self.captures[event["stream"]]
        ahead = event["offset"] - capture.offset
        if ahead > 0 and self.sink:
            raise Problem("Part of the output was lost while the connection was down.")
        if ahead > 0:
            capture.skip(ahead, event.get("line", 0))
        if not (data := data[max(-ahead, 0) :]):
            return
        if stream == 2:
            self.last_errors = (self.last_errors + data[-4096:])[-4096:]
        if self.sink:
            capture.offset += len(data)
            self.sink(stream, data)
        else:
            capture.add(data)

    def take_answer(self, answer: dict[str, Any]) -> None:
        self.encoding, self.half_lines = answer.get("encoding", self.encoding), 0
        for view, checksum in zip(self._views, answer.get("checksums", ()), strict=False):
            view.capture.checksum = checksum
        for view, odd_lines in zip(self._views, answer.get("odd_lines", ()), strict=False):
            view.odd_lines += odd_lines
        is_hidden = answer.get("waiting") == "password"
        self._echoes = False if is_hidden else answer.get("echoes") or None

    def take(self, *, is_final: bool, is_terminal: bool, is_kept: bool) -> tuple[Shown, Shown]:
        """What no earlier result has shown of stdout and stderr."""
        self._will_echo, (stdout, stderr) = self._echoes, self._views
        return (
            stdout.take(is_final, self.encoding, self._screen if is_terminal else None, is_kept),
            stderr.take(is_final, self.encoding, None, is_kept),
        )

    def typed(self, keys: str) -> None:
        self._screen.expect_echo(keys, self._will_echo)
        self._views[0].before = ""  # what follows the prompt `Token: ` is not the token

    def has_echoed(self, line: str) -> bool:
        """Whether the output that is still to be shown holds it."""
        return line in self.captures[1].peek().decode(self.encoding, "replace")
