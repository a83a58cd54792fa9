"""What a sleeping process waits for, by the system call that Linux's /proc shows it in."""

import os
import struct
from typing import Dict, List, NamedTuple, Optional

from .. import processes


class Platform(NamedTuple):
    calls: Dict[int, str]
    bits: int


# A name that ends in 64 takes a 64-bit time, whatever the size of the platform's words.
_GENERIC = {63: "read", 65: "read", 72: "pselect", 73: "ppoll", 22: "epoll", 441: "epoll"}
_GENERIC.update({202: "accept", 242: "accept"})
_X64 = {0: "read", 19: "read", 23: "select", 270: "pselect", 7: "poll", 271: "ppoll"}
_X64.update({232: "epoll", 281: "epoll", 441: "epoll", 43: "accept", 288: "accept"})
_OLD = {3: "read", 145: "read", 142: "select", 168: "poll", 413: "pselect64", 414: "ppoll64"}
_X86 = {**_OLD, 308: "pselect", 309: "ppoll", 256: "epoll", 319: "epoll", 441: "epoll"}
_X86.update({102: "socketcall", 364: "accept"})
_ARM = {**_OLD, 335: "pselect", 336: "ppoll", 252: "epoll", 346: "epoll", 441: "epoll"}
_ARM.update({285: "accept", 366: "accept"})
# By the class, byte order and machine in a program's ELF header. The kernel's own machine does not
# say, since a 64-bit kernel may run a 32-bit system, as on a Raspberry Pi.
PLATFORMS = {
    (2, 1, 62): Platform(_X64, 64),
    (2, 1, 183): Platform(_GENERIC, 64),  # aarch64
    (2, 1, 243): Platform(_GENERIC, 64),  # riscv64
    (1, 1, 3): Platform(_X86, 32),
    (1, 1, 40): Platform(_ARM, 32),
}
SOCKETCALL_ACCEPTS = (5, 18)
# A wait this short is mostly for the rest of a key, as vim's after Escape. It is let run out.
BRIEF, MARGIN = 1, 0.1
MAX_THREADS = 64
MAX_WATCHED = 1024
POLLIN = 1


def waits_for(pid: int, terminal: str, since_typing: float) -> Optional[str]:
    """`input` from that terminal, a `connection`, `running`, or None. `quiet` means that we cannot
    tell: the process is not ours to see, or it relays, as `ssh` does, and so always waits."""
    try:
        with open(f"/proc/{pid}/exe", "rb", 0) as program:
            platform = PLATFORMS[struct.unpack("<4xBB12xH", program.read(20))]
        threads = os.listdir(f"/proc/{pid}/task")[:MAX_THREADS]
        found = {_of_thread(pid, thread, platform, terminal, since_typing) for thread in threads}
    except (OSError, KeyError, ValueError, struct.error):
        return "quiet" if os.path.exists(f"/proc/{pid}") or not processes.HAS_PROC else None
    return next(
        (what for what in ("running", "quiet", "input", "connection") if what in found), None
    )


def _of_thread(
    pid: int, thread: str, platform: Platform, terminal: str, since_typing: float
) -> Optional[str]:
    with open(f"/proc/{pid}/task/{thread}/syscall") as file:
        number, *words = file.read().split()
    if number == "running":
        return "running" if thread == str(pid) else None
    call = platform.calls.get(int(number))
    if not call:
        return None
    arguments = [int(word, 16) % (1 << platform.bits) for word in words]
    if call == "socketcall":
        return "connection" if arguments[0] in SOCKETCALL_ACCEPTS else None
    if call == "accept":
        return "connection"
    time_bits = 64 if call.endswith("64") else platform.bits
    call = call.replace("64", "")
    descriptors = _descriptors(pid, call, arguments)
    names = [os.readlink(f"/proc/{pid}/fd/{descriptor}") for descriptor in descriptors]
    if not {terminal, "/dev/tty"} & set(names):
        return None
    if since_typing - MARGIN < _timeout(pid, call, arguments, time_bits) <= BRIEF:
        return "running"
    relays = any(name.startswith("socket:") or name.endswith("/ptmx") for name in names)
    return "quiet" if relays else "input"


def _descriptors(pid: int, call: str, arguments: List[int]) -> List[int]:
    """Those that the call waits to read."""
    first, second = arguments[:2]
    if call == "read":
        return [first]
    if call == "epoll":
        rows = [row.split() for row in processes.read(pid, f"fdinfo/{first}").splitlines()]
        return [int(row[1]) for row in rows if row[:1] == [b"tfd:"] and int(row[3], 16) & POLLIN]
    if call in ("select", "pselect"):
        count = min(first, MAX_WATCHED) if second else 0
        bits = int.from_bytes(_memory(pid, second, (count + 7) // 8), "little")
        return [descriptor for descriptor in range(count) if bits >> descriptor & 1]
    entries = struct.iter_unpack("ihh", _memory(pid, first, 8 * min(second, MAX_WATCHED)))
    return [descriptor for descriptor, events, _ in entries if descriptor >= 0 and events & POLLIN]


def _timeout(pid: int, call: str, arguments: List[int], time_bits: int) -> float:
    if call == "poll":
        return (arguments[2] & 0xFFFFFFFF) / 1000  # -1, for none, becomes weeks
    address = {"select": arguments[4], "pselect": arguments[4], "ppoll": arguments[2]}.get(call)
    if not address:
        return float("inf")
    layout = struct.Struct("<qi" if time_bits == 64 else "<ii")
    seconds, fraction = layout.unpack(_memory(pid, address, layout.size))
    return float(seconds + fraction / (1e6 if call == "select" else 1e9))


def _memory(pid: int, address: int, size: int) -> bytes:
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        return os.pread(memory.fileno(), size, address) if size else b""
