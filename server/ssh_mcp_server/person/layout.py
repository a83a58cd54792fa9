"""The layout of a request for approval. It is one plain text, which every way of asking shows.

Our own lines start at the margin. Text that the model chose is indented under a label of ours, so
it can pass for none of them.
"""

import re
from typing import NamedTuple

INDENT = "    "
DIFF = "The change, as a diff"
LONG = 200  # characters; a dialog may show only the start of a longer text
# So many blanks could push the rest of a line out of sight, or make it look like a new line.
WIDE_GAP = re.compile(r"[ \t]{40,}|\t{8,}")


class Part(NamedTuple):
    label: str  # our words, never the model's
    text: str = ""

    def __str__(self) -> str:
        if not self.text:
            return f"{self.label}."
        lines = self.text.removesuffix("\n").split("\n")
        is_long = len(self.text) > LONG or len(lines) > 3
        count = "1 line" if len(lines) == 1 else f"{len(lines):,} lines"
        size = f" ({count}, {len(self.text):,} characters)" if is_long else ""
        return "\n".join([f"{self.label}{size}:", *(INDENT + one_line(line) for line in lines)])


def one_line(text: str) -> str:
    """A carriage return is spelled out even before a newline, where a shell takes it as text."""
    text = text.replace("\r", r"\r").replace("\n", r"\n")
    return WIDE_GAP.sub(lambda gap: f" [{len(gap[0])} blanks] ", text)
