"""A loopback TCP relay that adds delay, limits bandwidth, and cuts or silences links."""

import contextlib
import queue
import socket
import struct
import threading
import time


def _spawn(target, *args):
    threading.Thread(target=target, args=args, daemon=True).start()


class Relay:
    def __init__(self, target_port, round_trip=0.0, bits_per_second=None):
        self.target_port = target_port
        self.delay = round_trip / 2
        self.bits_per_second = bits_per_second
        self.links = []
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.port = self.listener.getsockname()[1]
        _spawn(self._accept)

    def cut(self):
        """Ends every open link."""
        links, self.links = self.links, []
        for ends, _ in links:
            for end in ends:
                with contextlib.suppress(OSError):
                    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    end.shutdown(socket.SHUT_RDWR)
                end.close()

    def silence(self, directions=("up", "down")):
        """Open links swallow everything from now on, closes too. New links work."""
        for _, silent in self.links:
            silent.update(directions)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.cut()

    def _accept(self):
        while True:
            try:
                near, _ = self.listener.accept()
            except OSError:
                return
            try:
                far = socket.create_connection(("127.0.0.1", self.target_port))
            except OSError:
                near.close()
                continue
            for end in (near, far):  # before `cut` can see them, and so close them
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            silent = set()
            self.links.append(((near, far), silent))
            for source, sink, direction in ((near, far, "up"), (far, near, "down")):
                in_flight = queue.Queue(1024)
                _spawn(self._read, source, in_flight)
                _spawn(self._write, sink, in_flight, silent, direction)

    def _read(self, source, in_flight):
        line_free = 0.0
        data = True
        while data:
            try:
                data = source.recv(1 << 18)
            except OSError:
                data = b""
            line_free = max(line_free, time.monotonic())
            if self.bits_per_second:
                line_free += len(data) * 8 / self.bits_per_second
            in_flight.put((line_free + self.delay, data))

    def _write(self, sink, in_flight, silent, direction):
        data = True
        while data:
            due, data = in_flight.get()
            if (wait := due - time.monotonic()) > 0:
                time.sleep(wait)
            if direction not in silent:
                with contextlib.suppress(OSError):
                    sink.sendall(data) if data else sink.shutdown(socket.SHUT_WR)
