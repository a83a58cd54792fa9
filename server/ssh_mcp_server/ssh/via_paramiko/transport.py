"""paramiko's Transport, set up from the ssh config, and told to report what it only logs."""

import contextlib
import socket
from collections.abc import Callable
from typing import Any, cast

import paramiko
from paramiko import Message, common
from paramiko.packet import Packetizer

from ..config import Target
from ..process import ProcessStream
from ..session import Stream
from ..text import printable
from . import algorithms
from .health import Health

MAX_PACKET = 1 << 17
MAX_EXTENSIONS = 1024
HUNG_UP = "the other side closed it"
# Before its first command, OpenSSH holds each packet until TCP has acknowledged the one before.
# An empty message carries that acknowledgement at once, not 40 to 200 ms later.
NEED_AN_ACK = (common.MSG_EXT_INFO, common.MSG_USERAUTH_SUCCESS, common.MSG_GLOBAL_REQUEST)


class _Packets(Packetizer):
    """Shows the transport each message, and sets the limits that paramiko lacks."""

    # A rekey that paramiko begins can deadlock, so leave it to the host for as long as ssh does.
    REKEY_BYTES = 1 << 36
    REKEY_PACKETS = 1 << 31
    transport: "Transport"

    def __init__(self, stream: socket.socket) -> None:
        super().__init__(stream)
        self._closed_channels: set[bytes] = set()  # by the host's numbers

    def send_message(self, data: Message) -> None:
        """paramiko can let one thread's data follow another's close, and then the host hangs up."""
        payload = data.asbytes()
        kind, channel = payload[0], payload[1:5]
        if kind >= common.MSG_CHANNEL_WINDOW_ADJUST and channel in self._closed_channels:
            return
        if kind == common.MSG_CHANNEL_CLOSE:
            self._closed_channels.add(channel)
        super().send_message(data)

    def start_handshake(self, timeout: float) -> None:
        """The login has a clock of its own. paramiko's timer would delay our exit."""

    def readline(self, timeout: float) -> str:
        line = super().readline(timeout)
        if not line.startswith("SSH-"):
            self.transport.greeting = printable(f"{self.transport.greeting} {line}")
        return line

    def read_all(self, n: int, check_rekey: bool = False) -> bytes:
        if not 0 <= n <= 4 * MAX_PACKET:
            raise paramiko.SSHException("a packet has an impossible length")
        return super().read_all(n, check_rekey)

    def write_all(self, out: Any) -> None:
        self.transport.health.sent(len(out))
        super().write_all(out)

    def read_message(self) -> tuple[int, Message]:
        try:
            kind, message = super().read_message()
        except (OSError, EOFError) as error:
            self.transport.fail(error)
            raise
        self.transport.health.heard()
        if kind == common.MSG_USERAUTH_SUCCESS:
            self.transport.health.logged_in()
        if kind == common.MSG_CHANNEL_OPEN_SUCCESS:
            self._closed_channels.discard(message.asbytes()[4:8])
        elif kind < common.MSG_CHANNEL_OPEN:
            self.transport.notice(kind, Message(message.asbytes()))
        return kind, message


class Transport(paramiko.Transport):
    """`on_banner` and `on_end` are called on its thread."""

    host_key_blob: bytes

    def __init__(
        self,
        stream: Stream,
        target: Target,
        host_key_types: list[str],
        health: Health,
        on_banner: Callable[[str], None],
        on_end: Callable[[str], None],
    ) -> None:
        super().__init__(
            cast(socket.socket, stream),
            default_max_packet_size=MAX_PACKET,
            packetizer_class=_Packets,
        )
        cast(_Packets, self.packetizer).transport = self
        stream.settimeout(None)  # else it wakes ten times a second; `hang_up` wakes it
        self.auth_timeout = None  # type: ignore[assignment]
        self.health = health
        self.greeting = ""  # what came before the version line
        self.farewell = ""  # why the host hung up, if it said
        self.offers: dict[str, list[str]] = {}
        self.methods: list[str] | None = None  # how the host lets us go on logging in
        self._stream, self._host_key_types = stream, host_key_types
        self._on_banner, self._on_end = on_banner, on_end
        self.failed = False
        self.was_cut = False  # as against speaking something other than SSH
        choices = self.get_security_options()
        choices.kex = [k for k in algorithms.enabled(target, "KexAlgorithms") if k in choices.kex]
        choices.ciphers = algorithms.enabled(target, "Ciphers")
        choices.digests = algorithms.enabled(target, "MACs")
        accepted = algorithms.enabled(target, "PubkeyAcceptedAlgorithms")
        self.disabled_algorithms = {
            "pubkeys": [
                name
                for name in self.preferred_pubkeys
                if not any(allowed.startswith(name) for allowed in accepted)
            ]
        }

    @property
    def preferred_keys(self) -> tuple[str, ...]:
        """paramiko would always put certificates last."""
        return tuple(self._host_key_types)

    def note_host_key(self) -> bool:
        """False if the link has ended, after which paramiko no longer tells the key."""
        try:
            key = self.get_remote_server_key()
        except paramiko.SSHException:
            return False
        self.host_key_blob = key.public_blob.key_blob if key.public_blob else key.asbytes()
        return True

    def run(self) -> None:
        super().run()
        self.fail(self.saved_exception)

    def fail(self, error: BaseException | None) -> None:
        """Reports the end before paramiko closes the channels, so that their owners know why."""
        if self.failed:
            return
        self.failed = True
        error = error and (error.__context__ or error)
        self.was_cut = not error or isinstance(error, OSError | EOFError)
        if self.farewell:
            reason = f'the host said "{self.farewell}"'
        elif error and not isinstance(error, EOFError | ConnectionResetError):
            reason = printable(getattr(error, "strerror", None) or str(error)) or "damaged data"
        elif isinstance(self._stream, ProcessStream):
            said = self._stream.last_words()
            reason = f'the proxy command ended with "{said}"' if said else "the proxy command ended"
        else:
            reason = HUNG_UP
        self._on_end(reason)

    def stop_thread(self) -> None:
        """paramiko's own looks into the stream's private state, which only a socket has."""
        self.active = False
        self.packetizer.close()

    def hang_up(self) -> None:
        with contextlib.suppress(OSError, EOFError):
            if isinstance(self._stream, socket.socket):
                self._stream.shutdown(socket.SHUT_RDWR)
        with contextlib.suppress(OSError, EOFError):
            self.close()
            self._stream.close()

    def notice(self, kind: int, message: Message) -> None:
        if kind == common.MSG_DISCONNECT:
            message.get_int()
            self.farewell = printable(message.get_binary()) or "goodbye"
            self.fail(None)
        elif kind == common.MSG_KEXINIT:
            message.get_bytes(16)
            kex, keys, ciphers, _, macs = (message.get_list() for _ in range(5))
            self.offers = {"KexAlgorithms": kex, "HostKeyAlgorithms": keys}
            self.offers |= {"Ciphers": ciphers, "MACs": macs}
        elif kind == common.MSG_EXT_INFO and message.get_int() > MAX_EXTENSIONS:
            raise paramiko.SSHException("it announced an impossible number of extensions")
        elif kind == common.MSG_USERAUTH_FAILURE:
            self.methods = printable(message.get_binary()).split(",")
        elif kind == common.MSG_USERAUTH_BANNER:
            self._on_banner(printable(message.get_binary(), 2000))
        is_openssh = self.remote_version.startswith("SSH-2.0-OpenSSH_")
        if kind in NEED_AN_ACK and is_openssh and self.initial_kex_done and not self.in_kex:
            self.send_ignore(4)
