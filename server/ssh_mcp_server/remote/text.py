"""The first steps of all output, on the host and on the client: what its bytes are, and what is
left of its text without escape codes."""

import codecs
import re
from typing import List, Match, Optional, Tuple

BYTE_ORDER_MARKS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
PICTURES = {
    rb"\x89PNG\r\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"(?s)RIFF....WEBP": "image/webp",
}
MAX_PICTURE = 750_000  # bytes; in base64 it still fits the 1 MB that Claude Desktop takes

# No code holds a newline, so taking them out changes no line's number.
CODE = re.compile(
    r"\x1b(?:\[(?P<parameters>[0-?]*[ -/]?)(?P<action>[@-~])"
    r"|[\]P_^k][^\x07\x1b\r\n]*(?:\x07|\x1b\\)"  # a title, a link or a question
    r"|[#%*+()][0-Z]|[78=>DEHMc])"
)
UNFINISHED_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]?|[\]P_^k][^\x07\x1b\r\n]*\x1b?|[#%*+()])?\Z")
LONGEST_CODE = 4096
LINE_DRAWING = str.maketrans("jklmnqtuvwx", "┘┐┌└┼─├┤┴┬│")

_DRAWN = re.compile(r"\x1b\(0.*?(?=\x1b\(B|$)", re.M)
_TO_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")
_MOVES = re.compile(r"\x1b(?<=\S.)\[[\d;]*[A-Hdf]")
# Underlined or bold, in a manual.
_OVERSTRUCK = re.compile(r"_\x08(?=[^\x08\n])|([^\x08\n])\x08(?=\1)")


def encoding_of(start: bytes, usual: str) -> str:
    return BYTE_ORDER_MARKS.get(start[:2], usual)


def picture_type(start: bytes) -> Optional[str]:
    return next((kind for sign, kind in PICTURES.items() if re.match(sign, start)), None)


def without_codes(text: str) -> str:
    """What a carriage return or a backspace would write over stays, since it may be data."""
    if "\x1b" in text:
        text = _TO_FIRST_COLUMN.sub("\r", _DRAWN.sub(_as_lines, text))
        text = CODE.sub("", _MOVES.sub(" ", text))  # a space keeps two fields apart
        text = text.replace("\x0f", "")  # it ends `tput sgr0` on some terminals
    return _OVERSTRUCK.sub("", text) if "\b" in text else text


def hold_back_code(text: str) -> Tuple[str, str]:
    """Splits off the half of a code at its end, which must wait for the other half."""
    cut = UNFINISHED_CODE.search(text, max(len(text) - LONGEST_CODE, 0))
    return (text[: cut.start()], cut[0]) if cut else (text, "")


def plain(text: str) -> str:
    """Without codes, and with every line ended by a newline alone."""
    text = without_codes(text)
    return text.replace("\r\n", "\n").replace("\r\n", "\n") if "\r" in text else text


def searchable(text: str) -> str:
    """What a pattern is matched against. Each frame of a meter counts as a line."""
    return plain(text).replace("\r", "\n")


def without_echo(text: str, typed: List[str]) -> str:
    """For `until`, since what was typed is no answer. An echo ends its line."""
    for line in typed:
        before, found, after = (text + "\n").partition(line + "\n")
        text = (before + "\n" + after)[:-1] if found else text
    return text


def _as_lines(drawn: Match[str]) -> str:
    return CODE.sub("", drawn[0]).translate(LINE_DRAWING)
