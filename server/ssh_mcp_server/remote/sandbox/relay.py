"""Makes the allowed ports of the host's loopback answer on a sandbox's own.

The inner process opens the listeners and hands them out. We serve them from outside, because
srt's own tunnel drops the last bytes of a reply.
"""

import contextlib
import ctypes
import os
import signal
import socket
import threading
import time
from typing import Dict, List

from ..loop import Loop
from ..spawn import become_child
from .ports import Address

PR_SET_PDEATHSIG = 1


class Relay:
    def __init__(self, loop: Loop, allowed: List[Address]) -> None:
        self.has_ended = False
        self._loop, self._pid = loop, 0
        self._allowed = {port: (host, port) for host, port in allowed}
        self._listeners: Dict[socket.socket, Address] = {}

    def add(self, port: int, descriptor: int) -> None:
        listener = socket.socket(fileno=descriptor)
        self._listeners[listener] = self._allowed[port]

    def start(self) -> None:
        """In a process of its own, so that no amount of traffic can hold up a timeout."""
        if not self._listeners:
            return
        self._pid = os.fork()
        if not self._pid:
            try:
                become_child(*(listener.fileno() for listener in self._listeners))
                end_with_parent(signal.SIGKILL)
                for listener_and_address in self._listeners.items():
                    threading.Thread(target=_serve, args=listener_and_address).start()
                threading.Event().wait()
            finally:
                os._exit(0)
        self._loop.on_exit(self._pid, self._exited)

    def close(self) -> None:
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
        while self._listeners:
            self._listeners.popitem()[0].close()

    def _exited(self, code: int) -> None:
        self._pid, self.has_ended = 0, True
        self.close()


def end_with_parent(number: int) -> None:
    """After a fork: leaves the supervisor's session, and gets this signal if that is killed."""
    os.setsid()
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(number), 0, 0, 0)


def _serve(listener: socket.socket, address: Address) -> None:
    while True:
        try:
            threading.Thread(target=_join, args=(listener.accept()[0], address)).start()
        except (OSError, RuntimeError):  # out of descriptors or threads, until a caller leaves
            time.sleep(0.1)


def _join(caller: socket.socket, address: Address) -> None:
    with caller, contextlib.suppress(OSError), socket.create_connection(address) as service:
        copy_both_ways(caller, service)


def copy_both_ways(caller: socket.socket, service: socket.socket) -> None:
    upward = threading.Thread(target=_copy, args=(caller, service))
    upward.start()
    _copy(service, caller)
    upward.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for data in iter(lambda: source.recv(1 << 16), b""):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)
