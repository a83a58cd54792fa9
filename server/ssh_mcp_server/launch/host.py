"""The life of a host's session: opened on first use, replaced when lost, closed when idle."""

import asyncio
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..settings import Settings
from .link import Link

if TYPE_CHECKING:
    from ..ssh.connection import Connection


class Host:
    def __init__(
        self, settings: Settings, one_shot: bool, on_step: Callable[[str, str], None] | None = None
    ) -> None:
        self.settings = settings
        self.one_shot = one_shot  # a single command: nothing is prepared for the next
        self.quitting = False  # calls are then cancelled, but their commands must run on
        self._on_step = on_step
        self._connection: Connection | None = None
        self._link: Link | None = None

    @property
    def connected(self) -> bool:
        return bool(self._link and self._link.session.alive)

    @property
    def busy(self) -> bool:
        return bool(self._link and self._link.busy)

    async def link(self) -> Link:
        if not self._connection:
            from ..ssh.connection import Connection  # paramiko takes 250 ms to load

            self._connection = Connection(self.settings, self._on_step)
        session = await self._connection.session()
        if not self._link or self._link.session is not session:
            self._link = Link(session, open_ahead=not self.one_shot)
            self._close_when_unused(self._link)
        return self._link

    def take_notices(self) -> list[str]:
        return self._connection.take_notices() if self._connection else []

    def disconnect(self) -> None:
        """The next call logs in afresh. Running commands keep the old session until they end."""
        link, self._link = self._link, None
        if self._connection:
            self._connection.forget()
        if link:
            self._close_when_unused(link)

    def _close_when_unused(self, link: Link) -> None:
        if not link.session.alive:
            return
        patience = self.settings.idle_timeout if link is self._link else 0
        left = link.last_used + patience - time.monotonic()
        if link.busy or left > 0:
            pause = min(max(left, 1), 10)  # a longer one would keep lost links in memory
            asyncio.get_running_loop().call_later(pause, self._close_when_unused, link)
        else:
            link.session.close()
