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
    found = [span for source in _sources(patterns) for span in _matches(text, source)]
    keys = []
    if BUILT_IN_SET in patterns:
        found += [*_named_values(text, is_command=False), *_kubernetes_secrets(text)]
        found += [span for source in forms.ON_LATER_LINES for span in _matches(text, source)]
        keys = [span for source in forms.PRIVATE_KEYS for span in _matches(text, source)]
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
    found = [span for source in _sources(patterns) for span in _shortest_matches(text, source)]
    if BUILT_IN_SET in patterns:
        found += _named_values(text, is_command=True)
        keys = [span for source in forms.PRIVATE_KEYS for span in _matches(text, source)]
        # A short line, such as `reboot`, is Base64 too.
        found += [line for key in keys for line in _matches(text, _KEY_LINE, key)]
    return _merged(found)


def _sources(patterns: tuple[str, ...]) -> Iterator[str]:
    for pattern in patterns:
        yield from forms.IN_ONE_LINE if pattern == BUILT_IN_SET else [pattern]


def _matches(text: str, source: str, within: Span | None = None) -> Iterator[Span]:
    pattern = re.compile(source, re.MULTILINE)
    return map(_secret_of, pattern.finditer(text, *(within or (0, len(text)))))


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


def _named_values(text: str, is_command: bool) -> Iterator[Span]:
    assigned, end = re.compile(forms.ASSIGNED, re.MULTILINE), 0
    while found := assigned.search(text, end):
        end = found.end()
        if not is_command:
            before = text[max(0, end - LINE_BEFORE) : end].rpartition("\n")[2]
            form = next(form for place, form in forms.VALUES.items() if re.search(place, before))
        elif re.search(r"\S=\s", found[0]):  # in `TOKEN= make`, the value is empty
            continue
        else:
            form = _UP_TO_QUOTE
        if value := re.compile(form).match(text, end):
            end = value.end()
            yield value.span()


def _kubernetes_secrets(text: str) -> Iterator[Span]:
    """kubectl prints an object's kind straight after its data, and people write it before."""
    for form, value in forms.DATA.items() if "Secret" in text else ():
        kind, searched = "", 0
        for data in re.finditer(form, text, re.MULTILINE):
            kind = [kind, *re.findall(forms.KIND, text[searched : data.start()])][-1]
            searched = data.end()
            following = re.compile(forms.KIND_NEXT).match(text, searched)
            if (following[1] if following else kind) == "Secret":
                yield from _matches(text, value, data.span("secret"))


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
