"""Words what became of a job. This is the one place where a result's sentences are made."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..jobs.driver import Capability
from ..jobs.job import Job
from ..jobs.owner import ANY_JOB
from ..results import found
from ..results.excerpt import Excerpt
from ..results.floods import with_odd_lines
from ..results.result import Result
from . import hints
from .listing import duration
from .waiting import Patience

if TYPE_CHECKING:
    from .call import Call

STREAMS = ("stdout", "stderr")
WAITING = {
    "input": "waiting for input",
    "password": "waiting for a password",
    "quiet": "quiet for a moment, so it may be waiting for input",
    "connection": "waiting for a connection",
}
KILLED = {
    "timeout": "timed out and was killed",
    "stop": "stopped",
    "idle": "closed after an hour without use",
}


def raw_result(call: "Call", job: Job) -> Result:
    stdout, stderr = (
        c.take(True, job.output.encoding).excerpt for c in job.output.captures.values()
    )
    return _result(call, job, stdout, stderr, job.take_notes())


def result(call: "Call", job: Job, patience: Patience, is_background: bool) -> Result:
    """Takes the output and the notes that no earlier result took."""
    settings, runner, status = call.settings, call.runner, job.status
    notes, encoding = [*runner.host.take_notices(), *job.take_notes()], job.output.encoding
    is_kept = job.driver.keeps_output(job.id)
    shown, errors = job.output.take(
        is_final=status.is_over, is_terminal=status.terminal, is_kept=is_kept
    )
    stdout, stderr = shown.excerpt, errors.excerpt
    notes += shown.notes + errors.notes
    if shown.picture and call.is_shared:
        notes.append("A picture is shown only when one host is asked")
    unshown = job.output.last_errors.decode(encoding, "replace") if job.output.sink else ""
    output = f"{stdout}\n{stderr}{unshown}"
    notes += hints.about_sudo(runner, job, output)
    notes += hints.about_question(runner, job, str(stdout), f"{stderr}{unshown}")
    notes += hints.about_agent(runner, job, output) + job.driver.explain(output)
    notes += _about_the_wait(call, job, patience)
    told = _result(call, job, stdout, stderr, list(dict.fromkeys(notes)))
    told = replace(told, picture=shown.picture)
    if is_background and status.has_ended and not status.problem:
        told = replace(told, ended_job=job.id, ending=f'{told.ending}; it was job: "{job.id}"')
    is_clipped = not told.fits(call.room, settings.result == "text")
    if is_clipped and settings.result == "text":
        told = replace(told, stdout=with_odd_lines(stdout), stderr=with_odd_lines(stderr))
    if not (is_kept and (is_clipped or shown.has_more or errors.has_more)):
        return replace(told, kept=job.id) if status.is_lingering else told
    if call.is_shared or (told.job and not is_clipped):  # the last line gives the id
        return replace(told, kept=job.id)
    advice = f"The rest is kept: {_how(call, job)} and find: PATTERN or line: NUMBER"
    return replace(told, kept=job.id, notes=[*told.notes, advice])


def as_expected_outage(told: Result) -> Result:
    """For a command that asked the host to go down, and whose exit code went with it."""
    ending = "the link dropped, as it does when the host goes down"
    return replace(told, is_error=False, job=None, ending=ending)


def _about_the_wait(call: "Call", job: Job, patience: Patience) -> list[str]:
    status, longest, notes = job.status, call.settings.wait_limit, []
    if patience.until and not status.is_over:
        notes.append("until matched" if status.matched else "until has not matched yet")
    is_cut_short = (patience.wait or 0) > longest and time.monotonic() > call.began + longest - 1
    if is_cut_short and not status.has_ended:
        notes.append(f"One call may wait {longest} s at most")
    if patience.timeout and status.seconds_left is None and not status.has_ended:
        notes.append("An earlier release watches this job, so its timeout has not moved")
    if status.is_lingering:
        advice = "" if call.is_shared else f": {_how(call, job)} for its output"
        notes.append(f"What it left in the background goes on{advice}")
    return notes


def search_result(
    call: "Call", job: Job, streams: list[dict[str, Any]], find: str | None
) -> Result:
    notes, texts = [], []
    room = call.room - 400  # for the notes
    sharers = sum(map(found.has_text, streams))
    for name, stream in zip(STREAMS, streams, strict=True):
        describe = found.matches if find else found.page
        text, note = describe(stream, max(room // max(sharers, 1), 40), call.settings)
        texts.append(Excerpt(text))
        if stream["lines"] or (name == "stdout" and not streams[1]["lines"]):
            notes.append(f"{name}: {note}")
        if lost := stream.get("lost"):
            notes.append(f"Lines {lost[0]}-{lost[1]} of {name} were too many to keep")
    return replace(_result(call, job, texts[0], texts[1], notes), is_error=False)


def _result(call: "Call", job: Job, stdout: Excerpt, stderr: Excerpt, notes: list[str]) -> Result:
    status = job.status
    return Result(
        stdout,
        stderr,
        status.exit_code,
        round((time.monotonic() - call.began) * 1000),
        _ending(call, job),
        is_error=bool(status.problem) or status.killed_by == "timeout",
        timed_out=status.killed_by == "timeout",
        job=None if status.has_ended else job.id,
        notes=notes,
        waiting=not status.has_ended and status.waiting in ("input", "password", "quiet"),
    )


def _how(call: "Call", job: Job) -> str:
    if call.owner.tool not in (ANY_JOB, "read"):  # a narrow tool needs its other arguments again
        return f'repeat this call with job: "{job.id}"'
    host = f'host: "{call.settings.name}", ' if call.runner.in_fleet else ""
    tool = call.settings.tool_name + ("_read" if call.owner.tool == "read" else "")
    return f'call {tool} with {host}job: "{job.id}"'


def _ending(call: "Call", job: Job) -> str:
    status = job.status
    if status.problem:
        advice = "" if status.has_ended else f" To find out, {_how(call, job)}"
        return f"{status.problem}{advice}"
    if status.killed_by:
        return KILLED[status.killed_by]
    if status.has_ended and not job.driver.can(Capability.EXIT_CODES):
        return "the device reported an error" if status.exit_code else "done"
    if status.has_ended:
        return f"exit {'unknown' if status.exit_code is None else status.exit_code}"
    state = WAITING.get(status.waiting or "", "still running")
    if status.seconds_left is not None and not status.waiting:
        state += f", timeout in {duration(status.seconds_left)}"
    if call.tool in ("job", "type"):  # the model knows by now how to go on
        return f'{state}; job: "{job.id}"'
    if status.waiting == "connection":
        return f"{state}: {_how(call, job)} and wait to wait for one"
    if status.waiting:
        return f"{state}: {_how(call, job)} and stdin to type, or stop: true"
    return f"{state}: {_how(call, job)} to wait for it; add stop: true to kill it"
