"""Writes the engine's requests, and words a driver's failures. Nothing here does I/O."""

import math
import secrets
import time

from ..errors import BadInput, NotStarted, Problem
from ..remote.protocol import Failure, Message
from ..settings import Settings
from .driver import Staged
from .job import Job
from .request import Wait
from .status import State
from .wrapping import cannot_enter

LONGEST_REQUEST = 3600  # seconds; a wait without an end is asked for again


def wait_request(job: Job, wait: Wait, key: str = "") -> Message:
    """By the `key`, a request that comes twice types once."""
    seconds = LONGEST_REQUEST if wait.deadline == math.inf else wait.deadline - time.monotonic()
    request: Message = {
        "kind": "wait",
        "job": job.id,
        "seconds": max(seconds, 0),
        **job.output.wanted(),
    }
    optional = {
        "key": key,
        "unconfirmed": job.status.state is State.SENT,
        # With this, the end of the command itself does not end the wait.
        "lingering": job.status.is_lingering or bool(wait.until),
        "until": wait.until,
        "echo": wait.until and wait.keys.splitlines(),
        "patient": wait.patient,
        "stop": wait.stop,
        "by_person": wait.by_person,
        "timeout": wait.timeout,
        "unfinished": wait.unfinished,
    }
    return request | {name: value for name, value in optional.items() if value}


def new_key() -> str:
    return secrets.token_hex(4)


def run_request(job: Job, staged: Staged, wait: Wait, settings: Settings) -> Message:
    request = staged.request
    return {
        **staged.fields,
        **wait_request(job, wait),
        "kind": "run",
        "title": request.title,
        "folder": request.folder,
        "owner": job.owner and job.owner._asdict(),
        "timeout": request.timeout,
        "background": request.background,
        "terminal": request.terminal,
        "encoding": settings.encoding,
        "stdin_is_text": request.stdin_is_text,
    }


def status_request(job_id: str, seconds: float = 0) -> Message:
    """A wait that brings no output, and ends early only if the command does."""
    wanted = {"offsets": [0, 0], "most": 0, "only_the_end": True}
    return {"kind": "wait", "job": job_id, "seconds": seconds, **wanted}


def no_such_job(job_id: str) -> NotStarted:
    return NotStarted(
        f"There is no job {job_id[:40]} on this host, or its output is no longer kept.",
        'job: "list" lists the jobs.',
    )


def problem_of(failure: Failure, job_id: str) -> Problem:
    match failure.reason:
        case "no-job":
            return no_such_job(job_id)
        case "no-cwd":
            return cannot_enter(failure.detail)
        case "no-bash":
            return NotStarted("Nothing ran. The host has no bash.", "Set shell to auto or sh.")
        case "no-room":
            return NotStarted(
                "Nothing ran. A background job needs room in /tmp or ~/.ssh-mcp on the host.",
                "Free some space, or run the command without background.",
            )
        case "cannot-start":
            return NotStarted(f"Nothing ran. The host cannot start {failure.detail}.")
        case "bad-text":
            cause = f"Nothing ran. The text has characters that {failure.detail} lacks."
            return BadInput(cause, "Leave them out, or change the encoding setting.")
        case "bad-pattern":
            return BadInput(f"The host cannot read the pattern: {failure.detail}.")
        case "line-too-long":
            cause = "Nothing was typed: the terminal would cut a line of over 4,095 bytes."
            return BadInput(cause, "Type shorter lines, or give the text in a file.")
        case "old-policy":
            cause = "Nothing was typed: the sandbox's policy has changed since this terminal began."
            return BadInput(cause, "Stop it, and start a new one.")
        case "track":
            cause, _, fix = failure.detail.rpartition("\n")
            return NotStarted(f"Nothing ran. {cause}", fix)
        case "too-slow":
            return BadInput(f"That was given up: {failure.detail}.", "Use a simpler pattern.")
    return Problem(f"The supervisor on the host failed ({failure.reason}): {failure.detail}")
