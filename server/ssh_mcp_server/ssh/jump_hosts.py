"""The logins to jump hosts. A fleet shares them, so that one login carries all its hosts."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from ..errors import ConnectFailed
from .failures import Denied
from .login import Login
from .questions import is_somebody

if TYPE_CHECKING:
    from .host import Host
    from .session import Session

SECONDS_UNUSED = 30


class JumpHosts:
    def __init__(self) -> None:
        # With each goes the key of the host behind it, which it is also offered.
        self._hosts: dict[Hashable, tuple[Host, Hashable]] = {}

    def __iter__(self) -> Iterator["Host"]:
        return (host for host, _ in self._hosts.values())

    async def session(self, login: Login, why_ssh: str | None) -> "Session":
        """To the last jump host on the login's route."""
        settings = login.settings
        stops = tuple(stop.identity for stop in login.jumps)
        route = (stops, settings.known_hosts, settings.via, bool(why_ssh))
        key = (settings.key, login.secrets.from_variable("private_key"))
        try:
            try:
                return await self._session(route, key, login, why_ssh)
            except Denied:
                if self._hosts[route][1] == key:
                    raise
                return await self._session((route, key), key, login, why_ssh)
        except Denied as denied:  # not this host's refusal: the jump host remembers its own
            raise ConnectFailed(denied.step, denied.cause, denied.fix) from None
        except ConnectFailed as failure:
            if failure.step != "route" or "jump host" in failure.cause:
                raise
            cause = f"The jump host is not available. {failure.cause}"
            raise type(failure)(failure.step, cause, failure.fix) from None

    def close(self) -> None:
        for host in self:
            host.hang_up()

    async def _session(
        self, name: Hashable, key: Hashable, login: Login, why_ssh: str | None
    ) -> "Session":
        from .host import Host  # a jump host is one more host, with jump hosts of its own

        if name not in self._hosts:
            settings = replace(login.settings, idle_timeout=SECONDS_UNUSED, install_key=False)
            host = Host(settings, None, self, secrets=login.secrets, jump_route=login.jumps)
            host.memory.why_ssh = why_ssh
            self._hosts[name] = host, key
        host, caller = self._hosts[name][0], login.questions.caller
        try:
            with host.in_use():
                return await host.session(caller)
        except ConnectFailed:
            login.questions.missed_person = not is_somebody(caller)
            raise
        finally:
            login.memory.notices += host.take_notices()
