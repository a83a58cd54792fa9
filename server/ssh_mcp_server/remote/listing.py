"""One `list`: the stored jobs, brought up to date by the supervisors that still run them."""

import json
from typing import Callable, List

from . import sockets
from .loop import Loop
from .others import Question
from .protocol import Frame, Message, owner_of
from .store import LISTED

ASKS_FOR = 2  # seconds, after which a job's file has to do


class Listing:
    def __init__(
        self,
        loop: Loop,
        stored: List[Message],
        own: List[Message],
        on_rows: Callable[[List[Message]], object],
    ) -> None:
        self._rows = {row["job"]: row for row in stored + own}
        self._on_rows = on_rows
        others = {owner_of(row["job"]) for row in stored if not _is_over(row)}
        others -= {owner_of(row["job"]) for row in own}
        descriptors = [found for found in map(sockets.connect, others) if found is not None]
        self._unanswered = len(descriptors)
        for descriptor in descriptors:
            question = Question(loop, descriptor, ({"kind": "list", "id": 1}, b""), self._take)
            loop.timer(question.peer.close, ASKS_FOR)
        if not descriptors:
            self._finish()

    def _take(self, reply: List[Frame]) -> None:
        value = b"".join(data for _, data in reply)
        for row in json.loads(value.decode())["rows"] if value else []:
            if row["job"] in self._rows and "age" in row:  # 0.2.0 says less than its files
                self._rows[row["job"]] = row
        self._unanswered -= 1
        if not self._unanswered:
            self._finish()

    def _finish(self) -> None:
        """Newest first."""
        rows = sorted(self._rows.values(), key=lambda row: -row["began"])
        too_old = set([row["job"] for row in rows if _is_over(row)][LISTED:])
        self._on_rows([row for row in rows if row["job"] not in too_old])


def _is_over(row: Message) -> bool:
    return row["state"] in ("ended", "lost")
