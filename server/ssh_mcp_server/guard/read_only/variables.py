"""Finds the shell variables that cannot hold an option, such as `f` in `for f in /var/log/*`."""

import itertools
import math
import re

from ..model import Command, Reading, Word
from .usage import MAX_CHOICES

REFERENCE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{(\w+)\})")
PLAIN_WORD = re.compile(r"[\w/.][\w/.@-]*")
# A read cannot set these, and a login gives them no value that starts with a dash.
FROM_LOGIN = {"HOME", "PWD", "USER", "HOSTNAME"}


def mark_safe(commands: list[Command], reading: Reading) -> None:
    """Rewrites the words that use such variables, so that later checks see them as operands."""
    values: dict[str, list[Word]] = {}
    for loop in reading.loops:
        values.setdefault(loop.name, []).extend(loop.items or [Word("$@", "$@")])
    headers = {loop.header for loop in reading.loops}
    for command in commands:
        if command not in headers:
            _note_assignments(command, values)
    no_option = {name for name, words in values.items() if all(map(_starts_plainly, words))}
    no_option |= FROM_LOGIN
    plain = {name for name, words in values.items() if all(map(_is_plain, words))}
    # Outside its loop a variable may be unset, and an unquoted word would then vanish.
    in_loops: dict[Command, dict[str, list[Word]]] = {}
    for loop in reading.loops:
        for command in loop.body if loop.name in plain else []:
            in_loops.setdefault(command, {})[loop.name] = values[loop.name]
    for command in commands:
        known = in_loops.get(command, {})
        command.words[1:] = [_marked(word, no_option, known) for word in command.words[1:]]


def _note_assignments(command: Command, values: dict[str, list[Word]]) -> None:
    texts = [word.text for word in command.words]
    if "read" in texts or "export" in texts:
        for text in texts:
            values.setdefault(text.partition("=")[0], []).append(Word("$()", "$()"))
    for word in command.assignments:
        name = word.text.partition("=")[0]
        value = Word(word.text[len(name) + 1 :], word.shape[len(name) + 1 :])
        values.setdefault(name, []).append(value)


def _starts_plainly(value: Word) -> bool:
    return not value.splits and bool(re.match(r"[\w/.~]", value.start))


def _is_plain(value: Word) -> bool:
    return value.fixed and bool(PLAIN_WORD.fullmatch(value.text))


def _marked(word: Word, no_option: set[str], known: dict[str, list[Word]]) -> Word:
    names = [found[1] or found[2] for found in REFERENCE.finditer(word.shape)]
    if not names:
        return word
    if {*known, "HOME"} >= set(names) and word.shape.count("$") == len(names):
        word = word._replace(splits=False, spellings=_spellings(word, names, known))
    first = REFERENCE.match(word.shape)
    if first and names[0] in no_option and word.shape[first.end() :][:1] in ("", "/", "."):
        return word._replace(is_operand=True)
    return word


def _spellings(word: Word, names: list[str], known: dict[str, list[Word]]) -> tuple[str, ...]:
    choices = {name: known.get(name, []) for name in names}
    has_pattern = re.search(r"[*?\[{]", REFERENCE.sub("", word.shape))
    if has_pattern or math.prod(map(len, choices.values())) > MAX_CHOICES:
        return ()
    spellings = []
    for values in itertools.product(*choices.values()):
        chosen, text = dict(zip(choices, values, strict=True)), word.text
        for found in reversed(list(REFERENCE.finditer(word.shape))):
            text = text[: found.start()] + chosen[found[1] or found[2]].text + text[found.end() :]
        spellings.append(text)
    return tuple(spellings)
