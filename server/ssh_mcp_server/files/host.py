"""What the file tools keep for one host, and the choice between commands and SFTP."""

import asyncio
import contextlib
import functools
import time
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from ..errors import ChannelRefused, LinkLost, NotStarted, Problem
from ..jobs.request import Request
from ..runner import Runner
from ..runner.call import Call
from .over_shell import LacksTools, ShellStore
from .rules import no_free_shell
from .store import Store

if TYPE_CHECKING:
    from .over_sftp import Client, SftpStore

SFTP_CHANNELS = 4  # OpenSSH allows ten of all kinds
CHANNEL_PATIENCE = 30  # seconds


class HostFiles:
    def __init__(self, runner: Runner) -> None:
        self.write_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._runner = runner
        self._home: str | None = None  # set once commands have worked
        self._only_sftp = False
        self._idle_sftp: list[tuple[object, SftpStore]] = []  # each with its session
        self._sftp_slots = asyncio.Semaphore(SFTP_CHANNELS)

    @contextlib.asynccontextmanager
    async def store(self, call: Call, sudo: bool = False) -> AsyncIterator[Store]:
        """Commands where they work: they take fewer round trips, and obey a wrapper and sudo."""
        trouble = Problem("The host offers no SFTP.", "Enable its sftp subsystem.")
        notes: list[str] = []
        if not self._home and not self._only_sftp:
            await self._runner.session(call.caller)  # the login tells the dialect
            try:
                notes = await self._probe(call) if self._runner.dialect == "posix" else []
            except (NotStarted, LacksTools) as problem:
                trouble = problem
        if self._home:
            await call.connect()  # a login may wait for the person, so it has no time limit here
            execute = functools.partial(_execute, call, sudo)
            commands = ShellStore(execute, self._runner.encoding, self._home)
            commands.notes += notes
            yield commands
        elif self._runner.wrapper.wraps or self._runner.settings.track:  # SFTP would sidestep them
            raise trouble
        elif sudo:
            raise Problem("sudo needs a POSIX shell on the host.", "Leave it out.")
        else:
            async with self._sftp_slots, self._sftp(call, trouble) as store:
                yield store

    async def _probe(self, call: Call) -> list[str]:
        store = ShellStore(functools.partial(_execute, call, False))
        home = await store.run(("probe",)) or b"/"
        self._home = home.decode(self._runner.encoding, "surrogateescape")
        return store.notes

    @contextlib.asynccontextmanager
    async def _sftp(self, call: Call, otherwise: Problem) -> AsyncIterator[Store]:
        """Each call has a channel to itself. It is kept for a later one."""
        from .over_sftp import SftpStore  # it loads paramiko

        async def connect() -> "Client | None":
            return await (await self._runner.session(call.caller)).sftp()

        settings, deadline = self._runner.settings, time.monotonic() + CHANNEL_PATIENCE
        limited = bool(settings.roots or settings.deny or settings.ask) or no_free_shell(settings)
        store = None
        while not store:
            session = await self._runner.session(call.caller)
            self._idle_sftp = [idle for idle in self._idle_sftp if idle[0] is session]
            if self._idle_sftp:
                _, store = self._idle_sftp.pop()
                continue
            try:
                client = await connect()
            except ChannelRefused:  # wait for one that another call is using
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.05)
                continue
            if not client:
                raise otherwise
            store = SftpStore(client, connect, follows_links=limited)
            await store.start(session.server_version)
            self._only_sftp = True
        try:
            yield store
        finally:
            if store.usable and not store.busy:
                self._idle_sftp.append((session, store))
            elif not store.busy:
                store.close()


async def _execute(
    call: Call, sudo: bool, command: str, stdin: bytes, receive: Callable[[int, bytes], None]
) -> tuple[int, list[str]]:
    result = await call.execute(Request(command, stdin=stdin, sudo=sudo, sink=receive))
    if result.job or (result.exit_code is None and not result.is_error):
        raise LinkLost("The connection was lost.")
    if result.is_error or result.exit_code is None:
        raise NotStarted(result.ending)
    return result.exit_code, result.notes
