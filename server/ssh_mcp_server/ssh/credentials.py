"""Which secret answers which prompt, and why a login was denied. The same for both carriers."""

import re
from typing import TYPE_CHECKING

from ..errors import ConnectFailed, Problem, Unreachable
from ..settings import from_form
from ..threads import in_thread
from .failures import Denied, TurnedAway, Unanswered
from .memory import AFTER_A_HANG_UP, Password
from .questions import LINK
from .text import printable

if TYPE_CHECKING:
    from .login import Login

PASSWORD_METHODS = ("keyboard-interactive", "password")
SWITCHES = {
    "publickey": "PubkeyAuthentication",
    "keyboard-interactive": "KbdInteractiveAuthentication",
    "password": "PasswordAuthentication",
}
# A prompt in any language is for the password, unless it has one of these outside of its names.
NOT_THE_PASSWORD = re.compile(
    r"code|token|otp|one.time|factor|yubikey|\bpin\b|response|passphrase|new |current|yes/no", re.I
)
EXPIRED = re.compile(r"(?i)(?:new|current|old)\b.*password")
NAMES = re.compile(r"\S*@\S*|\bfor \S+|\S+'s\b")
# What pam_nologin shows while systemd, sysvinit or BSD's shutdown has closed the host to logins.
CLOSED = re.compile(r"(?i)system (is )?(booting|bootup|going down)|pam_nologin")


def is_password_prompt(prompt: str) -> bool:
    return not NOT_THE_PASSWORD.search(NAMES.sub("", prompt))


class Credentials:
    """What one host is offered in one attempt, and how that has gone."""

    def __init__(self, login: "Login") -> None:
        self.accepted_keys: list[str] = []
        self.rejected_keys: list[str] = []
        self.unusable_keys: list[Problem] = []
        self.used_password = False
        self.typed: dict[str, str] = {}  # by the name of the setting that would have held it
        self._settings, self._secrets, self._target = login.settings, login.secrets, login.target
        self._questions, self._memory, self._is_jump = login.questions, login.memory, login.is_jump
        self._tries_left = self._target.number("numberofpasswordprompts", 3)
        self._sent: list[str] = []  # in the present exchange: "stored", "typed" or "other"
        self.answer_rejected = False
        self._closed_with = ""  # the host's words, if it lets nobody in at present
        self._passphrase_tries: dict[str, int] = {}

    @property
    def methods(self) -> list[str]:
        """Those that the ssh config allows, in its order."""
        target = self._target
        order = (target.option("preferredauthentications") or ",".join(SWITCHES)).split(",")
        off = [name for name, switch in SWITCHES.items() if target.says(switch.lower(), False)]
        if not self._tries_left:
            off += PASSWORD_METHODS
        return [name for name in order if name in SWITCHES and name not in off]

    @property
    def has_password(self) -> bool:
        """The host's password is no business of a jump host."""
        spent = self._is_jump or self.password_rejected or self.used_password
        return not spent and self._secrets.has("password")

    @property
    def password_rejected(self) -> bool:
        return self._memory.password is Password.REJECTED

    @property
    def only_by_password(self) -> bool:
        return self.used_password and not self.accepted_keys

    @property
    def tried(self) -> bool:
        """Whether any password or answer has gone to the host."""
        return bool(self._sent or self.answer_rejected or self.used_password)

    @property
    def sent_only_a_password(self) -> bool:
        return self._sent in (["stored"], ["typed"])

    @property
    def _again(self) -> str:
        return "That was rejected. " if self.answer_rejected and not self._sent else ""

    async def password(self) -> str | None:
        self._give_up_if_closed()
        if self.has_password:
            self._sent.append("stored")
            return await self._stored("password")
        if self._secrets.from_variable("password") and not self._is_jump:
            return None
        if typed := await self._questions.ask(f"{self._again}Password for {self._target.label}:"):
            self._sent.append("typed")
            self.typed["password"] = typed
        return typed or None

    async def answer(self, prompt: str, echo: bool = False, preamble: str = "") -> str | None:
        """To a keyboard-interactive prompt. None if it is the password, and there is none."""
        first = not self.used_password and set(self._sent) <= {"other"}
        if first and not echo and is_password_prompt(prompt):
            return await self.password()
        question = printable(f"{preamble} {prompt}", 2000)
        answer = await self._questions.ask(
            f"{self._again}{self._target.label} asks: {question}", echo
        )
        if answer is None:
            expired = EXPIRED.search(prompt)
            raise Unanswered(
                f'{self._target.label} asks for "{printable(LINK.sub("a link", prompt))}",'
                " which needs a person, and "
                + (
                    "the user declined or did not answer."
                    if self._questions.can_ask
                    else "nobody could be asked."
                ),
                "Change the expired password with ssh."
                if expired
                else self._questions.how_to_be_asked,
            )
        self._sent.append("other")
        return answer

    def host_said(self, text: str, is_banner: bool) -> None:
        """A banner that comes before any answer may be an old notice that everyone gets."""
        if CLOSED.search(text) and (self._sent or not is_banner):
            self._closed_with = printable(text)

    def settle(self, accepted: bool) -> bool:
        """Ends an exchange. Returns whether any answer was given in it."""
        if not accepted:
            self._give_up_if_closed()
        sent, self._sent = self._sent, []
        if accepted:
            self.used_password |= "stored" in sent or "typed" in sent
            if "stored" in sent:
                self._memory.password = Password.ACCEPTED
        elif sent:
            self._tries_left -= 1
            if sent == ["stored"]:
                self._memory.password = Password.REJECTED
            self.answer_rejected = True
            self.typed.pop("password", None)
        return bool(sent)

    def no_verdict(
        self, what: str, host_said: str, fix: str = "Try again, or see the host's sshd log."
    ) -> ConnectFailed:
        """For a host that hung up or fell silent, as `what` says, without refusing anything."""
        label, said = self._target.label, printable(LINK.sub("a link", host_said))
        if self._closed_with or (CLOSED.search(said) and not self._sent):
            return self._turned_away(self._closed_with or said)
        cause = f"{label} {what}.{f' ({said})' if said else ''}"
        if self._sent == ["stored"]:
            had_worked = self._memory.password is Password.ACCEPTED
            self._memory.password = AFTER_A_HANG_UP[self._memory.password]
            if not had_worked:
                return Denied(f"{cause} It had just got the password, which may be wrong.", fix)
        return (TurnedAway if said else Unreachable)("login", cause, fix)

    def withdraw(self) -> None:
        """Ends an exchange that the host never judged."""
        self._sent = []

    async def passphrase(self, key: str) -> str | None:
        """Each call gives the next one to try: the one that is set or stored, then typed ones."""
        tries = self._passphrase_tries[key] = self._passphrase_tries.get(key, 0) + 1
        again = (
            "That did not unlock it. " if self.typed.pop("passphrase", None) and tries > 1 else ""
        )
        if tries == 1 and self._secrets.has("passphrase"):
            return await self._stored("passphrase")
        if tries > 3:
            return None
        question = f"{again}Passphrase of the key {key}, to log in to {self._target.label}:"
        if typed := await self._questions.ask(question):
            self.typed["passphrase"] = typed
        return typed or None

    def summary(self) -> str:
        used = [f"the key {label}" for label in self.accepted_keys]
        if self.used_password:
            used.append("the password")
        return " and ".join(used)

    def denied(self, host_methods: list[str], host_said: str) -> Denied:
        who = f"the jump host {self._target.label}" if self._is_jump else self._target.label
        findings = [*self._about_keys(host_methods), *self._about_password(host_methods)]
        causes = [f"Cannot log in to {who}.", *(cause for cause, _ in findings)]
        if host_said:
            causes.append(f"({printable(LINK.sub('a link', host_said))})")
        fix = " ".join(dict.fromkeys(fix for _, fix in findings if fix))
        cause = " ".join(filter(None, causes))
        return Denied(cause, fix or "See the host's sshd log.")

    def _about_keys(self, host_methods: list[str]) -> list[tuple[str, str]]:
        unusable = [(problem.cause, problem.fix) for problem in self.unusable_keys[:3]]
        if self.summary():
            wanted = " or ".join(host_methods)
            return [(f"It accepted {self.summary()} but also wants {wanted}.", ""), *unusable]
        if rejected := self.rejected_keys:
            more = f" and {len(rejected) - 3} more" if len(rejected) > 3 else ""
            fix = "Check the user, and that the key is in its ~/.ssh/authorized_keys."
            cause = f"It does not accept the key {', '.join(rejected[:3])}{more}."
            return [(cause, fix), *unusable]
        if unusable or "publickey" not in host_methods or self._secrets.from_variable("password"):
            return unusable
        if "publickey" not in self.methods:
            return [("The ssh config turns keys off.", "Allow PubkeyAuthentication there.")]
        fix = (
            "Give the jump host a key." if self._is_jump else f"Set {self._settings.named('key')}."
        )
        return [("No key was found, in ~/.ssh or an agent.", fix)]

    def _about_password(self, host_methods: list[str]) -> list[tuple[str, str]]:
        name = self._settings.named("password")
        offered = [method for method in PASSWORD_METHODS if method in host_methods]
        if self.password_rejected:
            fix = f"Check the user and {name}, then restart or reconnect."
            if from_form() and "$" in (self._secrets.from_variable("password") or ""):
                fix += " The form garbles $$, $& and $'. Leave it empty, and the user is asked."
            return [("It rejected the password. To avoid a lockout, it is not sent again.", fix)]
        if self.answer_rejected:
            return [("It rejected what was typed.", "Check what was typed, and for which user.")]
        if self.has_password and not offered:
            cause = f"It takes no password, only: {', '.join(host_methods)}."
            return [(cause, "Use a key that it accepts.")]
        if self.has_password and (off := [m for m in offered if m not in self.methods]):
            cause = f"The ssh config turns off {' and '.join(off)}, so the password was not sent."
            return [(cause, f"Use a key, or allow {SWITCHES[off[-1]]} there.")]
        if self._is_jump and set(offered) & set(self.methods) and not self.used_password:
            cause = "It takes a password, which only a person can give, and none was given."
            how = self._questions.how_to_be_asked
            return [(cause, f"{how} For unattended use, give the jump host a key.")]
        if offered and not (self._is_jump or self.has_password or self.used_password):
            or_setup = "" if from_form() else " or run `setup`"
            return [("", f"To use a password, set {name}{or_setup}.")]
        return []

    def _give_up_if_closed(self) -> None:
        if self._closed_with:
            raise self._turned_away(self._closed_with)

    def _turned_away(self, said: str) -> TurnedAway:
        cause = f'{self._target.label} lets nobody in at present: "{said}"'
        return TurnedAway("login", cause, "Try again later.")

    async def _stored(self, key: str) -> str | None:
        if secret := self._secrets.from_variable(key):
            return secret
        with self._questions.clock_stopped():  # the keychain may ask to be unlocked
            try:
                return await in_thread(self._secrets.read, key)
            except Problem as problem:
                raise ConnectFailed("login", problem.cause, problem.fix) from None
