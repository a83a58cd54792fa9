"""Runs inside the sandbox: starts the programs that the supervisor sends, and reports their exits.

Its stdin is a socket. Requests and reports are frames of protocol.py, with descriptors attached.
Commands can stop or kill this process, so the supervisor relies on it for nothing else.
"""

import array
import contextlib
import ctypes
import fcntl
import os
import re
import signal
import socket
import sys
from typing import Dict, List, Tuple

from .. import identity, protocol
from ..loop import Loop
from ..protocol import Failure, Message
from ..spawn import Program, spawn
from .text import native

PR_SET_DUMPABLE, PR_CAPBSET_DROP, CAP_SYS_PTRACE = 4, 24, 19
# Variables that were meant for srt, or that came from its shells.
NOT_FOR_COMMANDS = ("PATH", "SHLVL", "PWD", "OLDPWD", "_", "LC_CTYPE", "SRT_DEBUG")
LOOPBACK = [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")]


def main() -> None:
    identity.rename()
    identity.adopt_orphans()
    # So that no command can read this process's memory or take its socket, not even as root.
    libc = ctypes.CDLL(None)
    libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    libc.prctl(PR_CAPBSET_DROP, CAP_SYS_PTRACE, 0, 0, 0)
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)  # commands would inherit SIG_IGN
    loop = Loop()
    Inside(loop)
    while True:
        loop.step()


class Inside:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, 0)
        self._reader = protocol.Reader()
        self._descriptors = array.array("i")
        self._variables = {k: v for k, v in os.environ.items() if k not in NOT_FOR_COMMANDS}
        loop.on_readable(0, self._receive)
        os.set_blocking(0, True)  # the supervisor always reads, so a report may wait for it

    def _receive(self) -> None:
        data, attached, _, _ = self._socket.recvmsg(1 << 18, socket.CMSG_SPACE(64))
        if not data:
            sys.exit()  # which ends the sandbox
        for _, _, numbers in attached:
            self._descriptors.frombytes(numbers)
        for request, _ in self._reader.feed(data):
            if request["kind"] == "seal":
                self._seal(native(request))
            elif request["kind"] == "connect":
                self._connect(request["id"], request["port"], LOOPBACK)
            else:
                self._start(native(request))

    def _report(self, kind: str, number: int, **more: object) -> None:
        self._socket.sendall(protocol.encode(dict(more, kind=kind, id=number)))

    def _hand_out(self, kind: str, number: int, given: socket.socket) -> None:
        """A socket stays on the sandbox's network, whoever holds it."""
        attached = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [given.fileno()]))]
        self._socket.sendmsg([protocol.encode({"kind": kind, "id": number})], attached)

    def _seal(self, request: Message) -> None:
        mounts = _mounts()
        for path in request["guarded"]:
            if not _is_mounted_on_itself(path, mounts):
                sys.exit(f"{path} changed while the sandbox was starting; try again")
        # A hidden folder is an empty tmpfs, which would swallow writes without an error.
        tmpfs = {mount["at"] for mount in mounts.values() if mount["type"] == "tmpfs"}
        for path in tmpfs.intersection(map(os.path.realpath, request["hidden"])):
            with contextlib.suppress(OSError):
                if not os.listdir(path):
                    os.chmod(path, 0)
        self._variables.update(request["variables"])
        for _, port in request["relays"]:
            with socket.socket() as listener:
                listener.bind(("127.0.0.1", port))
                listener.listen(128)
                self._hand_out("listening", port, listener)
        fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())  # see `pid_outside` in spawner.py
        self._report("ready", 0)

    def _start(self, request: Message) -> None:
        number, descriptors = request["id"], list(self._descriptors[:3])
        del self._descriptors[:3]
        program = Program(*request["program"])._replace(descriptors=descriptors)
        program.environment.update(self._variables)
        try:
            pid = spawn(program)
        except Failure as failure:
            self._report("failed", number, reason=failure.reason, detail=failure.detail)
        else:
            fcntl.fcntl(descriptors[1], fcntl.F_SETOWN, -pid)
            self._report("started", number)
            self._loop.on_exit(pid, lambda code: self._report("exited", number, code=code))
        for descriptor in descriptors:
            os.close(descriptor)

    def _connect(
        self, number: int, port: int, hosts: List[Tuple[socket.AddressFamily, str]]
    ) -> None:
        """Tries each in turn. A server may be slow to accept, and commands must not wait for it."""
        try:
            connection = socket.socket(hosts[0][0])
        except (IndexError, OSError):  # none is left, or the kernel has no IPv6
            self._report("refused", number)
            return

        def settled() -> None:
            self._loop.ignore(connection.fileno())
            with connection:
                try:
                    connection.getpeername()
                except OSError:
                    self._connect(number, port, hosts[1:])
                else:
                    self._hand_out("connected", number, connection)

        connection.setblocking(False)
        connection.connect_ex((hosts[0][1], port))
        self._loop.on_writable(connection.fileno(), settled)


def _mounts() -> Dict[str, Dict[str, str]]:
    """By id, as proc(5) describes them."""

    def path(field: bytes) -> str:
        unescaped = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), field)
        return os.fsdecode(unescaped).rstrip("/")

    with open("/proc/self/mountinfo", "rb") as table:
        rows: List[List[bytes]] = [line.split(b" ") for line in table]
    return {
        row[0].decode(): {
            "parent": row[1].decode(),
            "source": row[2].decode() + path(row[3]),
            "at": path(row[4]),
            "options": row[5].decode(),
            "type": row[row.index(b"-") + 1].decode(),
        }
        for row in rows
    }


def _is_mounted_on_itself(path: str, mounts: Dict[str, Dict[str, str]]) -> bool:
    """A command in an older sandbox can swap a guarded file for a link while srt mounts it. That
    would mount the link's target, hidden or not."""
    for mount in mounts.values():
        parent = mounts.get(mount["parent"])
        if mount["at"] != path or not parent or not parent["options"].startswith("rw"):
            continue
        if mount["source"] == parent["source"] + path[len(parent["at"]) :]:
            return True
    return False
