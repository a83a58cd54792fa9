"""A command's `revert`: it runs once, unless the client confirms in time that it can log in.

    armed --> counting       the command has ended
    counting --> confirmed   the client has made a fresh login
    counting --> running     the time is up, and from here on it is an ordinary job

This needs neither the link nor the client.
"""

import time
from typing import Callable, List

from . import protocol
from .loop import Loop
from .peer import Peer
from .protocol import REVERTS_AFTER, Message
from .record import Record


class Revert:
    def __init__(self, loop: Loop, command: Record, start: Callable[[], object]) -> None:
        self.state = "armed"
        self._loop, self._start = loop, start
        self._clock = loop.timer(self._time_is_up)
        self._due = 0.0
        self._waiting: List[Callable[[], object]] = []
        command.watchers.append(lambda: self._command_changed(command))
        self._command_changed(command)  # it may have failed already

    @property
    def is_pending(self) -> bool:
        return self.state in ("armed", "counting")

    def wait(self, peer: Peer, request: Message) -> None:
        """Answers when the state changes, or in time. With `waits_for`, only arming is awaited."""
        if request.get("confirm") and self.state == "counting":
            self._clock.cancel()
            self._enter("confirmed")

        def answer() -> None:
            timer.cancel()
            self._waiting.remove(answer)
            left = max(self._due - time.monotonic(), 0)
            said = {"state": self.state, "seconds_left": left}
            peer.send([protocol.encode(dict(said, kind="answer", id=request["id"]))])

        awaited = self.state == "armed" or (self.state == "counting" and "waits_for" not in request)
        timer = self._loop.timer(answer, request["seconds"] if awaited else 0)
        self._waiting.append(answer)

    def _command_changed(self, command: Record) -> None:
        if self.state == "armed" and command.failure:  # it never started
            self._enter("confirmed")
        elif self.state == "armed" and command.status["state"] != "running":
            self._due = time.monotonic() + REVERTS_AFTER
            self._clock.set(REVERTS_AFTER)
            self._enter("counting")

    def _time_is_up(self) -> None:
        start = self._start
        self._enter("running")
        start()

    def _enter(self, state: str) -> None:
        self.state = state
        if not self.is_pending:
            self._start = lambda: None  # it may hold the sudo password
        for answer in self._waiting[:]:
            answer()
