"""Judges, asks about and records what the model types into a terminal."""

import re
from typing import TYPE_CHECKING, NamedTuple

from ..errors import BadInput, Refused
from ..jobs.job import Job
from ..records.audit import input_fields
from ..remote.programs import may_be_shell
from .approval import Proposal
from .judging import judge_keys

if TYPE_CHECKING:
    from .call import Call

# A shell's prompt may hold any of these words, as the name of its folder, but it ends otherwise.
ASKS_FOR_SECRET = re.compile(
    r"(?i)(?:pass(?:word|phrase|code)|\b(?:pin|token|secret|code)\b)[^$#%>]*[:?\uff1a]\s*$"
)


class Keys(NamedTuple):
    """That may be typed."""

    text: str = ""
    unfinished: str = ""  # the line that they leave half typed at a shell
    secret: str = ""  # the line that the audit log leaves out

    def record_if_echoed(self, call: "Call", job: Job) -> None:
        """A terminal echoes no secret, so such a line was hidden from the log by mistake."""
        if self.secret and job.output.has_echoed(self.secret):
            call.entry.update(input_fields(self.text.encode()))


async def admit(call: "Call", job: Job, text: str) -> Keys:
    from ..guard import verdict

    await call.connect()
    if not job.status.terminal and call.settings.offers_terminals:
        raise BadInput(
            "stdin with job types into a terminal, and this job has none.",
            "Start the command with terminal: true, or give it stdin when it starts.",
        )
    if job.owner and job.owner.had_sudo and not call.runner.offers_sudo:
        raise Refused(
            "job",
            f"Refused by rule job: {job.id} had the sudo password, which this server lacks.",
            "It can be read and stopped. Open a new terminal.",
        )
    if half_lines := job.output.half_lines:  # only the host knows whether they were typed
        await call.jobs.look(job, call.caller)
    before, dialect = job.status.unfinished, call.runner.dialect
    reason, unfinished = judge_keys(before, text, call.settings, dialect)
    await call.ask(reason, Proposal.to_type(job.id, before + text))
    if job.status.waiting == "password":  # that prompt may have given up since
        await call.jobs.look(job, call.caller)
    if job.status.unfinished != before or job.output.half_lines > half_lines:
        raise BadInput("Nothing was typed, since the line has changed meanwhile.", "Type it again.")
    # A secret is one line. Those after it go to whatever reads next.
    secret = re.split(r"[\r\n\x03]", text, maxsplit=1)[0] if _may_want_a_secret(job) else ""
    call.entry["job"] = job.id
    call.entry.start(text.encode(), hidden=len(secret.encode()))

    status = job.status
    job.output.typed(text)
    if status.has_ended:
        job.note("It had ended, so nothing was typed")
    if verdict.touches_access(before + text, None, dialect):
        call.runner.way_in.suspect(job)
    is_for_a_shell = status.waiting != "password" and may_be_shell(status.reader)
    if is_for_a_shell and status.reader and "\t" in text.rpartition("\n")[0]:
        job.note("A shell takes a tab as a request to complete a word, not as text")
    job.output.half_lines += bool(unfinished and is_for_a_shell)
    return Keys(text, unfinished if is_for_a_shell else "", secret)


def _may_want_a_secret(job: Job) -> bool:
    """By the terminal's own state. The prompt counts only where that cannot be seen, as behind
    ssh, and then the echo has the last word."""
    if job.status.waiting in ("password", "input"):
        return job.status.waiting == "password"
    return bool(ASKS_FOR_SECRET.search(job.output.last_line[-200:]))
