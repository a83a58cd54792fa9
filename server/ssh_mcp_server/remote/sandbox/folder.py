"""The account's private folders, and the one in which each srt starts."""

import contextlib
import fcntl
import importlib.util
import json
import os
import pwd
import shutil
import socket
import sys
import tempfile
import time
from typing import Any, List, NamedTuple, Set

from .. import folders
from . import ports
from .guarded import MADE_INSIDE
from .paths import entries, text_of
from .text import refusal

PREFIX = "srt"
MAIN = "from remote.sandbox.inside import main\nmain()\n"
RUNS_INSIDE = """remote remote.identity remote.loop remote.protocol remote.spawn
    remote.sandbox remote.sandbox.inside remote.sandbox.text"""
NOTE = """A command in the sandbox made this repository, so commands there may change its settings.
Delete this file to make its config and hooks read-only for them from the next session on.
"""
# The lowest level of git's settings, so any identity that the account has comes first.
GIT_CONFIG = "[user]\nname = {user}\nemail = {user}@{host}\n[include]\npath = /etc/gitconfig\n"


class Private(NamedTuple):
    """Each must exist, or srt could neither open nor hide it."""

    run: str  # where each srt starts
    tmp: str
    cache: str
    sockets: str  # the supervisors'


def private_folders() -> Private:
    """Made, and proved ours."""
    try:
        parent = in_tmp = folders.in_tmp()
        # This has a random ending, since another account took the usual name. Where /tmp is
        # writable, a command could make such a folder for the next sandbox to start in.
        if not in_tmp.endswith(f"-{os.getuid()}"):
            parent = folders.make(os.path.realpath(os.path.expanduser("~")) + "/.ssh-mcp-sandbox")
        paths = [f"{parent}/run", f"{parent}/tmp", f"{parent}/cache", f"{in_tmp}/sockets"]
        return Private(*map(folders.make, paths))
    except OSError as error:
        cause = f"srt needs a folder of this account's own: {error}."
        raise refusal(cause, "Remove what is there, and check that /tmp has room.") from None


class Folder:
    """It holds srt's sockets and what we give the sandbox, and is locked while that runs."""

    def __init__(self, parent: str) -> None:
        self._parent = parent
        self._remove_abandoned()
        self.path = tempfile.mkdtemp(prefix=PREFIX, dir=self._parent)
        self._lock = os.open(self.path, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        # Under another name, so that `pgrep -f python` does not find srt's own processes.
        os.symlink(sys.executable, f"{self.path}/spawner")
        self.argv = [f"{self.path}/spawner", "-I", "-S", "-B", self.path]
        self._write("__main__.py", MAIN)
        for module in RUNS_INSIDE.split():
            spec: Any = importlib.util.find_spec(module)
            ending = ".py" if spec.submodule_search_locations is None else "/__init__.py"
            self._write(module.replace(".", "/") + ending, spec.loader.get_source(module))
        user = os.environ.get("USER") or pwd.getpwuid(os.getuid()).pw_name
        self._write("gitconfig", GIT_CONFIG.format(user=user, host=socket.gethostname()))
        self._write("git-template/info/exclude", "")
        self._write(f"git-template/{MADE_INSIDE}", NOTE)
        self.variables = {
            "GIT_CONFIG_SYSTEM": f"{self.path}/gitconfig",
            "GIT_TEMPLATE_DIR": f"{self.path}/git-template",
        }

    def announce(self, pid: int, not_servers: List[int]) -> None:
        """Lets the account's other sandboxes, in any session, see which ports are served here."""
        self._write("network", json.dumps([pid, not_servers]))

    def ports_of_others(self) -> Set[int]:
        found: Set[int] = set()
        for other in self._siblings():
            with contextlib.suppress(ValueError, OSError):  # it has announced nothing, or gone
                pid, not_servers = json.loads(text_of(f"{other}/network"))
                if other != self.path and _is_locked(other):
                    found |= ports.listening(pid).difference(not_servers)
        return found

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        os.close(self._lock)

    def _write(self, name: str, text: str) -> None:
        path = f"{self.path}/{name}"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(os.fsencode(text))

    def _siblings(self) -> List[str]:
        return [
            entry.path
            for entry in entries(self._parent)
            if entry.name.startswith(PREFIX) and folders.is_ours(entry.path)
        ]

    def _remove_abandoned(self) -> None:
        """Those of supervisors that were killed. A new one may not be locked yet."""
        for other in self._siblings():
            with contextlib.suppress(OSError):
                if os.lstat(other).st_mtime < time.time() - 600 and not _is_locked(other):
                    shutil.rmtree(other)


def _is_locked(folder: str) -> bool:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False
