"""Readers for the values of settings. Each takes text or its JSON or TOML equivalent.

A reader raises ValueError with the words that follow the setting's name in the message.
"""

import codecs
import math
import re
import shlex
from collections.abc import Callable
from typing import NamedTuple

from .wrapper import parse as parse_wrapper

MAX_TEXT = 16_384
NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
# Between double quotes, TOML and JSON turn the \b of a pattern or the \t of a path into one.
_CONTROL_CHARACTER = (
    "holds a control character, probably from a backslash between double quotes: "
    "use single quotes in TOML, or two backslashes in JSON"
)


class Address(NamedTuple):
    host: str
    user: str | None = None
    port: int | None = None


class Hop(NamedTuple):
    """A jump host, as `user@host:port` or an alias."""

    host: str
    key: str | None = None
    options: tuple[str, ...] = ()  # as for `ssh -o`


def is_valid_text(value: str) -> bool:
    """False for a NUL, which no argument or path can hold, and for what UTF-8 cannot encode."""
    return not re.search("[\0\ud800-\udfff]", value)


def secret(raw: object) -> str:
    if not isinstance(raw, str):
        raise ValueError("must be text")
    if len(raw) > MAX_TEXT:
        raise ValueError(f"is longer than {MAX_TEXT} characters")
    if not is_valid_text(raw):
        raise ValueError("holds a NUL or bytes that are not UTF-8")
    return raw


def text(raw: object) -> str:
    return secret(raw).strip()


def path(raw: object) -> str:
    """Drops the quotes that "Copy as path" and shells' users put around a path."""
    value = text(raw)
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        value = value[1:-1]
    if "\n" in value or "PRIVATE KEY" in value:
        raise ValueError("must be a path on one line; a key's own text goes in a variable")
    if re.search(r"[\x01-\x1f]", value):
        raise ValueError(_CONTROL_CHARACTER)
    return value


def paths(raw: object) -> tuple[str, ...]:
    """A list, or paths between commas or on lines of their own."""
    found = tuple(map(path, _items(raw, r"[,\n]")))
    if not all(found):
        raise ValueError("holds an empty path")
    return found


def domain(raw: object) -> str:
    pattern = r"(localhost|(\*\.)?[\w-]+(\.[\w-]+)+|\[[0-9a-f:]+\])(:[1-9]\d{0,4})?"
    if not re.fullmatch(pattern, value := path(raw).lower(), re.ASCII):
        raise ValueError("must be a domain, such as example.com, *.example.com or example.com:443")
    return value


def encoding(raw: object) -> str:
    try:
        "".encode(value := text(raw))
        return codecs.lookup(value).name
    except LookupError:
        raise ValueError("must name a text encoding, such as utf-8, gbk or latin-1") from None


def name(raw: object) -> str:
    if not NAME.fullmatch(value := text(raw)):
        raise ValueError("must be 1 to 64 letters, digits, - or _")
    return value


def number(low: float, high: float, kind: str = "a number") -> Callable[[object], float]:
    def read(raw: object) -> float:
        try:
            value = float(str(raw))
        except ValueError:
            value = math.nan
        if not low <= value <= high:
            raise ValueError(f"must be {kind} from {low} to {high}")
        return int(value) if value.is_integer() else value

    return read


def whole(low: int, high: int) -> Callable[[object], int]:
    def read(raw: object) -> int:
        if (value := number(low, high)(raw)) != int(value):
            raise ValueError("must be a whole number")
        return int(value)

    return read


port = whole(1, 65535)


def choice(*options: str) -> Callable[[object], str]:
    def read(raw: object) -> str:
        if (value := str(raw).strip().lower()) not in options:
            raise ValueError(f"must be one of {', '.join(options)}")
        return value

    return read


def switch(raw: object) -> bool:
    on = ("true", "yes", "on", "1")
    return choice(*on, "false", "no", "off", "0")(raw) in on


def _items(raw: object, separator: str) -> list[object]:
    if isinstance(raw, list | tuple):
        return list(raw)
    return [item for item in re.split(separator, secret(raw)) if item.strip()]


def comma_list(read: Callable[[object], str]) -> Callable[[object], tuple[str, ...]]:
    def read_all(raw: object) -> tuple[str, ...]:
        words = [word for item in _items(raw, ",") for word in _items(item, r"[,\n]")]
        if not words:
            raise ValueError("must name at least one item")
        return tuple(dict.fromkeys(map(read, words)))

    return read_all


def patterns(raw: object) -> tuple[str, ...]:
    """A list, or one pattern a line."""
    found = tuple(map(secret, _items(raw, r"\r?\n")))
    for pattern in found:
        if not pattern.strip():
            raise ValueError("holds an empty pattern, which would match every command")
        if re.search(r"[\x01-\x08\x0e-\x1f]", pattern):
            raise ValueError(_CONTROL_CHARACTER)
        try:
            re.compile(pattern)
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"holds an invalid regular expression {pattern!r}: {error}") from None
    return found


def limiting_patterns(raw: object) -> tuple[str, ...]:
    """For lists in which one more pattern can only stop or hide more.

    Other settings take commas, so whoever writes `reboot,shutdown` means two patterns.
    """
    word = r"(?:\^|\\b)?[\w/][\w/.-]*(?:\$|\\b)?"
    found: list[str] = []
    for pattern in patterns(raw):
        items = [item.strip() for item in pattern.split(",")]
        is_list = len(items) > 1 and all(re.fullmatch(word, item) for item in items)
        found += items if is_list else [pattern]
    return tuple(found)


def masks(raw: object) -> tuple[str, ...]:
    """Nobody wants only the word `secret` masked, so it too names the built-in set."""
    near_misses = ("secret", "secrets")
    return tuple("secrets" if p.lower() in near_misses else p for p in limiting_patterns(raw))


def user(raw: object) -> str:
    # Gateways put a target in the name, with : # / % or =. A name reaches `ssh -G` and a
    # ProxyCommand's %r, where it must stay text.
    if not re.fullmatch(r"(?!ssh |.* [-#])\w[\w.@\\ +:#/%=-]*\$?", value := text(raw)):
        raise ValueError("must be an account name, without `ssh` or its options")
    return value


def address(raw: object) -> Address:
    if path(raw).startswith("ssh "):
        raise ValueError("must be a host or user@host:port, without `ssh` or its options")
    login, _, place = path(raw).removeprefix("ssh://").removesuffix("/").rpartition("@")
    if ":" in login and path(raw).startswith("ssh://"):
        raise ValueError("must not hold a password")
    found = re.fullmatch(r"\[(.+)\](?::(.*))?", place) or re.fullmatch(r"([^:]*):([^:]*)", place)
    host, port_text = found.groups() if found else (place, None)
    if not re.fullmatch(r"[\w:][\w.:%+-]{0,252}", host):
        raise ValueError("must be a name, an address or user@host:port")
    return Address(
        host, user(login) if login else None, None if port_text is None else port(port_text)
    )


def host(raw: object) -> str:
    if ":" in path(raw).rpartition("@")[0].removeprefix("ssh://"):
        raise ValueError("must not hold a password; a user name with a colon goes in `user`")
    address(raw)
    return path(raw)


def ssh_options(raw: object) -> tuple[str, ...]:
    """A list, or one option a line. Each comes back as Keyword=value."""
    options = []
    for item in _items(raw, r"\r?\n"):
        if not (found := re.fullmatch(r"([A-Za-z0-9]+)[ \t]*[= \t][ \t]*([^\r\n]+)", text(item))):
            raise ValueError("must be written Keyword=value, as for ssh -o")
        options.append(f"{found[1]}={found[2]}")
    return tuple(options)


def hops(raw: object) -> tuple[Hop, ...]:
    """`a,b` as for `ssh -J`, or a list whose items may be tables with `host` and `key`."""
    found = []
    for item in _items(raw, ","):
        hop = item if isinstance(item, dict) else {"host": item}
        if "host" not in hop or hop.keys() - set(Hop._fields):
            raise ValueError("takes hops with `host` and, optionally, `key` and `options`")
        address(hop["host"])
        key = path(hop["key"]) if hop.get("key") else None
        found.append(Hop(path(hop["host"]), key, ssh_options(hop.get("options", ()))))
    if len(found) > 16:
        raise ValueError("takes at most 16 hops")
    return tuple(found)


def fingerprint(raw: object) -> str:
    if not (found := re.fullmatch(r"(?i:SHA256):([A-Za-z0-9+/]{43})=?", path(raw))):
        raise ValueError("must be a SHA256:... fingerprint, as `ssh-keygen -l` prints it")
    return f"SHA256:{found[1]}"


def wrapper(raw: object) -> str:
    value = text(raw)
    try:
        shlex.split(value)
    except ValueError:
        raise ValueError("has an unclosed quote") from None
    unquoted = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", "", value)
    if re.search(r"[;&|<>()`\n]", unquoted):
        raise ValueError("must be one program with its arguments; put shell syntax in a script")
    parse_wrapper(value)
    return "none" if value.lower() == "none" else value
