"""One attempt to log in to one host: what either carrier needs, and how far it has got."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ..records.secrets import Secrets
from ..settings import Settings
from .credentials import Credentials
from .failures import NotPinned
from .memory import Memory
from .questions import Questions
from .route import Stop

OnStep = Callable[[str, str], None]
log = logging.getLogger(__name__)


class NeedsSsh(Exception):
    """Its argument says what paramiko cannot do here."""


@dataclass(eq=False)
class Login:
    settings: Settings
    secrets: Secrets
    route: list[Stop]  # the jump hosts, then the host
    is_jump: bool
    memory: Memory
    questions: Questions
    on_step: OnStep | None

    step: str = "route"  # the one that is under way: then "host key", then "login"
    passed: dict[str, str] = field(default_factory=dict)  # what each earlier step found
    unpinned: dict[str, NotPinned] = field(default_factory=dict)  # by the type of host key
    accepted_host_key: str | None = None  # by the person, in place of those on record
    ssh_may_take_over: bool = False
    is_borrowed: bool = False  # from the user's ControlMaster

    def __post_init__(self) -> None:
        *self.jumps, self.stop = self.route
        self.target = self.questions.target = self.stop.target
        self.pin = None if self.is_jump else self.settings.host_key
        self.forwards_agent = self.settings.forward_agent and not self.is_jump
        self.credentials = Credentials(self)

    @property
    def cannot_be_repeated(self) -> bool:
        """Unasked. Whatever opened a ControlMaster is not ours to repeat either."""
        return self.questions.needed_person or self.is_borrowed

    def with_keys_only(self) -> "Login":
        target = self.target.overriding("PreferredAuthentications", "publickey")
        return replace(self, route=[*self.jumps, replace(self.stop, target=target)])

    def report(self, step: str, detail: str) -> None:
        if step not in self.passed:
            self.passed[step] = detail
            log.info("%s: %s", step, detail)
            if self.on_step:
                self.on_step(step, detail)

    def tell(self, notice: str) -> None:
        if notice not in self.memory.notices:
            self.memory.notices.append(notice)

    def trusted(self, verdict: str, is_new: bool) -> None:
        if is_new and self.accepted_host_key:
            self.tell(f"The user accepted a new host key for {self.target.label}: {verdict}.")
        elif is_new:
            self.tell(f"First connection to {self.target.label}. Its host key is {verdict}.")
        self.report("host key", verdict)
        self.step = "login"

    def prefer_ssh(self, reason: str) -> None:
        """Tells `carrier` what paramiko lacks. Returns only if paramiko must go on without it."""
        if self.ssh_may_take_over and not self.unpinned:
            raise NeedsSsh(reason)
