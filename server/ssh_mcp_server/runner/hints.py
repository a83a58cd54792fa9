"""Remarks that save the model a wrong next step."""

import re
from typing import TYPE_CHECKING

from ..jobs.driver import Capability
from ..jobs.job import Job
from ..jobs.request import Request
from ..remote.programs import NAMES_SUDO
from ..settings import variable

if TYPE_CHECKING:
    from .runner import Runner

WANTS_AGENT = re.compile(r"Permission denied \(publickey|authentication agent")
# As sudo and sudo-rs say it.
SUDO_COULD_NOT_ASK = re.compile(
    r"(?i)sudo(?:-rs)?: (?:a (?:terminal|password) is required|interactive authentication is"
    r" required|no tty present|sorry, you must have a tty)"
)


def may_use_sudo(runner: "Runner", request: Request) -> bool:
    """Only such a command travels with the password, and gets a terminal for sudo to ask on."""
    if not runner.offers_sudo or runner.sudo_rejected:
        return False
    if runner.wrapper.srt or not runner.offers(Capability.SUDO):
        return False
    script = request.stdin if request.stdin_is_text else b""
    return request.terminal or any(map(NAMES_SUDO.search, [request.command.encode(), script]))


def about_sudo(runner: "Runner", job: Job, output: str) -> list[str]:
    name = variable(runner.settings.name, "sudo_password")
    could_not_ask = "sudo" in output and SUDO_COULD_NOT_ASK.search(output)
    if (job.status.sudo_rejected and not job.status.problem) or (
        could_not_ask and runner.sudo_rejected
    ):
        return [
            f"sudo rejected the password, which is not tried again: the user can correct {name}"
        ]
    if not could_not_ask or runner.wrapper.srt or not runner.offers(Capability.SUDO):
        return []
    if not runner.offers_sudo:
        return [f"sudo wants a password: the user can set {name}, or add a NOPASSWD rule"]
    if not job.driver.can(Capability.ANSWERS_SUDO):
        return []
    return [
        "sudo could not ask for the password, and the steps before it have run. It is answered when"
        " the command itself says sudo, without -n, -S or setsid. For a script: `sudo -v && ...`"
    ]


def about_agent(runner: "Runner", job: Job, output: str) -> list[str]:
    hint = runner.host.agent_hint
    return [hint] if hint and job.status.exit_code and WANTS_AGENT.search(output) else []
