"""Gets from settings to a session: plans the route, picks the carrier and logs in."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from ..errors import BadInput, ConnectFailed
from ..person import Caller
from ..records.secrets import Secrets
from ..settings import Settings
from ..threads import in_thread
from . import carrier, route
from .credentials import Credentials, Denied
from .login import Login, NeedsSsh
from .questions import is_somebody
from .route import Stop
from .session import Session
from .via_paramiko.login import log_in as log_in_by_paramiko

OnStep = Callable[[str, str], None]
JumpSession = Callable[[list[Stop], str | None, Caller], Awaitable[Session]]
AGENT_HINT = (
    "Your ssh config forwards the agent to this host, but commands here get it only if the"
    " user turns forward_agent on."
)


class Dialer:
    """Also keeps what one attempt has learned for the next."""

    def __init__(
        self,
        settings: Settings,
        secrets: Secrets,
        jump_session: JumpSession,
        jump_route: list[Stop] | None,
        by_ssh: str | None,
    ) -> None:
        self.settings, self._secrets = settings, secrets
        self.caller = Caller()
        self.notices: list[str] = []
        self.password_rejected = False
        self.missed_person = False
        self.jump_needed_person = False
        self.credentials: Credentials | None = None  # of the last login that worked
        self._jump_session, self._jump_route, self._by_ssh = jump_session, jump_route, by_ssh
        self._favourite_keys: list[bytes] = []
        self._needed_person = self._has_borrowed = False
        self._login: Login | None = None

    @property
    def only_by_password(self) -> bool:
        used = self.credentials
        return bool(used and used.used_password and not used.accepted_keys)

    def put_questions_to(self, caller: Caller) -> None:
        if is_somebody(caller):
            self.caller = caller
            if self._login:
                self._login.questions.put_to(caller)

    async def log_in(self, on_step: OnStep) -> Session:
        self.missed_person = False
        stops = await self._plan()
        jumps = "".join(f" through {stop.target.label}" for stop in stops[-2::-1])
        proxy = " through a proxy command" if stops[0].proxy_command else ""
        login = self._login = self._prepare(stops[-1], on_step)
        login.questions.put_to(self.caller)
        login.passed("settings", login.target.label + jumps + proxy)
        try:
            borrowed = await self._borrow_master(login)
            session = borrowed or await self._connect(login, stops[:-1])
        except Denied as denied:
            if self._has_borrowed:
                again = (
                    f"The ControlMaster is gone: the user can run `ssh {login.target.alias}` again."
                )
                raise type(denied)(denied.cause, f"{again} {denied.fix}") from None
            raise
        finally:
            self.notices += login.notices
            self.password_rejected |= login.credentials.password_rejected
            self.missed_person |= login.questions.missed_person
        self.credentials, self._favourite_keys = login.credentials, login.favourite_keys
        session.needed_person = login.questions.needed_person
        # Whatever opened a ControlMaster is not ours to repeat.
        self._needed_person = session.needed_person or bool(borrowed)
        self._has_borrowed = bool(borrowed)
        would_forward = login.target.option("forwardagent") not in (None, "no", "false")
        if would_forward and not self.settings.forward_agent:
            session.agent_hint = AGENT_HINT
        used = login.credentials.summary()
        with_what = f", with {used}" if used else ""
        login.passed("login", f"{login.target.user}{with_what}, by {session.carrier}")
        return session

    async def try_login(self, keys_only: bool = False) -> None:
        """Logs in once more and hangs up, asking nobody. Raises ConnectFailed."""
        *jumps, stop = await self._plan()
        # A person's part cannot be repeated unasked, so then it is enough to get as far as that.
        up_to_the_person = self._needed_person and not keys_only
        if keys_only or up_to_the_person:
            target = stop.target.overriding("PreferredAuthentications", "publickey")
            stop = replace(stop, target=target)
        login = self._prepare(stop, lambda step, detail: None)
        try:
            (await self._connect(login, jumps)).close()
        except Denied as denied:
            had_key = self.credentials and self.credentials.accepted_keys
            by_locked_key = login.questions.missed_person
            if not up_to_the_person or (had_key and not (denied.key_accepted or by_locked_key)):
                raise

    async def _plan(self) -> list[Stop]:
        try:
            return self._jump_route or await in_thread(route.plan, self.settings)
        except BadInput as problem:
            raise ConnectFailed("settings", problem.cause, problem.fix) from None

    def _prepare(self, stop: Stop, on_step: OnStep) -> Login:
        login = Login(self.settings, self._secrets, stop, bool(self._jump_route), on_step)
        login.credentials.password_rejected = self.password_rejected
        login.favourite_keys = self._favourite_keys
        return login

    async def _borrow_master(self, login: Login) -> Session | None:
        if not (path := carrier.control_path(self.settings, login.target, login.is_jump)):
            return None
        from .via_ssh.borrowed import borrow

        return await borrow(login, path)

    async def _connect(self, login: Login, jumps: list[Stop]) -> Session:
        try:
            reason = carrier.reason_for_ssh(self.settings, login.target, login.is_jump)
            if not (reason := reason or self._by_ssh):
                try:
                    return await self._connect_by(None, login, jumps)
                except NeedsSsh as need:
                    reason = self._by_ssh = str(need)
            return await self._connect_by(reason, login, jumps)
        except BadInput as problem:
            raise ConnectFailed("settings", problem.cause, problem.fix) from None

    async def _connect_by(self, why_ssh: str | None, login: Login, jumps: list[Stop]) -> Session:
        through = None
        if jumps:  # ssh can reach its host only through another ssh
            through = await self._jump_session(jumps, why_ssh, login.questions.caller)
            self.jump_needed_person = through.needed_person
        try:
            async with login.questions.clock():
                if not why_ssh:
                    return await log_in_by_paramiko(login, through)
                from .via_ssh.login import log_in

                return await log_in(login, through, why_ssh)
        except TimeoutError:
            raise login.timed_out() from None
