"""A session on the user's own ControlMaster, which may never notice that its link is dead."""

import asyncio
import contextlib
import os
import selectors
import time
from typing import IO

from ...errors import ChannelRefused, ConnectFailed, LinkLost
from ...threads import in_thread, on_loop
from .. import process
from ..login import Login
from ..session import Session, Stream
from .session import SshSession

SECONDS_TO_ANSWER = 10
SECONDS_UNTIL_PING = 2  # after we sent something
SECONDS_UNTIL_DOUBT = 10
SILENT = "your ControlMaster does not answer"


async def borrow(login: Login, socket: str) -> Session | None:
    """The user's own ControlMaster, if it is live."""
    session = BorrowedSession(login, socket)
    try:
        if await session.is_live():
            session.carrier = "ssh, because your ControlMaster is live"
            login.report("route", f"the ControlMaster at {socket}")
            login.report("host key", "checked by ssh when it started that master")
            login.is_borrowed = True
            return session
    except asyncio.CancelledError:
        session.close()
        raise
    if session.ended == SILENT:
        login.tell(f"Your ControlMaster does not answer, so it is not used. {session.fix}")
    session.close()
    return None


class BorrowedSession(SshSession):
    def __init__(self, login: Login, socket: str) -> None:
        super().__init__(login, None)
        self.use_master(socket)
        self.seconds_to_open = SECONDS_TO_ANSWER
        self.fix = f"The user can end it with `ssh -O exit {login.target.alias}`."
        # A ping takes a channel, and a device may have only one to give.
        self._may_ping = login.is_jump or login.settings.shell not in ("raw", "cli")
        self._watcher: asyncio.Task[None] | None = None

    async def is_live(self) -> bool:
        if not await in_thread(self.master_answers):
            return False
        if self._may_ping:
            with contextlib.suppress(LinkLost):
                await self.ping()
            self._watcher = asyncio.create_task(self._watch())
        return self.alive

    @property
    def in_doubt(self) -> bool:
        return self._may_ping and self.alive and time.time() - self.heard_at > SECONDS_UNTIL_DOUBT

    async def ping(self) -> float:
        """Includes the start of an ssh: the master holds its pipes, so we cannot wait on those."""
        start = time.perf_counter()
        with contextlib.suppress(ChannelRefused, ConnectFailed):
            await in_thread(self._ask_for_no_subsystem)
        if self.ended:
            raise self.lost()
        self.heard()
        return time.perf_counter() - start

    def _ask_for_no_subsystem(self) -> None:
        child, log = self._start("-T", "-s", command=["ssh-mcp-ping"])
        with child:
            process.stop(child, patience=1)
        log.unlink(missing_ok=True)

    async def _watch(self) -> None:
        with contextlib.suppress(LinkLost):
            while self.alive:
                await asyncio.sleep(SECONDS_UNTIL_PING / 2)
                since = self.unanswered_since
                if self.alive and since and time.time() - since > SECONDS_UNTIL_PING:
                    await self.ping()

    def _stream(self, child: process.Child, is_sftp: bool = False) -> Stream:
        return _WatchedStream(child, self, is_sftp)

    def _got_no_answer(self) -> None:
        if time.time() - self.heard_at > SECONDS_TO_ANSWER:  # else the link is only busy
            on_loop(self._loop, self._give_up)
        # The master still holds the request, so this is no error that callers try again after.
        raise ConnectFailed("route", "Your ControlMaster does not answer.", self.fix)

    def _give_up(self) -> None:
        self.end(SILENT)
        self.close()  # the master keeps the channels' pipes open, so they would never end


class _WatchedStream(process.ProcessStream):
    """Ends with the session, although the master keeps the pipes open."""

    def __init__(self, child: process.Child, session: BorrowedSession, is_sftp: bool) -> None:
        super().__init__(child)
        self._session, self._is_sftp = session, is_sftp
        os.set_blocking(self._stdin.fileno(), False)

    def send(self, data: bytes) -> int:
        self._session.sent()
        while self._wait_for(self._stdin, selectors.EVENT_WRITE):
            if count := super().send(data):
                return count
        raise BrokenPipeError("the stream is closed")

    def recv(self, size: int) -> bytes:
        if not self._wait_for(self._stdout, selectors.EVENT_READ):
            return b""
        self._session.heard()
        return super().recv(size)

    def _wait_for(self, pipe: IO[bytes], event: int) -> bool:
        with contextlib.suppress(ValueError), selectors.DefaultSelector() as selector:  # if closed
            selector.register(pipe, event)
            while self._session.alive and not pipe.closed:
                if selector.select(0.5):
                    return True
                if self._is_sftp:  # which waits only when a reply is due
                    self._session.sent()
        return False
