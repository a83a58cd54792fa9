"""One host: its session, its jobs and its audit log."""

import contextlib
import re
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ..errors import BadInput, NotStarted, Refused, SudoRejected
from ..jobs import choice
from ..jobs.driver import Capability
from ..jobs.engine import Jobs
from ..jobs.job import Job
from ..jobs.owner import Owner
from ..jobs.request import Request
from ..person import Caller, Terminal
from ..records.audit import Audit, Entry
from ..results.redact import redact
from ..settings import Settings, validate, wrapper
from ..ssh.host import Host
from ..ssh.jump_hosts import JumpHosts
from ..threads import Tasks
from .call import Call
from .judging import Judged, judge
from .restarts import Restarts
from .reverts import Reverts
from .way_in import WayIn

if TYPE_CHECKING:
    from ..ssh.session import Session

ABSOLUTE = re.compile(r"[/~]")
ABSOLUTE_ON_WINDOWS = re.compile(r"[/~\\]|\w:")
T = TypeVar("T")


class Runner:
    def __init__(
        self,
        settings: Settings,
        *,
        in_fleet: bool = False,
        on_step: Callable[[str, str], None] | None = None,
        jump_hosts: JumpHosts | None = None,
    ) -> None:
        validate.check(settings)
        self.settings = settings
        self.in_fleet = in_fleet
        self.wrapper = wrapper.parse(settings.wrapper)
        self.host = Host(settings, on_step, jump_hosts)
        self.jobs = Jobs(self.host)
        self.restarts = Restarts(self.jobs)
        self.reverts = Reverts(self)
        self.way_in = WayIn(self.host)
        self.audit = Audit(settings, lambda text: redact(text, settings.redact, is_command=True))
        self.offers_sudo = self.host.secrets.has("sudo_password")
        self.sudo_rejected = False  # another try with the same password could lock the account
        self._has_told_of_jobs = False
        self._watching = Tasks()
        self._attachments: dict[object, object] = {}

    @contextlib.asynccontextmanager
    async def call(self, tool: str, subject: str, caller: Caller) -> AsyncIterator[Call]:
        """The way in for every tool. `subject` is the command or path, for the audit log."""
        by_person = isinstance(caller, Terminal)
        with self.host.in_use(), self.audit.call(tool, subject, by_person=by_person) as entry:
            yield Call(self, tool, entry, caller)

    def request(
        self,
        command: str,
        cwd: str | None = None,
        timeout: float | None = None,
        revert: str = "",
        **more: Any,
    ) -> Request:
        """Fills in the settings' cwd and timeout. A call may shorten the timeout or lengthen it."""
        folders = [folder for folder in (self.settings.cwd, cwd) if folder]
        absolute = ABSOLUTE_ON_WINDOWS if self.dialect == "powershell" else ABSOLUTE
        if cwd and absolute.match(cwd):
            folders = [cwd]
        if timeout is None and not (more.get("background") or more.get("terminal")):
            timeout = self.settings.timeout
        if revert:  # in the same folder, and as the same account
            more["revert"] = self.request(revert, cwd, sudo=more.get("sudo", False))
        return Request(command, tuple(folders), timeout, **more)

    def judge(self, request: Request) -> Judged:
        """Raises unless the request may run. Never connects."""
        if request.sudo:
            self.check_sudo()
        return judge(request, self.settings, self.dialect)

    @property
    def dialect(self) -> str:
        """The language of its commands. With `auto`, the first login may change it."""
        return self.jobs.line.dialect

    def offers(self, capability: Capability) -> bool:
        """As far as is known before a login."""
        return capability in choice.usual_driver(self.dialect).capabilities

    @property
    def connected(self) -> bool:
        return self.host.connected

    @property
    def busy(self) -> bool:
        return self.host.busy

    @property
    def is_expected_back(self) -> bool:
        """If it is out of reach. Then a call waits for it without being asked to."""
        return self.restarts.is_expected or self.reverts.are_pending

    @property
    def encoding(self) -> str:
        """Of the host's text. Its locale is known after the first command."""
        driver = self.jobs.line.driver
        return driver.encoding if driver else self.settings.encoding or "utf-8"

    async def session(self, caller: Caller) -> "Session":
        return await self.jobs.line.session(caller)

    async def reconnect(self) -> None:
        """The next call logs in afresh, unless that would give up the last way in."""
        if self.host.may_be_last_way_in and self.connected:
            if problem := await self.way_in.try_new_login():
                raise NotStarted(
                    f"Nothing ran, and the session was kept: a new login fails. {problem.cause}",
                    "Repair that first, without reconnect.",
                )
            self.host.may_be_last_way_in = False
        if driver := self.jobs.line.driver:
            driver.start_afresh()
        self.disconnect()

    def disconnect(self) -> None:
        self.host.disconnect()

    async def close(self) -> None:
        """Commands that are running go on, as jobs that a later process can find."""
        self.host.quitting = True
        await self.jobs.settle()
        await self.host.close()

    def attachment(self, kind: Callable[["Runner"], T]) -> T:
        """What a group of tools keeps for this host, made on first use."""
        if kind not in self._attachments:
            self._attachments[kind] = kind(self)
        return cast(T, self._attachments[kind])

    def check_sudo(self) -> None:
        if self.wrapper.srt:
            raise Refused("sudo", "Refused by rule sudo: root would be outside the srt sandbox.")
        if self.wrapper.takes_one_word or not self.offers(Capability.SUDO):
            raise Refused("sudo", "Refused by rule sudo: this wrapper or shell cannot carry it.")
        name = self.settings.named("sudo_password")
        if not self.offers_sudo or "\n" in (self.host.secrets.from_variable("sudo_password") or ""):
            raise BadInput("sudo: true needs a one-line sudo password.", f"Set {name}.")
        if self.sudo_rejected:
            raise SudoRejected(
                "Nothing ran. sudo did not accept the password earlier, so it is not tried again.",
                f"Correct {name}, then restart the server.",
            )

    def take_earlier_jobs(self, asker: Owner) -> list[str]:
        """The first time, a sentence about the jobs that ran before this process came."""
        running = [] if self._has_told_of_jobs else self.jobs.line.first_greeting.get("running", [])
        self._has_told_of_jobs = True
        count = sum(asker.may_stop(Owner.read(owner)) for owner in running)
        are = "job from earlier is" if count == 1 else "jobs from earlier are"
        return [f'{count} {are} running: see job: "list"'] if count else []

    def record_its_end(self, job: Job, entry: Entry) -> None:
        """Whether or not anyone asks for the job again."""

        async def watch() -> None:
            if ending := await self.jobs.ending_of(job):
                if ending.changes and not ending.terminal:  # there, each call has its own
                    entry["change"] = ending.changes[-1]["id"]
                entry.job_ended(ending.exit_code, ending.outcome)

        if self.audit.enabled:
            self._watching.start(watch())
