"""Lets one connection from the host's loopback through to a server in a sandbox.

The client comes to the door by sshd's own port forwarding, so that sshd's rules for that hold.
Every account on the host can reach the door, so a caller must first send its token.
"""

import contextlib
import hmac
import os
import queue
import signal
import socket
import threading
from typing import Optional

from ..protocol import Message
from ..spawn import become_child
from .relay import copy_both_ways, end_with_parent

OPEN_FOR = 30  # seconds


def open_to(service: Optional[int]) -> Message:
    """Takes a connected descriptor. With None the door leads nowhere, and only tests sshd."""
    token, kept = os.urandom(16).hex(), [] if service is None else [service]
    try:
        with socket.socket() as door:
            door.bind(("127.0.0.1", 0))
            door.listen(16)
            if os.fork() == 0:  # so that no amount of traffic can hold up a timeout
                try:
                    become_child(door.fileno(), *kept)
                    end_with_parent(signal.SIGKILL)
                    _serve(door, token.encode(), service)
                finally:
                    os._exit(0)
            return {"port": door.getsockname()[1], "token": token, "is_served": bool(kept)}
    finally:
        for descriptor in kept:
            os.close(descriptor)


def _serve(door: socket.socket, token: bytes, service: Optional[int]) -> None:
    admitted: queue.Queue[socket.socket] = queue.Queue()

    def check(caller: socket.socket) -> None:
        with contextlib.suppress(OSError):
            if hmac.compare_digest(caller.recv(len(token), socket.MSG_WAITALL), token):
                admitted.put(caller)
                return
        caller.close()

    def accept() -> None:
        """Each caller has a thread, so that a silent one keeps nobody out."""
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=check, args=[door.accept()[0]]).start()

    threading.Thread(target=accept).start()
    caller = admitted.get(timeout=OPEN_FOR)
    door.shutdown(socket.SHUT_RDWR)
    if service is not None:
        os.set_blocking(service, True)
        copy_both_ways(caller, socket.socket(fileno=service))
