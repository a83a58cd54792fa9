"""Makes the most of the room for a stream that does not fit into a text result."""

from collections import Counter

from ..remote.lines import Lines
from ..remote.odd_lines import WORDS, odd_lines
from .excerpt import Excerpt
from .masking import lines_in

# Lines are alike if nearly all of them have one of a few forms.
FEW_FORMS, NEARLY_ALL = 8, 0.9
RUN = 12  # alike lines in a row, at which an end has no more to tell
SAMPLE_LINES, SAMPLE_CHARACTERS = 5, 300  # shown of them at each end

Form = tuple[int, int, bytes]  # a line's indentation, its count of words, and its punctuation


def with_odd_lines(excerpt: Excerpt) -> Excerpt:
    """If the host chose none, we choose from what has come here, which is masked already."""
    if excerpt.odd:
        return excerpt
    lines = Lines(excerpt.head, excerpt.first_line, excerpt.tail, excerpt.tail_line)
    return excerpt._replace(odd=tuple(lines_in(odd_lines(lines, excerpt.first_line, 0), ())))


def with_few_alike_lines(excerpt: Excerpt) -> Excerpt:
    """Keeps what comes before and after a flood of alike lines, and a sample of them."""
    head, ending = excerpt.head.split("\n"), excerpt.ending.split("\n")
    forms = Counter(map(_form, head + ending))
    common = dict(forms.most_common(FEW_FORMS))
    if sum(common.values()) < NEARLY_ALL * forms.total():
        return excerpt
    first, last = (_worth_showing(lines, set(common)) for lines in (head, ending[::-1]))
    is_shorter = first + last < len(excerpt.head) + len(excerpt.tail)
    return excerpt.cut(first, last) if is_shorter else excerpt


def _worth_showing(lines: list[str], common: set[Form]) -> int:
    """In characters, from the start of `lines`."""
    alike = 0
    for index, line in enumerate(lines, 1):
        alike = alike + 1 if _form(line) in common else 0
        if alike == RUN:
            sizes = [len(line) + 1 for line in lines[:index]]
            return sum(sizes[:-RUN]) + min(sum(sizes[-RUN:][:SAMPLE_LINES]), SAMPLE_CHARACTERS)
    return len("\n".join(lines))


def _form(line: str) -> Form:
    return len(line) - len(line.lstrip()), len(line.split()), line.encode().translate(None, WORDS)
