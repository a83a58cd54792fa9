"""Separates the marks that our scripts and wrappers print from the output that they travel in."""

from typing import Iterator, NamedTuple, Union

MAX_MARK = 65_536


class Mark(NamedTuple):
    word: str
    detail: str = ""


class MarkReader:
    """A mark is the byte 0x1e, a tag that output cannot guess, a word, details and a newline."""

    def __init__(self, tag: str) -> None:
        self._opening = f"\x1e{tag} ".encode()
        self._held = b""

    def feed(self, data: bytes) -> Iterator[Union[bytes, Mark]]:
        data, self._held = self._held + data, b""
        position = 0
        while True:
            start = data.find(self._opening, position)
            end = data.find(b"\n", start)
            if start < 0 or end < 0:
                break
            if start > position:
                yield data[position:start]
            text = data[start + len(self._opening) : end].decode(errors="surrogateescape")
            yield Mark(*text.rstrip("\r").split(" ", 1))  # a terminal adds the carriage return
            position = end + 1
        if start < 0:
            start = data.rfind(b"\x1e", max(position, len(data) - len(self._opening)))
            if start < 0 or not self._opening.startswith(data[start:]):
                start = len(data)
        if len(data) - start > MAX_MARK:
            start = len(data)
        self._held = data[start:]
        if start > position:
            yield data[position:start]

    def flush(self) -> bytes:
        """What was held back because it might have been the start of a mark."""
        held, self._held = self._held, b""
        return held
