"""What is known of a job, whether it runs here or was read from its file."""

import re
import time
from typing import Callable, List, Optional

from . import boot
from .protocol import Failure, Message
from .stream import Stream

TAIL = 2048  # bytes of output in a row of the list


class Record:
    def __init__(self, job_id: str, title: str, status: Message) -> None:
        self.id, self.title = job_id, title
        self.began = time.time()
        # `state` is running, lingering (it has ended, but what it left behind may still print),
        # ended or lost.
        self.status = status
        self.deadline: Optional[float] = None  # the uptime at which it is killed
        self.streams = [Stream(), Stream()]
        self.latest = 0  # the stream that was last printed to
        self.failure: Optional[Failure] = None  # why it never started
        self.watchers: List[Callable[[], object]] = []

    @property
    def is_over(self) -> bool:
        return self.status["state"] in ("ended", "lost")

    @property
    def held(self) -> int:
        return sum(stream.held for stream in self.streams)

    def note(self, sentence: str) -> None:
        """For the model. It has no final full stop."""
        if sentence not in self.status.setdefault("notes", []):
            self.status["notes"].append(sentence)

    def report(self) -> Message:
        """What every answer about it says."""
        if self.deadline is None or self.is_over:
            return dict(self.status)
        return dict(self.status, seconds_left=max(self.deadline - boot.uptime(), 0))

    def row(self) -> Message:
        age = max(time.time() - self.began, 0)
        about = {"job": self.id, "title": self.title, "began": self.began, "age": age}
        return dict(self.report(), tail=self._tail(), **about)

    def _tail(self) -> str:
        """It starts with a whole line, since a secret is known by the words before it."""
        stream = self.streams[self.latest]
        data = stream.joined(max(stream.size - TAIL, 0), stream.size)
        if len(data) < stream.size:
            data = re.sub(rb"\A[^\r\n]*", b"", data)
        return data.decode(self.status.get("encoding", "utf-8"), "replace")
