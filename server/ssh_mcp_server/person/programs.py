"""What the programs that we start on this machine inherit."""

import os

from ..records import secrets


def environment() -> dict[str, str]:
    """Ours, less every bundle's secrets."""
    return {name: text for name, text in os.environ.items() if not secrets.is_variable(name)}
