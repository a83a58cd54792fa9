"""Our end of the channel to one supervisor: requests out, their answers back."""

import asyncio
import contextlib
import itertools
import json
import secrets
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..errors import LinkLost
from ..remote import protocol
from ..remote.protocol import Failure, Message
from .driver import OnOutput

if TYPE_CHECKING:
    from ..ssh.channel import Channel
    from ..ssh.session import Session

GREETS_WITHIN = 30  # seconds; a small, busy host may need many to start a login's first shell
HELD_FOR = 0.02
MAX_ANSWER = 256 << 20


@dataclass
class _Asked:
    answered: asyncio.Future[Message]
    on_output: OnOutput | None
    parts: bytearray = field(default_factory=bytearray)


class SupervisorChannel:
    def __init__(self, session: "Session") -> None:
        self.id = secrets.token_hex(4)
        self.session = session
        self.ended = asyncio.Event()
        self.exit_status: int | None = None
        self.was_cut = False  # the host closed it before the greeting, and gave no reason
        self.greeting: Message = {}
        self._channel: Channel | None = None
        self._reader = protocol.Reader()
        self._errors = self._held = b""
        self._numbers, self._job_numbers = itertools.count(1), itertools.count(1)
        self._asked: dict[int, _Asked] = {}
        self._greeting: asyncio.Future[Message] = asyncio.Future()

    @property
    def closed(self) -> bool:
        return self.ended.is_set()

    @property
    def noise(self) -> bytes:
        """What the host printed besides frames."""
        return self._reader.noise + self._errors

    def new_job_id(self) -> str:
        return f"{self.id}_{next(self._job_numbers)}"

    async def take_over(self, earlier: "SupervisorChannel") -> bool:
        """Whether that one's supervisor is still there, and now serves this channel."""
        try:
            await self.ask({"kind": "attach", "job": earlier.id})
        except Failure:
            return False
        self.id, self._job_numbers = earlier.id, earlier._job_numbers
        return True

    async def start(self, command: str, program: bytes) -> Message:
        """Returns the host's first frame, which is empty if it sent none."""
        try:
            self._channel = await self.session.open(command, self._receive, self._end)
            self._channel.send_nowait(program)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(GREETS_WITHIN):
                    await asyncio.shield(self._greeting)
        finally:
            greeting = self.greeting = self._greeting.result() if self._greeting.done() else {}
            if self._channel and self.closed and not (greeting or self.noise):
                self.was_cut = self.exit_status is None and not self._channel.exec_refused
            if greeting.get("kind") != "hello":
                self.close()
        if not (greeting or self.session.alive):
            raise LinkLost("The connection was lost before anything ran.", "Try again.")
        return greeting

    def tell(self, request: Message, body: bytes = b"") -> None:
        self._held += protocol.encode(request, body)
        self._send_held()

    def tell_soon(self, request: Message) -> None:
        """With the next request if one comes at once, so that a result is not kept waiting."""
        if not self._held:
            asyncio.get_running_loop().call_later(HELD_FOR, self._send_held)
        self._held += protocol.encode(request)

    def _send_held(self) -> None:
        held, self._held = self._held, b""
        if held and self._channel and not self.closed:
            self._channel.send_nowait(held)

    async def send_input(self, job_id: str, data: bytes) -> None:
        """A part at a time, so that other calls get their turn."""
        assert self._channel
        for part in protocol.in_parts(data):
            await self._channel.send(protocol.encode({"kind": "input", "job": job_id}, part))

    async def ask(
        self, request: Message, body: bytes = b"", on_output: OnOutput | None = None
    ) -> Any:
        """The answer, or the value that came in parts before it. Raises Failure or LinkLost."""
        if self.closed:
            raise self._lost()
        number = next(self._numbers)
        asked = self._asked[number] = _Asked(asyncio.Future(), on_output)
        try:
            self.tell({**request, "id": number}, body)
            answer = await asked.answered
        finally:
            del self._asked[number]
        return json.loads(asked.parts) if asked.parts else answer

    def close(self) -> None:
        if self._channel:
            self._channel.close()
        self._end()

    def _receive(self, stream: int, data: bytes) -> None:
        if stream == 2:
            self._errors = (self._errors + data)[-protocol.MAX_NOISE :]
            return
        try:
            for event, body in self._reader.feed(data):
                self._take(event, body)
        except protocol.BadFrame:
            self.close()

    def _take(self, event: Message, body: bytes) -> None:
        if not self._greeting.done():
            self._greeting.set_result(event)
        asked = self._asked.get(event.get("id", 0))
        if not asked or asked.answered.done():
            return
        try:
            if event["kind"] == "output" and asked.on_output:
                asked.on_output(event, body)
            elif event["kind"] == "part" and len(asked.parts) < MAX_ANSWER:
                asked.parts += body
            elif event["kind"] == "answer":
                asked.answered.set_result(event)
            elif event["kind"] == "failed":
                raise Failure(str(event.get("reason")), str(event.get("detail", "")))
        except Exception as error:  # it belongs to the call that asked, not to the channel
            asked.answered.set_exception(error)

    def _end(self) -> None:
        self.ended.set()
        self.exit_status = self._channel.exit_status if self._channel else None
        if not self._greeting.done():
            self._greeting.set_result({})
        for asked in self._asked.values():
            if not asked.answered.done():
                asked.answered.set_exception(self._lost())

    def _lost(self) -> LinkLost:
        return LinkLost("The connection was lost.")
