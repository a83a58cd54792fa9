"""Decides whether what is typed into a terminal is a secret, which the audit log leaves out."""

import re

from ..jobs.job import Job

# A shell's prompt may hold any of these words, as the name of its folder, but it ends otherwise.
ASKS_FOR_SECRET = re.compile(
    r"(?i)(?:pass(?:word|phrase|code)|\b(?:pin|token|secret|code)\b)[^$#%>]*[:?\uff1a]\s*$"
)


def may_be_secret(job: Job) -> bool:
    """By the terminal's own state. Behind ssh or sudo that cannot be seen, and only there does
    the prompt count; the line is then recorded after all if the terminal echoes it."""
    if job.status.waiting in ("password", "input"):
        return job.status.waiting == "password"
    return bool(ASKS_FOR_SECRET.search(job.output.last_line))


def first_line(keys: str) -> str:
    """A secret is one line. Those after it go to whatever reads next."""
    return re.split(r"[\r\n\x03]", keys, maxsplit=1)[0]
