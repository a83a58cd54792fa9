"""Splits a program's arguments into its leading options and the rest, as getopt does."""

import functools
from typing import NamedTuple

from .model import Word


class Parsed(NamedTuple):
    options: dict[str, Word]  # by name without dashes; a flag's value is empty
    rest: list[Word]
    sure: bool  # no option is computed, or the abbreviation of one that takes a value

    def has(self, names: str) -> bool:
        return not self.options.keys().isdisjoint(names.split())

    def values(self, names: str) -> list[Word]:
        return [self.options[name] for name in names.split() if name in self.options]


NO_VALUE = Word("", "")


@functools.cache
def _names(valued: str) -> frozenset[str]:
    return frozenset(valued.split())


def parse(words: list[Word], valued: str = "", anywhere: bool = False) -> Parsed:
    """`valued` names the options that take a value; `i?` takes one only if it is attached.

    With `anywhere`, options may also follow operands.
    """
    names = _names(valued)
    options: dict[str, Word] = {}
    rest: list[Word] = []
    sure = True
    remaining = iter(words)
    for word in remaining:
        text = word.text
        if text == "--":
            break
        if not text.startswith("-"):
            rest.append(word)
            if anywhere:
                continue
            break
        if text.startswith("--"):
            name, attached, _ = text[2:].partition("=")
            end = 2 + len(name + attached)
            exact = name in names or name + "?" in names
            sure &= exact or not any(other.startswith(name) for other in names)
        else:
            takers = (i for i, char in enumerate(text) if char in names or char + "?" in names)
            end = next(takers, len(text) - 1) + 1
            options.update(dict.fromkeys(text[1:end], NO_VALUE))
            name, attached = text[end - 1], text[end:]
        value = Word(text[end:], word.shape[end:]) if attached else NO_VALUE
        if name in names and not attached:
            value = next(remaining, NO_VALUE)
        options[name] = value
        sure &= word.fixed and value.fixed
    return Parsed(options, [*rest, *remaining], sure)
