"""One host's session: made on first use, and again after a loss."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable

from ..errors import ConnectFailed, LinkLost, Problem
from ..person import Caller
from ..records.secrets import Secrets
from ..settings import Settings
from .credentials import Denied, Unanswered
from .dialer import Dialer
from .install import install_key
from .jump_hosts import JumpHosts, close_when_unused
from .login import NotListening
from .questions import is_somebody
from .route import Stop
from .session import Session

log = logging.getLogger(__name__)
RESTART_PAUSES = (0.1, 0.4, 1, 1.5)  # seconds that a host which worked gets to listen again
# OpenSSH 9.8 charges an address 5 s for each failed login, and blocks it once it owes over 15 s.
SECONDS_BETWEEN_REFUSALS = 5
REFUSAL_REMEMBERED = 20


class Connection:
    def __init__(
        self,
        settings: Settings,
        secrets: Secrets,
        on_step: Callable[[str, str], None] | None = None,
        jump_hosts: JumpHosts | None = None,
        *,
        jump_route: list[Stop] | None = None,  # if this is the connection to a jump host
        by_ssh: str | None = None,  # why it must use the system's ssh
    ) -> None:
        self.settings, self._secrets = settings, secrets
        self._jump_hosts = jump_hosts or JumpHosts()
        self._owns_jump_hosts = not jump_hosts
        self._is_jump = bool(jump_route)
        self.dialer = Dialer(settings, secrets, self._jump_session, jump_route, by_ssh)
        self._on_step = on_step or (lambda step, said: log.info("%s: %s", step, said))
        self._session: Session | None = None
        self._attempt: asyncio.Task[Session] | None = None
        self._has_worked = self._needs_person = False
        self._refusal: Denied | None = None
        self._refused_at = -float("inf")
        self._may_install = settings.install_key and not jump_route

    async def session(self, caller: Caller | None = None) -> Session:
        """Callers at the same time share one attempt. Raises ConnectFailed."""
        caller = caller or Caller()
        if self._session and self._session.in_doubt:
            with contextlib.suppress(LinkLost):  # find out before a command's fate hangs on it
                await self._session.ping()
        if self._session and self._session.alive:
            return self._session
        if self._attempt and not self._attempt.done():
            self.dialer.put_questions_to(caller)
            try:
                return await self._outcome(self._attempt)
            except ConnectFailed:
                if not (is_somebody(caller) and self.dialer.missed_person):
                    raise
        if not self._attempt or self._attempt.done():
            self._refuse_a_pointless_attempt(caller)
            self.dialer.caller = caller
            self._attempt = asyncio.create_task(self._log_in())
            self._attempt.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await self._outcome(self._attempt)

    async def try_new_login(self) -> Problem | None:
        """What would stop a new login, if anything. Asks nobody, and leaves the session alone."""
        try:
            await self.dialer.try_login()
        except ConnectFailed as failure:
            return failure
        return None

    def forget(self) -> None:
        """The next `session` logs in afresh. Closing the old one is up to its user."""
        self._session = self._refusal = None
        self.dialer.password_rejected = False

    def close(self) -> None:
        if self._attempt:
            self._attempt.cancel()
            self._attempt = None
        if self._session:
            self._session.close()
            self._session = None
        if self._owns_jump_hosts:
            self._jump_hosts.close()

    def take_notices(self) -> list[str]:
        notices, self.dialer.notices = self.dialer.notices, []
        return notices

    def _refuse_a_pointless_attempt(self, caller: Caller) -> None:
        if self._needs_person and not is_somebody(caller):  # it could send a push to their phone
            cause = "The session has ended, and a new login needs a person."
            raise ConnectFailed("login", cause, "The next call will ask them.")
        can_now_ask = self.dialer.missed_person and is_somebody(caller)
        left = self._refused_at + REFUSAL_REMEMBERED - time.monotonic()
        if self._refusal and left > 0 and not can_now_ask:
            later = f"To avoid being blocked by the host, the next try is in {left:.0f} s."
            raise Denied(self._refusal.cause, f"{self._refusal.fix} {later}")

    @staticmethod
    async def _outcome(attempt: asyncio.Task[Session]) -> Session:
        await asyncio.wait([attempt])  # unlike a plain await, this passes no cancel on
        if attempt.cancelled():
            raise ConnectFailed("route", "The connection was closed while it was being made.")
        return attempt.result()

    async def _log_in(self) -> Session:
        if not self._refusal:  # one that was lifted must still not get us blocked
            await asyncio.sleep(self._refused_at + SECONDS_BETWEEN_REFUSALS - time.monotonic())
        try:
            session = await self._dial_patiently()
        except Denied as denied:
            may_answer_next_time = isinstance(denied, Unanswered) and not self.dialer.missed_person
            self._refusal = None if may_answer_next_time else denied
            self._refused_at = time.monotonic()
            raise
        self._has_worked, self._needs_person, self._refusal = True, session.needed_person, None
        if self._is_jump:
            close_when_unused(session)
        if self._may_install and self.dialer.only_by_password:
            self._may_install = False
            await self._install_key(session)
        self._session = session
        return session

    async def _dial_patiently(self) -> Session:
        pauses = RESTART_PAUSES if self._has_worked else ()
        self._has_worked = False
        for pause in pauses:
            with contextlib.suppress(NotListening):
                return await self.dialer.log_in(self._on_step)
            await asyncio.sleep(pause)
        return await self.dialer.log_in(self._on_step)

    async def _install_key(self, session: Session) -> None:
        try:
            notice = await install_key(self.dialer, session)
        except Problem as problem:
            notice = f"The password is still in use. {problem}"
        except asyncio.CancelledError:
            session.close()
            raise
        self.dialer.notices.append(notice)

    async def _jump_session(self, route: list[Stop], by_ssh: str | None, caller: Caller) -> Session:
        """A jump host is one more connection, shared with all that take the same route."""
        settings = self.settings

        def make() -> Connection:
            return Connection(
                settings, self._secrets, None, self._jump_hosts, jump_route=route, by_ssh=by_ssh
            )

        stops = tuple(stop.identity for stop in route)
        same_route = (stops, settings.known_hosts, settings.via, bool(by_ssh))
        jump = self._jump_hosts.connection(same_route, make)
        try:
            try:
                return await jump.session(caller)
            except Denied:  # a jump host is also offered the key of the host behind it
                keys = (settings.key, self._secrets.from_variable("private_key"))
                if keys == (jump.settings.key, jump._secrets.from_variable("private_key")):
                    raise
                jump = self._jump_hosts.connection((same_route, keys), make)
                return await jump.session(caller)
        except Denied as denied:  # not this host's refusal: the jump host remembers its own
            raise ConnectFailed(denied.step, denied.cause, denied.fix) from None
        except ConnectFailed as failure:
            if failure.step != "route" or "jump host" in failure.cause:
                raise
            cause = f"The jump host is not available. {failure.cause}"
            raise type(failure)(failure.step, cause, failure.fix) from None
        finally:
            self.dialer.notices += jump.take_notices()
            self.dialer.missed_person |= jump.dialer.missed_person
