"""Puts this process's terminal in raw mode, and back. It gives a function that blocks for keys,
and returns None once the terminal has gone."""

import codecs
import contextlib
import sys
from collections.abc import Callable, Iterator

Read = Callable[[], str | None]

if sys.platform == "win32":
    import ctypes
    import msvcrt
    from ctypes import wintypes

    # Without the flags for lines, echo and processed input, Ctrl-C is a key like any other.
    KEYS_AS_CODES = 0x200  # ENABLE_VIRTUAL_TERMINAL_INPUT
    COOKED = 0x1 | 0x2 | 0x4
    # ENABLE_PROCESSED_OUTPUT, ENABLE_VIRTUAL_TERMINAL_PROCESSING, DISABLE_NEWLINE_AUTO_RETURN
    SHOWS_CODES = 0x1 | 0x4 | 0x8
    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)

    def is_a_terminal() -> bool:
        """Not isatty, which is true of NUL too."""
        mode = wintypes.DWORD()
        return all(_kernel.GetConsoleMode(one, ctypes.byref(mode)) for one in _handles())

    def _handles() -> list[wintypes.HANDLE]:
        return [wintypes.HANDLE(msvcrt.get_osfhandle(number)) for number in (0, 1)]

    @contextlib.contextmanager
    def raw_mode() -> Iterator[Read]:
        keyboard, screen = _handles()
        decoder = codecs.getincrementaldecoder("utf-16-le")("replace")

        def read() -> str | None:
            """Not sys.stdin, which takes Ctrl-Z for the end of input."""
            keys, count = ctypes.create_string_buffer(8192), wintypes.DWORD()
            if not _kernel.ReadConsoleW(keyboard, keys, 4096, ctypes.byref(count), None):
                return None
            return decoder.decode(keys.raw[: 2 * count.value])

        with _mode(keyboard, KEYS_AS_CODES, COOKED), _mode(screen, SHOWS_CODES, 0):
            yield read

    @contextlib.contextmanager
    def _mode(console: wintypes.HANDLE, added: int, removed: int) -> Iterator[None]:
        usual = wintypes.DWORD()
        if not (
            _kernel.GetConsoleMode(console, ctypes.byref(usual))
            and _kernel.SetConsoleMode(console, usual.value & ~removed | added)
        ):
            raise ctypes.WinError(ctypes.get_last_error())
        try:
            yield
        finally:
            _kernel.SetConsoleMode(console, usual)

else:
    import os
    import termios
    import tty

    def is_a_terminal() -> bool:
        return os.isatty(0) and os.isatty(1)

    @contextlib.contextmanager
    def raw_mode() -> Iterator[Read]:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")

        def read() -> str | None:
            try:
                keys = os.read(0, 8192)
            except OSError:
                return None
            return decoder.decode(keys) if keys else None

        usual = termios.tcgetattr(0)
        try:
            tty.setraw(0)  # which drops what was typed before the job was on the screen
            yield read
        finally:
            with contextlib.suppress(termios.error):  # the window has been closed
                termios.tcsetattr(0, termios.TCSANOW, usual)
