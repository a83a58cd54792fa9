"""What every reader returns, and how they read files."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from ..errors import BadInput
from ..ssh import config_file

MAX_BYTES = 64 * 2**20

T = TypeVar("T")
Table = dict[str, Any]
TABLE = TypeAdapter(Table)
TABLES = TypeAdapter(list[Table])


@dataclass(frozen=True)
class Entry:
    name: str  # as the source spells it
    # Gives unchecked values by setting name. It runs only for the hosts that are wanted.
    load: Callable[[], dict[str, Any]]
    spelling: Mapping[str, str] = field(default_factory=dict)  # setting -> the source's own key
    unnamed: bool = False  # the source has no names, so `name` is the address
    groups: tuple[str, ...] = ()


@dataclass
class Inventory:
    entries: list[Entry] = field(default_factory=list)
    defaults: dict[str, Any] = field(default_factory=dict)  # also what a fleet gives added hosts
    spelling: Mapping[str, str] = field(default_factory=dict)  # of `defaults`
    notes: list[str] = field(default_factory=list)
    folder: str = ""  # where relative paths start, if not beside the source
    # A file that was written for another program may hold hosts that are of no use to us.
    # Those are left out with a note, while a mistake in our own format stops the build.
    foreign: bool = True


def read_text(path: str) -> str:
    try:
        return re.sub(r"\r\n?", "\n", config_file.read_text(Path(path), MAX_BYTES, "strict"))
    except OSError as error:
        raise BadInput(f"cannot read it ({error.strerror}).", "Check the path.") from None
    except UnicodeDecodeError:
        raise BadInput("it is not UTF-8 or UTF-16 text.", "Save it as UTF-8.") from None


def portable(path: Path) -> str:
    """With `~` for this machine's home, so that it holds on another."""
    home = Path.home()
    return f"~/{path.relative_to(home).as_posix()}" if path.is_relative_to(home) else str(path)


def parse_json(text: str | bytes) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"it is not valid JSON ({error}).", "Correct it.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise ValueError(f"one object has two values for {key}")
        found[key] = value
    return found


def shaped(shape: TypeAdapter[T], value: object, what: str) -> T:
    """The message names the place and never the value, which may be a secret."""
    try:
        return shape.validate_python(value)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        place = ".".join([what, *map(str, error["loc"])])
        expected = re.sub(r" or instance of \w+", "", error["msg"].replace("Input ", "it "))
        raise BadInput(f"{place} is wrong: {expected.lower()}.", "Correct it.") from None
