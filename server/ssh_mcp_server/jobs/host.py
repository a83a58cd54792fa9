"""The life of a host's session: opened on first use, replaced when lost, closed when idle."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING

from ..errors import ConnectFailed
from ..person import Caller
from ..records.secrets import Secrets
from ..settings import Settings
from ..ssh.jump_hosts import JumpHosts
from ..threads import Tasks

if TYPE_CHECKING:
    from ..ssh.connection import Connection
    from ..ssh.session import Session

CLOSES_WITHIN = 1.5
log = logging.getLogger(__name__)


class Host:
    def __init__(
        self,
        settings: Settings,
        on_step: Callable[[str, str], None] | None = None,
        jump_hosts: JumpHosts | None = None,
    ) -> None:
        self.settings = settings
        self.secrets = Secrets(settings)
        self.quitting = False  # calls are then cancelled, but their commands must run on
        self.may_be_last_way_in = False  # then the session is not closed for idleness
        self.holds_jobs: Callable[[], bool] = lambda: False
        self.before_close: list[Callable[[Session], Awaitable[None]]] = []
        self._on_step, self._jump_hosts = on_step, jump_hosts
        self._connection: Connection | None = None
        self._session: Session | None = None
        self._open: list[Session] = []
        self._closing = Tasks()
        self._passed: dict[str, str] = {}  # the steps of the latest login
        self._users = 0
        self._last_used = time.monotonic()

    @property
    def connected(self) -> bool:
        return bool(self._session and self._session.alive)

    @property
    def busy(self) -> bool:
        return (
            bool(self._users) or self.holds_jobs() or (self.may_be_last_way_in and self.connected)
        )

    @property
    def user(self) -> str | None:
        """After a login, also one that only the ssh config names."""
        return self._session.target.user if self._session else self.settings.user

    @property
    def agent_hint(self) -> str | None:
        return self._session.agent_hint if self._session else None

    @property
    def connection(self) -> "Connection":
        if not self._connection:
            from ..ssh.connection import Connection  # paramiko takes 250 ms to load

            self._connection = Connection(
                self.settings, self.secrets, self._step_passed, self._jump_hosts
            )
        return self._connection

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            self._last_used = time.monotonic()

    async def session(self, caller: Caller) -> "Session":
        try:
            session = await self.connection.session(caller)
        except ConnectFailed as failure:
            if self._on_step or failure.step not in ("host key", "login") or not self._passed:
                raise
            if self.settings.fleet:  # it would be repeated for each host, in every call to many
                raise
            # Not everyone has a terminal in which to run `check`.
            passed = "; ".join(f"{step}: {detail}" for step, detail in self._passed.items())
            fix = f"{failure.fix}\nThese steps had passed: {passed}."
            raise ConnectFailed(failure.step, failure.cause, fix) from None
        if session is not self._session:
            self._session, self._last_used = session, time.monotonic()
            self.may_be_last_way_in = False
            self._open.append(session)
            self._close_when_unused(session)
        return session

    def take_notices(self) -> list[str]:
        return self._connection.take_notices() if self._connection else []

    def disconnect(self) -> None:
        """The next call logs in afresh. Calls under way keep the old session until they end."""
        session, self._session = self._session, None
        if self._connection:
            self._connection.forget()
        if session and not self.busy:
            self._close(session)

    async def close(self) -> None:
        for session in list(self._open):
            self._close(session)
        await self._closing.wait()
        if self._connection:
            self._connection.close()

    def _step_passed(self, step: str, detail: str) -> None:
        if step == "settings":
            self._passed.clear()
        self._passed[step] = detail
        log.info("%s: %s", step, detail)
        if self._on_step:
            self._on_step(step, detail)

    def _close(self, session: "Session") -> None:
        async def in_good_order() -> None:
            """A host drops what it has not yet passed on when the connection ends."""
            try:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(CLOSES_WITHIN):
                        for last_words in self.before_close:
                            await last_words(session)
            finally:
                session.close()

        if session in self._open:
            self._open.remove(session)
            self._closing.start(in_good_order())

    def _close_when_unused(self, session: "Session") -> None:
        is_idle = time.monotonic() > self._last_used + self.settings.idle_timeout
        is_wanted = session is self._session and (session.needed_person or not is_idle)
        if session.alive and (self.busy or is_wanted):
            asyncio.get_running_loop().call_later(1, self._close_when_unused, session)
        elif session.alive and session is self._session:
            self.disconnect()
        else:
            self._close(session)
