"""Keeps jobs alive where systemd's logind kills what a session leaves behind.

With KillUserProcesses=yes it kills a session's scope at logout. The account's service manager stays
until its last logout, and for good if the account lingers. So we move there, as `systemd-run --user
--scope` would, and commands start there too.
"""

import os
import pwd
import re
import subprocess
import time
from typing import Optional

from . import processes

ANSWERS_WITHIN = 5
LOGIND = "org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager"
SYSTEMD = "org.freedesktop.systemd1 /org/freedesktop/systemd1 org.freedesktop.systemd1.Manager"


class Logind:
    def __init__(self, supervisor: str) -> None:
        self._kills = _is_in_session() and _kills_at_logout()
        if self._kills:
            _leave_session(f"ssh-mcp-{supervisor}.scope")

    def fix(self) -> Optional[str]:
        """What would keep jobs alive after the client has gone. None if nothing is needed."""
        if not self._kills:
            return None
        if _is_in_session():
            return f"add {_user()} to KillExcludeUsers in logind.conf, and restart systemd-logind"
        if os.path.exists(f"/var/lib/systemd/linger/{_user()}"):
            return None
        return f"run `sudo loginctl enable-linger {_user()}`"


def state_of_host() -> str:
    """`stopping` during a shutdown. Empty without systemd."""
    return _ask("systemctl is-system-running")


def _is_in_session() -> bool:
    return bool(re.search(rb"/session-\w+\.scope\n", processes.read(os.getpid(), "cgroup")))


def _kills_at_logout() -> bool:
    """By the rules of logind.conf(5)."""
    said = _ask(f"busctl get-property {LOGIND} KillUserProcesses KillOnlyUsers KillExcludeUsers")
    if said.count("\n") != 2:
        return False
    kills, *lists = said.split("\n")
    only, excluded = (re.findall('"([^"]*)"', line) for line in lists)
    if _user() in (excluded or ["root"]):
        return False
    return _user() in only if only else kills == "b true"


def _leave_session(scope: str) -> None:
    start = f"busctl --user call {SYSTEMD} StartTransientUnit ssa(sv)a(sa(sv)) {scope} fail"
    # As in a session: HUP ends shells at a shutdown, and a process that is killed for memory takes
    # no other with it. Before version 253 that always holds, and OOMPolicy is refused.
    settings = f"PIDs au 1 {os.getpid()} SendSIGHUP b true"
    if _ask(f"{start} 3 {settings} OOMPolicy s continue 0") or _ask(f"{start} 2 {settings} 0"):
        deadline = time.monotonic() + ANSWERS_WITHIN
        while _is_in_session() and time.monotonic() < deadline:
            time.sleep(0.01)


def _user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())


def _ask(command: str) -> str:
    """Again if it is killed, since systemd may be signalling all our processes at this moment."""
    for _ in range(3):
        try:
            ran = subprocess.run(command.split(), stdout=subprocess.PIPE, timeout=ANSWERS_WITHIN)
        except (OSError, subprocess.TimeoutExpired):
            break
        if ran.returncode >= 0:
            return ran.stdout.decode(errors="replace").strip()
    return ""
