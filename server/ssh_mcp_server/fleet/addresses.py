"""Which addresses a fleet may add at run time."""

import ipaddress
import re
from fnmatch import fnmatchcase

from ..errors import BadInput


def checked(pattern: str) -> str:
    pattern = pattern.strip().lower()
    try:
        return str(ipaddress.ip_network(pattern, strict=False))
    except ValueError:
        if re.fullmatch(r"[a-z0-9*?_-]+(\.[a-z0-9*?_-]+)*", pattern):
            return pattern
    raise BadInput(
        f"--add-pattern {pattern} is neither a network nor a glob.",
        "Write it as 10.0.0.0/24 or *.lab.example.com.",
    )


def fits(host: str, pattern: str) -> bool:
    """`pattern` is as `checked` gives it. A name is never looked up, since DNS can change."""
    host = host.lower()
    try:
        literal = ipaddress.ip_address(host)
    except ValueError:
        literal = None
    if "/" in pattern:
        return literal is not None and literal in ipaddress.ip_network(pattern)
    if pattern == "*":
        return True
    if not re.search("[a-z_-]", pattern):  # 10.0.* must not take 10.0.example.com
        return literal is not None and fnmatchcase(host, pattern)
    # Only a leading `*.` spans dots, or web-* would take web-1.example.com.
    labels, globs = host.split("."), pattern.split(".")
    if globs[0] == "*":
        labels = labels[-len(globs) :]
    return len(labels) == len(globs) and all(map(fnmatchcase, labels, globs))
