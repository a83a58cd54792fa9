"""Reads bash's words: quotes, escapes and expansions. `grammar` reads what lies between them."""

import abc
import itertools
import re

from .model import UNKNOWN, Command, Reading, Word

BLANKS = re.compile(r"(?:[ \t]+|\\\n)*(?:#[^\n]*)?")
UNQUOTED = re.compile(r"""[^ \t\n;&|()<>'"\\$`]+""")
QUOTED = re.compile(r'[^"\\$`]+')
BACKTICKS = re.compile(r"`([^`\\]*(?:\\.[^`\\]*)*)(`?)", re.S)
C_STRING = re.compile(r"\$'([^'\\]*(?:\\.[^'\\]*)*)('?)", re.S)
C_ESCAPE = re.compile(r"\\(?:[0-3]?[0-7]{1,2}|x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{4}|[abfnrtv\\'\"])")
# The forms that neither assign nor evaluate: `${a[i]}`, `${a:i}`, `${!a}` and `${a@P}` run code.
VARIABLE = re.compile(
    r"""\$(?:[A-Za-z_]\w*|[\d@*#?$!-]
    |\{\#?(?:\w+|[@*#?])(?:\[[\d@*]\])?(?:(?::?[-+?]|[#%/^,])[^{}'"\\$`()<>\n]*|(?::\d+){1,2})?\})""",
    re.X | re.A,
)
LAST_NAME = re.compile(r"\$([A-Za-z_]\w*+)\Z")
NUMBERS_ONLY = re.compile(r"[\d\s()+*/%<>=!&|^~?:,-]*")


class WordReader(abc.ABC):
    def __init__(self, source: str, reading: Reading, commands: list[Command]) -> None:
        self.source = source
        self.at = 0
        self.reading = reading
        self.commands = commands
        self._not_arithmetic: set[int] = set()

    @abc.abstractmethod
    def substitution(self) -> None:
        """Reads commands up to the closing parenthesis."""

    @abc.abstractmethod
    def backticks(self, script: str) -> None:
        """Reads the commands of `script`."""

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.source, self.at):
            self.at = found.end()
        return found

    def skip(self, text: str) -> bool:
        if found := self.source.startswith(text, self.at):
            self.at += len(text)
        return found

    def peek(self) -> str:
        return self.source[self.at : self.at + 1]

    def word(self) -> Word | None:
        parts: list[Word] = []
        while part := self._part(parts[-1].shape if parts else ""):
            parts.append(part)
        return joined(parts) if parts else None

    def _part(self, before: str) -> Word | None:
        if found := self.take(UNQUOTED):
            return Word(found[0], found[0])
        char = self.peek()
        if char in " \t\n;&|)":
            return None
        if self.skip('$"'):
            self.reading.unsure('a $"..." string')
            return self.quoted('"')
        if char in "$`":
            return self._c_string() or self._expansion()
        if self.skip("\\"):
            return self._escaped()
        if self.skip('"'):
            return self.quoted('"')
        if self.skip("'"):
            start, end = self.at, self.source.find("'", self.at)
            if end < 0:
                self.reading.left_open("an unclosed quote")
                end = len(self.source)
            self.at = end + 1
            return Word.literal(self.source[start:end])
        if self.skip("<(") or self.skip(">("):
            self.substitution()
            return Word("/dev/fd/$()", "/dev/fd/$()")
        if before.endswith(tuple("=?*+@!")) and self.skip("("):
            self.reading.unsure("an array or an extended file name pattern")
            self.words_until(")")
            return UNKNOWN
        return None

    def _escaped(self) -> Word:
        char = self.peek()
        self.at += len(char)
        return Word.literal("" if char == "\n" else char or "\\")

    def _c_string(self) -> Word | None:
        if not (found := self.take(C_STRING)):
            return None
        self.reading.unfinished |= not found[2]
        # Only these mean the same to every bash, and end in the same place for sh.
        if not found[2] or "\\" in re.sub(r"\\[nrt]", "", found[1]):
            self.reading.unsure("a $'...' string with escapes other than \\n, \\r and \\t")
        text = C_ESCAPE.sub(lambda escape: escape[0].encode().decode("unicode_escape"), found[1])
        return Word.literal(text.partition("\0")[0])._replace(splits=True)

    def quoted(self, end: str) -> Word:
        """The inside of double quotes or, with no `end`, of a here-document."""
        parts = []
        while (char := self.peek()) != end:
            if found := self.take(QUOTED):
                parts.append(Word.literal(found[0]))
            elif not char:
                self.reading.left_open("an unclosed quote")
                break
            elif char in "$`":
                parts.append(self._expansion())
            else:
                self.at += 1
                escapes = char == "\\" and self.peek() in "$`\\\n" + end
                parts.append(self._escaped() if escapes else Word.literal(char))
        self.skip(end)
        word = joined(parts)
        return word._replace(splits="$" in word.shape and "@" in word.shape)

    def _expansion(self) -> Word:
        if found := self.take(VARIABLE):
            return Word(found[0], found[0], splits=found[0] not in ("$?", "$#", "$$"))
        if found := self.take(BACKTICKS):
            self.reading.unfinished |= not found[2]
            if "\\" in found[1] or not found[2]:
                self.reading.unsure("backticks that are unclosed or hold a backslash")
            self.backticks(re.sub(r"\\([$`\\])", r"\1", found[1]))
            return UNKNOWN
        self.at += 1
        if self.arithmetic():
            return UNKNOWN
        if self.skip("("):
            self.substitution()
        elif self.skip("{") or self.skip("["):
            self.reading.unsure("a ${...} or $[...] that can assign or evaluate")
            self._pass_over("}" if self.source[self.at - 1] == "{" else "]")
        else:
            return Word.literal("$")
        return UNKNOWN

    def arithmetic(self) -> bool:
        """Reads `((...))`, unless it proves to be two subshells, as in `((a); b)`."""
        start, count = self.at, len(self.commands)
        if start in self._not_arithmetic or not self.skip("(("):
            return False
        self._pass_over(")")
        # bash evaluates a variable's value as an expression, and that can hold a command.
        if not NUMBERS_ONLY.fullmatch(self.source, start, self.at):
            self.reading.unsure("arithmetic on anything but numbers")
        if self.skip(")"):
            return True
        self.reading.spend(self.at - start)
        self._not_arithmetic.add(start)
        self.at = start
        del self.commands[count:]
        return False

    def _pass_over(self, end: str) -> None:
        """Moves past `end`, noting the substitutions on the way."""
        with self.reading.nested():
            while (char := self.peek()) and not self.skip(end):
                if end == ")" and self.skip("("):
                    self._pass_over(")")
                elif char not in "'\"\\$`" or not self._part(""):
                    self.at += 1
            self.reading.unfinished |= not char

    def words_until(self, end: str) -> list[Word]:
        """Words that are not a command: an array, a `case` pattern, the inside of `[[ ]]`."""
        words = []
        with self.reading.nested():
            while self.take(BLANKS) and self.peek() and not self.skip(end):
                if word := self.word():
                    words.append(word)
                elif end == ")" and self.skip("("):
                    self.words_until(")")
                else:
                    self.at += 1
        return words


def joined(parts: list[Word]) -> Word:
    if len(parts) == 1:
        return parts[0]
    parts = [part for part in parts if part.text or part.splits]
    for at, (part, following) in enumerate(itertools.pairwise(parts)):
        if (name := LAST_NAME.search(part.shape)) and re.match(r"\w", following.text):
            # `"$f"oo` must not pass for `$foo`.
            text, shape = (
                f"{old[: name.start()]}${{{name[1]}}}" for old in (part.text, part.shape)
            )
            parts[at] = part._replace(text=text, shape=shape)
    texts, shapes = "".join([p.text for p in parts]), "".join([p.shape for p in parts])
    return Word(texts, shapes, any(part.splits for part in parts))
