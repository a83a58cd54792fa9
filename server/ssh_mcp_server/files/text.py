"""Reads and writes text while keeping a file's encoding and line endings."""

import codecs
import contextlib
import re
from collections.abc import Awaitable, Callable, Iterator
from typing import BinaryIO, NamedTuple

from ..errors import BadInput
from ..remote.text import BYTE_ORDER_MARKS
from ..results.redact import CONTEXT

MAX_TEXT = 16 << 20
FIRST_READ, LARGEST_READ = 1 << 17, 4 << 20
MARKS = {codecs.BOM_UTF8: "utf-8", **BYTE_ORDER_MARKS}

# Unlike U+FFFD, this stands in no file, so it tells which bytes did not decode.
UNDECODED = "\udfff"
FLAG_ERRORS = "ssh-mcp-flag"
codecs.register_error(FLAG_ERRORS, lambda error: (UNDECODED, error.end))

Read = Callable[[int, int], Awaitable[bytes]]  # offset and length
Mask = Callable[[str], str]  # hides secrets, and keeps the number of lines


class Style(NamedTuple):
    encoding: str = "utf-8"
    mark: bytes = b""
    crlf: bool = False
    binary: bool = False
    foreign: bool = False  # some of it is in another encoding

    @classmethod
    def of(cls, start: bytes, host_encoding: str) -> "Style":
        mark = next((mark for mark in MARKS if start.startswith(mark)), b"")
        style = cls(MARKS.get(mark, host_encoding), mark)
        sample = style.decoder().decode(start)
        foreign = not mark and UNDECODED in sample
        return style._replace(
            crlf=mostly_crlf(sample), binary="\0" in sample[:8000], foreign=foreign
        )

    def decoder(self) -> codecs.IncrementalDecoder:
        return codecs.getincrementaldecoder(self.encoding)(FLAG_ERRORS)

    @property
    def _lossless(self) -> str:
        return "surrogatepass" if self.encoding.startswith("utf-16") else "surrogateescape"

    def decode(self, data: bytes) -> str:
        """Text that `encode` turns into the same bytes."""
        with contextlib.suppress(UnicodeError):
            text = data[len(self.mark) :].decode(self.encoding, self._lossless)
            if self.encode(text) == data:
                return text
        raise BadInput(
            f"The file is not valid {self.encoding}, so an edit would change other bytes too.",
            "Write it anew.",
        )

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.encoding, self._lossless)

    def check_fits(self, new: str) -> None:
        convert = "convert the file to UTF-8 by write_file with exact: true."
        if self.foreign and not new.isascii():
            raise BadInput(
                f"The file is not {self.encoding}, so this text would mix two encodings in it.",
                f"Edit only ASCII passages, or {convert}",
            )
        try:
            new.encode(self.encoding)
        except UnicodeEncodeError as error:
            raise BadInput(
                f"{self.encoding} has no {new[error.start]!r}.", f"Leave it out, or {convert}"
            ) from None

    def require_text(self) -> "Style":
        if self.binary:
            raise BadInput("The file is not text.", "Download it instead.")
        return self

    def remarked(self, text: str) -> str:
        """For showing text that `decoder` gave."""
        if UNDECODED not in text:
            return text
        remark = f"[bytes that are not {self.encoding} show as \ufffd; the user can set encoding]"
        return remark + "\n" + text.replace(UNDECODED, "\ufffd")


def mostly_crlf(text: str) -> bool:
    return text.count("\r\n") * 2 > text.count("\n")


def with_crlf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", "\r\n")


def overlapping_pieces(file: BinaryIO, host_encoding: str) -> Iterator[str]:
    """All of a text file, and nothing of a binary one."""
    file.seek(0)
    style = Style.of(data := file.read(FIRST_READ), host_encoding)
    decoder, piece = style.decoder(), ""
    while data and not style.binary:
        yield (piece := piece[-CONTEXT:] + decoder.decode(data))
        data = file.read(FIRST_READ)


async def lines_from(
    read: Read, start: bytes, style: Style, first: int, room: int, mask: Mask = str
) -> str:
    """The text from line `first`; more than `room` characters of it, if there are."""
    decoder = style.decoder()
    data, offset, wanted = start[len(style.mark) :], len(start), FIRST_READ
    ended, skip, skipped, kept = len(start) < wanted, first - 1, "", ""
    while True:
        text = decoder.decode(data, ended)
        rest = "" if (newlines := text.count("\n")) < skip else text.split("\n", skip)[-1]
        skipped = (skipped + text[: len(text) - len(rest)])[-CONTEXT:]
        kept, skip = kept + rest, max(skip - newlines, 0)
        masked = masked_start(skipped, kept, room + CONTEXT, mask)
        if ended or len(masked) > room + CONTEXT:
            return masked
        wanted = min(wanted * 4, LARGEST_READ)
        data = await read(offset, wanted)
        offset, ended = offset + len(data), len(data) < wanted


def masked_start(before: str, text: str, length: int, mask: Mask) -> str:
    """More than `length` characters, if there are. Masking is slow, so it gets little more."""
    taken, masked = length // 2 + 1, ""
    while text:
        taken *= 2
        masked = mask(before + text[:taken]).split("\n", before.count("\n"))[-1]
        if len(masked) > length or taken >= len(text):
            break
    return masked


def page(text: str, first: int, last: int | None, room: int) -> str:
    """Whole lines from the start of `text`, which is line `first`, and how to get the next."""
    lines = re.findall(r"[^\n]*\n|[^\n]+", text[: room + 1])
    wanted = "".join(lines if last is None else lines[: last - first + 1])
    if len(wanted) <= room:
        return wanted or f"[{f'the file has no line {first}' if first > 1 else 'empty'}]"
    room = max(room - 100, 1)
    kept = wanted[: wanted.rfind("\n", 0, room) + 1]
    if not kept:
        advice = f"download has it whole; for any more, start_line: {first + 1}"
        return f"{wanted[:room]}\n[line {first} is cut here; {advice}]"
    following = first + kept.count("\n")
    return f"{kept}[lines {first}-{following - 1}; go on with start_line: {following}]"


async def last_lines(
    read: Read, start: bytes, style: Style, size: int, count: int, room: int, mask: Mask = str
) -> str:
    offset = max(size - 4 * room - CONTEXT, 0) // 2 * 2
    if len(start) < FIRST_READ:
        data = start[len(style.mark) :]
    elif size < FIRST_READ:  # it grew, or is one of /proc's
        data = (await read(0, LARGEST_READ))[len(style.mark) :]
    else:
        data = await read(offset or len(style.mark), size - offset + FIRST_READ)
    text = mask(style.decoder().decode(data, True))
    lines = re.findall(r"[^\n]*\n|[^\n]+", text[-room - 1 :])
    wanted = "".join(lines[-count:])
    style._replace(binary="\0" in wanted.lstrip("\0")).require_text()
    if len(wanted) <= room:
        return wanted or "[empty]"
    kept = wanted[-max(room - 40, 1) :]
    return "[earlier text does not fit]\n" + (kept.partition("\n")[2] or kept)
