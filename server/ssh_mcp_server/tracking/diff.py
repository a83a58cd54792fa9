"""Shows a change to the person as a unified diff. `redact`, `deny` and `ask` apply to it."""

import difflib
import re
from collections.abc import AsyncIterator, Iterator
from itertools import accumulate

from ..errors import Refused
from ..files import rules
from ..guard import verdict
from ..person.layout import Part
from ..person.text import visible
from ..remote.protocol import Message
from ..remote.tracked.states import State, has_same_content
from ..results import masking
from ..runner import Call
from ..runner.changes import shown
from . import queries

BATCH = 8 << 20  # bytes of content in one request
CONTEXT = 3  # lines
MAX_STEPS = 50_000_000  # in comparing one file, which is a few seconds


async def lines_of(call: Call, change: Message, home: str) -> AsyncIterator[str]:
    texts = {row["path"]: _as_reading(row["path"], home) for row in change["files"]}
    readable = {path for path in texts if not _is_denied(call, texts[path])}
    asked = [text for path in readable for text in texts[path]]
    await call.confirm(asked, [Part("Show what this changed, as a diff", change["title"])])
    for rows in _batches(change["files"]):
        states = [s for row in rows if row["path"] in readable for s in _states(row)]
        contents = await queries.contents(call, {s["sha256"] for s in states if "sha256" in s})
        for row in rows:
            yield f"--- {_heading(call, row['path'], row['before'])}"
            yield f"+++ {_heading(call, row['path'], row['after'])}"
            if row["path"] not in readable:
                yield "Its content is not shown, because of rule deny."
            elif not has_same_content(row["before"], row["after"]):
                for line in _body(call, row, contents):
                    yield line


def _states(row: Message) -> list[Message]:
    return [state for state in (row["before"], row["after"]) if state]


def _batches(rows: list[Message]) -> Iterator[list[Message]]:
    batch: list[Message] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += sum(1024 + state["stamp"][1] for state in _states(row) if "sha256" in state)
        if size > BATCH:
            yield batch
            batch, size = [], 0
    yield batch


def _as_reading(path: str, home: str) -> list[str]:
    return rules.as_commands("read_file", [path, rules.from_home(path, home)], sudo=False)


def _is_denied(call: Call, texts: list[str]) -> bool:
    try:
        verdict.check_texts(texts, call.settings)
    except Refused:
        return True
    return False


def _heading(call: Call, path: str, state: State) -> str:
    """What follows a tab is a comment to `patch`."""
    if not state:
        return "/dev/null"
    facts = [state["kind"], f"mode {state['mode']:o}", "owner {}:{}".format(*state["owner"])]
    if "target" in state:
        facts[:2] = [f"link to {shown(state['target'], call.settings)}"]
    if "unkept" in state:
        facts.append(f"not kept: {state['unkept']}")
    return f"{shown(path, call.settings)}\t{', '.join(facts)}"


def _body(call: Call, row: Message, contents: dict[str, bytes]) -> Iterator[str]:
    if any("unkept" in state for state in _states(row)):
        return
    digests = [(row[side] or {}).get("sha256") for side in ("before", "after")]
    if any(digest and digest not in contents for digest in digests):
        yield "Its content is no longer kept."
        return
    old, new = (contents[digest] if digest else b"" for digest in digests)
    if b"\0" in old or b"\0" in new:
        yield f"Binary content: {len(old):,} bytes before, {len(new):,} after."
        return
    runner = call.runner
    texts = [
        runner.host.secrets.mask(d.decode(runner.encoding, "surrogateescape")) for d in (old, new)
    ]
    yield from _hunks(*texts, patterns=call.settings.redact)


def _hunks(*texts: str, patterns: tuple[str, ...]) -> Iterator[str]:
    """Compares the real lines and shows the masked ones, so that a changed secret still shows."""
    old, new = map(_lines, texts)
    old_shown, new_shown = (_lines(masking.mask(text, patterns)) for text in texts)
    for group in _Matcher(old, new).get_grouped_opcodes(CONTEXT):
        first, last = group[0], group[-1]
        yield f"@@ -{_range(first[1], last[2])} +{_range(first[3], last[4])} @@"
        for action, old_start, old_end, new_start, new_end in group:
            yield from _marked(" " if action == "equal" else "-", old_shown[old_start:old_end])
            if action != "equal":
                yield from _marked("+", new_shown[new_start:new_end])


class _Matcher(difflib.SequenceMatcher[str]):
    """Its time is quadratic, so after MAX_STEPS what is left shows as removed and added."""

    b2j: dict[str, list[int]]  # where each line is in the new text

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, old, new)
        self._steps_up_to = [0, *accumulate(1 + len(self.b2j.get(line, ())) for line in old)]
        self._steps = 0

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> difflib.Match:
        self._steps += self._steps_up_to[ahi or 0] - self._steps_up_to[alo]
        if self._steps > MAX_STEPS:
            return difflib.Match(alo, blo, 0)
        return super().find_longest_match(alo, ahi, blo, bhi)


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield mark + visible(line.removesuffix("\n"))
        if not line.endswith("\n"):
            yield r"\ No newline at end of file"
