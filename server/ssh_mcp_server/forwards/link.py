"""The session that carries a host's forwards.

On the commands' session a download would queue in front of their results. So forwards get a login
of their own where one can be had unasked, and elsewhere a small window, which keeps that queue
short.
"""

import asyncio
import contextlib

from ..errors import ChannelRefused, ConnectFailed, is_unreachable
from ..person import Caller
from ..ssh.host import Host
from ..ssh.session import Session, Stream

OWN_WINDOW = 1 << 22
SHARED_WINDOW = 1 << 17
NAMED_WITHIN = 10  # seconds


class Link:
    def __init__(self, host: Host, may_log_in: bool) -> None:
        self.machine = ""  # what the host calls itself, if it has said
        self._host, self._may_log_in = host, may_log_in
        self._main: Session | None = None  # the commands' session when we last chose
        self._own: Session | None = None
        self._refusal: ConnectFailed | None = None
        self._choosing = asyncio.Lock()

    async def prepare(self, caller: Caller) -> Session:
        main = await self._main_session(caller)
        async with self._choosing:
            if main is not self._main or (self._own and not self._own.alive):
                await self._choose(main)
            return self._own or main

    async def tunnel(self, address: str, port: int, caller: Caller) -> Stream:
        session = await self.prepare(caller)
        window = OWN_WINDOW if session is self._own else SHARED_WINDOW
        return await session.tunnel(address, port, window)

    def close(self) -> None:
        if self._own:
            self._host.release(self._own)
        self._main = self._own = None

    async def _main_session(self, caller: Caller) -> Session:
        """After a refused login only a call may try again. An open page would try for ever."""
        if self._refusal and not self._host.connected:
            raise ConnectFailed(self._refusal.step, self._refusal.cause, "A call logs in again.")
        self._refusal = None
        try:
            return await self._host.session(caller)
        except ConnectFailed as failure:
            self._refusal = None if is_unreachable(failure) else failure
            raise

    async def _choose(self, main: Session) -> None:
        machine = await self._machine_of(main)
        if not (self._own and self._own.alive and machine == self.machine):
            self.close()
            login = self._host.last_login
            if machine and self._may_log_in and login and not login.cannot_be_repeated:
                self._own = await self._log_in_to(machine)
        self._main, self.machine = main, machine

    async def _log_in_to(self, machine: str) -> Session | None:
        """One name may stand for several machines, as a cluster's does."""
        try:
            session = await self._host.further_session()
        except ConnectFailed:
            return None
        is_same = False
        try:
            is_same = await self._machine_of(session) == machine
        finally:
            if not is_same:
                self._host.release(session)
        return session if is_same else None

    async def _machine_of(self, session: Session) -> str:
        if self._host.settings.shell in ("raw", "cli"):  # we know none of its commands
            return ""
        said, ended = bytearray(), asyncio.Event()

        def take(stream: int, data: bytes) -> None:
            if stream == 1:
                said[:] = (said + data)[-4096:]

        command = "hostname" if "windows" in session.server_version.lower() else "uname -n"
        with contextlib.suppress(ChannelRefused, TimeoutError):
            async with asyncio.timeout(NAMED_WITHIN):
                with contextlib.closing(await session.open(command, take, ended.set)) as channel:
                    channel.send_eof()
                    await ended.wait()
            if channel.exit_status == 0 and said.strip():
                return said.split()[-1].decode(errors="replace")  # login files may print first
        if not session.alive:
            raise session.lost()
        return ""
