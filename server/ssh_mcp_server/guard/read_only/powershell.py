"""The read-only rule for PowerShell: pipelines of known commands, and simple expressions.

Script blocks and parentheses are read as statements of their own. Keywords are refused, because
a further command can follow `if (...) {...}` with no separator.

A value can be a script block too, such as `(Get-Command x.ps1).ScriptBlock`. So wherever one would
be run, only what is written out is accepted.
"""

import re
import shlex
from dataclasses import dataclass

from ..model import MAX_NESTING, shown
from . import posix
from .tables.windows import COMMANDS, METHODS, NATIVE, PORTABLE, STATIC_MEMBERS, TYPES
from .usage import NotARead


def _token(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


# PowerShell takes curly quotes as quotes too.
_STRING = (
    r"'[^'\u2018-\u201f]*'"
    r'|"(?>(?:[^"$`\u2018-\u201f]|`[nrt]|\$\(\$\w+(?:\.\w+)*\)|\$(?![({]))*)"'
)
_VARIABLE = r"\$(?:env:)?\w+"
_NUMBER = r"\d+(?:\.\d+)?(?:[kmgt]b)?(?![\w.])"
_END = r"(?=[ \t\r\n;|)}]|\Z)"
_COMPARISON = r"-[ci]?(?:eq|ne|[gl][te]|(?:not)?(?:like|match|contains|in))\b"
_OPERATOR = (
    rf"{_COMPARISON}|-(?:and|or|not|join|f|band)\b|(?:[*/,!]|\+(?!\+)|-(?![-a-z])|\.\.)(?!=)"
    rf"|-[ci]?(?:replace|split) *(?:{_STRING})(?: *, *(?:{_STRING}|\d+))?"
    r"(?= *(?:-[a-z]|[;|)}\r\n]|\Z))"
)

BLANK = _token(r"[ \t]+")
SEPARATOR = _token(r"[;\r\n]|&&|\|\|?")
# A bracket straight after a name would call a method: `.Delete()`, and `.MoveTo{x}` too.
OPENER = _token(rf"(?<![^\s(,={{|;!+*/%?-])(?:@?\{{|[@$]?\()|\.(?:{METHODS})\(")
KEY = _token(rf"(?:\w+|{_STRING})[ \t]*=")
ASSIGNMENT = _token(r"\$(?!ps)\w+[ \t]*=")
COMMAND = _token(
    rf"(?:{COMMANDS}){_END}|(?:foreach-object|foreach|%|where-object|where|\?)(?= *\{{)"
)
NATIVE_COMMAND = _token(rf"(?:{NATIVE})(?=[ \t]*(?:[\r\n;|)}}]|\Z))")
PORTABLE_COMMAND = _token(
    rf"(?:{PORTABLE})(?: +[\w/\\-][\w./:=\\~-]*)*(?=[ \t]*(?:[\r\n;|)}}]|\Z))"
)
EXPRESSION_START = _token(rf"""['"$(\[]|@[({{]|{_NUMBER}(?:{_END}|,)|-\d+{_END}|-not |![($]""")
STATIC_CALL = _token(rf"(?:{STATIC_MEMBERS})(?:\(|\b(?!\())")
IN_EXPRESSION = _token(
    rf"{_STRING}|{_VARIABLE}|{_NUMBER}|{_OPERATOR}|\.\w+|\[-?\d+\]|\[(?:{TYPES})\](?!:)"
)
# -PipelineVariable could set $PSDefaultParameterValues, which adds arguments to other commands.
IN_ARGUMENTS = _token(
    rf"(?<=\s)2>(?:\$null|&1){_END}|{_STRING}|{_VARIABLE}|(?u:\w)|[./\\:,*?=+~\[\]]"
    r"|(?!--%|(?<![\w-])-p(?:v|i|ipel\w*|ipe?)?\b)-"
)
# These run a script block that they are given. So does any command that is piped into.
RUNS_BLOCKS = _token(
    r"\w+-Object|Format-|ConvertTo-|(?:select|where|group|measure|foreach|f[tl])\b(?!-)|[?%]"
)
COMPUTED = _token(r"[@$]?\(|\$(?!(?:true|false|null)\b(?![.:\[])|env:)")
COMPARED = _token(rf"\s{_COMPARISON} +$")
CLOSERS = {"(": ")", "{": "}"}


@dataclass
class Block:
    closer: str
    is_table: bool = False
    is_argument: bool = False  # a table that is given to a command which runs script blocks
    is_piped: bool = False  # the next statement follows a `|`
    command: str = ""  # the present one, if it would run a script block that it is given
    expects: str = "statement"  # or "key", "arguments" or "expression"


def check(line: str) -> None:
    if re.search(r"win32_product\b", line, re.IGNORECASE):
        raise NotARead("Win32_Product, a query of which makes Windows repair its packages")
    blocks, at = [Block("")], 0
    while at < len(line):
        end = _step(line, at, blocks)
        if end is None or len(blocks) > MAX_NESTING:
            raise NotARead(shown(line[at:]))
        at = end
    if blocks[1:]:
        raise NotARead(f"a missing `{blocks[-1].closer}`")


def _step(line: str, at: int, blocks: list[Block]) -> int | None:
    """Reads one token, and returns where it ends."""
    block = blocks[-1]
    if found := BLANK.match(line, at):
        return found.end()
    if line[at] == block.closer:
        blocks.pop()
        return at + 1
    if found := SEPARATOR.match(line, at):
        ends_entry = block.is_table and found[0] in ";\r\n" and block.expects != "statement"
        block.expects = "key" if ends_entry else "statement"
        block.is_piped = found[0] == "|" or (block.is_piped and found[0] in "\r\n")
        return found.end()
    if block.expects == "key":
        found, block.expects = KEY.match(line, at), "statement"
        return found.end() if found else None
    if block.expects == "statement":
        return _start_statement(line, at, block)
    in_expression = block.expects == "expression"
    takes_no_value = block.is_argument or (bool(block.command) and not in_expression)
    if takes_no_value and COMPUTED.match(line, at) and not _is_compared(line, at, block):
        raise NotARead(f"{shown(line[at:])}, which could be a script block (write it out)")
    if found := OPENER.match(line, at) or (STATIC_CALL.match(line, at) if in_expression else None):
        if closer := CLOSERS.get(found[0][-1]):
            # In `dir a=@{...}` the `@` ends a word, and a script block follows.
            is_table = found[0] == "@{" and (in_expression or line[at - 1] in " \t,")
            expects = "key" if is_table else "statement"
            blocks.append(Block(closer, is_table, is_table and takes_no_value, expects=expects))
    else:
        found = (IN_EXPRESSION if in_expression else IN_ARGUMENTS).match(line, at)
    return found.end() if found else None


def _is_compared(line: str, at: int, block: Block) -> bool:
    """As in `Where-Object Length -gt $size`, which only compares."""
    is_where = block.command.lower() in ("where-object", "where", "?")
    return is_where and bool(COMPARED.search(line[max(0, at - 20) : at]))


def _start_statement(line: str, at: int, block: Block) -> int | None:
    if found := ASSIGNMENT.match(line, at):
        return found.end()
    if line[at] == "{" or EXPRESSION_START.match(line, at):
        block.expects = "expression"
        return at
    if block.is_argument:
        return None
    block.expects = "arguments"
    runs_blocks = block.is_piped or RUNS_BLOCKS.match(line, at)
    block.command, block.is_piped = "", False
    if found := PORTABLE_COMMAND.match(line, at):
        name, *words = found[0].split()
        if any(re.match(r"-\w.*[.:]", word) for word in words):  # PowerShell splits these in two
            return None
        posix.check(shlex.join([name.lower(), *words]), None, sudo=False)
        return found.end()
    found = COMMAND.match(line, at) or NATIVE_COMMAND.match(line, at)
    block.command = found[0] if found and runs_blocks else ""
    return found.end() if found else None
