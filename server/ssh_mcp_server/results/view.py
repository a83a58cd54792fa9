"""The path of one stream's output into a result: decode, strip codes, mask, select."""

from typing import TYPE_CHECKING, NamedTuple

from ..remote.frames import WORTH_FOLDING, WORTH_FOLDING_ON_A_TERMINAL, folded
from ..remote.protocol import Message
from ..remote.text import hold_back_code, without_codes
from ..settings import Settings
from .capture import Capture, Decoded
from .excerpt import Excerpt
from .masking import context_for, lines_in, mask

if TYPE_CHECKING:
    from .pictures import Picture
    from .screen import Screen


class Shown(NamedTuple):
    excerpt: Excerpt
    notes: list[str]
    has_more: bool = False  # than the excerpt holds or counts as omitted; a note or a mark says so
    picture: "Picture | None" = None


class View:
    def __init__(self, name: str, settings: Settings) -> None:
        self.capture = Capture(settings.max_output)
        self.odd_lines: list[Message] = []  # as the host chose them
        self.before = ""  # the end of what was shown, unmasked, where a secret may start
        self._name, self._patterns = name, settings.redact
        self._as_text, self._room = settings.result == "text", settings.max_output
        self._unfinished_code = ""

    def take(self, is_final: bool, encoding: str, screen: "Screen | None", is_kept: bool) -> Shown:
        """What came since the last take. `is_kept` is whether `line` can read it later."""
        decoded = self.capture.take(is_final, encoding)
        odd_lines, self.odd_lines = self.odd_lines, []
        if self._as_text and (unread := self._if_no_text(decoded, is_final, screen)):
            return unread
        if screen:
            excerpt, notes, has_more = _on_screen(decoded.excerpt, screen)
        else:
            excerpt, notes, has_more = self._stripped(decoded.excerpt, is_final), [], False
        excerpt = self._masked(excerpt)
        are_all = bool(odd_lines and odd_lines[-1].get("are_all"))
        excerpt = excerpt._replace(
            odd=tuple(lines_in(odd_lines, self._patterns)), odd_are_all=are_all
        )
        if (self._as_text or screen) and (is_kept or excerpt.size > self._room):
            least = WORTH_FOLDING_ON_A_TERMINAL if screen else WORTH_FOLDING
            head = folded(excerpt.head, excerpt.first_line, least)
            tail = folded(excerpt.tail, excerpt.first_line and excerpt.tail_line, least)
            has_more |= (head, tail) != (excerpt.head, excerpt.tail)
            excerpt = excerpt._replace(head=head, tail=tail)
        if has_more:  # or a fleet would take outputs that only look the same for equal
            excerpt = excerpt._replace(checksum=decoded.checksum)
        if decoded.is_damaged and "\ufffd" in str(excerpt):
            notes.append(
                f"Some bytes of {self._name} are not {decoded.encoding} and show as \ufffd. Pipe it"
                " through iconv, or the user can set encoding"
            )
        elif decoded.size and decoded.encoding != encoding:
            mark = f"{self._name} starts with a byte order mark"
            notes.append(f"{mark}, so it is read as {decoded.encoding}")
        return Shown(excerpt, notes, has_more)

    def _if_no_text(self, decoded: Decoded, is_final: bool, screen: object) -> Shown | None:
        nothing = Excerpt(checksum=decoded.checksum)
        about = f"{decoded.size:,} bytes of binary data; use base64 or xxd, or cat a picture alone"
        if decoded.picture and self._name == "stdout" and not screen:
            from .pictures import examine

            picture, words = examine(decoded.picture, decoded.size)
            if picture:
                has_more = len(picture.data) < decoded.size
                return Shown(nothing, [f"stdout is {words}"], has_more, picture)
            about = words if is_final else about
        return Shown(nothing, [f"{self._name} is {about}"], True) if decoded.is_binary else None

    def _stripped(self, excerpt: Excerpt, is_final: bool) -> Excerpt:
        """JSON keeps its codes. In text, half a code waits for its other half."""
        if not self._as_text:
            return excerpt
        parts = [self._unfinished_code + excerpt.head, excerpt.tail]
        last, self._unfinished_code = int(bool(excerpt.omitted)), ""
        if not is_final:
            parts[last], self._unfinished_code = hold_back_code(parts[last])
        return excerpt._replace(head=without_codes(parts[0]), tail=without_codes(parts[1]))

    def _masked(self, excerpt: Excerpt) -> Excerpt:
        """Text beside a gap serves only as context, since its own context is missing."""
        if not (context := context_for(self._patterns)):
            return excerpt
        head, tail, before = excerpt.head, excerpt.tail, self.before
        self.before = (tail if excerpt.omitted else before + head)[-context:]
        if excerpt.omitted:
            excerpt = excerpt.cut(*(max(len(end) - context, len(end) // 4) for end in (head, tail)))
        return excerpt._replace(
            head=mask(excerpt.head, self._patterns, before, head[len(excerpt.head) :]),
            tail=mask(excerpt.tail, self._patterns, tail.removesuffix(excerpt.tail)),
        )


def _on_screen(excerpt: Excerpt, screen: "Screen") -> tuple[Excerpt, list[str], bool]:
    first = last = screen.show(excerpt.head)
    first_line = excerpt.first_line and excerpt.first_line + first.echoed
    shown = excerpt._replace(head=first.text, first_line=first_line)
    if excerpt.omitted:
        last = screen.show_after_gap(excerpt.tail)
        shown = shown._replace(tail=last.text)
    if not (form := last.form.value):
        is_drawn_over = first.is_drawn_over or last.is_drawn_over
        return shown, ["Text that it drew over is left out"] * is_drawn_over, is_drawn_over
    if excerpt.omitted:
        return Excerpt(last.text), ["What it printed earlier is left out", form], True
    return shown, [form], last.is_drawn_over
