"""What the client and a supervisor say to each other. Both sides use this file.

A frame is the byte 0x1e, a JSON object on one line, and then a body of `size` bytes. What stands
between frames, such as a login's greeting, is noise. jobs/messages.py writes the requests.

    request  asks the supervisor to                        ends with
    input    hold part of a command's stdin                nothing
    run      start a command, then do as `wait`            output..., answer
    wait     type to a job, stop it or move its deadline,  output..., answer
             then wait for it; with `person`, see
             attached.py
    done     forget a job, or keep its output an hour      nothing
    search   read a job's output by line or by pattern     part..., answer
    list     list the jobs                                 part..., answer
    sandbox  get a sandbox ready, probe it, or add to      part..., answer
             its policy
    changes  tell what jobs changed in tracked folders     part..., answer
    attach   let an earlier one serve this channel         answer
    bye      stop waiting for this client to come back     nothing

The first event is `hello`. Each later one carries the `id` of its request, and `failed` may take
the place of any `answer`. All requests but `run` are safe to send again.
"""

import json
from typing import Any, Dict, Iterator, List, Tuple

MAX_HEADER = 4 << 20  # a command of 120 kB, quoted for a wrapper and then for JSON
MAX_BODY = 128 << 10
MAX_NOISE = 4096
COLUMNS, ROWS = 200, 50  # of every terminal
REVERTS_AFTER = 60  # seconds
SUDO_PROMPT = "[sudo] password: "
START = b"\x1e{"

Message = Dict[str, Any]
Frame = Tuple[Message, bytes]


class BadFrame(Exception):
    """The stream cannot be trusted from here on."""


class Failure(Exception):
    """A `failed` event. `reason` is one word for the client, and `detail` is for people."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail


def encode(message: Message, body: bytes = b"") -> bytes:
    header = json.dumps(dict(message, size=len(body)), separators=(",", ":"))
    return b"\x1e" + header.encode() + b"\n" + body


def in_parts(data: bytes) -> Iterator[bytes]:
    return (data[start : start + MAX_BODY] for start in range(0, len(data), MAX_BODY))


def owner_of(job_id: str) -> str:
    """A job's id is its supervisor's id, `_` and a number."""
    return job_id.partition("_")[0]


class Reader:
    def __init__(self) -> None:
        self.noise = b""  # the last of it, to explain a start that failed
        self._buffer = bytearray()
        self._header: Message = {}  # of a frame whose body is still to come

    def feed(self, data: bytes) -> List[Frame]:
        self._buffer += data
        frames = []
        while self._header or self._read_header():
            size = self._header["size"]
            if len(self._buffer) < size:
                break
            frames.append((self._header, bytes(self._buffer[:size])))
            del self._buffer[:size]
            self._header = {}
        return frames

    def _read_header(self) -> bool:
        buffer = self._buffer
        start = buffer.find(START)
        if start < 0:
            start = len(buffer) - buffer.endswith(START[:1])
        if start:
            self.noise = (self.noise + buffer[:start])[-MAX_NOISE:]
            del buffer[:start]
        end = buffer.find(b"\n", 0, MAX_HEADER)
        if end < 0:
            if len(buffer) >= MAX_HEADER:
                raise BadFrame("a header is too long")
            return False
        try:
            header = json.loads(buffer[1:end].decode())
        except (ValueError, RecursionError):
            raise BadFrame("a header is not JSON") from None
        size = header.setdefault("size", 0)
        if type(size) is not int or not 0 <= size <= MAX_BODY:
            raise BadFrame("a body has no valid size")
        if not isinstance(header.get("kind"), str) or type(header.get("id", 0)) is not int:
            raise BadFrame("a header has no valid kind or id")
        del buffer[: end + 1]
        self._header = header
        return True
