"""One host: its session, its backend and the jobs that we know there."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ..errors import BadInput, NotStarted, Refused, SudoRejected
from ..jobs import choice
from ..jobs.host import Host
from ..jobs.model import Backend, Job, Request, no_such_job
from ..person import Caller
from ..records.audit import Audit, Entry
from ..results.redact import redact
from ..settings import Settings, validate, wrapper
from ..ssh.jump_hosts import JumpHosts
from ..threads import Tasks
from . import hints
from .call import Call, judge

if TYPE_CHECKING:
    from ..ssh.session import Session

REMEMBERED_JOBS = 256
JOB_ID = re.compile(r"[0-9a-f]{12}|[0-9a-f]{8}_[0-9]{1,8}")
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
        self.audit = Audit(settings, lambda text: redact(text, settings.redact, is_command=True))
        self.dialect = choice.dialect_of(settings, None)  # `auto` may change it at the first login
        self.offers_sudo = self.host.secrets.has("sudo_password")
        self.sudo_rejected = False  # another try with the same password could lock the account
        self._backend: Backend | None = None
        self._choosing = asyncio.Lock()
        self._jobs: dict[str, Job] = {}
        self._watching = Tasks()
        self._attachments: dict[object, object] = {}

    @contextlib.asynccontextmanager
    async def call(self, tool: str, subject: str, caller: Caller) -> AsyncIterator[Call]:
        """The way in for every tool. `subject` is the command or path, for the audit log."""
        with self.host.in_use(), self.audit.call(tool, subject) as entry:
            yield Call(self, tool, entry, caller)

    def request(
        self, command: str, cwd: str | None = None, timeout: float | None = None, **more: Any
    ) -> Request:
        """Fills in the settings' cwd and timeout. A call may shorten the timeout or lengthen it."""
        folders = [folder for folder in (self.settings.cwd, cwd) if folder]
        if cwd and re.match(r"[/~\\]|\w:", cwd):
            folders = [cwd]
        if timeout is None and not (more.get("background") or more.get("terminal")):
            timeout = self.settings.timeout
        return Request(command, tuple(folders), timeout, **more)

    def judge(self, request: Request) -> str | None:
        """Raises unless the request may run. Returns why it needs approval. Never connects."""
        return judge(self, request)

    @property
    def connected(self) -> bool:
        return self.host.connected

    @property
    def busy(self) -> bool:
        return self.host.busy

    @property
    def encoding(self) -> str:
        """Of the host's text. Its locale is known after the first command."""
        return self._backend.encoding if self._backend else self.settings.encoding or "utf-8"

    async def session(self, caller: Caller) -> "Session":
        session = await self.host.session(caller)
        self.dialect = choice.dialect_of(self.settings, session.server_version)
        return session

    async def connect(self, caller: Caller) -> Backend:
        """Logs in and does all that must come before a command."""
        if self._backend:
            await self._backend.prepare(caller)
            return self._backend
        await self.session(caller)
        async with self._choosing:
            backend = self._backend or await choice.backend_for(self.host, self.dialect, caller)
            self._backend, self.host.holds_jobs = backend, lambda: backend.busy
            return backend

    async def reconnect(self) -> None:
        """The next call logs in afresh, unless that would give up the last way in."""
        if self.host.may_be_last_way_in and self.connected:
            if problem := await hints.why_no_new_login(self):
                raise NotStarted(
                    f"Nothing ran, and the session was kept: a new login fails. {problem}",
                    "Repair that first, without reconnect.",
                )
            self.host.may_be_last_way_in = False
        if self._backend:
            self._backend.start_afresh()
        self.disconnect()

    def disconnect(self) -> None:
        self.host.disconnect()

    async def close(self) -> None:
        """Commands that are running go on, as jobs that a later process can find."""
        self.host.quitting = True
        if self._backend:
            await self._backend.settle()
        await self.host.close()

    def attachment(self, kind: Callable[["Runner"], T]) -> T:
        """What a group of tools keeps for this host, made on first use."""
        if kind not in self._attachments:
            self._attachments[kind] = kind(self)
        return cast(T, self._attachments[kind])

    def check_sudo(self) -> None:
        if self.wrapper.srt:
            raise Refused("sudo", "Refused by rule sudo: root would be outside the srt sandbox.")
        if self.wrapper.takes_one_word or self.dialect != "posix":
            raise Refused("sudo", "Refused by rule sudo: this wrapper or shell cannot carry it.")
        name = self.settings.named("sudo_password")
        if not self.offers_sudo or "\n" in (self.host.secrets.from_variable("sudo_password") or ""):
            raise BadInput("sudo: true needs a one-line sudo password.", f"Set {name}.")
        if self.sudo_rejected:
            raise SudoRejected(
                "Nothing ran. sudo did not accept the password earlier, so it is not tried again.",
                f"Correct {name}, then restart the server.",
            )

    def job(self, job_id: str) -> Job:
        """One that we know, or a blank for one that an earlier process may have started."""
        if not JOB_ID.fullmatch(job_id):
            raise no_such_job(job_id)
        return self._jobs.get(job_id) or Job(job_id, self.settings)

    def remember(self, job: Job) -> None:
        self._jobs[job.id] = job
        if len(self._jobs) > REMEMBERED_JOBS:
            del self._jobs[min(self._jobs, key=lambda job_id: not self._jobs[job_id].ended)]

    def record_its_end(self, job: Job, entry: Entry) -> None:
        """Whether or not anyone asks for the job again."""

        async def watch(backend: Backend) -> None:
            if ending := await backend.watch(job):
                entry.job_ended(ending.exit_code, ending.outcome)

        if self.audit.enabled and self._backend:
            self._watching.start(watch(self._backend))
