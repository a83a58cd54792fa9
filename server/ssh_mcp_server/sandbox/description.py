"""What a tool's description says of the sandbox. It is made before any login."""

from collections.abc import Iterable

from ..settings import Settings
from ..settings.limits import WORK_FOLDER, from_home, with_bare_domains

MAX_LISTED = 10


def describe_sandbox(settings: Settings) -> str:
    """If the host has a policy that differs, a session's first result says how."""
    folders = listed(map(from_home, settings.allow_write)) or WORK_FOLDER
    domains = listed(with_bare_domains(settings.allow_domain)) or "none"
    return f"Writable: {folders} and $TMPDIR. Network: {domains}. The host's policy may differ."


def listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - MAX_LISTED} more" if distinct[MAX_LISTED:] else ""
    return ", ".join(distinct[:MAX_LISTED]) + more
