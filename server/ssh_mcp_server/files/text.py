"""Reads and changes text while keeping a file's encoding and line endings."""

import codecs
import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from ..errors import BadInput

FIRST_READ, LARGEST_READ = 1 << 17, 4 << 20
MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    b"": "utf-8",
}
IMAGES = {
    rb"\x89PNG\r\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"(?s)RIFF....WEBP": "image/webp",
}

Read = Callable[[int, int], Awaitable[bytes]]  # offset and length


class Style(NamedTuple):
    mark: bytes = b""
    encoding: str = "utf-8"
    crlf: bool = False
    binary: bool = False
    foreign: bool = False  # in an encoding that has no mark and is not UTF-8

    @classmethod
    def of(cls, start: bytes) -> "Style":
        mark = next(mark for mark in MARKS if start.startswith(mark))
        sample = start[:FIRST_READ].decode(MARKS[mark], "replace")
        foreign = not mark and "\ufffd" in sample[:-1] and "\ufffd".encode() not in start
        return cls(mark, MARKS[mark], _mostly_crlf(sample), "\0" in sample[:8000], foreign)

    @property
    def _lossless(self) -> str:
        return "surrogateescape" if self.encoding == "utf-8" else "surrogatepass"

    def decode(self, data: bytes) -> str:
        try:
            return data[len(self.mark) :].decode(self.encoding, self._lossless)
        except UnicodeError:
            raise BadInput("The file ends in half a character.", "Write it anew.") from None

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.encoding, self._lossless)

    def check_fits(self, new: str) -> None:
        if self.foreign and not new.isascii():
            raise BadInput(
                "The file is not UTF-8, so this text would garble its accented letters.",
                "Edit only ASCII passages, or convert it by write_file with exact: true.",
            )

    def require_text(self) -> "Style":
        if self.binary:
            raise BadInput("The file is not text.", "Download it instead.")
        return self


def _mostly_crlf(text: str) -> bool:
    return text.count("\r\n") * 2 > text.count("\n")


def with_crlf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", "\r\n")


def image_type(start: bytes) -> str | None:
    return next((kind for magic, kind in IMAGES.items() if re.match(magic, start)), None)


def edited(data: bytes, old: str, new: str) -> tuple[bytes, int]:
    """The changed file, and the line where the change starts. A newline matches either kind."""
    style = Style.of(data).require_text()
    style.check_fits(new)
    text = style.decode(data)
    plain, old = text.replace("\r\n", "\n"), old.replace("\r\n", "\n")
    if (start := plain.find(old)) < 0:
        raise BadInput("old_text is not in the file.", "Read it again and copy the text exactly.")
    if plain.find(old, start + 1) >= 0:
        raise BadInput("old_text is in the file more than once.", "Add the lines around it.")
    line = plain.count("\n", 0, start) + 1
    start, end = _position(text, start), _position(text, start + len(old))
    if _mostly_crlf(text[start:end]) if "\n" in old else style.crlf:
        new = with_crlf(new)
    return style.encode(text[:start] + new + text[end:]), line


def _position(text: str, plain_position: int) -> int:
    """Where a position in the text without its CRLFs' returns lies in the text itself."""
    for found in re.finditer("\r\n", text):
        if found.start() >= plain_position:
            break
        plain_position += 1
    return plain_position


async def lines_from(read: Read, start: bytes, first: int, room: int) -> str:
    """The text from line `first`; more than `room` characters of it, if there are."""
    style = Style.of(start).require_text()
    decoder = codecs.getincrementaldecoder(style.encoding)("replace")
    data, offset, wanted = start[len(style.mark) :], len(start), FIRST_READ
    ended, skip, kept = len(start) < wanted, first - 1, ""
    while True:
        text = decoder.decode(data, ended)
        if (newlines := text.count("\n")) < skip:
            skip -= newlines
        else:
            kept, skip = kept + text.split("\n", skip)[-1], 0
        if ended or len(kept) > room:
            return kept
        wanted = min(wanted * 4, LARGEST_READ)
        data = await read(offset, wanted)
        offset, ended = offset + len(data), len(data) < wanted


def page(text: str, first: int, last: int | None, room: int) -> str:
    """Whole lines from the start of `text`, which is line `first`, and how to get the next."""
    lines = re.findall(r"[^\n]*\n|[^\n]+", text[: room + 1])
    wanted = "".join(lines if last is None else lines[: last - first + 1])
    if len(wanted) <= room:
        return wanted or f"[{f'the file has no line {first}' if first > 1 else 'empty'}]"
    room = max(room - 80, 1)
    kept = wanted[: wanted.rfind("\n", 0, room) + 1]
    if not kept:
        return f"{wanted[:room]}\n[line {first} is cut here; go on with start_line: {first + 1}]"
    following = first + kept.count("\n")
    return f"{kept}[lines {first}-{following - 1}; go on with start_line: {following}]"


async def last_lines(read: Read, size: int, count: int, room: int) -> str:
    start = await read(0, FIRST_READ if size < FIRST_READ else 4)
    style = Style.of(start)._replace(binary=False)
    if size < FIRST_READ and len(start) < FIRST_READ:
        data, offset = start[len(style.mark) :], 0
    elif size < FIRST_READ:  # it grew, or is one of /proc's
        data, offset = (await read(0, LARGEST_READ))[len(style.mark) :], 0
    else:
        offset = max(size - 4 * room - 8, 0) // 2 * 2
        data = await read(offset or len(style.mark), size - offset + FIRST_READ)
    text = data.decode(style.encoding, "replace")
    lines = re.findall(r"[^\n]*\n|[^\n]+", text[-room - 1 :])
    wanted = "".join(lines[-count:])
    style._replace(binary="\0" in wanted.lstrip("\0")).require_text()
    if len(wanted) <= room:
        return wanted or "[empty]"
    kept = wanted[-max(room - 40, 1) :]
    return "[earlier text does not fit]\n" + (kept.partition("\n")[2] or kept)
