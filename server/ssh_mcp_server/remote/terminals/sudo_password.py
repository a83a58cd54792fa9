"""Decides which of sudo's questions get the stored password, and learns whether it was right."""

import re
import time
from typing import Dict, List, Optional

from ..job import Job
from ..protocol import SUDO_PROMPT
from .sight import Question
from .sudo_typing import CannotKeepPrivate, type_password
from .terminal import Terminal

# A prompt's words can keep the password back, but never earn it.
WANTS_A_CODE = re.compile(r"(?i)one-time|verification code|passcode|second factor|yubikey for")
# doas asks only once, and so does sudo under passwd_tries=1. This is then the next thing printed.
GAVE_UP = re.compile(rb"[\s*\x08]*(?:doas: Authentication failed|sudo: 1 incorrect password)")
GAVE_UP_WITHIN = 1024  # bytes
SETTLES_WITHIN = 1  # second
ANSWERED = b"(typed for you)"
STARS = re.compile(rb"\A\*+|\x08 \x08")  # as `pwfeedback` prints and then erases them


class Password:
    def __init__(self, job: Job, terminal: Terminal, password: str) -> None:
        self.is_proven = False  # sudo has taken it, and has asked for nothing since
        self._job, self._terminal = job, terminal
        self._password: Optional[bytes] = password.encode()
        self._answered: Dict[int, str] = {}  # the prompt at which each process got it
        self._asked_at: Dict[int, float] = {}  # when each process was first seen in a question
        self._typed_last = 0.0  # when
        self._typed_at: List[int] = []  # in each of the job's streams

    def deals_with(self, question: Question) -> bool:
        """False if the password is not the answer, so that someone else must give one."""
        self.look_for_refusal()
        askers = {pid for pid, name in question.askers.items() if name != "su"}
        if self._password is None or not askers:
            return False
        if self._may_yet_settle(question):
            return True
        asking_again = {pid for pid in askers if self._repeats(pid, question.prompt)}
        # If someone has answered a second question since, we cannot know which answer was wrong.
        due = set(asking_again) if self._terminal.last_typed > self._typed_last else set()
        if _wants_password(question):
            due |= askers - self._answered.keys()
        shows_stars = not self._terminal.modes().is_by_line
        try:
            takers = type_password(self._terminal, question, due, self._password) if due else []
        except CannotKeepPrivate:
            return False
        if takers:
            if self._job.terminal:
                self._show_answer(len(takers) if shows_stars else 0)
            self._note_answer(question, takers)
            return True
        if asking_again - due:
            self._reject()
        elif question.is_theirs_alone and due == question.askers.keys():
            return True  # none of them reads yet
        elif question.is_theirs_alone:  # it is a second question
            self.is_proven, self._typed_at = False, []
        return False

    def is_part_of_answering(self, line: bytes) -> bool:
        """Whether the line holds only sudo's stars, or a prompt like one that we answered."""
        text = line.decode(errors="replace").replace(SUDO_PROMPT, "").strip("\r\n*\b ")
        return not text or any(prompt.rstrip().endswith(text) for prompt in self._answered.values())

    def look_for_refusal(self) -> None:
        for stream, start in zip(self._job.streams, self._typed_at):
            if GAVE_UP.match(stream.joined(start, start + GAVE_UP_WITHIN)):
                self._reject()

    def _may_yet_settle(self, question: Question) -> bool:
        """What is at work beside a sudo may be another that is about to ask, and would take keys
        that are not its own. A program that just computes holds the answer up only briefly."""
        now = time.monotonic()
        latest = max([self._asked_at.setdefault(pid, now) for pid in question.askers])
        return not question.is_settled and now - latest < SETTLES_WITHIN

    def _show_answer(self, lines_of_stars: int) -> None:
        """A bare prompt would invite the model to type, and stars would tell the length."""
        feedback = b"".join(self._terminal.read_line() for _ in range(lines_of_stars))
        self._job.add(0, ANSWERED + STARS.sub(b"", feedback))

    def _note_answer(self, question: Question, takers: List[int]) -> None:
        self._answered.update(dict.fromkeys(takers, question.prompt))
        self.is_proven = any(question.askers[pid] == "sudo" for pid in takers)
        self._terminal.last_line = b""
        self._terminal.last_typed = self._typed_last = time.monotonic()
        self._typed_at = [stream.size for stream in self._job.streams]

    def _repeats(self, pid: int, prompt: str) -> bool:
        """Other text may share the line of either prompt."""
        first = self._answered.get(pid)
        if first is None:
            return False
        return (first.endswith(prompt) or prompt.endswith(SUDO_PROMPT)) if prompt else not first

    def _reject(self) -> None:
        self._job.status["sudo"] = "rejected"
        self._password, self.is_proven = None, False


def _wants_password(question: Question) -> bool:
    """Two sudos at once can leave one of them waiting with echo on, and its prompt may be gone."""
    prompt = question.prompt
    if WANTS_A_CODE.search(prompt):
        return False
    return question.is_hidden or not prompt or prompt.lower().endswith("password: ")
