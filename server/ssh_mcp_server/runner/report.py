"""Words what became of a job. This is the one place where a result's sentences are made."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..jobs.driver import Capability
from ..jobs.job import Job
from ..jobs.owner import ANY_JOB
from ..results.cleaning import FRAMES_LEFT_OUT, clean, without_codes
from ..results.output import Decoded, Excerpt
from ..results.result import Result
from ..settings import Settings
from . import hints
from .listing import duration
from .waiting import Patience

if TYPE_CHECKING:
    from .call import Call

LONGEST_SECRET = 8192  # characters; a private key of 8,192 bits fits
STREAMS = ("stdout", "stderr")
AS_THE_HOST_GOES_DOWN = (0, 129, 137, 143)  # exit codes: it asked for that, or was ended by it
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
    decoded = [capture.take(status.is_over, encoding) for capture in job.output.captures.values()]
    stdout, stderr = (
        _shown(job, name, stream, settings, notes)
        for name, stream in zip(STREAMS, decoded, strict=True)
    )
    unshown = job.output.last_errors.decode(encoding, "replace") if job.output.sink else ""
    output = f"{stdout}\n{stderr}{unshown}"
    notes += hints.about_sudo(runner, job, output)
    notes += hints.about_agent(runner, job, output) + job.driver.explain(output)
    notes += _about_the_wait(call, job, patience)
    found = _result(call, job, stdout, stderr, list(dict.fromkeys(notes)))
    if is_background and status.has_ended and not status.problem:
        found = replace(found, ended_job=job.id, ending=f'{found.ending}; it was job: "{job.id}"')
    is_hidden = settings.result == "text" and (
        FRAMES_LEFT_OUT in output or any(stream.is_binary for stream in decoded)
    )
    if job.driver.keeps_output(job.id) and (
        is_hidden or not found.fits(call.room, settings.result == "text")
    ):
        advice = f"The rest is kept: {_how(call, job)} and find: PATTERN or line: NUMBER"
        return replace(found, kept=job.id, notes=found.notes + ([] if call.is_shared else [advice]))
    return replace(found, kept=job.id) if status.is_lingering else found


def as_expected_outage(found: Result) -> Result:
    """For a command that asked the host to go down, and whose exit code went with it."""
    ending = "the link dropped, as it does when the host goes down"
    return replace(found, is_error=False, job=None, ending=ending)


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
    sharers = sum(bool(stream.get("text") or stream.get("rows")) for stream in streams)
    for name, stream in zip(STREAMS, streams, strict=True):
        describe = _matches if find else _lines
        text, note = describe(stream, max(room // max(sharers, 1), 40), call.settings)
        texts.append(Excerpt(text))
        if stream["lines"] or (name == "stdout" and not streams[1]["lines"]):
            notes.append(f"{name}: {note}")
        if lost := stream.get("lost"):
            notes.append(f"Lines {lost[0]}-{lost[1]} of {name} were too many to keep")
    return replace(_result(call, job, texts[0], texts[1], notes), is_error=False)


def redacted(text: str, settings: Settings, before: str = "") -> str:
    if not settings.redact:
        return text
    from ..results.redact import redact  # its built-in patterns are slow to compile

    return redact(text, settings.redact, before=before)


def _shown(job: Job, name: str, stream: Decoded, settings: Settings, notes: list[str]) -> Excerpt:
    excerpt, as_text = stream.excerpt, settings.result == "text"
    if not stream.size:
        return Excerpt()
    if as_text and stream.is_binary:
        notes.append(f"{name} is {stream.size:,} bytes of binary data; pipe it to base64 or xxd")
        return Excerpt(checksum=stream.checksum)
    if job.status.terminal:
        head, is_screen = job.output.screen.show(excerpt.head)
        tail, is_screen = (
            job.output.screen.show(excerpt.tail) if excerpt.omitted else ("", is_screen)
        )
        excerpt = excerpt._replace(head=head, tail=tail)
        notes.extend(["This is its whole screen"] if is_screen else [])
    elif as_text:
        excerpt = excerpt.cleaned()
    if stream.is_damaged and "\ufffd" in str(excerpt):
        notes.append(
            f"Some bytes of {name} are not {stream.encoding} and show as \ufffd. Pipe it through"
            " iconv, or the user can set encoding"
        )
    elif stream.encoding != job.output.encoding:
        notes.append(f"{name} starts with a byte order mark, so it is read as {stream.encoding}")
    if not settings.redact:
        return excerpt
    before = job.output.last_shown.get(name, "")
    job.output.last_shown[name] = (before + str(excerpt))[-LONGEST_SECRET:]
    return excerpt._replace(
        head=redacted(excerpt.head, settings, before), tail=redacted(excerpt.tail, settings)
    )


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


def _lines(stream: dict[str, Any], room: int, settings: Settings) -> tuple[str, str]:
    text, first, count = stream.get("text", ""), stream["first"], stream["lines"]
    if not text:
        return "", f"it has only {count} lines"
    text = redacted(clean(text) if settings.result == "text" else text, settings)
    cut = ""
    if len(text) > room or first + text.count("\n") < count:
        whole_lines = text.rfind("\n", 0, room) + 1
        text = text[: whole_lines or room]
        cut = "" if whole_lines else ", which is cut (find shows the part around a match)"
    last = first + text.removesuffix("\n").count("\n")
    more = f"; go on with line: {last + 1}" if last < count else ""
    return text, f"lines {first}-{last}{cut} of {count}{more}"


def _matches(stream: dict[str, Any], room: int, settings: Settings) -> tuple[str, str]:
    """As grep -n -C prints them."""
    rows, total = stream["rows"], stream["matches"]
    plain = (without_codes(text) if is_match else clean(text) for _, is_match, text in rows)
    texts = redacted("\n".join(plain), settings).split("\n")
    lines: list[str] = []
    shown = previous = 0
    for (number, is_match, _), text in zip(rows, texts, strict=False):
        line = f"{number}{':' if is_match else '-'}{text}"
        if previous and number > previous + 1:
            line = f"--\n{line}"
        room -= len(line) + 1
        if room < 0 and lines:
            break
        lines.append(line)
        shown, previous = shown + is_match, number
    note = f"{'over ' if stream.get('more') else ''}{total} of {stream['lines']} lines match"
    if shown < total:
        note += f", {shown} shown; add line: {previous + 1} for the next"
    return "".join(f"{line}\n" for line in lines), note
