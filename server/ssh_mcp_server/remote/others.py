"""Talks to other supervisors: those of earlier logins, and those of other clients."""

import time
from typing import Callable, List, Optional

from . import protocol, sockets
from .loop import Loop
from .peer import Peer
from .protocol import Failure, Frame, Message

# A supervisor replaces a socket that was deleted within a second.
LOOKS_FOR, LOOKS_EVERY = 2.5, 0.1


class Question:
    """One request. `on_end` gets all the frames of the reply, or none if it never came."""

    def __init__(
        self,
        loop: Loop,
        descriptor: int,
        request: Frame,
        on_end: Callable[[List[Frame]], object],
    ) -> None:
        self._frames: List[Frame] = []
        self._is_answered = False
        self.peer = Peer.on_socket(loop, descriptor, self._receive)
        self.peer.on_close.append(lambda: on_end(self._frames if self._is_answered else []))
        self.peer.send([protocol.encode(*request)])

    def _receive(self, peer: Peer, event: Message, data: bytes) -> None:
        self._frames.append((event, data))
        if event["kind"] in ("answer", "failed"):
            self._is_answered = True
            peer.close()


class Referral:
    """Gets a request about another supervisor's job answered: by it if it is there, else here."""

    def __init__(
        self,
        loop: Loop,
        client: Peer,
        request: Frame,
        is_known_here: Callable[[str], bool],
        answer_here: Callable[[Peer, Message, bytes], object],
    ) -> None:
        self._loop, self._client, self._request = loop, client, request
        self._is_known_here, self._answer_here = is_known_here, answer_here
        self._began = time.monotonic()
        self._gives_up_at: Optional[float] = None
        self._try()

    def _try(self) -> None:
        message, body = self._request
        if "seconds" in message:
            seconds = max(message["seconds"] - (time.monotonic() - self._began), 0)
            message = dict(message, seconds=seconds)
        descriptor = sockets.connect(protocol.owner_of(message["job"]))
        if descriptor is not None:
            Question(self._loop, descriptor, (message, body), self._ended)
        elif self._is_known_here(message["job"]):
            self._answer_here(self._client, message, body)
        else:
            self._ended([])

    def _ended(self, reply: List[Frame]) -> None:
        if reply:
            self._client.send(protocol.encode(*frame) for frame in reply)
        elif not self._client.closed:
            self._gives_up_at = self._gives_up_at or time.monotonic() + LOOKS_FOR
            if time.monotonic() < self._gives_up_at:
                self._loop.timer(self._try, LOOKS_EVERY)
            else:
                self._answer_here(self._client, *self._request)


def tell(loop: Loop, request: Message) -> bool:
    """For a request that gets no answer. False if its supervisor is not there."""
    descriptor = sockets.connect(protocol.owner_of(request["job"]))
    if descriptor is not None:
        Question(loop, descriptor, (request, b""), lambda reply: None).peer.close()
    return descriptor is not None


class Relay:
    """Asks an earlier supervisor to `attach`. If it agrees, it serves the channel from then on."""

    def __init__(self, loop: Loop, client: Peer, descriptor: int, request: Message) -> None:
        self.is_open = False
        self._client, self._request = client, request
        self._other = Peer.on_socket(loop, descriptor, self._receive)
        self._other.on_close.append(self._other_closed)
        client.on_close.append(self._other.close)
        self._other.send([protocol.encode(request)])

    def pass_on(self, request: Message, body: bytes) -> None:
        self._other.send_in_order(protocol.encode(request, body))

    def _receive(self, other: Peer, event: Message, data: bytes) -> None:
        self.is_open = self.is_open or event["kind"] == "answer"
        if self.is_open:
            self._client.send_in_order(protocol.encode(event, data))
        else:
            other.close()

    def _other_closed(self) -> None:
        if self.is_open:
            self._client.close()
        else:
            self._client.fail(self._request, Failure("no-job"))
