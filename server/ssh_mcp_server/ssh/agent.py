"""Keys held by ssh-agent, Windows' OpenSSH agent or Pageant."""

import contextlib
import glob
import os
import socket
import sys
from collections.abc import Callable
from functools import partial

from paramiko import Message

from .config import Target
from .keys import Identity
from .wire import CERT, fingerprint, packet, printable

LIST, LISTED, SIGN, SIGNED = 11, 12, 13, 14
RSA_FLAGS = {"rsa-sha2-256": 2, "rsa-sha2-512": 4}
MAX_KEYS = 1024
PAGEANT = "pageant"
WINDOWS_AGENTS = [r"\\.\pipe\openssh-ssh-agent", PAGEANT]
# Where desktops put the user's agent, for clients that do not pass SSH_AUTH_SOCK on.
DESKTOP_AGENTS = [
    "/private/tmp/com.apple.launchd.*/Listeners",
    *(f"/run/user/*/{n}" for n in ("keyring/ssh", "gcr/ssh", "openssh_agent", "ssh-agent.socket")),
]


def identities(target: Target) -> list[Identity]:
    found = []
    for address in _addresses(target):
        with contextlib.suppress(OSError):
            reply = _ask(address, packet(LIST), LISTED, seconds=3)
            for _ in range(min(reply.get_int(), MAX_KEYS)):
                blob, comment = reply.get_binary(), printable(reply.get_binary())
                label = f"{comment or fingerprint(blob)} in the agent"
                found.append(Identity(blob, label, partial(_sign, address, blob), in_agent=True))
    return found


def _addresses(target: Target) -> list[str]:
    chosen = target.options.get("identityagent", ["SSH_AUTH_SOCK"])[0]
    if chosen != "SSH_AUTH_SOCK":
        return [] if chosen.lower() == "none" else [str(target.path(chosen))]
    given = [address] if (address := os.environ.get("SSH_AUTH_SOCK")) else []
    if sys.platform == "win32":
        return given + WINDOWS_AGENTS
    usual = (path for pattern in DESKTOP_AGENTS for path in glob.glob(pattern))
    return given or [path for path in usual if os.lstat(path).st_uid == os.getuid()]


def _sign(address: str, blob: bytes, data: bytes, algorithm: str) -> bytes:
    flags = RSA_FLAGS.get(algorithm.removesuffix(CERT), 0)
    return _ask(address, packet(SIGN, blob, data, flags), SIGNED, seconds=60).get_binary()


def _ask(address: str, request: bytes, expected: int, seconds: float) -> Message:
    with contextlib.ExitStack() as stack:
        write, read = _open(address, seconds, stack)
        write(len(request).to_bytes(4) + request)
        reply = b""
        while len(reply) < 4 + int.from_bytes(reply[:4]):
            if not (more := read(1 << 16)):
                raise OSError("the agent hung up")
            reply += more
    if reply[4:5] != expected.to_bytes():
        raise OSError("the agent declined")
    return Message(reply[5:])


def _open(
    address: str, seconds: float, stack: contextlib.ExitStack
) -> tuple[Callable[[bytes], object], Callable[[int], bytes]]:
    if sys.platform == "win32":
        from paramiko import win_pageant

        if address == PAGEANT and win_pageant.can_talk_to_agent():
            pageant = win_pageant.PageantConnection()
            return pageant.send, lambda size: pageant.recv(size) or b""
        if not address.replace("/", "\\").startswith("\\\\.\\pipe\\"):
            raise OSError("not a pipe")  # writing to Git Bash's socket file would damage it
        pipe = stack.enter_context(open(address, "r+b", buffering=0))  # noqa: SIM115
        return pipe.write, pipe.read
    sock = stack.enter_context(socket.socket(socket.AF_UNIX))
    sock.settimeout(seconds)
    sock.connect(address)
    return sock.sendall, sock.recv
