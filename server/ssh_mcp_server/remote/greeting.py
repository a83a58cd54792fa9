"""The first frame, which tells a client what went on before it came."""

import os

from . import boot, protocol
from .store import Store


def send(name: str) -> None:
    """On stdout. The client waits for it, so this imports little."""
    hello = {
        "kind": "hello",
        "boot": boot.identifier(),
        "uptime": boot.uptime(),
        "running": Store(name).owners_of_running(),
    }
    os.write(1, b"\n" + protocol.encode(hello))
