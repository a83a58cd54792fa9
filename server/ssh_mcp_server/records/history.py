"""Reads the audit log back, and joins the lines that belong to one call."""

import json
import os
import socket
import sys
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel

from ..errors import BadInput

LINE_START = b'{"format": '  # quotes are escaped inside JSON text, so no command can hold this
ERRORS = {
    "CancelledError": "cancelled",
    "BadInput": "bad input",
    "NotStarted": "not started",
    "ConnectFailed": "no login",
    "Unreachable": "no login",
    "SudoRejected": "sudo refused",
    "LinkLost": "link lost",
}


class Line(BaseModel):
    format: Literal[1, 2]
    time: AwareDatetime
    name: str
    tool: str
    command: str
    event: str = "end"
    call: str | None = None
    server: str | None = None
    cwd: str | None = None
    revert: str | None = None
    sudo: bool = False
    terminal: bool = False
    by: str | None = None
    approval: str | None = None
    question: str | None = None
    stdin: str | None = None
    stdin_bytes: int = 0
    clipped: bool = False
    address: str | None = None
    local_path: str | None = None
    job: str | None = None
    change: str | None = None
    rule: str | None = None
    error: str | None = None
    outcome: str | None = None
    exit_code: int | None = None
    duration_ms: int | None = None


@dataclass
class Call:
    first: Line
    last: Line

    @property
    def result(self) -> str:
        line = self.last
        if line.event == "start":
            return "unknown, server gone" if _is_gone(line.server or "") else "no end yet"
        if line.rule:
            return f"refused ({line.rule})"
        if line.error:
            return ERRORS.get(line.error, "failed")
        if line.outcome == "running":
            return "still running" if line.command == line.job else "left running"
        if line.outcome not in (None, "exited"):
            return str(line.outcome)
        return "done" if line.exit_code is None else f"exit {line.exit_code}"


class History:
    """Holds the newest `most` calls, or all of them for 0."""

    def __init__(self, most: int) -> None:
        self.calls: OrderedDict[object, Call] = OrderedDict()
        self.earlier = 0
        self._most = most
        self._unfinished_jobs: dict[tuple[str, str | None], Call] = {}

    def add(self, line: Line) -> Call:
        if line.event == "job end":
            call = self._unfinished_jobs.pop((line.name, line.job), None)
            if known := call or self.calls.get(line.call):
                known.last = line
                return known
        call = self.calls.setdefault(line.call or object(), Call(line, line))
        if call.last.event != "job end":  # a short job can end before its call does
            call.last = line
        self._follow_job(call)
        if 0 < self._most < len(self.calls):
            self.calls.popitem(last=False)
            self.earlier += 1
        return call

    def _follow_job(self, call: Call) -> None:
        """A later call, perhaps of another server, may be the one that sees a job end."""
        line, job = call.last, (call.last.name, call.last.job)
        if not line.job or line.tool == "type":
            return
        if line.outcome == "running":
            if line.command != line.job:
                self._unfinished_jobs[job] = call
        elif line.outcome and (started := self._unfinished_jobs.pop(job, call)) is not call:
            started.last = line.model_copy(update={"duration_ms": None})


class Reader:
    """Gives the lines that a file has gained since the last time, also after a rotation."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.unreadable = 0
        self._inode = 0
        self._offset = 0

    def new_lines(self) -> Iterator[Line]:
        try:
            if self.path.exists() and not self.path.is_file():
                raise BadInput(f"{self.path} is not a file.", "Name the log with --audit-log.")
            with self.path.open("rb") as file:
                status = os.fstat(file.fileno())
                if status.st_ino != self._inode or status.st_size < self._offset:
                    self._inode, self._offset = status.st_ino, 0
                file.seek(self._offset)
                for text in file:
                    # After a write that was cut short, the next line starts in mid-line.
                    start = max(text.rfind(LINE_START), 0)
                    line = _parse(text[start:])
                    if line is None and not text.endswith(b"\n"):
                        return  # it is still being written
                    self._offset += len(text)
                    if b"{" in text[:start] or (line is None and text.strip()):
                        self.unreadable += 1
                    if line:
                        yield line
        except FileNotFoundError:
            return
        except OSError as error:
            raise BadInput(f"Cannot read {self.path}: {error.strerror}.", "Check it.") from None


def _parse(text: bytes) -> Line | None:
    try:
        # pydantic's parser refuses the lone surrogates that a refused command may hold.
        return Line.model_validate(json.loads(text))
    except (ValueError, RecursionError):
        return None


def _is_gone(server: str) -> bool:
    """Only a process of this machine can be looked for, and on Windows signal 0 is Ctrl+C."""
    machine, _, process = server.rpartition(":")
    if sys.platform == "win32" or machine != socket.gethostname():
        return False
    try:
        os.kill(int(process), 0)
    except (OSError, ValueError, OverflowError) as error:
        return isinstance(error, ProcessLookupError)
    return False
