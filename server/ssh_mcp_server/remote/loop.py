"""A small event loop. Importing asyncio would double the supervisor's start and its memory."""

import contextlib
import functools
import os
import selectors
import signal
import time
from typing import Callable, Dict, Optional

Callback = Callable[[], object]
MAX_FAILURES = 100


class Timer:
    def __init__(self, timers: Dict["Timer", float], callback: Callback) -> None:
        self._timers, self.callback = timers, callback

    def set(self, seconds: float) -> None:
        self._timers[self] = time.monotonic() + seconds

    def cancel(self) -> None:
        self._timers.pop(self, None)

    @property
    def is_set(self) -> bool:
        return self in self._timers


class Loop:
    """Each descriptor is watched for one thing: reading or writing."""

    def __init__(self, on_error: Optional[Callable[[Exception], object]] = None) -> None:
        """With `on_error`, a callback that raises holds up no other."""
        self._on_error = on_error
        self._failures: Dict[int, int] = {}  # in a row, by descriptor
        self._selector = selectors.DefaultSelector()
        self._timers: Dict[Timer, float] = {}
        self._children: Dict[int, Callable[[int], object]] = {}
        self._woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.on_readable(self._woken, self._reap)

    def on_readable(self, descriptor: int, callback: Callback) -> None:
        self._watch(descriptor, selectors.EVENT_READ, callback)

    def on_writable(self, descriptor: int, callback: Callback) -> None:
        self._watch(descriptor, selectors.EVENT_WRITE, callback)

    def on_exit(self, pid: int, callback: Callable[[int], object]) -> None:
        """The callback gets the exit code, or 128 plus the signal, as from a shell."""
        self._children[pid] = callback

    def ignore(self, descriptor: int) -> None:
        with contextlib.suppress(KeyError):
            self._selector.unregister(descriptor)

    def close(self, descriptor: int) -> None:
        self.ignore(descriptor)
        os.close(descriptor)

    def timer(self, callback: Callback, seconds: Optional[float] = None) -> Timer:
        timer = Timer(self._timers, callback)
        if seconds is not None:
            timer.set(seconds)
        return timer

    def every(self, seconds: float, callback: Callback) -> Timer:
        def repeat() -> None:
            timer.set(seconds)
            callback()

        timer = self.timer(repeat, seconds)
        return timer

    def step(self) -> None:
        """Waits for something to happen, and deals with it. Timers come after descriptors."""
        soonest = min(self._timers.values(), default=time.monotonic() + 60)
        for key, _ in self._selector.select(min(soonest - time.monotonic(), 60)):
            if self._selector.get_map().get(key.fd) is key:  # an earlier callback may close it
                self._serve(key.fd, key.data)
        now = time.monotonic()
        for timer in [timer for timer, due in self._timers.items() if due <= now]:
            if self._timers.get(timer, now + 1) <= now:
                timer.cancel()
                self._call(timer.callback)

    def _serve(self, descriptor: int, callback: Callback) -> None:
        failures = self._failures.pop(descriptor, 0) + 1
        if self._call(callback):
            return
        if failures < MAX_FAILURES:
            self._failures[descriptor] = failures
        else:  # or it could take a whole core for ever
            self.ignore(descriptor)

    def _call(self, callback: Callback) -> bool:
        """Whether it ended well."""
        try:
            callback()
        except Exception as error:
            if not self._on_error:
                raise
            with contextlib.suppress(MemoryError):
                self._on_error(error)
            return False
        return True

    def _watch(self, descriptor: int, event: int, callback: Callback) -> None:
        if descriptor not in self._selector.get_map():
            os.set_blocking(descriptor, False)
            self._selector.register(descriptor, event, callback)

    def _reap(self) -> None:
        """Every child, since orphans come to us too."""
        os.read(self._woken, 4096)
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if pid in self._children:
                self._call(functools.partial(self._children.pop(pid), exit_code(status)))


def exit_code(status: int) -> int:
    return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def read(descriptor: int) -> Optional[bytes]:
    """What is there: None if nothing yet, and empty at the end."""
    try:
        return os.read(descriptor, 1 << 18)
    except BlockingIOError:
        return None
    except OSError:
        return b""


class Writer:
    """Writes without ever blocking, and owns its descriptor."""

    def __init__(self, loop: Loop, descriptor: int, on_empty: Callback = lambda: None) -> None:
        self.pending = bytearray()
        self._loop, self._descriptor, self._on_empty = loop, descriptor, on_empty
        os.set_blocking(descriptor, False)

    def write(self, data: bytes) -> None:
        if self._descriptor >= 0:
            self.pending += data
            if self._flush():
                self._loop.on_writable(self._descriptor, self._go_on)

    def close(self) -> None:
        if self._descriptor >= 0:
            self._loop.close(self._descriptor)
        self._descriptor = -1
        self.pending.clear()

    def _go_on(self) -> None:
        if not self._flush():
            self._loop.ignore(self._descriptor)
            self._on_empty()

    def _flush(self) -> bool:
        """Whether some is left."""
        try:
            del self.pending[: os.write(self._descriptor, self.pending)]
        except BlockingIOError:
            pass
        except OSError:  # the reader has gone
            self.pending.clear()
        return bool(self.pending)
