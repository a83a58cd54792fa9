"""What the guard knows about a command line once it has read it."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..errors import Refused

MASK = "[redacted by ssh-mcp]"  # stands for a secret in a result
MAX_NESTING = 40
MAX_READ = 1 << 20  # characters: the line plus every script and inner command that it holds

_INERT = str.maketrans(dict.fromkeys("$~*?[{},", "\0"))


def refusal(rule: str, cause: str, fix: str) -> Refused:
    return Refused(rule, f"Refused by rule {rule}: {cause}.", fix)


def shown(text: str) -> str:
    text = text.replace("$()", "$(...)")
    return f"`{text if len(text) <= 120 else text[:117] + '...'}`"


class Word(NamedTuple):
    text: str  # without its quotes; a substitution is `$()`
    shape: str  # the same, with NUL for each special character that quoting disarmed
    splits: bool = False  # an unquoted expansion, or a $'...', which sh reads differently
    is_operand: bool = False  # its start is computed, but is known not to be a dash
    spellings: tuple[str, ...] = ()  # all that it can become, if a loop's items say so

    @classmethod
    def literal(cls, text: str) -> "Word":
        return cls(text, text.translate(_INERT))

    @property
    def known(self) -> str:
        """The text before the first variable, substitution or brace expansion."""
        head = self.shape.partition("$")[0]
        if "{" in head and "}" in self.shape and ("," in self.shape or ".." in self.shape):
            head = head.partition("{")[0]
        return self.text[: len(head)]

    @property
    def computed(self) -> bool:
        return self.known != self.text

    @property
    def fixed(self) -> bool:
        """Neither computed nor a file name pattern."""
        glob = "*" in self.shape or "?" in self.shape or "]" in self.shape.partition("[")[2]
        return not glob and not self.computed

    @property
    def choices(self) -> tuple[str, ...]:
        """Every text that it can have when the command runs. Empty if that is not known."""
        return (self.text,) if self.fixed else self.spellings

    @property
    def start(self) -> str:
        """The text before the first expansion or file name pattern."""
        return self.text if self.fixed else self.known[: len(re.split(r"[*?\[]", self.shape)[0])]

    @property
    def is_single(self) -> bool:
        """It stays one word: nothing in it splits, and it has no pattern or braces."""
        outside_variables = re.sub(r"\$\{[^{}]*\}|\$[?*]", "", self.shape)
        return self.fixed or not (self.splits or re.search(r"[*?\[{]", outside_variables))

    @property
    def may_be_option(self) -> bool:
        """Its expansion could give a word that starts with a dash, though its text shows none."""
        if self.splits and self.computed:
            return True
        return not (self.fixed or self.start or self.is_operand)


UNKNOWN = Word("$()", "$()", splits=True)


@dataclass(eq=False)
class Input:
    """A command's stdin."""

    text: str | None = None
    writer: "Command | None" = None  # the command before it in a pipeline
    is_file: bool = False
    path: str = ""


@dataclass(eq=False)
class Scope:
    """A subshell: a `cd` inside it ends with it."""

    parent: "Scope | None" = None
    start: str = "."


@dataclass(eq=False, slots=True)
class Command:
    """One simple command. Without words, it stands for assignments or a block's redirections."""

    words: list[Word]
    scope: Scope
    assignments: list[Word] = field(default_factory=list)
    writes: list[Word] = field(default_factory=list)
    input: Input | None = None
    redirects: bool = False  # it has a redirection of any kind
    forks: bool = False  # followed by `|` or `&`
    runner: "Command | None" = None  # the sudo, xargs... whose last words these are
    position: int = 0  # where they start among its words
    is_script: bool = False  # a file that a shell reads, whatever program shares its name
    remote: bool = False  # runs in a container or on a further host
    switched: bool = False  # runs under sudo or doas, which drop the environment

    @property
    def name(self) -> str:
        return self.words[0].text.rpartition("/")[2] if self.words else ""

    @property
    def args(self) -> list[str]:
        return [word.text for word in self.words[1:]]

    @property
    def text(self) -> str:
        return " ".join([word.text for word in self.words])


class Loop(NamedTuple):
    name: str  # of the variable of a `for`
    items: list[Word]
    header: Command  # stands for the assignment
    body: list[Command]


@dataclass
class Reading:
    commands: list[Command] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)  # the line and each script inside it
    functions: dict[str, list[Command]] = field(default_factory=dict)
    doubt: str = ""  # the first thing that could run or write more than `commands` shows
    remote_doubt: str = ""  # the same in a container or on a further host
    loops: list[Loop] = field(default_factory=list)
    blind: bool = False  # a shell takes its script from a pipe that we cannot see into
    unfinished: bool = False  # at a prompt, the shell would wait for another line
    depth: int = 0
    size: int = 0

    def unsure(self, about: str) -> None:
        self.doubt = self.doubt or about

    def left_open(self, what: str) -> None:
        self.unfinished = True
        self.unsure(what)

    def spend(self, characters: int) -> None:
        self.size += characters
        if self.size > MAX_READ:
            cause = f"the command and its scripts come to more than {MAX_READ:,} characters"
            raise refusal("limit", cause, "Split it, or save the script as a file and run that.")

    @contextlib.contextmanager
    def nested(self) -> Iterator[None]:
        if self.depth >= MAX_NESTING:
            cause = f"the command is nested more than {MAX_NESTING} levels deep"
            raise refusal("limit", cause, "Split it into simpler commands.")
        self.depth += 1
        yield
        self.depth -= 1
