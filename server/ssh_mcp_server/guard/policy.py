"""The user's allow, deny and ask patterns."""

import itertools
import re
import string
from collections.abc import Iterable

from ..errors import Refused
from .model import Command, Reading, Word, refusal, shown
from .words import VARIABLE

# Stands for a value that is not known yet: only a pattern that accepts any ending matches it.
ANYTHING = "_ \0" + string.printable
BLIND = "a shell would run piped text that cannot be checked against the patterns"
GLOBAL_FLAGS = re.compile(r"^(?:\(\?[a-zA-Z]+\))+")
SHELL_VARIABLE = re.compile(r"(?!\w*proxy)[a-z][a-z0-9_]*")
HARMLESS_ENVIRONMENT = re.compile(
    r"(?:LANG|LANGUAGE|LC_[A-Z]+|TERM|COLUMNS|LINES|NO_COLOR|DEBIAN_FRONTEND)=[\w.@-]*"
    r"|TZ=[\w+-][\w/+-]*|IFS=[,:]?|(?:GIT_|SYSTEMD_)?PAGER=(?:cat)?"
)
# Builtins that can set a variable, redefine a command or evaluate an argument. Each is
# understood only if every argument has the form given here.
BUILTINS = {
    "read": rf"-r|_|{SHELL_VARIABLE.pattern}",
    "set": r"[-+][eufx]*o?|pipefail|errexit|nounset",
    "wait": r"%?\d+|\$!",
    "jobs": r"-[lprs]+",
}
PRINTF_ASSIGNS = re.compile(r"^-v|%[^a-zA-Z%]*[hjlLtz]*n")
OPAQUE_BUILTINS = re.compile(
    "alias|bind|compgen|complete|declare|enable|fc|getopts|hash|history|let|local|mapfile"
    "|readarray|readonly|shopt|typeset|unset"
)


def match(texts: Iterable[str], patterns: tuple[str, ...], flags: int = 0) -> str | None:
    """Says which text matches which pattern, if any does."""
    compiled = [re.compile(pattern, flags) for pattern in patterns]
    for text, pattern in itertools.product(texts, compiled):
        if pattern.search(text):
            return f"{shown(text)} matches the pattern {pattern.pattern}"
    return None


def match_reading(reading: Reading, patterns: tuple[str, ...]) -> str | None:
    """The same for each command, with and without its program's folder, and for each script."""
    texts = [
        text
        for command in reading.commands
        if command.words
        for text in dict.fromkeys([command.text, " ".join([command.name, *command.args])])
    ]
    found = match(texts, patterns, re.DOTALL) or match(reading.scripts, patterns)
    return found or (BLIND if reading.blind else None)


def deny(matched: str | None) -> None:
    if matched == BLIND:
        raise refusal("deny", BLIND, "Send the commands themselves.")
    if matched:
        raise refusal("deny", matched, "This host's owner does not want it run.")


def admits(pattern: re.Pattern[str], text: str, name: str, family_marks: str = "/=") -> bool:
    """Whether an allow pattern matches `text` at least to the end of its program's `name`.

    So `ss` does not admit ssh. A match may stop sooner at one of `family_marks`, as `/opt/bin/`
    does, because that plainly means every name that starts so.
    """
    if not pattern.match(text):
        return False
    source = GLOBAL_FLAGS.sub("", pattern.pattern) + ("\n" if pattern.flags & re.VERBOSE else "")
    far_enough = rf"(?:(?<=[\s\S]{{{len(name)}}})|(?<=[{family_marks}]))"
    return bool(re.match(f"(?:{source}){far_enough}", text, pattern.flags))


def not_allowed(text: str, patterns: tuple[str, ...]) -> Refused:
    fix = f"Each command in the line must match one of: {'  '.join(patterns)}"
    return refusal("allow", f"{shown(text)} is not on the allow-list", fix)


def not_understood(what: str) -> Refused:
    cause = f"an allow-list is in force and cannot vouch for {what}"
    return refusal("allow", cause, "Write plain commands, with their arguments spelled out.")


def allow(reading: Reading, patterns: tuple[str, ...]) -> None:
    compiled = [re.compile(pattern, re.DOTALL) for pattern in patterns]
    for command in reading.commands:
        if command.remote:
            continue
        if command.words and not _listed(command, compiled):
            raise not_allowed(command.text, patterns)
        if doubt := doubt_about(command) or _assignment_doubt(command, compiled):
            raise not_understood(doubt)
    if reading.doubt:
        raise not_understood(reading.doubt)


def allow_folder(moves: list[str], patterns: tuple[str, ...]) -> None:
    """`moves` are the ways to write one `cd`."""
    compiled = [re.compile(pattern, re.DOTALL) for pattern in patterns]
    if not any(admits(pattern, move, "cd") for pattern in compiled for move in moves):
        cause = f"cwd counts as {shown(moves[-1])}, which is not on the allow-list"
        raise refusal("allow", cause, "Leave out cwd, and give full paths.")


def _listed(command: Command, patterns: list[re.Pattern[str]]) -> bool:
    if any(_matches(pattern, command.words) for pattern in patterns):
        return True
    # `^sudo systemctl` vouches for systemctl under sudo. `^sudo` and `^sudo .*` vouch for nothing.
    position = 0
    while runner := command.runner:
        position += command.position
        other = [*runner.words[:position], Word.literal("zq"), *runner.words[position + 1 :]]
        if position < len(runner.words) and any(
            _matches(pattern, runner.words) and not _matches(pattern, other) for pattern in patterns
        ):
            return True
        command = runner
    return False


def _matches(pattern: re.Pattern[str], words: list[Word]) -> bool:
    texts = []
    for word in words:
        if word.computed:
            if "(?!" in pattern.pattern or "(?<!" in pattern.pattern:
                return False
            texts.append(word.known + ANYTHING)
            break
        texts.append(word.text)
    return admits(pattern, " ".join(texts), words[0].known)


def doubt_about(command: Command) -> str:
    """What the shell itself could write or evaluate for this command, if anything."""
    for target in command.writes:
        if target.text != "/dev/null":
            return f"a redirection that writes to {shown(target.text)}"
    if not command.words:
        return ""
    program, *words = command.words
    if not program.fixed or re.search(r"\s|/\.\./", program.text):
        return f"the program name {shown(program.text)}"
    if _evaluates(program.text, words):
        return f"{shown(command.text)}, which can set variables or evaluate text"
    return ""


def _evaluates(name: str, words: list[Word]) -> bool:
    if name in BUILTINS:
        return not all(re.fullmatch(BUILTINS[name], word.text) for word in words)
    if name == "printf" and words:  # -v and %n assign
        form, *values = words[1:] if words[0].text == "--" and words[1:] else words
        if form.fixed:
            return bool(PRINTF_ASSIGNS.search(form.text))
        return bool(values) or _may_be_option(form) or _may_multiply(form)
    if name in ("test", "["):  # `-v NAME` evaluates NAME's subscript
        return any(map(_may_multiply, words)) or any(
            (left.text == "-v" or _may_be_option(left)) and (right.computed or "[" in right.text)
            for left, right in itertools.pairwise(words)
        )
    return bool(words and OPAQUE_BUILTINS.fullmatch(name))


def _may_multiply(word: Word) -> bool:
    return word.splits or bool(re.search(r"[*?{\[]", VARIABLE.sub("", word.shape)))


def _may_be_option(word: Word) -> bool:
    return not word.fixed and not re.match(r"[\w%/.]", word.known)


def assignments(command: Command) -> list[Word]:
    return command.assignments + (command.words[1:] if command.name == "export" else [])


def is_harmless(assignment: Word, command: Command) -> bool:
    name = assignment.text.partition("=")[0]
    private = not command.words and not command.runner and SHELL_VARIABLE.fullmatch(name)
    return bool(private or HARMLESS_ENVIRONMENT.fullmatch(assignment.text))


def _assignment_doubt(command: Command, patterns: list[re.Pattern[str]]) -> str:
    for word in assignments(command):
        name = word.text.partition("=")[0]
        listed = any(f"{name}=" in p.pattern and _matches(p, [word]) for p in patterns)
        if not (listed or is_harmless(word, command)):
            return f"setting {shown(name)}, which can change what a program does"
    return ""
