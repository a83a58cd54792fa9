"""A pseudo-terminal, and what the kernel tells of it."""

import contextlib
import fcntl
import os
import select
import struct
import termios
import time
from typing import Iterator, NamedTuple

from ..protocol import COLUMNS, ROWS

INPUT_FLAGS, LOCAL_FLAGS, KEYS = 0, 3, 6  # places in what tcgetattr gives


class Modes(NamedTuple):
    echoes: bool
    is_by_line: bool
    is_raw: bool  # as for a line editor or a relay. No password prompt goes this far.
    sends_signals: bool

    @property
    def hides_line(self) -> bool:
        """As for a password: a whole line is read, and it is not shown."""
        return self.is_by_line and not self.echoes


class Device:
    def __init__(self) -> None:
        # We hold the slave too, to see whether what was typed has been read.
        self.master, self.slave = os.openpty()
        self.name = os.ttyname(self.slave)
        self.resize(ROWS, COLUMNS)

    def resize(self, rows: int, columns: int) -> None:
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def close(self) -> None:
        os.close(self.master)
        os.close(self.slave)

    def modes(self) -> Modes:
        settings = termios.tcgetattr(self.master)
        return Modes(
            echoes=bool(settings[LOCAL_FLAGS] & termios.ECHO),
            is_by_line=bool(settings[LOCAL_FLAGS] & termios.ICANON),
            is_raw=not settings[INPUT_FLAGS] & termios.ICRNL,
            sends_signals=bool(settings[LOCAL_FLAGS] & termios.ISIG),
        )

    def front_group(self) -> int:
        """The only process group that may read it, or 0 if the system does not say."""
        try:
            return os.tcgetpgrp(self.master)
        except OSError:
            return 0

    def has_unread_input(self) -> bool:
        return bool(select.select([self.slave], [], [], 0)[0])

    def has_unread_output(self) -> bool:
        return bool(select.select([self.master], [], [], 0)[0])

    def is_being_read(self) -> bool:
        """Whether some process sleeps in a read of it, even one that we cannot see.

        Linux lets one reader in at a time, so it then refuses us even a read of no bytes. This
        misses a process that waits in `poll`, and on other systems it is never true.
        """
        try:
            descriptor = os.open(self.name, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        except OSError:
            return False
        try:
            os.read(descriptor, 0)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        finally:
            os.close(descriptor)
        return False

    def read_line(self) -> bytes:
        """Of the output, and no more than that. It waits a second for a line that is due."""
        line, deadline = b"", time.monotonic() + 1
        while not line.endswith(b"\n") and time.monotonic() < deadline:
            if select.select([self.master], [], [], 0.1)[0]:
                line += os.read(self.master, 1)
        return line

    def take_back_input(self) -> None:
        termios.tcflush(self.slave, termios.TCIFLUSH)

    @contextlib.contextmanager
    def unechoed_keys(self) -> Iterator[None]:
        """Meanwhile, each key can be read at once and none is shown."""
        before, during = termios.tcgetattr(self.master), termios.tcgetattr(self.master)
        during[LOCAL_FLAGS] &= ~(termios.ECHO | termios.ICANON)
        during[KEYS][termios.VMIN], during[KEYS][termios.VTIME] = 1, 0
        termios.tcsetattr(self.master, termios.TCSANOW, during)
        try:
            yield
        finally:
            termios.tcsetattr(self.master, termios.TCSANOW, before)

    def echo_lines(self) -> None:
        settings = termios.tcgetattr(self.master)
        settings[LOCAL_FLAGS] |= termios.ECHO | termios.ICANON
        termios.tcsetattr(self.master, termios.TCSANOW, settings)
