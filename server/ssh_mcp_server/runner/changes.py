"""A call's part in `track`: which of its commands the host records, and the line that tells of it.

The recording itself is remote/tracked/, and undoing is tracking/.
"""

import os
from typing import TYPE_CHECKING

from ..jobs.job import Job
from ..jobs.request import Request
from ..person.text import visible
from ..remote.protocol import Message
from ..results.redact import redact
from ..settings import Settings
from .judging import is_known_read

if TYPE_CHECKING:
    from .call import Call

WRITING_TOOLS = ("write_file", "edit_file", "upload", "undo")
ANYONES = "it spans time between calls, so it may hold anyone's work"
MAX_PATH = 200  # characters in a summary


class Changes:
    def __init__(self, call: "Call") -> None:
        self.id = new_id()  # of what the call will change
        self._call = call
        self._of_tool: Message | None = None
        self._made: dict[str, Message] = {}  # summaries by id, oldest first

    @property
    def latest(self) -> str | None:
        return next(reversed(self._made), None)

    def expect(self) -> None:
        """A tool may now do its work. However many commands that takes, they make one change."""
        call = self._call
        if call.tool in WRITING_TOOLS and not self._of_tool:
            subject = call.entry["command"]
            title = call.runner.host.secrets.mask(f"{call.tool} {subject}")[:MAX_PATH]
            undoes = subject if call.tool == "undo" else None
            self._of_tool = {"title": title, "undoes": undoes}

    def to_track(self, request: Request) -> Message | None:
        """The field `track` of a `run`, unless the command only reads."""
        settings = self._call.settings
        if not settings.track:
            return None
        field = where(settings) | {"id": self.id}
        if request.is_tools_own:
            return self._of_tool and field | self._of_tool
        if request.read_only or is_known_read(request, self._call.runner.dialect):
            return None
        return field

    def take(self, job: Job) -> None:
        self._made |= {summary["id"]: summary for summary in job.take_changes()}
        if self._made:
            self._call.entry["change"] = self.latest

    def lines(self) -> list[str]:
        settings = self._call.settings
        return [f"Change {key}: {in_words(one, settings)}" for key, one in self._made.items()]


def new_id() -> str:
    return os.urandom(4).hex()


def where(settings: Settings) -> Message:
    folders = [path if path.startswith(("/", "~")) else f"~/{path}" for path in settings.track]
    return {"name": settings.name, "folders": folders}


def in_words(summary: Message, settings: Settings) -> str:
    """Names and counts, and nothing of what the files hold."""
    rows = summary["files"]
    folder = summary["folder"] if len(rows) > 1 else "/"
    start = 0 if folder == "/" else len(folder) + 1
    files = [f"{shown(row['path'], settings, start)} {_what(row)}" for row in rows]
    if more := summary["count"] - len(rows):
        files.append(f"and {more:,} more")
    said = (f"in {shown(folder, settings)}: " if start else "") + ", ".join(files)
    return "; ".join([said, *caveats(summary)])


def caveats(change: Message) -> list[str]:
    overlaps = change["overlaps"]
    jobs = ", ".join(overlaps[:3]) + (f" and {len(overlaps) - 3} more" if overlaps[3:] else "")
    said = {
        f"{change.get('unkept')} not kept, so undo cannot restore that": change.get("unkept"),
        f"may include the work of job {jobs}, which ran at the same time": overlaps,
        "its job's end was not seen": change["end_unseen"],
        ANYONES: change["between_calls"],
    }
    return [sentence for sentence, applies in said.items() if applies]


def shown(path: str, settings: Settings, start: int = 0) -> str:
    """A name can hold anything, and must not pass for a line of ours."""
    masked = redact(path, settings.redact)
    text = masked[start:] if masked[:start] == path[:start] else masked
    text = visible(text.replace("\n", r"\n"))
    return text if len(text) <= MAX_PATH else f"...{text[-MAX_PATH:]}"


def _what(row: Message) -> str:
    before, after = row["before"], row["after"]
    added, removed = row["lines"] or (0, 0)
    if not before:
        return "(new" + (f", +{added})" if added else ")")
    if not after:
        return "(removed" + (f", -{removed})" if removed else ")")
    words = [f"+{added} -{removed}"] if added or removed else []
    if not words and any(before.get(key) != after.get(key) for key in ("sha256", "target")):
        words.append("changed")
    if before["kind"] != after["kind"]:
        return f"(now a {after['kind']})" if after["kind"] != "other" else "(replaced)"
    words += [f"mode {after['mode']:o}"] if before["mode"] != after["mode"] else []
    words += ["owner"] if before["owner"] != after["owner"] else []
    return f"({', '.join(words) or 'changed'})"
