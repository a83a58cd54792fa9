"""Which boot of the host this is, and how long ago it was. A container's start counts as a boot."""

import functools
import os
import subprocess
import sys
import time

from . import processes

CLOCK_BOOTTIME = 7  # which Python 3.6 has no name for


@functools.lru_cache(maxsize=1)
def identifier() -> str:
    """Empty where the host has none."""
    try:
        if sys.platform == "darwin":
            argv = ["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"]
            return subprocess.run(argv, stdout=subprocess.PIPE).stdout.decode().strip()
        with open("/proc/sys/kernel/random/boot_id") as file:
            return f"{file.read().strip()}.{_start_of_init()}"
    except OSError:
        return ""


def uptime() -> float:
    """In seconds. All processes of one boot share this clock, and nobody can set it."""
    if not processes.HAS_PROC:
        return time.clock_gettime(time.CLOCK_MONOTONIC)
    return time.clock_gettime(CLOCK_BOOTTIME) - _start_of_init() / os.sysconf("SC_CLK_TCK")


@functools.lru_cache(maxsize=1)
def _start_of_init() -> int:
    init = processes.find(1)
    return init.started if init else 0
