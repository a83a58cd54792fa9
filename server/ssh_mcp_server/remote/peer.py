"""One stream of frames: the client's channel, or a socket to or from another supervisor."""

import json
import os
from collections import deque
from typing import Callable, Deque, Dict, Iterable, List

from . import protocol
from .loop import Loop, Writer, read
from .protocol import Failure, Message


class Peer:
    def __init__(
        self,
        loop: Loop,
        incoming: int,
        outgoing: int,
        on_frame: Callable[["Peer", Message, bytes], object],
    ) -> None:
        self.closed = False
        self.on_close: List[Callable[[], object]] = []
        self.inputs: Dict[str, bytearray] = {}  # stdin by job, until its `run` comes
        self._loop, self._incoming, self._on_frame = loop, incoming, on_frame
        self._reader = protocol.Reader()
        self._writer = Writer(loop, outgoing, self._take_turns)
        self._replies: Deque[Deque[bytes]] = deque()
        loop.on_readable(incoming, self._receive)

    @classmethod
    def on_socket(
        cls, loop: Loop, descriptor: int, on_frame: Callable[["Peer", Message, bytes], object]
    ) -> "Peer":
        return cls(loop, descriptor, os.dup(descriptor), on_frame)

    def send(self, frames: Iterable[bytes]) -> None:
        """These keep their order. Separate replies take turns, so a big one delays no other."""
        if not self.closed:
            self._replies.appendleft(deque(frames))
            self._take_turns()

    def send_in_order(self, frame: bytes) -> None:
        """For a relay, whose frames have taken their turns already."""
        self._writer.write(frame)

    def answer(self, request: Message, value: object) -> None:
        """The value travels as JSON in parts, since a frame is bounded."""
        parts = protocol.in_parts(json.dumps(value).encode())
        frames = [protocol.encode({"kind": "part", "id": request["id"]}, part) for part in parts]
        self.send([*frames, protocol.encode({"kind": "answer", "id": request["id"]})])

    def fail(self, request: Message, failure: Failure) -> None:
        said = {"reason": failure.reason, "detail": failure.detail}
        self.send([protocol.encode(dict(said, kind="failed", id=request.get("id", 0)))])

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._loop.close(self._incoming)
            self._writer.close()
            self._replies.clear()
            self.inputs.clear()
            while self.on_close:
                self.on_close.pop()()

    def _take_turns(self) -> None:
        while self._replies and not self._writer.pending:
            frames, batch = self._replies.popleft(), b""
            while frames and len(batch) < protocol.MAX_BODY:
                batch += frames.popleft()
            if frames:
                self._replies.append(frames)
            self._writer.write(batch)

    def _receive(self) -> None:
        data = read(self._incoming)
        try:
            frames = self._reader.feed(data or b"")
        except protocol.BadFrame:
            data, frames = b"", []
        for message, body in frames:
            if not self.closed:
                self._on_frame(self, message, body)
        if data == b"":
            self.close()
