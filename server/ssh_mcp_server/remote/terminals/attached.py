"""Answers a `wait` that is the person's. Nothing here uses up what the model has yet to see.

`person` says what it is for:

    watch     answer as soon as there is new output
    type      type `keys` as they are, on a terminal the size of `window`
    question  say who asks for a secret
    answer    give that asker the `secret`, if it is still asking
"""

import re
from weakref import WeakKeyDictionary

from .. import command
from ..job import Job
from ..loop import Loop, Timer
from ..peer import Peer
from ..protocol import COLUMNS, ROWS, Message
from ..record import Record
from ..wait import Wait
from . import answering
from .terminal import INTERRUPT, Terminal

KEEPS_SIZE_FOR = 15  # seconds after the last request; whoever watches asks again sooner
ENDS_A_LINE = re.compile(rb"[\r\n\x03]")
_size_timers: "WeakKeyDictionary[Terminal, Timer]" = WeakKeyDictionary()


class Watch(Wait):
    def _check(self) -> None:
        if self._job.is_over or self._news():
            self._answer()

    def _about_terminal(self, waiting: object) -> Message:
        return {"watched": True}


def attend(loop: Loop, peer: Peer, request: Message, job: Record) -> None:
    purpose = request["person"]
    answer: Message = {}
    if isinstance(job, Job) and job.terminal:
        job.keep_awake()
        _hold_size(loop, job, job.terminal, request)
        if purpose == "question":
            answer = answering.question_on(job.terminal)
        elif purpose != "watch":
            answer = _type_once(job, job.terminal, request)
    if purpose == "watch":
        Watch(loop, peer, request, job, lambda job: None)
    else:
        peer.answer(request, answer)


def _type_once(job: Job, terminal: Terminal, request: Message) -> Message:
    """`hidden` says that the keys may have been a secret."""
    if request["key"] in terminal.keys:  # it has come again after a lost link
        return {"typed": True, "hidden": True}
    is_hidden, is_answer = terminal.hides_input, request["person"] == "answer"
    keys = command.in_encoding(request["secret" if is_answer else "keys"], job.status["encoding"])
    if keys and job.spawner:
        job.spawner.check_typing()
    if is_answer and not answering.give(job, terminal, request["question"], keys):
        return {}
    terminal.keys.append(request["key"])
    if keys and not is_answer:
        job.status["typed_by_person"] = job.status.get("typed_by_person", 0) + 1
        if ENDS_A_LINE.search(keys):
            job.status["unfinished"] = ""
        if INTERRUPT in keys:
            terminal.typed_ahead = b""
        terminal.answer(keys)
    return {"typed": True, "hidden": is_hidden}


def _hold_size(loop: Loop, job: Job, terminal: Terminal, request: Message) -> None:
    """The person's window may be smaller than the model's screen. The terminal gets its own size
    back even if they vanish."""

    def restore() -> None:
        if job.terminal:
            job.terminal.resize(ROWS, COLUMNS)

    if "window" in request:
        rows, columns = request["window"]
        terminal.resize(min(rows or ROWS, ROWS), min(columns or COLUMNS, COLUMNS))
        if terminal not in _size_timers:
            _size_timers[terminal] = loop.timer(restore)
    if terminal in _size_timers:
        _size_timers[terminal].set(KEEPS_SIZE_FOR)
