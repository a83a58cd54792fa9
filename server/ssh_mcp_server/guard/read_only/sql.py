"""Reads what sqlite3 is asked to do."""

import re

from ..model import shown
from .usage import Arguments, NotARead

LOOK = re.compile(
    r"(?i)\.(?:tables|schema|indexes|databases)(?: +\w+)?"
    r"|pragma +(?:(?:table_x?info|index_list|index_info|foreign_key_list) *\(\w+\)"
    r"|integrity_check|quick_check|journal_mode|page_count|page_size|user_version) *;?"
)
QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
# With no comment, quote or bracket left, a function's name stands straight before its `(`.
SELECT = re.compile(r"(?ai)\s*select\b(?>(?:(?!--|/\*)[\w\s,.*()=<>!+%/|-])*);?\s*")
BEFORE_PARENTHESIS = re.compile(r"\b(\w++)\s*+\(")
HARMLESS = re.compile(
    "(?i)select|from|join|on|using|where|and|or|not|in|exists|by|having|over|when|then|else"
    "|distinct|count|sum|total|avg|min|max|group_concat|abs|round|length|lower|upper|substr|trim"
    "|replace|instr|hex|typeof|cast|coalesce|ifnull|nullif|date|time|datetime|strftime|julianday"
    "|unixepoch|json_extract|sqlite_version"
)


def check_sqlite(given: Arguments) -> None:
    # A view in the database can call edit(), which runs a program even under -readonly.
    if not {"readonly", "safe"} <= {name for name, _ in given.options}:
        raise NotARead("a call that does not start `sqlite3 -safe -readonly`")
    if len(given.operands) < 2:
        raise NotARead("statements that come as input")
    path, *statements = given.operands
    if not path.fixed or ":" in path.text:
        raise NotARead(f"the database name {shown(path.text)}")
    for word in statements:
        if not word.fixed or not (LOOK.fullmatch(word.text) or _is_plain_select(word.text)):
            raise NotARead(f"{shown(word.text)}, which is not one plain select")


def _is_plain_select(statement: str) -> bool:
    code = QUOTED.sub(" _ ", statement)
    called = BEFORE_PARENTHESIS.findall(code)
    return bool(SELECT.fullmatch(code)) and all(map(HARMLESS.fullmatch, called))
