"""Finds the simple commands in a bash script, in one pass.

It never gives up on bad syntax: it reads on and notes a doubt, which an allow-list then refuses.
We read bash ourselves because tree-sitter-bash misreads common here-documents and pipelines,
some of them silently, and takes quadratic time on long here-document lines.
"""

import re
from typing import NamedTuple

from .model import UNKNOWN, Command, Input, Loop, Reading, Scope, Word
from .words import BLANKS, WordReader

END = r"(?=(?:\\\n)*(?:[ \t\n;&|()<>]|\Z))"
KEYWORD = re.compile(
    r"(?:if|then|elif|else|fi|while|until|for|select|do|done|case|esac|function|coproc"
    rf"|time(?:[ \t]+-p)?(?![ \t]+-)|\[\[|[{{}}!]){END}"
)
CLOSER = {"if": "fi", "while": "done", "until": "done", "for": "done", "select": "done", "{": "}"}
OPERATOR = re.compile(r";;&?|;&|&&|\|\||\|&?|&(?!>)|[;\n]")
REDIRECT = re.compile(r"(\d+|\{\w+\})?(<<<|<<-?|<>|[<>]&|>[>|]|[<>](?!\())|(&>>?)", re.A)
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*(?:\[[^\]\s]*\])?\+?=", re.A)
PARENTHESES = re.compile(r"\([ \t]*\)")
PLAIN_TEST = re.compile(rf"""(?: +!)? +-[defLnrsSwxz] +(?:[\w./~$-]+|"[\w./$ -]*") +\]\]{END}""")
LINE = re.compile(r"([^\n]*)\n?")
CONTINUED_LINE = re.compile(r"([^\n\\]*(?:\\.?[^\n\\]*)*)\n?", re.S)
IN, ESAC = re.compile("in" + END), re.compile("esac" + END)
# bash joins continued lines before it looks for operators and keywords; we do so only in words.
SPLICE = re.compile(r"[^ \t\n&|;]\\\n[^ \t\n]|[&|;]\\\n[&|;>\\]")
CONTROL = re.compile(r"[\0-\x08\x0e-\x1f\x7f]")


class Heredoc(NamedTuple):
    end: str
    expands: bool
    strips_tabs: bool
    input: Input


def read(script: str, reading: Reading, scope: Scope) -> list[Command]:
    reading.spend(len(script))
    reading.scripts.append(script)
    if "\\\n" in script and SPLICE.search(script):
        reading.unsure("a line continuation inside a word")
    if CONTROL.search(script):
        reading.unsure("a control character")
    reader = Reader(script, reading, [], scope)
    reader.block("")
    return reader.commands


def _may_be_device(target: Word) -> bool:
    """bash opens a connection for /dev/tcp/HOST/PORT. The home of `sys` is /dev."""
    if target.shape.startswith("~"):
        return target.computed or not re.match("~(?=/)(?!.*/(?:tcp|udp)/)", target.text)
    if target.computed:
        return "/dev/".startswith(target.known[:5])
    return target.text.startswith(("/dev/tcp/", "/dev/udp/"))


class Reader(WordReader):
    def __init__(self, source: str, reading: Reading, commands: list[Command], scope: Scope):
        super().__init__(source, reading, commands)
        self.scope = scope
        self.heredocs: list[Heredoc] = []  # their text starts at the next newline
        self.in_substitution = False

    def block(self, closer: str) -> str:
        """Reads commands up to `closer` or the end of a `case` branch, and says which it met."""
        pipe: Input | None = None
        last: Command | None = None
        continues = False
        while self.take(BLANKS) and self.peek():
            if found := self.take(OPERATOR):
                operator = found[0]
                continues |= operator in ("|", "|&", "&&", "||")
                if operator == "\n":
                    self._read_heredocs()
                elif operator in (";;", ";&", ";;&") and closer == "esac":
                    return operator
                elif operator in ("|", "|&"):
                    pipe = Input(writer=last)
                if last and operator in ("|", "|&", "&"):
                    last.forks = True
                continue
            first, continues = len(self.commands), False
            keyword = found[0] if (found := self.take(KEYWORD)) else ")" if self.skip(")") else ""
            if keyword and keyword == closer:
                return closer
            if keyword in (")", "}", "fi", "done", "esac", "coproc"):
                self.reading.unsure(f"a `{keyword}` in that place")
            elif last := self._command(keyword):
                self._feed(first, pipe)
                pipe = None
        self.reading.unfinished |= continues
        if closer:
            self.reading.left_open(f"a missing `{closer}`")
        return ""

    def _feed(self, first: int, source: Input | None) -> None:
        if source:
            for command in self.commands[first:]:
                command.input = command.input or source

    def _command(self, keyword: str) -> Command | None:
        """Reads one command, simple or compound. None for a keyword that only leads to one."""
        first = len(self.commands)
        if keyword == "function":
            self.take(BLANKS)
            return self._function(self.word() or UNKNOWN)
        if keyword in CLOSER:
            with self.reading.nested():
                loop = self._loop_header() if keyword in ("for", "select") else None
                start = len(self.commands)
                self.block(CLOSER[keyword])
                if loop and keyword == "for":
                    loop.body.extend(self.commands[start:])
        elif keyword == "case":
            with self.reading.nested():
                self._case()
        elif keyword == "[[":
            if not PLAIN_TEST.match(self.source, self.at):
                self.reading.unsure("[[ ]], which can evaluate its operands; [ ] works")
            self.commands.append(Command([Word.literal("[["), *self.words_until("]]")], self.scope))
        elif keyword:
            return None
        elif self.arithmetic():
            self.reading.unsure("(( )), which sh reads as commands")
        elif self.skip("("):
            self._subshell()
        else:
            return self._simple()
        redirections = self._simple(after_block=True)
        self._feed(first, redirections.input)
        return redirections

    def _simple(self, after_block: bool = False) -> Command:
        command = Command([], self.scope)
        first = len(self.commands)
        both_streams = reads = False
        while self.take(BLANKS):
            if found := self.take(REDIRECT):
                command.redirects = True
                both_streams |= bool(found[3])
                reads |= found[2] == "<"
                self._redirect(command, found[1], found[2] or found[3])
                continue
            assigns = not command.words and ASSIGNMENT.match(self.source, self.at)
            if after_block or not (word := self.word()):
                break
            if both_streams:
                self.reading.unsure("words after &>, which sh reads as a new command")
            (command.assignments if assigns else command.words).append(word)
        if command.input:  # its substitutions may run after that redirection is made
            self._feed(first, Input())
        if self.peek() == "(":
            if len(command.words) == 1 and PARENTHESES.match(self.source, self.at):
                return self._function(command.words[0])
            self.reading.unsure("a `(` in that place")
        if reads and not command.words and not after_block:
            self.reading.unsure("a redirection that reads a file with no command")
        if command.words or command.assignments or command.writes:
            self.commands.append(command)
        return command

    def _redirect(self, command: Command, descriptor: str | None, operator: str) -> None:
        self.take(BLANKS)
        start = self.at
        target = self.word() or UNKNOWN
        if descriptor and len(descriptor) > 1:
            self.reading.unsure("a redirection of a named or two-digit descriptor")
        source = Input(is_file=True, path=target.text)
        if operator == "<<<":
            source = Input(target.text)
        elif operator.startswith("<<"):
            typed = self.source[start : self.at]
            if not re.fullmatch(r"""\\?[\w.-]+|'[\w. -]+'|"[\w. -]+\"""", typed):
                self.reading.unsure("an unusual here-document delimiter")
            source = Input("")
            expands = not re.search(r"""['"\\]""", typed)
            self.heredocs.append(Heredoc(target.text, expands, operator == "<<-", source))
        elif operator.endswith("&") and re.fullmatch(r"[0-9]|-", target.text):
            source = Input()
        elif operator != "<":
            command.writes.append(target)
        elif _may_be_device(target):
            source.is_file = not target.text.startswith("/dev/fd/")
            if source.is_file or self.source[start : start + 2] != "<(":
                self.reading.unsure("input from a computed name or from the network")
        if descriptor == "0" or (not descriptor and operator[0] == "<"):
            command.input = source

    def _read_heredocs(self) -> None:
        waiting, self.heredocs = self.heredocs, []
        for heredoc in waiting:
            text = self._heredoc_text(heredoc)
            if heredoc.expands:
                first = len(self.commands)
                text = Reader(text, self.reading, self.commands, self.scope).quoted("").text
                self._feed(first, Input())  # whatever the document's command was given
                self.reading.spend(len(text))
            heredoc.input.text = text

    def _heredoc_text(self, heredoc: Heredoc) -> str:
        lines = []
        pattern = CONTINUED_LINE if heredoc.expands else LINE
        while self.peek() and (found := self.take(pattern)):
            if "\n" in found[1]:
                self.reading.unsure("a continued line in a here-document")
            line = found[1].replace("\\\n", "").lstrip("\t" if heredoc.strips_tabs else "")
            if line == heredoc.end:
                break
            if self.in_substitution and line.startswith(heredoc.end) and ")" in line:
                self.reading.unsure("a here-document that ends at a `)`")
                self.at = found.end(1) - len(line) + len(heredoc.end)
                break
            lines.append(line + "\n")
        else:
            self.reading.unfinished = True
        return "".join(lines)

    def _subshell(self) -> None:
        outer, self.scope = self.scope, Scope(self.scope)
        with self.reading.nested():
            self.block(")")
        self.scope = outer

    def substitution(self) -> None:
        start, first = self.at, len(self.commands)
        outer = self.heredocs, self.in_substitution
        self.heredocs, self.in_substitution = [], True
        self._subshell()
        if self.heredocs or (outer[0] and self.source.find("\n", start, self.at) >= 0):
            self.reading.unsure("a here-document that crosses a substitution")
        self.heredocs, self.in_substitution = outer
        if self.source[start - 2] == ">":
            self._feed(first, Input())

    def backticks(self, script: str) -> None:
        with self.reading.nested():
            self.commands += read(script, self.reading, Scope(self.scope))

    def _function(self, name: Word) -> Command:
        self.reading.unsure("a function definition")
        self.take(BLANKS)
        self.take(PARENTHESES)
        self._skip_lines()
        first = len(self.commands)
        with self.reading.nested():
            self._command(found[0] if (found := self.take(KEYWORD)) else "")
        self.reading.functions[name.text] = self.commands[first:]
        self._feed(first, Input())  # its caller may supply input
        return Command([], self.scope)

    def _loop_header(self) -> Loop | None:
        self.take(BLANKS)
        if self.arithmetic():
            return None
        name = self.word() or UNKNOWN
        self._skip_lines()
        items = []
        if self.take(IN):
            while self.take(BLANKS) and (item := self.word()):
                items.append(item)
        known = items and all(item.fixed for item in items)
        value = "{" + ",".join(item.shape for item in items) + "}" if known else UNKNOWN.text
        assignment = Word(f"{name.text}={value}", f"{name.shape}={value}")
        self.commands.append(Command([], self.scope, [assignment]))
        self.reading.loops.append(Loop(name.text, items, self.commands[-1], []))
        return self.reading.loops[-1]

    def _case(self) -> None:
        self.take(BLANKS)
        self.word()
        self._skip_lines()
        self.take(IN)
        while self._skip_lines() and not self.take(ESAC):
            self.skip("(")
            self.words_until(")")
            if self.block("esac") in ("esac", ""):
                return
        self.reading.unfinished |= not self.peek()

    def _skip_lines(self) -> bool:
        """Moves to the next thing that is not blank, and says whether there is one."""
        while self.take(BLANKS) and self.skip("\n"):
            self._read_heredocs()
        return bool(self.peek())
