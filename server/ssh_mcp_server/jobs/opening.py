"""Opens channels on hosts that allow few of them, or only one for each login."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from ..errors import ChannelRefused, LinkLost
from ..person import Caller
from ..ssh.host import Host

if TYPE_CHECKING:
    from ..ssh.channel import Channel
    from ..ssh.session import Session

# Opens the wanted channel on that session, and gives the host so many seconds to answer.
OpenOn = Callable[["Session", float | None], Awaitable["Channel"]]

ANSWERS_WITHIN = 3  # seconds; some devices never answer a request for a second channel
DROPBEAR_LIMIT = 9000  # bytes; it drops the whole connection on a longer command


class Opener:
    def __init__(self, host: Host) -> None:
        self.host = host
        self._used: Session | None = None
        self._its_channels: list[Channel] = []
        self._ignores_a_second = False
        self._one_at_a_time = asyncio.Lock()

    async def open(self, open_on: OpenOn, caller: Caller) -> None:
        """If this raises a Problem, the command was not sent."""
        async with self._one_at_a_time:
            session = await self.host.session(caller)
            is_second, began = session is self._used, time.monotonic()
            if not (is_second and self._ignores_a_second):
                with contextlib.suppress(ChannelRefused, LinkLost):
                    return await self._open(open_on, session)
                has_waited = time.monotonic() - began >= ANSWERS_WITHIN
                self._ignores_a_second = is_second and has_waited and session.alive
            self.host.disconnect()
            if is_second and self._is_ours_alone():
                session.close()  # a device also allows few logins at once
            return await self._open(open_on, await self.host.session(caller))

    async def _open(self, open_on: OpenOn, session: "Session") -> None:
        channel = await open_on(session, ANSWERS_WITHIN if session is self._used else None)
        earlier = self._its_channels if session is self._used else []
        self._its_channels = [*(one for one in earlier if not one.closed), channel]
        self._used = session

    def _is_ours_alone(self) -> bool:
        has_no_shell = self.host.settings.shell in ("raw", "cli")
        return has_no_shell and all(one.closed for one in self._its_channels)


def is_dropbear(session: "Session") -> bool:
    return "dropbear" in session.server_version.lower()
