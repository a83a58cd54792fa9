"""Works out which commands a shell's line editor makes of the keys typed to it."""

import re

from . import grammar
from .model import Reading, Scope, refusal

INTERRUPT, END_OF_INPUT, ERASE_LINE, ERASE_WORD = "\x03", "\x04", "\x15", "\x17"
BACKSPACES = ("\b", "\x7f")
NO_EFFECT = ("\x0c", "\x1a", "\x1c")  # Ctrl-L, Ctrl-Z and Ctrl-\ on an empty line
KEY = re.compile(r"[^\0-\x1f\x7f]+|\x1b(?:\[[0-?]*[@-~]|O[A-Z])|.", re.S)
HISTORY = re.compile(r"(?<![$\\\[])(?<!\$\{)![^\s=(]|^\^|^\s*fc\b")


def enter(pending: str, keys: str, posix: bool, strict: bool) -> tuple[list[str], str]:
    """The scripts that these keys would run, and the unfinished text that is left.

    Completion, history and cursor keys make a line that we cannot know. With `strict` they are
    refused; without it they are passed over.
    """
    Reading().spend(len(pending) + len(keys))
    earlier, newline, start = pending.rpartition("\n")
    lines, line = [earlier] if newline else [], list(start)
    scripts: list[str] = []
    entered = False
    for key in KEY.findall(keys):
        if key[0] in "\r\n":
            lines.append("".join(line))
            line, entered = [], True
            if strict:
                if posix and HISTORY.search(lines[-1]):
                    raise _unknown("a line that may recall the shell's history with `!` or `^`")
                # After a syntax error the shell starts afresh, where we still see an open quote.
                scripts.append(lines[-1])
        elif key == INTERRUPT or (key == END_OF_INPUT and not line):
            if entered:
                scripts.append("\n".join(lines))
            lines, line, entered = [], [], False
        elif key in BACKSPACES:
            del line[-1:]
        elif key == ERASE_LINE:
            line = []
        elif key == ERASE_WORD and not strict:  # shells differ on where a word starts
            _erase_word(line)
        elif key[0] >= " ":
            line += key
        elif strict and (line or key not in NO_EFFECT):
            raise _unknown(f"what the key {key!r} does to the line")
        elif key == "\t":
            line.append(key)
        elif key == END_OF_INPUT:  # a second one makes sh run the line
            scripts.append("\n".join([*lines, "".join(line)]))
    if entered:
        scripts.append("\n".join(lines))
        if not (posix and _is_unfinished(scripts[-1] + "\n")):
            lines = []
    return list(dict.fromkeys(scripts)), "\n".join([*lines, "".join(line)])


def _erase_word(line: list[str]) -> None:
    while line and line[-1] == " ":
        line.pop()
    while line and line[-1] != " ":
        line.pop()


def _is_unfinished(script: str) -> bool:
    reading = Reading()
    grammar.read(script, reading, Scope())
    return reading.unfinished or script.endswith("\\\n")


def _unknown(what: str) -> Exception:
    cause = f"this host has limits on commands, and the guard cannot check {what}"
    return refusal("typed", cause, "Nothing was typed. Type the whole command as plain text.")
