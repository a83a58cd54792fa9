"""The first process on a hidden terminal.

A terminal hangs up on all its processes when the first one ends. So this one comes first, starts
the command, and stays for whatever the command leaves behind.
"""

import contextlib
import fcntl
import os
import signal
import termios
import time

from .. import identity, processes
from ..loop import exit_code
from ..spawn import Program, become_child, spawn
from .device import Device
from .sight import real_askers

LOOK_EVERY = 0.5  # seconds


def lead(program: Program, terminal: Device, status: int) -> None:
    """In a forked child. Writes the command's exit code to `status`, and never returns."""
    try:
        become_child(status, terminal.master, terminal.slave, *program.descriptors)
        os.setsid()
        identity.adopt_orphans()  # so that a kill finds the daemons that sudo starts
        fcntl.ioctl(terminal.slave, termios.TIOCSCTTY, 0)
        signal.signal(signal.SIGTERM, lambda *_: None)  # it ends when the command has

        def come_to_the_front() -> None:
            os.setpgid(0, 0)
            _bring_to_the_front(terminal, os.getpid())

        pid = spawn(program, come_to_the_front)
        for descriptor in program.descriptors:
            os.close(descriptor)
        signal.signal(signal.SIGALRM, lambda *_: _let_sudo_ask(terminal, pid))
        signal.setitimer(signal.ITIMER_REAL, LOOK_EVERY)
        ended, code = os.wait()
        while ended != pid:
            ended, code = os.wait()
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        os.write(status, bytes([exit_code(code)]))
        while True:
            with contextlib.suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
            with contextlib.suppress(PermissionError):  # root's count too
                os.killpg(pid, 0)
            time.sleep(0.1)
    finally:
        os._exit(0)


def _let_sudo_ask(terminal: Device, command: int) -> None:
    """`timeout 9 sudo ...` puts sudo in a process group of its own, where the kernel stops it as
    soon as it touches the terminal. A shell's user would type `fg`."""
    table, front = processes.table(), terminal.front_group()
    rows = [row for row in table if row.session == os.getpid()]
    askers = real_askers(rows)
    with contextlib.suppress(OSError):
        if not any(row.group == front and row.pid in askers for row in rows):
            stopped = [row.group for row in rows if row.pid in askers and row.state == "T"]
            if stopped:
                _bring_to_the_front(terminal, stopped[0])
                os.killpg(stopped[0], signal.SIGCONT)
            elif front != command:
                _bring_to_the_front(terminal, command)
    signal.setitimer(signal.ITIMER_REAL, LOOK_EVERY)


def _bring_to_the_front(terminal: Device, group: int) -> None:
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    os.tcsetpgrp(terminal.slave, group)
    signal.signal(signal.SIGTTOU, signal.SIG_DFL)
