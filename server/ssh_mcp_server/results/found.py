"""`line` and `find`: what to ask the host, and for each stream the text to show and a remark."""

import re

from ..remote.frames import LEFT_OUT
from ..remote.protocol import Message
from ..remote.text import CODE, without_codes
from ..settings import Settings
from .masking import Line, context_for, lines_in, mask


def search_fields(find: str | None, line: int | None, settings: Settings) -> Message:
    codes = re.sub(r"\?P<\w+>", "?:", CODE.pattern)  # for the supervisor in PowerShell
    fields = {"find": find, "line": line, "most": settings.max_output, "codes": codes}
    return fields | how_shown(settings)


def how_shown(settings: Settings) -> Message:
    """What a host must know of that to choose the output that it sends."""
    return {"as_text": settings.result == "text", "context": context_for(settings.redact)}


def has_text(stream: Message) -> bool:
    return any(stream.get(key) for key in ("text", "passages", "rows"))


def page(stream: Message, room: int, settings: Settings) -> tuple[str, str]:
    text, first, count = stream.get("text", ""), stream["first"], stream["lines"]
    if not text:
        return "", f"it has only {count} lines"
    text, after = text[: settings.max_output], text[settings.max_output :]
    is_all = len(text) < settings.max_output and first + text.count("\n") >= count
    text = mask(text, settings.redact, stream.get("before", ""), after)
    text = without_codes(text) if settings.result == "text" else text
    cut = ""
    if len(text) > room or not is_all:
        whole_lines = text.rfind("\n", 0, room) + 1
        text = text[: whole_lines or room]
        cut = "" if whole_lines else ", which is cut (find shows the part around a match)"
    last = first + text.removesuffix("\n").count("\n")
    more = f"; go on with line: {last + 1}" if last < count else ""
    return text, f"lines {first}-{last}{cut} of {count}{more}"


def matches(stream: Message, room: int, settings: Settings) -> tuple[str, str]:
    """As grep -n -C prints them."""
    passages = stream["passages"] if "passages" in stream else _as_passages(stream["rows"])
    rows: list[str] = []
    previous, following = 0, stream.get("next")
    lines = lines_in(passages, settings.redact)
    for line in lines:
        row = _row(line, previous)
        room -= len(row)
        if room < 0 and rows:
            following = next((one.number for one in (line, *lines) if one.copies), following)
            break
        rows.append(row)
        previous = line.number
    more = "over " if stream.get("more") else ""
    note = f"{more}{stream['matches']} of {stream['lines']} lines match"
    if following:
        note += f"; add line: {min(following, previous + 1)} for the next"
    return "".join(rows), note


def _row(line: Line, previous: int) -> str:
    row = f"{line.number}{':' if line.copies else '-'}{line.text}\n"
    if line.copies > 1:
        return f"[... {line.copies - 1:,} more {LEFT_OUT} ...]\n{row}"
    return f"--\n{row}" if previous and line.number > previous + 1 else row


def _as_passages(rows: list[tuple[int, bool, str]]) -> list[Message]:
    """A supervisor of 0.2.0, whose jobs may still run, sends bare rows."""
    text, placed = "", []
    for number, is_match, printed in rows:
        row = without_codes(printed)
        placed.append((number, len(text), len(text) + len(row), int(is_match)))
        text += row + "\n"
    return [{"text": text, "rows": placed}]
