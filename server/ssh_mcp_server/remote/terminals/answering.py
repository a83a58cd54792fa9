"""Gives the person's answer to the real sudo, su or doas, and to nothing else."""

import time
from typing import List, Optional

from .. import processes
from ..job import Job
from ..protocol import Message
from .sight import Question
from .sudo_password import STARS
from .sudo_typing import CannotKeepPrivate, offer, type_password
from .terminal import Terminal

ANSWERED = b"(typed by the user)"
LONGEST_COMMAND = 4000  # bytes
SETTLES_WITHIN = 0.2  # seconds, for a terminal that is moving as we look


def question_on(terminal: Terminal) -> Message:
    """Empty if nobody asks. An answer must bring this back."""
    question = _asked(terminal)
    return _described(question) if question else {}


def give(job: Job, terminal: Terminal, expected: Message, secret: bytes) -> bool:
    """Minutes may have passed. If the prompt has given up, a shell would echo the secret."""
    question = _asked(terminal)
    if not question or _described(question) != expected:
        return False
    shows_stars = not terminal.modes().is_by_line
    takers = _type(terminal, question, secret)
    if takers:
        terminal.last_typed, terminal.last_line = time.monotonic(), b""
        # Stars would tell the length.
        feedback = b"".join(terminal.read_line() for _ in takers if shows_stars)
        job.add(0, ANSWERED + STARS.sub(b"", feedback))
    return bool(takers)


def _asked(terminal: Terminal) -> Optional[Question]:
    deadline, sight = time.monotonic() + SETTLES_WITHIN, terminal.look()
    while not sight.waiting and time.monotonic() < deadline:
        time.sleep(0.01)
        sight = terminal.look()
    question = sight.question
    return question if question and question.is_theirs_alone and question.is_hidden else None


def _described(question: Question) -> Message:
    pids = sorted(question.askers)
    lines = (processes.read(pid, "cmdline").rstrip(b"\0").replace(b"\0", b" ") for pid in pids)
    commands = [line[:LONGEST_COMMAND] + b"..." * (len(line) > LONGEST_COMMAND) for line in lines]
    return {
        "pids": pids,
        "asker": min(question.askers.values()),
        "prompt": question.prompt,
        "command": b"\n".join(commands).decode(errors="replace"),
    }


def _type(terminal: Terminal, question: Question, secret: bytes) -> List[int]:
    pids = list(question.askers)
    if "su" in question.askers.values():  # it takes whatever one read gives as the whole answer
        return pids if len(pids) == 1 and offer(terminal, secret + b"\n", pids[0]) else []
    try:
        return type_password(terminal, question, set(pids), secret)
    except CannotKeepPrivate:
        return []
