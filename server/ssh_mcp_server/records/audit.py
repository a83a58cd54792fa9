"""Writes the audit log: JSON lines that hold no output and no configured secret.

Each call gets exactly one line in format 1, when it ends. The lines about its start and about
its job's end are in format 2 and have no verdict, so a program that counts calls counts each once.
"""

import contextlib
import errno
import json
import os
import shutil
import socket
import stat
import sys
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any, BinaryIO

from ..errors import Problem, Refused
from ..settings import Settings
from . import state
from .secrets import Secrets

# The fields whose text the model chose. They are masked and cut.
TEXT_FIELDS = {"command", "revert", "cwd", "path", "local_path", "address", "stdin"}
MAX_COMMAND = 131_072  # characters
MAX_STDIN = 16_384
ROOM = 2 << 20  # bytes that must be free before a call: more than its lines can take


def input_fields(stdin: bytes, hidden: int = 0) -> dict[str, Any]:
    """The first `hidden` bytes, the answer to a password prompt, count only towards the size."""
    if not stdin:
        return {}
    shown = stdin[hidden:].lstrip(b"\r\n") if hidden else stdin
    text = {"stdin": shown.decode(errors="replace")} if shown else {}
    return {"stdin_bytes": len(stdin), **text}


class Entry(dict[str, Any]):
    """The fields of one call's lines. The caller adds to them as the call goes on."""

    def __init__(self, audit: "Audit", tool: str, command: str) -> None:
        super().__init__(tool=tool, command=command)
        self._audit = audit
        self._id = os.urandom(6).hex()
        self._time = time.time()
        self._clock = time.monotonic()

    def start(self, stdin: bytes = b"", *, hidden: int = 0) -> None:
        """Call this before anything is sent. It raises if the line cannot be written."""
        if not self._audit.enabled:
            return
        fields = {**self, "server": f"{socket.gethostname()}:{os.getpid()}"}
        fields |= input_fields(stdin, hidden)
        self._audit.add(2, "start", self._id, time.time(), fields)
        self._audit.require_written()

    def job_ended(self, exit_code: int | None, outcome: str) -> None:
        """For a command that has outlived its call."""
        ending = {"exit_code": exit_code, "outcome": outcome, "duration_ms": self._elapsed()}
        self._write(2, "job end", time.time(), {**self, **ending})

    def end(self, ending: dict[str, Any]) -> None:
        fields = {**self, "verdict": "allowed", "exit_code": self.get("exit_code"), **ending}
        self._write(1, "end", self._time, {**fields, "duration_ms": self._elapsed()})

    def _write(self, version: int, event: str, when: float, fields: dict[str, Any]) -> None:
        if self._audit.enabled:
            self._audit.add(version, event, self._id, when, fields)
            with contextlib.suppress(OSError):  # the next call tries again before it may run
                self._audit.flush()

    def _elapsed(self) -> int:
        return round((time.monotonic() - self._clock) * 1000)


class Audit:
    """`redact` masks more than the configured secrets, which are always masked."""

    def __init__(self, settings: Settings, redact: Callable[[str], str] = str) -> None:
        self.enabled = bool(settings.audit_log)
        self._settings = settings
        self._mask = Secrets(settings).mask
        self._redact = redact
        self._unwritten = b""

    @contextlib.contextmanager
    def call(self, tool: str, command: str, *, by_person: bool = False) -> Iterator[Entry]:
        """Records the call when it ends. Raises at once if the log cannot be written."""
        entry = Entry(self, tool, command)
        if by_person:  # through a verb, not through a tool
            entry["by"] = "person"
        self.require_written()
        ending: dict[str, Any] = {}
        try:
            yield entry
        except Refused as refusal:
            ending = {"verdict": "refused", "rule": refusal.rule}
            raise
        except BaseException as error:
            ending = {"error": type(error).__name__}
            raise
        finally:
            entry.end(ending)

    def add(self, version: int, event: str, call: str, when: float, fields: dict[str, Any]) -> None:
        line = {
            "format": version,
            "time": datetime.fromtimestamp(when, UTC).isoformat(timespec="milliseconds"),
            "event": event,
            "call": call,
            "name": self._settings.name,
            "host": self._settings.host,
            **fields,
        }
        for key in fields.keys() & TEXT_FIELDS:
            if text := fields[key]:
                most = MAX_STDIN if key == "stdin" else MAX_COMMAND
                # Masking comes before the cut, which could leave half a secret.
                masked = self._redact(self._mask(text)[: 2 * most])
                line[key] = masked[:most]
                if len(masked) > most or len(text) > 2 * most:
                    line["clipped"] = True
        self._unwritten += json.dumps(line).encode() + b"\n"

    def require_written(self) -> None:
        try:
            if self.enabled:
                self.flush()
        except OSError as error:
            raise Problem(
                f"Nothing ran: the audit log {self._settings.audit_log} cannot be written"
                f" ({error.strerror}).",
                f"Make it writable, or change {self._settings.named('audit_log')}.",
            ) from None

    def flush(self) -> None:
        """Opens the file anew each time, so that it can be rotated."""
        path = state.local_path(self._settings.audit_log or "")
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with open(path, "ab", 0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            mode = os.fstat(file.fileno()).st_mode
            if stat.S_ISREG(mode) and mode & 0o077:
                os.chmod(path, 0o600)
            self._unwritten = self._unwritten[_append(file, self._unwritten) :]
        if self._unwritten or (stat.S_ISREG(mode) and shutil.disk_usage(path).free < ROOM):
            raise OSError(errno.ENOSPC, "the disk is full")


if sys.platform == "win32":
    import msvcrt

    def _append(file: BinaryIO, lines: bytes) -> int:
        """Windows appends in two steps, so writers take turns by locking a byte past the end."""
        far_away, give_up = 1 << 40, time.monotonic() + 5
        file.seek(far_away)
        while True:
            try:
                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)  # LK_LOCK sleeps for seconds
                break
            except OSError:
                if time.monotonic() > give_up:
                    raise
                time.sleep(0.002)
        try:
            return file.write(lines)
        finally:
            file.seek(far_away)
            msvcrt.locking(file.fileno(), msvcrt.LK_UNLCK, 1)

else:

    def _append(file: BinaryIO, lines: bytes) -> int:
        """One write, so that the lines of servers that share the file do not mix."""
        return file.write(lines)
