"""The first frame, which tells a client what went on before it came."""

import os

from . import boot, protocol
from .store import Store


def send(name: str) -> None:
    """On stdout. The client waits for it, so this imports little."""
    store = Store(name)
    hello = {
        "kind": "hello",
        "boot": boot.identifier(),
        "uptime": boot.uptime(),
        "running": store.owners_of_running(),
        "reverts": store.untold_reverts(),
    }
    os.write(1, b"\n" + protocol.encode(hello))
