"""A session that paramiko carries."""

import asyncio
import contextlib
import os
import time
from collections.abc import Iterator
from typing import cast

import paramiko

from ...errors import ChannelRefused, LinkLost
from ...threads import in_thread
from ..config import Target
from ..session import BULK_WINDOW, TERMINAL, Session, Stream
from .health import Health
from .transport import HUNG_UP, Transport

WINDOW = 1 << 22  # small enough that a flood does not hold up other work for long
SECONDS_TO_OPEN = 60


class ParamikoSession(Session):
    opens_before_it_runs = True
    transport: Transport | None = None

    def __init__(self, target: Target, through: Session | None) -> None:
        super().__init__(target, through)
        self.carrier = "paramiko"
        self.health = Health(self._start_ping, lambda: self.end("the host stopped answering"))
        self._environment = target.environment
        self._pinging: asyncio.Future[float] | None = None

    @property
    def in_doubt(self) -> bool:
        """A ping is unanswered, or this machine has just woken."""
        return self.health.in_doubt

    async def ping(self) -> float:
        seconds = await asyncio.shield(self._start_ping())
        if self.transport and (self.transport.failed or not self.transport.is_active()):
            await asyncio.shield(self._has_ended)  # its thread may still be finding out why
        if self.ended:
            raise self.lost()
        return seconds

    def end(self, reason: str) -> None:
        self.health.stop()
        if reason == HUNG_UP and self.through and self.through.ended:
            reason = "the jump host was lost"
        super().end(reason)

    def _start_ping(self) -> asyncio.Future[float]:
        def ping() -> float:
            start = time.perf_counter()
            with contextlib.suppress(LinkLost), self._talking() as transport:
                transport.global_request("keepalive@openssh.com", wait=True)
            return time.perf_counter() - start

        self.health.pinged()
        if not self._pinging or self._pinging.done():  # paramiko can wait for one reply at a time
            self._pinging = asyncio.ensure_future(in_thread(ping))
        return self._pinging

    @contextlib.contextmanager
    def _talking(self) -> Iterator[Transport]:
        assert self.transport
        try:
            yield self.transport
        except (paramiko.SSHException, OSError, EOFError) as error:
            if isinstance(error, paramiko.SSHException) and self.transport.is_active():
                reason = getattr(error, "text", str(error)).rstrip(".").lower()
                raise ChannelRefused(f"The host refused a channel ({reason}).") from None
            self.transport.fail(error)
            raise self.lost() from None

    def _open_channel(self, window: int) -> paramiko.Channel:
        with self._talking() as transport:
            return transport.open_session(window, timeout=SECONDS_TO_OPEN)

    def _open_command(self, command: str | None, terminal: bool) -> "_Command":
        return _Command(self._open_channel(WINDOW), command, terminal, self._environment)

    def _open_sftp(self) -> Stream:
        return self._open_channel(BULK_WINDOW)

    def _start_sftp(self, stream: Stream) -> paramiko.SFTPClient:
        channel = cast(paramiko.Channel, stream)
        channel.invoke_subsystem("sftp")
        return paramiko.SFTPClient(channel)

    def _open_tunnel(self, host: str, port: int, window: int) -> Stream:
        with self._talking() as transport:
            return transport.open_channel(
                "direct-tcpip", (host, port), ("127.0.0.1", 0), window, None, SECONDS_TO_OPEN
            )

    def _hang_up(self) -> None:
        if self.transport:
            self.transport.hang_up()


class _Command:
    def __init__(
        self,
        channel: paramiko.Channel,
        command: str | None,
        terminal: bool,
        environment: dict[str, str],
    ) -> None:
        self.refused = False
        self._channel, self._command = channel, command
        self._terminal, self._environment = terminal, environment

    def start(self) -> None:
        channel = self._channel
        try:
            for name, value in self._environment.items():
                channel.set_environment_variable(name, os.fsencode(value))
            if self._terminal:
                channel.get_pty(*TERMINAL)
            if self._command is None:
                channel.invoke_shell()
            else:
                channel.exec_command(self._command)
        except (paramiko.SSHException, OSError, EOFError):
            transport = cast(Transport, channel.get_transport())
            # Some devices answer, and close, without ever saying that they accept the request.
            answered = channel.recv_ready() or channel.exit_status >= 0
            self.refused = channel.closed and not (answered or transport.failed)

    def read(self, stream: int, size: int) -> bytes:
        with _as_os_error():
            return self._channel.recv(size) if stream == 1 else self._channel.recv_stderr(size)

    def write(self, data: bytes) -> None:
        with _as_os_error():
            self._channel.sendall(data)

    def write_eof(self) -> None:
        with _as_os_error():
            self._channel.shutdown_write()

    def wait(self) -> int | None:
        status = self._channel.recv_exit_status()
        return status if status >= 0 else None

    def close(self) -> None:
        with _as_os_error():
            self._channel.close()


@contextlib.contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except paramiko.SSHException as error:
        raise OSError(str(error)) from None
