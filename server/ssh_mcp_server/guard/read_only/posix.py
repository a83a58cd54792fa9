"""The read-only rule for a POSIX shell."""

import re

from .. import policy, unfold
from ..model import Command, Word, shown
from . import usage, variables
from .tables import PROGRAMS, VERSION_ONLY, git
from .usage import NotARead

SYSTEM_PROGRAM = re.compile(r"(?:(?:/usr(?:/local)?|/snap|/opt/homebrew)?/s?bin/)?[^/]+")
# Upper-case names that scripts use for themselves, and that no program in the tables obeys.
OWN_VARIABLE = re.compile(
    r"(?:[A-Z]|PIDS?|LOGS?|LOGFILE|DIR|FILES?|POD|NS|NODE|CID|ID|UNIT|SVC|SERVICE|COUNT|TOTAL"
    r"|SIZE|NOW|TODAY|SINCE|OUT|CERT|CONF|REPO|PORT|DOMAIN|IP)="
)
FIND_TESTS = re.compile(
    r"-(?:[HLPEaox]|and|or|not|print0?|ls|prune|quit|depth|xdev|mount|daystart|follow|noleaf|empty"
    r"|true|false|readable|writable|executable|nouser|nogroup|ignore_readdir_race)"
)
FIND_TESTS_WITH_VALUE = re.compile(
    r"-(?:i?(?:l?name|path|wholename|regex)|regextype|x?type|fstype|m(?:ax|in)depth|[acm](?:time|min)"
    r"|[ac]?newer|newer[aBcm][aBcmt]|size|perm|user|group|[ug]id|links|inum|samefile|printf)"
)


def check(line: str, stdin: bytes | None, sudo: bool) -> None:
    reading = unfold.read(line, stdin, sudo, before_unfolding=variables.mark_safe)
    for command in reading.commands:
        _check_shell_effects(command)
        if command.words:
            try:
                _check_program(command)
            except NotARead as part:
                raise NotARead(f"{part}, in {shown(command.text)}") from None
    if doubt := reading.doubt or reading.remote_doubt:
        raise NotARead(doubt)


def _check_shell_effects(command: Command) -> None:
    if doubt := policy.doubt_about(command):
        raise NotARead(doubt)
    in_shell_only = not command.words and not command.runner
    for word in policy.assignments(command):
        own = in_shell_only and OWN_VARIABLE.match(word.text)
        if not own and not policy.is_harmless(word, command):
            fix = " (give a variable of your own a lower-case name)" if in_shell_only else ""
            raise NotARead(f"setting {shown(word.text.partition('=')[0])}{fix}")


def _check_program(command: Command) -> None:
    name, words = command.name, command.words[1:]
    if command.is_script or not SYSTEM_PROGRAM.fullmatch(command.words[0].text):
        raise NotARead("a script, or a program outside the system's folders")
    if command.args == ["--version"] and (name in PROGRAMS or name in VERSION_ONLY):
        return
    if name == "find":
        _check_find(words)
        return
    if name not in PROGRAMS:
        if re.fullmatch(VERSION_ONLY.get(name, "(?!)"), " ".join(command.args)):
            return
        raise NotARead(f"the program {shown(name)}")
    usage.check(PROGRAMS[name], _with_dash(words) if name == "tar" else words)
    if name == "git":
        git.check_programs_are_off(command)
    if name == "openssl" and "s_client" in command.args and not _has_no_input(command):
        raise NotARead("input that would be sent to a server (use `</dev/null`)")


def _check_find(words: list[Word]) -> None:
    """The commands of its -exec are checked by themselves."""
    remaining = iter(words)
    for word in remaining:
        usage.require_no_hidden_option(word)
        if word.text in ("-exec", "-execdir"):
            previous = ""
            for inner in remaining:
                if inner.text == ";" or (previous, inner.text) == ("{}", "+"):
                    break
                if inner.text == "+" or (not inner.fixed and inner.text[0] in ";+{"):  # may end it
                    raise NotARead(f"{shown(inner.text)} inside -exec")
                usage.require_no_hidden_option(inner)
                previous = inner.text
            else:
                raise NotARead("an -exec with no end")
        elif FIND_TESTS_WITH_VALUE.fullmatch(word.text):
            usage.require_no_hidden_option(value := next(remaining, word))
            if value.text.startswith("-") and not (
                value.fixed and re.match(r"-(?:\d|[ugoa][=+])", value.text)
            ):
                raise NotARead(f"{shown(value.text)} as the value of {word.text}")
        elif word.text.startswith("-") and not FIND_TESTS.fullmatch(word.text):
            raise NotARead(f"the action or test {shown(word.text)}")


def _with_dash(words: list[Word]) -> list[Word]:
    """Turns `tar tfz FILE` into `tar -tzf FILE`."""
    if not words or not re.fullmatch("[a-zA-Z]+", words[0].text):
        return words
    letters = sorted(words[0].text, key=lambda letter: letter == "f")
    return [Word.literal("-" + "".join(letters)), *words[1:]]


def _has_no_input(command: Command) -> bool:
    if not (source := command.input):
        return True
    if writer := source.writer:
        # A redirection or an assignment could send other text into the pipe, as an error does.
        is_bare = not (writer.redirects or writer.assignments)
        return is_bare and writer.text in ("echo", "echo ", "echo -n", "echo Q", "true", ":")
    return source.path == "/dev/null"
