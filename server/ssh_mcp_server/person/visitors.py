"""Which local account is at the other end of a loopback connection, where Linux shows that."""

import contextlib
import ipaddress
import os
import select
import socket
import struct
import sys
from pathlib import Path

TABLES = ("/proc/net/tcp", "/proc/net/tcp6")
ROOT = 0  # it can do anything anyway, and WSL relays a Windows browser's requests as root
NOBODY = -1
LOOKS = 3  # a table that changes while it is read can leave out a row


def is_another_account(connection: socket.socket) -> bool:
    """Or may be: a visitor that has sent its request and closed leaves no owner to look up."""
    if sys.platform != "linux":
        return False
    try:
        theirs, ours = connection.getpeername(), connection.getsockname()
    except OSError:
        return True
    for _ in range(LOOKS):
        if owners := _owners(_spellings(*theirs[:2]), _spellings(*ours[:2])):
            return bool(owners - {os.getuid(), ROOT})
    # If it is still there, it is not on this kernel, as a Windows browser is not under WSL.
    watch = select.poll()
    watch.register(connection, select.POLLRDHUP)
    return bool(watch.poll(0))


def _owners(theirs: set[str], ours: set[str]) -> set[int]:
    owners = set()
    for table in TABLES:
        with contextlib.suppress(FileNotFoundError):
            rows = map(str.split, Path(table).read_text().splitlines()[1:])
            owners |= {
                NOBODY if inode == "0" else int(uid)  # a closed socket's row says root
                for _, local, remote, _, _, _, _, uid, _, inode, *_ in rows
                if local in theirs and remote in ours
            }
    return owners


def _spellings(address: str, port: int) -> set[str]:
    """An IPv4 connection is in the IPv6 table if it was made with an IPv6 socket."""
    forms = [address] if ":" in address else [address, f"::ffff:{address}"]
    words = (struct.iter_unpack("=I", ipaddress.ip_address(form).packed) for form in forms)
    return {"".join(f"{word:08X}" for (word,) in form) + f":{port:04X}" for form in words}
