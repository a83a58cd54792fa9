"""Keeps the start and the end of a stream in bounded memory, and decodes them."""

import codecs
import re
import zlib
from typing import NamedTuple

from ..remote.text import MAX_PICTURE, encoding_of, picture_type
from .excerpt import Excerpt

_CONTROLS = re.compile("[\x01-\x06\x0e-\x1a\x1c-\x1f]")
SIGNATURE = 12  # bytes at the start of a stream that tell a picture or an encoding


class Decoded(NamedTuple):
    excerpt: Excerpt
    encoding: str
    size: int  # in bytes
    checksum: int
    is_damaged: bool  # some bytes were not valid in that encoding
    picture: bytes  # its start, if that is the start of a picture

    @property
    def is_binary(self) -> bool:
        """Names parted by NULs are still text, and so is text in the wrong encoding."""
        sample = self.excerpt.head[:4096] + (self.excerpt.tail or self.excerpt.head)[-4096:]
        if self.size < 256 or "\0" not in sample:
            return False
        noise = len(_CONTROLS.findall(sample)) / len(sample)
        return sample.count("\0") > 0.6 * len(sample) or (self.is_damaged and noise > 0.02)


class Capture:
    def __init__(self, max_output: int) -> None:
        # Each end shows at most half of max_output, and a character takes up to four bytes.
        self.limit = max(2 * max_output, 32_768)
        self.offset = 0  # of the next byte in the stream
        self.checksum = 0  # the host's, of the whole stream; else ours
        self._first_line = self._line = 1  # of the head, and of the next byte
        self._start = b""
        self._head = bytearray()
        self._tail = bytearray()
        self._omitted = 0

    @property
    def head_room(self) -> int:
        limit = max(self.limit, MAX_PICTURE) if picture_type(self._start) else self.limit
        return 0 if self._omitted else max(limit - len(self._head), 0)

    def add(self, data: bytes) -> None:
        if self.offset < SIGNATURE:
            self._start += data[:SIGNATURE]
        self.offset += len(data)
        self.checksum = zlib.crc32(data, self.checksum)
        self._line += data.count(b"\n")
        room = self.head_room
        self._head += data[:room]
        self._tail += data[room:]
        if (excess := len(self._tail) - self.limit) > 0:
            del self._tail[:excess]
            self._omitted += excess

    def skip(self, count: int, line: int = 0) -> None:
        """The host left out this many bytes here. What follows is in that line, if it is known."""
        self._omitted += len(self._tail) + count
        self._tail.clear()
        self.offset += count
        self._line = line
        if not line:
            self._first_line = 0

    def peek(self) -> bytes:
        return bytes(self._head + self._tail)

    def take(self, final: bool, encoding: str = "utf-8") -> Decoded:
        """What came since the last take. Half a character waits for its other half."""
        head, omitted, tail = bytes(self._head), self._omitted, bytes(self._tail)
        size = len(head) + omitted + len(tail)
        picture = head if size == self.offset and picture_type(head) else b""
        marked = encoding_of(self._start, "")
        encoding = marked or encoding
        if marked and size == self.offset:
            head = head[2:]
        if marked and omitted:  # in step with the pairs of bytes
            tail = tail[(self.offset - len(tail)) % 2 :]
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        last = decoder.decode(tail if omitted else head + tail, final)
        excerpt = Excerpt(last, first_line=self._first_line)
        if omitted:
            # A character that the gap cuts in two is no damage.
            first = head.decode(encoding, "replace").removesuffix("\ufffd")
            last = last[:3].lstrip("\ufffd") + last[3:]
            # If the host counts no lines, the gap is taken to be one, and no number is shown.
            line = self._line - last.count("\n") if self._first_line else first.count("\n") + 1
            excerpt = Excerpt(first, omitted, last, self._first_line, line, line, self.checksum)
        self._head, self._omitted, self._tail = bytearray(decoder.getstate()[0]), 0, bytearray()
        self._first_line = self._first_line and self._line
        written = (head + tail).count("\ufffd".encode())
        is_damaged = str(excerpt).count("\ufffd") > written
        return Decoded(excerpt, encoding, size, self.checksum, is_damaged, picture)
