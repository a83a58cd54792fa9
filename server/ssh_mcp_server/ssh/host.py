"""One host's login: made on first use, made again after a loss, and closed when idle."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from ..errors import BadInput, ConnectFailed, LinkLost, Problem
from ..person import Caller
from ..records.secrets import Secrets
from ..settings import Settings
from ..threads import Tasks, in_thread
from . import route
from .failures import Denied, TurnedAway, Unanswered
from .jump_hosts import JumpHosts
from .login import Login, OnStep
from .memory import Memory, Password
from .questions import Questions, is_somebody

if TYPE_CHECKING:
    from .session import Session

CLOSES_WITHIN = 1.5
# OpenSSH 9.8 charges an address 5 s for each failed login, and blocks it once it owes over 15 s.
SECONDS_BETWEEN_REFUSALS = 5
REFUSAL_REMEMBERED = 20


@dataclass(frozen=True)
class LoggingIn:
    """Callers at the same time share the attempt, and it goes on if they are cancelled."""

    attempt: "asyncio.Task[Session]"
    questions: Questions


@dataclass(frozen=True)
class LoggedIn:
    """The session may have been lost since."""

    session: "Session"


@dataclass(frozen=True)
class Refused:
    """For a while, callers get this answer without a new attempt."""

    denied: Denied
    until: float
    missed_person: bool  # if so, a call that can ask them gets an attempt at once


State = LoggingIn | LoggedIn | Refused | None


class Host:
    def __init__(
        self,
        settings: Settings,
        on_step: OnStep | None = None,
        jump_hosts: JumpHosts | None = None,
        *,
        secrets: Secrets | None = None,
        jump_route: list[route.Stop] | None = None,  # if this is a jump host: the way to it
    ) -> None:
        self.settings = settings
        self.secrets = secrets or Secrets(settings)
        self.memory = Memory()
        self.last_login: Login | None = None  # the last that worked
        self.quitting = False  # calls are then cancelled, but their commands must run on
        self.may_be_last_way_in = False  # then the session is not closed for idleness
        self.holds_jobs: Callable[[], bool] = lambda: False
        self.before_close: list[Callable[[Session], Awaitable[None]]] = []
        self._on_step, self._jump_route = on_step, jump_route
        self._jump_hosts = jump_hosts or JumpHosts()
        self._owns_jump_hosts = not jump_hosts
        self._state: State = None
        self._next_attempt_at = 0.0
        self._open: list[Session] = []  # also earlier ones, which calls may still be using
        self._closing = Tasks()
        self._users = 0
        self._last_used = time.monotonic()

    @property
    def connected(self) -> bool:
        return bool(self._session and self._session.alive)

    @property
    def busy(self) -> bool:
        is_needed = self.may_be_last_way_in or bool(self._session and self._session.carried)
        return bool(self._users) or self.holds_jobs() or (is_needed and self.connected)

    @property
    def user(self) -> str | None:
        """After a login, also one that only the ssh config names."""
        return self.last_login.target.user if self.last_login else self.settings.user

    @property
    def agent_hint(self) -> str | None:
        return self._session.agent_hint if self._session else None

    @property
    def _session(self) -> "Session | None":
        return self._state.session if isinstance(self._state, LoggedIn) else None

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            self._last_used = time.monotonic()

    def take_notices(self) -> list[str]:
        notices, self.memory.notices = self.memory.notices, []
        return notices

    # Logging in

    async def session(self, caller: Caller) -> "Session":
        """The live session, else the outcome of one attempt. Raises ConnectFailed."""
        if self._session and self._session.in_doubt:
            with contextlib.suppress(LinkLost):  # find out before a command's fate hangs on it
                await self._session.ping()
        match self._state:
            case LoggedIn(session) if session.alive:
                return session
            case LoggingIn(attempt, questions):
                questions.put_to(caller)
                try:
                    return await _outcome(attempt)
                except ConnectFailed:
                    if not (questions.missed_person and is_somebody(caller)):
                        raise
                return await self.session(caller)
            case Refused(denied, until, missed_person) if (left := until - time.monotonic()) > 0:
                if not (missed_person and is_somebody(caller)):
                    later = f"To avoid being blocked by the host, the next try is in {left:.0f} s."
                    raise Denied(denied.cause, f"{denied.fix} {later}")
                self._next_attempt_at = 0
        if self.last_login and self.last_login.questions.needed_person and not is_somebody(caller):
            cause = "The session has ended, and a new login needs a person."
            raise ConnectFailed("login", cause, "The next call will ask them.")
        questions = Questions(caller)
        attempt = asyncio.create_task(self._log_in(questions))
        attempt.add_done_callback(lambda task: task.cancelled() or task.exception())
        self._state = LoggingIn(attempt, questions)
        return await _outcome(attempt)

    async def try_new_login(self, keys_only: bool = False) -> Problem | None:
        """What would stop a new login, if anything. Asks nobody, and leaves the session alone."""
        last = self.last_login
        # A person's part cannot be repeated unasked, so then it is enough to get as far as that.
        up_to_the_person = bool(last and last.cannot_be_repeated and not keys_only)
        try:
            # A change that is undone again must not leave the password marked as rejected.
            login = await self._plan(Questions(Caller()), replace(self.memory, notices=[]))
            if keys_only or up_to_the_person:
                login = login.with_keys_only()
            (await self._connect(login, may_borrow=False)).close()
        except Denied as denied:
            had_key = last and last.credentials.accepted_keys
            key_is_refused = not (login.credentials.accepted_keys or login.questions.missed_person)
            return denied if not up_to_the_person or (had_key and key_is_refused) else None
        except ConnectFailed as failure:
            return failure
        return None

    async def further_session(self) -> "Session":
        """Beside the one for commands, until `release`. Asks nobody. Raises ConnectFailed."""
        login = await self._plan(Questions(Caller()), replace(self.memory, notices=[]))
        session = await self._connect(login, may_borrow=False)
        self._open.append(session)
        return session

    async def _log_in(self, questions: Questions) -> "Session":
        """Leaves the state LoggedIn, Refused or None, unless `hang_up` has cancelled it."""
        await asyncio.sleep(self._next_attempt_at - time.monotonic())
        try:
            login = await self._plan(questions, self.memory, self._on_step)
            session = await self._connect(login, may_borrow=True)
        except Exception as failure:
            self._state = None
            if isinstance(failure, Denied | TurnedAway):
                self._next_attempt_at = time.monotonic() + SECONDS_BETWEEN_REFUSALS
            may_answer_next_time = isinstance(failure, Unanswered) and not questions.missed_person
            if isinstance(failure, Denied) and not may_answer_next_time:
                until = time.monotonic() + REFUSAL_REMEMBERED
                self._state = Refused(failure, until, questions.missed_person)
            raise
        is_first, self.last_login = not self.last_login, login
        self._open.append(session)
        if self.settings.install_key and is_first and login.credentials.only_by_password:
            await self._install_key(session)
        self._state, self.may_be_last_way_in = LoggedIn(session), False
        self._last_used = time.monotonic()
        self._close_when_unused(session)
        return session

    async def _plan(
        self, questions: Questions, memory: Memory, on_step: OnStep | None = None
    ) -> Login:
        try:
            stops = self._jump_route or await in_thread(route.plan, self.settings)
        except BadInput as problem:
            raise ConnectFailed("settings", problem.cause, problem.fix) from None
        is_jump = bool(self._jump_route)
        return Login(self.settings, self.secrets, stops, is_jump, memory, questions, on_step)

    async def _connect(self, login: Login, may_borrow: bool) -> "Session":
        from . import carrier  # paramiko takes 250 ms to load

        return await carrier.log_in(login, partial(self._jump_hosts.session, login), may_borrow)

    async def _install_key(self, session: "Session") -> None:
        from .install import install_key

        try:
            self.memory.notices.append(await install_key(self, session))
        except Problem as problem:
            self.memory.notices.append(f"The password is still in use. {problem}")

    # Closing

    def disconnect(self) -> None:
        """The next call logs in afresh. Calls under way keep the old session until they end."""
        session = self._session
        if not isinstance(self._state, LoggingIn):
            self._state = None
        for host in (self, *self._jump_hosts):
            host.memory.declined_host_key = None
        if self.memory.password is Password.REJECTED:
            self.memory.password = Password.UNPROVED
        if session and not self.busy:
            self.release(session)

    async def close(self) -> None:
        for session in list(self._open):
            self.release(session)
        await self._closing.wait()
        self.hang_up()

    def hang_up(self) -> None:
        """Like `close`, but at once and without `before_close`."""
        if isinstance(self._state, LoggingIn):
            self._state.attempt.cancel()
        if not isinstance(self._state, Refused):
            self._state = None
        while self._open:
            self._open.pop().close()
        if self._owns_jump_hosts:
            self._jump_hosts.close()

    def release(self, session: "Session") -> None:
        async def in_good_order() -> None:
            """A host drops what it has not yet passed on when the connection ends."""
            with contextlib.closing(session), contextlib.suppress(TimeoutError):
                async with asyncio.timeout(CLOSES_WITHIN):
                    for last_words in self.before_close:
                        await last_words(session)

        if session in self._open:
            self._open.remove(session)
            self._closing.start(in_good_order())

    def _close_when_unused(self, session: "Session") -> None:
        is_idle = time.monotonic() > self._last_used + self.settings.idle_timeout
        is_wanted = session is self._session and (session.needed_person or not is_idle)
        if session.alive and (self.busy or is_wanted):
            asyncio.get_running_loop().call_later(1, self._close_when_unused, session)
            return
        if session is self._session:
            self._state = None
        self.release(session)


async def _outcome(attempt: "asyncio.Task[Session]") -> "Session":
    await asyncio.wait([attempt])  # unlike a plain await, this passes no cancel on
    if attempt.cancelled():
        raise ConnectFailed("route", "The connection was closed while it was being made.")
    return attempt.result()
