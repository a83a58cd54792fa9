"""Takes a port on this machine's loopback."""

import contextlib
import errno
import os
import socket

from ..errors import NotStarted

ATTEMPTS = 10
NO_IPV6 = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)


def listen(wanted: int) -> list[socket.socket]:
    """On that number if it is free, else on any. 0 asks for any."""
    for port in [wanted, *[0] * ATTEMPTS]:
        try:
            return _on_both_families(port)
        except OSError as error:
            reason = error.strerror
    raise NotStarted(f"No port can be opened on the user's machine: {reason}.")


def _on_both_families(port: int) -> list[socket.socket]:
    """A browser tries both for `localhost`, so whoever held the other would get its requests."""
    with contextlib.ExitStack() as on_failure:
        listeners = [on_failure.enter_context(_listener(socket.AF_INET, "127.0.0.1", port))]
        port = listeners[0].getsockname()[1]
        try:
            listeners.append(_listener(socket.AF_INET6, "::1", port))
        except OSError as error:
            if error.errno not in NO_IPV6:
                raise
        on_failure.pop_all()
    return listeners


def _listener(family: socket.AddressFamily, address: str, port: int) -> socket.socket:
    # macOS and Windows would let us take the loopback from a server that listens on all addresses.
    with socket.socket(family) as trial:
        if os.name == "posix":  # or connections that have just ended would hold the number
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if family == socket.AF_INET6:
            trial.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        trial.bind(("", port))
    listener = socket.create_server((address, port), family=family)
    listener.setblocking(False)
    return listener
