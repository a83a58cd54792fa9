"""The host's process table."""

import os
import subprocess
from typing import List, NamedTuple, Optional

HAS_PROC = os.path.exists("/proc/self/stat")


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    session: int
    state: str  # S while it sleeps
    name: str
    started: int = 0  # in clock ticks since the boot, which tells two holders of a pid apart

    @property
    def is_busy(self) -> bool:
        """It computes, or waits for a disk, which macOS shows as U."""
        return self.state in "RDU"


def table() -> List[Process]:
    """Without zombies."""
    if HAS_PROC:
        rows = [find(int(name)) for name in os.listdir("/proc") if name.isdigit()]
    else:
        rows = [_from_ps(line) for line in _ps("-A", "pid", "ppid", "pgid", "state", "ucomm")]
    return [row for row in rows if row and row.state != "Z"]


def find(pid: int) -> Optional[Process]:
    head, _, rest = read(pid, "stat").decode(errors="replace").rpartition(") ")
    if not head:
        return None
    state, *numbers = rest.split()
    parent, group, session, started = (int(numbers[index]) for index in (0, 1, 2, 18))
    return Process(pid, parent, group, session, state, head.partition("(")[2], started)


def read(pid: int, name: str) -> bytes:
    """A file of /proc. Empty if the process has gone or is not ours to see."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", 0) as file:
            return file.readall()
    except OSError:
        return b""


def runs_as_root(pid: int) -> bool:
    if not HAS_PROC:
        return [line.strip() for line in _ps(f"-p{pid}", "uid")] == ["0"]
    return read(pid, "status").partition(b"\nUid:")[2].split()[1:2] == [b"0"]


def _ps(which: str, *columns: str) -> List[str]:
    argv = ["ps", which, *(f"-o{column}=" for column in columns)]
    try:
        listing = subprocess.run(argv, stdout=subprocess.PIPE).stdout
    except OSError:
        return []
    return listing.decode(errors="replace").splitlines()


def _from_ps(line: str) -> Optional[Process]:
    try:
        pid, parent, group, state, name = line.strip().split(None, 4)
        session = os.getsid(int(pid))
    except (OSError, ValueError):
        return None
    return Process(int(pid), int(parent), int(group), session, state[0].replace("I", "S"), name)
