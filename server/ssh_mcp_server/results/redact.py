"""Masks secrets in results. It catches them as they are usually written, not once encoded."""

import functools
import itertools
import re
import threading
from collections.abc import Iterable, Iterator

from ..guard.model import MASK as MASK
from . import secret_forms as forms

BUILT_IN_SET = "secrets"
CONTEXT = 16_384  # characters on each side of a part that suffice to mask it as in the whole
LINE_BEFORE = 300  # characters before a value that decide where it ends
MAX_REMEMBERED, MAX_FROM_ONE_TEXT = 500, 100

Span = tuple[int, int]

_IN_WORD = r"[^\s;&|<>(){}`$]|\$(?![({\[])"  # no operator or substitution
_NEXT_WORD = rf"[ \t]*+(?>(?:{_IN_WORD})+)"
_UP_TO_QUOTE = rf"""(?>(?:(?!["'])(?:{_IN_WORD}))*)"""
_KEY_LINE = r"(?<![\w+/])(?:[A-Za-z0-9+/]{60,}=*|[A-Za-z0-9+/]++=++(?![^\s\\]))"
# Masking these wherever they stand would hide other text: words and names in code, short numbers,
# addresses, paths, references to variables, calls, and stars that already stand for a secret.
_COMMONPLACE = (
    r"(?>(?:[A-Z]?[a-z]{2,}+|[A-Z]{2,}+|[_. ]|\b[aI]\b)+)[!?:]?|\d{0,7}[a-z]{0,2}|\d+(?:\.\d+)+"
    r"|(?:[~.]*/[a-z._-]+(?:/|$)|\$[({]|\$[A-Z_]+$|\$[a-z_]+\b|[<{%]|[a-zA-Z_.]+[(\[]).*|(.)\1*"
)


def redact(text: str, patterns: tuple[str, ...], *, is_command: bool = False) -> str:
    """The result has as many newlines as `text`: each line of a secret gets its own mask.

    In a command or a script, a mask ends with the value's first word, even inside quotes: what
    follows may be a command, for this shell or for one that it starts.
    """
    found = _spans_in_command(text, patterns) if is_command else spans(text, patterns)
    return masked(text, found)


def spans(text: str, patterns: tuple[str, ...]) -> list[Span]:
    """What to mask in `text`, in order and without overlaps. A span may cross lines."""
    found, keys = _matches(text, _own(patterns)), []
    if BUILT_IN_SET in patterns:
        lines = _lines_with_a_clue(text)
        found += _matches(text, forms.WITH_A_CLUE, lines)
        found += _matches(text, forms.WITHOUT_A_CLUE + forms.ON_LATER_LINES)
        found += [*_named_values(text, lines, is_command=False), *_kubernetes_secrets(text)]
        keys = _matches(text, forms.PRIVATE_KEYS)
    memory = memory_for(patterns)
    memory.learn(text[start:end] for start, end in found)
    return _merged([*found, *keys, *memory.find(text)])


def masked(text: str, spans: Iterable[Span], start: int = 0, end: int | None = None) -> str:
    """`text[start:end]`, with a mask for each line of each span."""
    end = len(text) if end is None else end
    parts, done = [], start
    for first, last in spans:
        first, last = max(first, start), min(last, end)
        if first < last:
            parts += [text[done:first], re.sub(r"[^\r\n]+", MASK, text[first:last])]
            done = last
    return "".join([*parts, text[done:end]])


class Memory:
    """Values that were masked once, so that `printenv NAME` or `cut` cannot show them bare."""

    def __init__(self) -> None:
        self._values: dict[str, None] = {}  # the one that was seen longest ago comes first
        self._lock = threading.Lock()

    def learn(self, secrets: Iterable[str]) -> None:
        # A span may take in what follows its secret on the line, so its first word counts too.
        parts = (part for secret in secrets for part in [secret, *secret.split(maxsplit=1)[:1]])
        values = dict.fromkeys(part.strip(" \t\r\n\"',;") for part in parts)
        with self._lock:
            for value in itertools.islice(filter(_is_distinctive, values), MAX_FROM_ONE_TEXT):
                self._values.pop(value, None)
                self._values[value] = None
            self._values = dict.fromkeys(list(self._values)[-MAX_REMEMBERED:])

    def find(self, text: str) -> Iterator[Span]:
        for value in list(self._values):
            end = 0
            while (start := text.find(value, end)) >= 0:
                end = start + len(value)
                yield start, end


@functools.cache
def memory_for(patterns: tuple[str, ...]) -> Memory:
    """It lasts as long as this server, and is never stored."""
    return Memory()


def _is_distinctive(value: str) -> bool:
    return 6 <= len(value) <= 256 and "\n" not in value and not re.fullmatch(_COMMONPLACE, value)


def _spans_in_command(text: str, patterns: tuple[str, ...]) -> list[Span]:
    """Nothing remembered counts here, or a caller could teach us to hide its commands."""
    sources, found = _own(patterns), []
    if BUILT_IN_SET in patterns:
        sources += forms.WITH_A_CLUE + forms.WITHOUT_A_CLUE
        # A short line, such as `reboot`, is Base64 too.
        found = _matches(text, [_KEY_LINE], _merged(_matches(text, forms.PRIVATE_KEYS)))
        found += _named_values(text, _lines_with_a_clue(text), is_command=True)
    found += [span for source in sources for span in _shortest_matches(text, source)]
    return _merged(found)


def _own(patterns: tuple[str, ...]) -> list[str]:
    return [pattern for pattern in patterns if pattern != BUILT_IN_SET]


def _lines_with_a_clue(text: str) -> list[Span]:
    lowered = text.encode("ascii", "replace").lower()  # a byte for each character
    clues = re.finditer(rb"(?:%s).*\n?" % forms.CLUE, lowered)
    return _merged([(text.rfind("\n", 0, clue.start()) + 1, clue.end()) for clue in clues])


def _matches(text: str, sources: Iterable[str], parts: list[Span] | None = None) -> list[Span]:
    return [
        _secret_of(found)
        for pattern in (re.compile(source, re.MULTILINE) for source in sources)
        for start, end in ([(0, len(text))] if parts is None else parts)
        for found in pattern.finditer(text, start, end)
    ]


def _shortest_matches(text: str, source: str) -> Iterator[Span]:
    """Cuts each match to the fewest words that still match, so `token=.*` takes one."""
    pattern, at = re.compile(source, re.MULTILINE), 0
    while at < len(text) and (found := pattern.search(text, at)):
        start, limit = _secret_of(found)
        end = start
        while end < limit and (word := re.compile(_NEXT_WORD).match(text, end, limit)):
            end = word.end()
            if pattern.match(text, found.start(), end):
                break
        yield start, end
        at = max(end, found.start() + 1)


def _named_values(text: str, parts: list[Span], is_command: bool) -> Iterator[Span]:
    assigned = re.compile(forms.ASSIGNED, re.MULTILINE)
    for at, limit in parts:
        while found := assigned.search(text, at, limit):
            at = found.end()
            if is_command and re.search(r"\S=\s", found[0]):  # `TOKEN= make` gives no value
                continue
            form = _UP_TO_QUOTE if is_command else _form_of_value(text, at)
            if value := re.compile(form).match(text, at):
                at = value.end()
                yield value.span()


def _form_of_value(text: str, start: int) -> str:
    before = text[max(0, start - LINE_BEFORE) : start].rpartition("\n")[2]
    return next(form for place, form in forms.VALUES.items() if re.search(place, before))


def _kubernetes_secrets(text: str) -> Iterator[Span]:
    """kubectl prints an object's kind straight after its data, and people write it before."""
    for form, value in forms.DATA.items() if "Secret" in text else ():
        kind, searched = "", 0
        for data in re.finditer(form, text, re.MULTILINE):
            kind = [kind, *re.findall(forms.KIND, text[searched : data.start()])][-1]
            searched = data.end()
            following = re.compile(forms.KIND_NEXT).match(text, searched)
            if (following[1] if following else kind) == "Secret":
                yield from _matches(text, [value], [data.span("secret")])


def _secret_of(found: re.Match[str]) -> Span:
    return found.span("secret" if "secret" in found.re.groupindex else 0)


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        elif start < end:
            merged.append((start, end))
    return merged
