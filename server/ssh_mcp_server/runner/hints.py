"""Remarks that save the model a wrong next step."""

import re
from typing import TYPE_CHECKING

from ..jobs.driver import Capability
from ..jobs.job import Job
from ..jobs.request import Request
from ..remote.programs import NAMES_SUDO

if TYPE_CHECKING:
    from .runner import Runner

WANTS_AGENT = re.compile(r"Permission denied \(publickey|authentication agent")
# As sudo, sudo-rs and doas say it. sudo's translations keep the word askpass, or the option -S.
SUDO_COULD_NOT_ASK = re.compile(
    r"doas: (?:Authentication (?:failed|required)|a tty is required)"
    r"|sudo(?:-rs)? ?[:\uff1a] ?(?:.{0,200}(?:askpass|-S\b)|(?i:a (?:terminal|password)"
    r" is required|interactive authentication is required|sorry, you must have a tty))"
)
SUDO_TROUBLES = {
    "asks-more": "sudo asks for more than the password, such as a one-time code, and got no answer."
    " The steps before it have run. Use terminal: true to answer it",
    "unseen": "This host hides sudo's process (hidepid), so its prompt is not answered. The steps"
    " before it have run. Use sudo: true",
}
# A question of yes or no, after which the program gave up or said no more.
ENDS_AT_A_QUESTION = re.compile(
    r"(?i)[(\[]y(?:es)?[/|]no?\b[^\n]{0,30}[)\]][ ?:]*(?:\s*abort\w*\W*|\n?)\Z"
)
WANTS_A_TERMINAL = re.compile(
    r"(?i)end of file on stdin at conffile|EOF when reading a line|must be run from a terminal"
    r"|(?:input|stdin)(?: device)? is not a (?:tty|terminal)|(?:requires|needs) a (?:tty|terminal)"
    r"|open(?:ing)? terminal"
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
    name = runner.settings.named("sudo_password")
    if job.status.sudo in SUDO_TROUBLES:
        return [SUDO_TROUBLES[job.status.sudo]]
    could_not_ask = SUDO_COULD_NOT_ASK.search(output)
    if (job.status.sudo_rejected and not job.status.problem) or (
        could_not_ask and runner.sudo_rejected
    ):
        return [
            f"sudo rejected the password, which is not tried again: the user can correct {name}"
        ]
    if not could_not_ask or runner.wrapper.srt or not runner.offers(Capability.SUDO):
        return []
    if not runner.offers_sudo:
        hint = f"sudo wants a password: the user can set {name}, or add a NOPASSWD rule"
        can_ask = _has_terminals(runner) and job.driver.can(Capability.ANSWERS_SUDO)
        return [f"{hint}. With terminal: true, they are asked for it" if can_ask else hint]
    if job.status.problem or not job.driver.can(Capability.ANSWERS_SUDO):
        return []
    return [
        "sudo could not ask for the password, and the steps before it have run. It is answered when"
        " the command itself says sudo, without -n or -S, and not under setsid, timeout or &."
        " Write `sudo timeout ...`, and for a script `sudo -v && ...`"
    ]


def about_question(runner: "Runner", job: Job, stdout: str, stderr: str) -> list[str]:
    """For a command that asked something and met the end of its input."""
    status = job.status
    if status.terminal or status.sudo or status.problem or not status.has_ended:
        return []
    if not _has_terminals(runner):
        return []
    # ufw exits with 0 when it gives up.
    gave_up = any(ENDS_AT_A_QUESTION.search(text[-200:]) for text in (stdout, stderr))
    if gave_up or (status.exit_code and WANTS_A_TERMINAL.search(f"{stdout}\n{stderr}")):
        return ["It seems to want an answer or a terminal: run it with terminal: true"]
    return []


def about_agent(runner: "Runner", job: Job, output: str) -> list[str]:
    hint = runner.host.agent_hint
    return [hint] if hint and job.status.exit_code and WANTS_AGENT.search(output) else []


def _has_terminals(runner: "Runner") -> bool:
    return runner.settings.offers_terminals and runner.offers(Capability.TERMINAL)
