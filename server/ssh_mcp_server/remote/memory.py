"""How much of the host's memory we may use, and whether the host has run out of it."""

import contextlib
import gc
import os
import re
from typing import Iterator, Optional

MOST, LEAST = 256 << 20, 4 << 20
SHARE = 20  # we take one part in so many


def _limits() -> Iterator[int]:
    """The machine's, the account's and the container's."""
    with contextlib.suppress(OSError, ValueError):
        yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits, groups = _read("/proc/self/limits"), _read("/proc/self/cgroup")
    yield from map(int, re.findall(r"Max (?:data size|address space) +(\d+)", limits))
    for version_1, group in re.findall(r"(?m)^\d+:(memory)?:(.*)", groups):
        file = "memory{}/memory.limit_in_bytes" if version_1 else "{}/memory.max"
        steps = group.split("/")
        for depth in range(1, len(steps) + 1):
            limit = _read("/sys/fs/cgroup/" + file.format("/".join(steps[:depth])))
            yield from map(int, re.findall(r"\d+", limit))


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def give_back() -> None:
    """Frees dropped jobs. A job and its callbacks refer to each other, so only Python's collector
    can, which counts objects, not bytes, and would come far too late by itself."""
    gc.collect()
    with contextlib.suppress(ImportError, AttributeError, OSError):  # only glibc needs telling
        import ctypes

        ctypes.CDLL(None).malloc_trim(0)


def kills_so_far() -> Optional[int]:
    """Processes that the kernel has killed for lack of memory. Linux counts them from 4.13."""
    found = re.search(r"\noom_kill (\d+)", _read("/proc/vmstat"))
    return int(found[1]) if found else None


_OURS = max(min([MOST, *(limit // SHARE for limit in _limits() if limit > 0)]), LEAST)
# Bytes of output that one supervisor holds for all its jobs. The rest is for the copies that
# are being sent or searched.
BUDGET = _OURS // 2
