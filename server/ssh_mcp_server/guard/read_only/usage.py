"""Describes the ways to call a program that only read, and checks arguments against them."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from ..model import Word, shown

T = TypeVar("T")
BLANK = "·"  # in operands that are joined by spaces, it stands for an operand's own white space
MAX_CHOICES = 64  # ways in which loops may spell one command


class NotARead(Exception):
    """Its text names the part of a command that is not known to change nothing."""


@dataclass
class Arguments:
    options: list[tuple[str, Word | None]] = field(default_factory=list)  # name and value
    operands: list[Word] = field(default_factory=list)
    operands_before_options: bool = False
    dashes_at: int | None = None  # how many operands came before `--`


@dataclass(frozen=True)
class Usage:
    """Option names have no dashes. `n=` takes a value, `n?` only an attached one, `#` is `-5`.

    `--` is listed only where it surely ends the options: to unzip, it undoes the next one.
    """

    options: str = ""
    values: Mapping[str, str] = field(default_factory=dict)  # what some options' values must match
    needs: str = ""  # one of these options must come before the operands
    operands: str | None = None  # what they must match when joined by spaces; None: anything
    permutes: bool = False  # options may follow such operands
    stops: bool = False  # the program looks for no options after its first operand
    single_dash: bool = False  # `-in` is one option, not two
    verbs: Mapping[str, "Rule"] = field(default_factory=dict)  # the key `-` stands for no verb
    script: Callable[[Arguments], None] | None = None  # a further check


@dataclass(frozen=True)
class AllBut:
    """For a program with many harmless options and a few that write or run something."""

    options: str = ""


Rule = Usage | AllBut | tuple[Usage, ...]  # of a tuple, one must fit
ANY = AllBut()


def by_name(table: Mapping[str, T]) -> dict[str, T]:
    """Spreads out a table whose keys are lists of names."""
    return {name: value for names, value in table.items() for name in names.split()}


def check(rule: Rule, words: list[Word]) -> None:
    if isinstance(rule, AllBut):
        _check_all_but(rule.options.split(), words)
    elif isinstance(rule, Usage):
        _check_usage(rule, words)
    else:
        failures = []
        for usage in rule:
            try:
                return _check_usage(usage, words)
            except NotARead as failure:
                failures.append(failure)
        raise failures[0]
    return None


def require_no_hidden_option(word: Word) -> None:
    """Refuses a word that the shell could turn into an option."""
    if word.splits and word.computed:
        raise NotARead(f"{shown(word.text)}, which could expand to options (quote it)")
    if word.may_be_option:
        fix = "start a path with / or ./"
        if word.computed:
            fix = f"write its value out, or {fix}"
        raise NotARead(f"{shown(word.text)}, which could expand to an option ({fix})")


def _option_name(word: Word) -> str:
    name = word.text.partition("=")[0]
    if not word.fixed and len(word.start) <= len(name):
        raise NotARead(f"the computed option {shown(word.text)}")
    return name


def _check_all_but(refused: list[str], words: list[Word]) -> None:
    if not refused:
        return
    # A `--` ends nothing here: it may be an option's value, and `git stash list` drops it.
    for word in words:
        require_no_hidden_option(word)
        if word.text.startswith("-") and word.text != "--":
            name = _option_name(word)
            if name.startswith("--"):  # a long option may be abbreviated
                found = any(len(other) > 1 and other.startswith(name[2:]) for other in refused)
            else:
                found = any(letter in refused for letter in name)
            if found:
                raise NotARead(f"the option {shown(name)}")


def _check_usage(usage: Usage, words: list[Word]) -> None:
    given = Arguments()
    satisfied, ends_in_flag = not usage.needs, False
    remaining = iter(words)
    for word in remaining:
        require_no_hidden_option(word)
        follows_flag, ends_in_flag = ends_in_flag, False
        if word.text == "-" and usage.stops:  # env and the shells take it as an option
            raise NotARead("a lone `-`")
        # Not every program looks for options there. To `git config KEY`, this would be a value.
        is_late = given.operands and usage.operands is not None and not usage.permutes
        if is_late and word.text.startswith("-"):
            raise NotARead(f"{shown(word.text)} after an operand (put options first)")
        if word.text == "--" and "--" in _kinds(usage.options):
            # After a flag that some version gives a value, this would be that value.
            if follows_flag and not usage.stops:
                raise NotARead("`--` straight after a flag")
            given.dashes_at = len(given.operands)
            given.operands += remaining
        elif word.text.startswith("-") and word.text != "-":
            given.operands_before_options |= bool(given.operands)
            for name, value in _options(usage, word, remaining):
                given.options.append((name, value))
                ends_in_flag = value is None
                satisfied |= not given.operands and name in usage.needs.split()
        elif usage.verbs:
            verbs = by_name(usage.verbs)
            if word.text == "-" or not word.fixed or word.text not in verbs:
                raise NotARead(f"the subcommand {shown(word.text)}")
            return check(verbs[word.text], list(remaining))
        else:
            given.operands += [word, *remaining] if usage.stops else [word]
    if usage.verbs and "-" not in by_name(usage.verbs):
        raise NotARead("a call with no subcommand")
    if not satisfied:
        needed = ", ".join(_spelled(name, usage) for name in usage.needs.split())
        raise NotARead(f"a call without one of {needed}")
    if usage.operands is not None:
        _check_operands(usage.operands, given.operands)
    return usage.script(given) if usage.script else None


def _check_operands(form: str, operands: list[Word]) -> None:
    # A `?` in a URL is a pattern too, but whatever it matches has the same form.
    choices = [
        (word.text,) if re.match(r"https?://[^$*\[{]*$", word.shape) else word.choices
        for word in operands
    ]
    if not 0 < math.prod(map(len, choices)) <= MAX_CHOICES or not all(
        re.fullmatch(form, " ".join(re.sub(r"\s|^$", BLANK, text) for text in texts))
        for texts in itertools.product(*choices)
    ):
        typed = " ".join(word.text for word in operands)
        raise NotARead(f"the operands {shown(typed)}" if operands else "a call with no operands")


@functools.cache
def _kinds(options: str) -> dict[str, str]:
    return {name.rstrip("=?"): name.lstrip("#")[-1:] for name in options.split()}


def _options(
    usage: Usage, word: Word, remaining: Iterator[Word]
) -> Iterator[tuple[str, Word | None]]:
    """The options in one word, such as `-ab` or `--key=value`, and their values."""
    kinds, text = _kinds(usage.options), word.text
    if "#" in kinds and word.fixed and text[1:].isdecimal():
        return
    if text.startswith("--") or usage.single_dash:
        typed = _option_name(word)
        name = typed.removeprefix("-").removeprefix("-")
        known = name in kinds and (len(name) > 1 or not text.startswith("--"))
        if not known or (typed != text and kinds[name] not in ("=", "?")):
            raise NotARead(f"the option {shown(typed)}")
        attached = _from(word, len(typed) + 1) if typed != text else None
        yield name, _value(usage, name, attached, remaining)
        return
    for at, letter in enumerate(text[1:], 1):
        if letter not in kinds or letter == "#" or not word.fixed:
            raise NotARead(f"the option {shown('-' + letter if word.fixed else text)}")
        if kinds[letter] in ("=", "?"):
            attached = _from(word, at + 1) if text[at + 1 :] else None
            yield letter, _value(usage, letter, attached, remaining)
            return
        yield letter, None


def _value(usage: Usage, name: str, value: Word | None, remaining: Iterator[Word]) -> Word | None:
    separate = value is None and _kinds(usage.options)[name] == "="
    value = next(remaining, None) if separate else value
    # Some version of the program may take no value here, and would then see an option.
    if separate and value and (not value.is_single or re.match(r"-[-a-zA-Z]", value.text)):
        raise NotARead(f"{shown(value.text)} as the value of {_spelled(name, usage)}")
    form = by_name(usage.values).get(name)
    if value and form and not _fits(form, value):
        raise NotARead(f"{shown(value.text)} as the value of {_spelled(name, usage)}")
    return value


def _fits(form: str, value: Word) -> bool:
    return bool(value.choices) and all(re.fullmatch(form, text) for text in value.choices)


def _from(word: Word, at: int) -> Word:
    return Word(word.text[at:], word.shape[at:], word.splits)


def _spelled(name: str, usage: Usage) -> str:
    return f"-{name}" if len(name) == 1 or usage.single_dash else f"--{name}"
