"""Asks the person what the real sudo, su or doas asks on a terminal, so the model need not know."""

import re
import time
from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING

from ..errors import Problem
from ..jobs import for_person
from ..jobs.job import Job
from ..person import CannotAsk
from ..person.layout import Part, one_line
from ..person.text import visible
from ..remote.protocol import Message
from ..remote.text import without_codes
from .listing import duration
from .waiting import Patience, reporting_progress

if TYPE_CHECKING:
    from .call import Call
    from .runner import Runner

MOST_QUESTIONS, PERIOD = 10, 600  # for each host, in that many seconds
QUIET_AFTER_NO = 60  # seconds
LONGEST_ANSWER = 250  # bytes; sudo reads no more, and would leave the rest to another program
CONTROL_KEY = re.compile("[\0-\x1f\x7f\ud800-\udfff]")  # what follows Enter would reach a shell
NOT_ANSWERED = {
    "nobody": "The user could not be asked for what {asker} wants",
    "declined": "The user was asked for what {asker} wants, and gave no answer",
    "too many": (
        "The user was not asked for what {asker} wants, as they have just declined or were asked"
        " often. They can be asked again in {pause}"
    ),
    "unusable": "The user's answer to {asker} was not typed: it is too long or has a control key",
    "too late": "The user's answer was not typed, because {asker} was no longer asking",
    "unknown": "The host could not be reached, so {asker} may not have the user's answer",
}


class Questions:
    """One host's. The model decides when sudo runs, so it must not be able to pester the person."""

    def __init__(self, runner: "Runner") -> None:
        self._asked_at: deque[float] = deque(maxlen=MOST_QUESTIONS)
        self._quiet_until = 0.0
        self._open: set[str] = set()  # the jobs whose question is on the person's screen
        self._last_answered: Message = {}

    @property
    def _pause(self) -> float:
        """Seconds until the person may be asked again."""
        full_until = self._asked_at[0] + PERIOD if len(self._asked_at) == MOST_QUESTIONS else 0
        return max(max(full_until, self._quiet_until) - time.monotonic(), 0)

    async def pass_on(self, call: "Call", job: Job, patience: Patience) -> None:
        """Then waits for the job again, as the call would have."""
        if not (call.settings.offers_terminals and call.owner.may_open(job.owner)):
            return
        while (asker := job.status.asker) and job.status.waiting == "password":
            if job.id in self._open:
                job.note(f"The user is being asked for what {asker} wants")
                return
            self._open.add(job.id)
            try:
                outcome = await self._ask_and_type(call, job)
            except Problem:  # the command has run, so the call must still give its result
                outcome = "unknown"
            finally:
                self._open.remove(job.id)
            call.entry["question"] = outcome
            if outcome != "answered":
                job.note(NOT_ANSWERED[outcome].format(asker=asker, pause=duration(self._pause)))
            if outcome not in ("answered", "too late"):
                return
            call.began = time.monotonic()
            patience = replace(patience, timeout=None)
            patience = replace(patience, until=None) if job.status.matched else patience
            with reporting_progress(call.caller):
                await call.jobs.follow(
                    job, patience.as_wait(call.settings, call.began), call.caller
                )

    async def _ask_and_type(self, call: "Call", job: Job) -> str:
        if self._pause:
            return "too many"
        self._asked_at.append(time.monotonic())
        question = await for_person.send(call.jobs, job, "question", call.caller)
        if not question:
            return "too late"
        try:
            secret = await call.caller.ask(_worded(call, job, question, self._last_answered))
        except CannotAsk:
            self._asked_at.pop()
            return "nobody"
        if not secret:
            self._quiet_until = time.monotonic() + QUIET_AFTER_NO
            return "declined"
        call.runner.host.secrets.remember(secret)
        if CONTROL_KEY.search(secret) or len(secret.encode()) > LONGEST_ANSWER:
            return "unusable"
        typed = await for_person.send(
            call.jobs, job, "answer", call.caller, question=question, secret=secret
        )
        self._last_answered = question if typed else {}
        return "answered" if typed else "too late"


def _worded(call: "Call", job: Job, question: Message, last_answered: Message) -> str:
    host, asker = call.runner.host, one_line(job.status.asker)
    place = "@".join(filter(None, [host.user, host.settings.host]))
    started = job.staged.request.command if job.staged else ""
    parts = [
        Part(f"The model started job {job.id} with", started),
        Part(
            "The program that asks", "" if question["command"] == started else question["command"]
        ),
        Part("Its prompt, which the model can choose", without_codes(question["prompt"]).strip()),
    ]
    asks = "refused your answer, and asks again" if question == last_answered else "asks"
    ours = (
        f"{asker} on {host.settings.name} ({place}) {asks} for a secret.\n"
        f"Only {asker} gets your answer. The model can then use the rights that it grants."
    )
    return visible(host.secrets.mask("\n\n".join([ours, *(str(p) for p in parts if p.text)])))
