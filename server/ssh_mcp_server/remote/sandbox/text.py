"""Paths travel as UTF-8, but Python on the host names files by its locale, which may be another.

In this folder every text is `native`. It is converted where it arrives and where it leaves.
"""

import os
from typing import Any, Callable

from ..protocol import Failure


def native(value: Any) -> Any:
    """JSON as it arrives, with each text as this process would name those bytes."""
    return _convert(value, lambda text: os.fsdecode(text.encode("utf-8", "surrogateescape")))


def portable(value: Any) -> Any:
    return _convert(value, lambda text: os.fsencode(text).decode("utf-8", "surrogateescape"))


def is_utf8(text: str) -> bool:
    """srt cannot name any other file."""
    return not any("\ud800" <= character <= "\udfff" for character in portable(text))


def refusal(cause: str, fix: str = "") -> Failure:
    """The client shows the first line as the cause, and the rest as the next step."""
    return Failure("sandbox", portable(cause.replace("\n", " ") + "\n" + fix))


def _convert(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {change(key): _convert(item, change) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_convert(item, change) for item in value]
    return value
