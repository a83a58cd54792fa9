"""Copies a connection's bytes both ways. Both carriers block, so each way has a thread."""

import asyncio
import contextlib
import socket

from ..ssh.session import Stream, close_later
from ..threads import in_thread

CHUNK = 1 << 18


async def join(visitor: socket.socket, tunnel: Stream) -> None:
    """Until both have sent all, or one has gone. It closes the tunnel."""
    try:
        visitor.setblocking(True)
        visitor.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await asyncio.gather(in_thread(_up, visitor, tunnel), in_thread(_down, tunnel, visitor))
    except (OSError, EOFError):
        pass
    finally:
        with contextlib.suppress(OSError):
            visitor.shutdown(socket.SHUT_RDWR)  # which wakes its reader
        close_later(tunnel)


def _up(visitor: socket.socket, tunnel: Stream) -> None:
    """A server may answer and stop reading, and its answer must still arrive whole."""
    while data := visitor.recv(CHUNK):
        try:
            send_all(tunnel, data)
        except (OSError, EOFError):
            return
    with contextlib.suppress(OSError, EOFError):
        tunnel.shutdown(socket.SHUT_WR)


def _down(tunnel: Stream, visitor: socket.socket) -> None:
    while data := tunnel.recv(CHUNK):
        visitor.sendall(data)
    visitor.shutdown(socket.SHUT_WR)


def send_all(tunnel: Stream, data: bytes) -> None:
    while data:
        if not (sent := tunnel.send(data)):
            raise BrokenPipeError
        data = data[sent:]
