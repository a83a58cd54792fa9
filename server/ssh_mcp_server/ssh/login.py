"""One attempt to log in to one host: what either carrier needs, and how far it got."""

from collections.abc import Callable

from ..errors import ConnectFailed
from ..records.secrets import Secrets
from ..settings import Settings
from . import config
from .credentials import Credentials
from .questions import Questions
from .route import Stop
from .text import printable

BLOCKED = "Not allowed at this time"
ML_KEM = "mlkem768x25519-sha256"  # paramiko has it, and ssh before 9.9 does not


class NotListening(ConnectFailed):
    """As while sshd restarts, so worth another try."""


class NeedsSsh(Exception):
    """Its argument says what paramiko cannot do here."""


class Login:
    def __init__(
        self,
        settings: Settings,
        secrets: Secrets,
        stop: Stop,
        is_jump: bool,
        on_step: Callable[[str, str], None],
    ) -> None:
        self.settings, self.stop, self.target, self.is_jump = settings, stop, stop.target, is_jump
        self.secrets = secrets
        self.pin = None if is_jump else settings.host_key
        self.questions = Questions(stop.target)
        self.credentials = Credentials(settings, secrets, stop.target, self.questions, is_jump)
        self.step = "route"
        self.notices: list[str] = []
        self.favourite_keys: list[bytes] = []  # those that the host accepted last time
        self._on_step = on_step
        self._passed: set[str] = set()

    def passed(self, step: str, detail: str) -> None:
        if step not in self._passed:
            self._passed.add(step)
            self._on_step(step, detail)

    def trusted(self, verdict: str, is_new: bool) -> None:
        if is_new:
            self.notices.append(
                f"First connection to {self.target.label}. Its host key is {verdict}."
            )
        self.passed("host key", verdict)
        self.step = "login"

    def prefer_ssh(self, reason: str) -> None:
        """Hands the attempt over to the system's ssh if that is allowed. Else it returns."""
        if self.settings.via == "auto" and config.find_ssh():
            raise NeedsSsh(reason)

    def timed_out(self) -> ConnectFailed:
        label = self.target.label
        if self.questions.needed_person:
            cause = f"{label} waits for a person to approve the login, and nobody did in time."
            return ConnectFailed("login", cause, "Try again when the user can approve it.")
        return ConnectFailed(
            self.step,
            f"{label} did not get past the {self.step} step in time.",
            "Check whether the host is overloaded or an agent waits for your approval."
            if self.step == "login"
            else "Check that this is the SSH port, and the VPN, firewall or proxy command.",
        )

    def hung_up(self, said: str) -> NotListening:
        """With no reason given and no secret sent, so another try cannot lock the account."""
        cause = f"{self.target.label} hung up during the login.{f' ({said})' if said else ''}"
        return NotListening("login", cause, "Try again, or see the host's sshd log.")

    def no_handshake(self, reason: str, greeting: str, hung_up: bool) -> ConnectFailed:
        label = self.target.label
        if BLOCKED in greeting:
            return ConnectFailed(
                "route",
                f'{label} has blocked this address after failed logins ("{BLOCKED}").'
                " That is OpenSSH's PerSourcePenalties, and it also stops your own ssh.",
                "Correct the key or password, then wait. The block ends within ten minutes.",
            )
        said = f' It said "{greeting}".' if greeting else ""
        kind = NotListening if hung_up and not greeting else ConnectFailed
        return kind(
            "route",
            f"No SSH handshake with {label}: {reason}.{said}",
            "Check that this is the SSH port, and that the host has not blocked you (fail2ban,"
            " MaxStartups).",
        )

    def no_common_algorithm(
        self, option: str, offered: list[str], usable: list[str]
    ) -> ConnectFailed:
        """`usable` are those that only need turning on."""
        offered = [name for name in offered if not name.startswith(("kex-strict", "ext-info"))]
        if usable:
            fix = f"Put `{option} +{usable[0]}` under `Host {self.target.alias}` in the ssh config."
        elif ML_KEM in offered:
            fix = (
                "Install OpenSSH's client 9.9 or later. Or pass `--ssh-config none` with the host's"
                " address, user and key, so that this ssh's list of algorithms does not apply."
            )
        else:
            fix = "Install OpenSSH's client or a newer one, and leave via at auto."
        cause = f"{self.target.label} offers only these {option}: {printable(','.join(offered))}."
        return ConnectFailed("route", cause, fix)
