"""Words what a file tool would do, for the person who is asked to allow it."""

import difflib
import stat

from ..person.layout import DIFF, Part, one_line
from .approval import MAX_SHOWN

MAX_COMPARED = 500  # lines; comparing more is slow, so they show as all removed and all added
LABELS = {
    "read_file": "Read this file",
    "tail_file": "Read the end of this file",
    "list_directory": "List this folder",
    "download": "Copy this from the host",
    "edit_file": "Edit this file",
}


def heading(verb: str, path: str, mode: int) -> Part:
    """`mode` is that of what is there now, and 0 if nothing is."""
    if verb in LABELS:
        label = LABELS[verb]
    elif stat.S_ISDIR(mode):
        label = "Write into this folder, replacing files of the same names"
    else:
        label = "Replace this existing file" if mode else "Create this, which does not exist yet"
    return Part(label, one_line(path))


def content(text: str, old: str = "") -> list[Part]:
    """As a diff, if the `old` content is known and both are short enough to be compared."""
    is_short = max(text.count("\n"), old.count("\n")) < MAX_COMPARED
    if old and text and is_short and len(old + text) < MAX_SHOWN // 2:
        return edit(old, text)
    return [Part("Its new content", text) if text else Part("It will be empty")]


def edit(old: str, new: str, everywhere: bool = False) -> list[Part]:
    """Both passages are shown whole."""
    before, after = old.split("\n"), new.split("\n")
    if not before[-1] and not after[-1]:  # both end with a whole line
        del before[-1], after[-1]
    steps: list[tuple[str, int, int, int, int]] = [("replace", 0, len(before), 0, len(after))]
    if max(len(before), len(after)) <= MAX_COMPARED:
        steps = list(difflib.SequenceMatcher(None, before, after).get_opcodes())
    lines = []
    for step, start, end, new_start, new_end in steps:
        if step == "equal":
            lines += [f"  {line}" for line in before[start:end]]
        else:
            lines += [f"- {line}" for line in before[start:end]]
            lines += [f"+ {line}" for line in after[new_start:new_end]]
    change = Part(DIFF, "\n".join(lines))
    return [Part("It is changed wherever the passage occurs"), change] if everywhere else [change]
