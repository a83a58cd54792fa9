"""Paramiko's key exchange and encryption, fed bytes by us in place of its thread and socket.

All use of paramiko's private names is in this file. Its thread costs a hand-over for each packet,
blocks on a full socket, and sends replies in the middle of a rekey, which ends the connection.
"""

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from paramiko import Message, PKey, SSHException, common

from . import algorithms
from .config import Target
from .wire import CERT, key_type, plain_key, printable

if TYPE_CHECKING:
    Packetizer = Any  # the stubs leave out private names
    Transport = Any
else:
    from paramiko import Packetizer, Transport

MAX_PACKET = 1 << 19
MAX_GREETING = 1 << 16
KEX_MESSAGES = range(common.MSG_KEXINIT, common.MSG_USERAUTH_REQUEST)


class NoCommonAlgorithm(Exception):
    """Its arguments are the ssh option and what the host offers."""


def verifies(blob: bytes, data: bytes, signature: bytes) -> bool:
    blob = plain_key(blob)
    if key_type(blob) == "ssh-rsa":
        return algorithms.AnyHashRSAKey(data=blob).verify_ssh_sig(data, Message(signature))
    return PKey.from_type_string(key_type(blob), blob).verify_ssh_sig(data, Message(signature))


class _Incomplete(Exception):
    pass


class _Decryptor:
    """Some ciphers hide a packet's length, so its first block is read again as the rest arrives."""

    def __init__(self, cipher: Any) -> None:
        self._cipher = cipher
        self.first_block: bytes | None = None
        self.at_start = True

    def update(self, data: bytes) -> bytes:
        at_start, self.at_start = self.at_start, False
        if at_start and self.first_block is not None:
            return self.first_block
        plain: bytes = self._cipher.update(data)
        if at_start:
            self.first_block = plain
        return plain


class _Packets(Packetizer):  # type: ignore[misc]
    def __init__(self, socket: object) -> None:
        super().__init__(socket)
        self.received = b""
        self.outgoing: list[bytes] = []
        self._position = 0
        self._decryptor = _Decryptor(None)

    def set_inbound_cipher(self, block_engine: Any, **rest: Any) -> None:
        self._decryptor = _Decryptor(block_engine)
        super().set_inbound_cipher(block_engine if rest["aead"] else self._decryptor, **rest)

    def write_all(self, out: bytes) -> None:
        self.outgoing.append(out)

    def read_all(self, n: int, check_rekey: bool = False) -> bytes:
        if not 0 <= n <= MAX_PACKET:
            raise SSHException("a packet has an impossible length")
        start, self._position = self._position, self._position + n
        if self._position > len(self.received):
            raise _Incomplete
        return self.received[start : self._position]

    def whole_messages(self) -> Iterator[tuple[int, Any]]:
        while (start := self._position) < len(self.received):
            self._decryptor.at_start = True
            try:
                message = self.read_message()
            except _Incomplete:
                break
            self._decryptor.first_block = None
            yield message
        self.received, self._position = self.received[start:], 0


class Engine(Transport):  # type: ignore[misc]
    """`feed` takes the host's bytes, `send` our messages; `output` gives the bytes to write."""

    preferred_keys: tuple[str, ...] = ()
    _kex_info: dict[str, Any]
    _expected_packet: tuple[int, ...]

    def __init__(
        self, target: Target, host_key_types: list[str], deliver: Callable[[int, Message], None]
    ) -> None:
        no_socket = SimpleNamespace(settimeout=lambda seconds: None)
        super().__init__(no_socket, packetizer_class=_Packets)
        self.packetizer.set_log(None)
        curve = self._kex_info["curve25519-sha256@libssh.org"]
        self._kex_info = {**self._kex_info, **algorithms.OLD_KEX, "curve25519-sha256": curve}
        kex = algorithms.enabled(target, "kexalgorithms")
        self._preferred_kex = [name for name in kex if name in self._kex_info]
        self._preferred_ciphers = algorithms.enabled(target, "ciphers")
        self._preferred_macs = algorithms.enabled(target, "macs")
        self.preferred_keys = tuple(host_key_types)
        self.host_blob = b""
        self.host_offers: list[str] = []
        self._deliver = deliver
        self._held: list[bytes] = []
        self.packetizer.write_all(f"{self.local_version}\r\n".encode())

    def send(self, payload: bytes) -> None:
        if not self.clear_to_send.is_set():
            self._held.append(payload)
            return
        self._send_message(Message(payload))
        self._rekey_if_due()

    def output(self) -> bytes:
        data = b"".join(self.packetizer.outgoing)
        self.packetizer.outgoing.clear()
        return data

    def feed(self, data: bytes) -> None:
        self.packetizer.received += data
        if self.remote_version or self._read_greeting():
            for kind, message in self.packetizer.whole_messages():
                self._dispatch(kind, message)
            self._rekey_if_due()

    def _read_greeting(self) -> bool:
        text = b"\n" + self.packetizer.received
        line, ended, rest = text.partition(b"\nSSH-")[2].partition(b"\n")
        if not ended:
            if len(text) > MAX_GREETING:
                raise SSHException("it does not speak SSH")
            return False
        if not line.startswith((b"2.0-", b"1.99-")):
            raise SSHException("it does not speak version 2 of SSH")
        self.remote_version = "SSH-" + line.removesuffix(b"\r").decode()
        self.packetizer.received = rest
        self._send_kex_init()
        self._expect_packet(common.MSG_KEXINIT)
        return True

    @property
    def greeting(self) -> str:
        """What a peer that is no SSH server said."""
        return "" if self.remote_version else printable(self.packetizer.received)

    def _dispatch(self, kind: int, message: Message) -> None:
        if kind in (common.MSG_IGNORE, common.MSG_DEBUG):
            self._enforce_strict_kex(kind)
        elif kind == common.MSG_DISCONNECT:
            self._deliver(kind, message)
        elif kind in KEX_MESSAGES or not self.initial_kex_done:  # some hosts talk through a rekey
            if kind not in (self._expected_packet or (common.MSG_KEXINIT,)):
                raise SSHException(f"message {kind} came out of turn")
            self._expected_packet = ()
            self._exchange_keys(kind, message)
        elif kind == common.MSG_EXT_INFO:
            self._parse_ext_info(message)
        else:
            self._deliver(kind, message)

    def _exchange_keys(self, kind: int, message: Message) -> None:
        if kind == common.MSG_KEXINIT:
            self._compare_offers(message)
            self._negotiate_keys(message)
        elif kind == common.MSG_NEWKEYS:
            first = not self.initial_kex_done
            self._parse_newkeys(message)
            held, self._held = self._held, []
            for payload in held:
                self.send(payload)
            if first:
                self._deliver(kind, message)
        else:
            self.kex_engine.parse_next(kind, message)

    def _compare_offers(self, message: Message) -> None:
        offers = self._really_parse_kex_init(Message(message.asbytes()))
        self.host_offers = offers["server_key_algo_list"]
        ciphers = offers["client_encrypt_algo_list"]
        for option, ours, theirs in [
            ("KexAlgorithms", self._preferred_kex, offers["kex_algo_list"]),
            ("HostKeyAlgorithms", self.preferred_keys, self.host_offers),
            ("Ciphers", self._preferred_ciphers, ciphers),
            ("MACs", self._preferred_macs, offers["client_mac_algo_list"]),
        ]:
            if not set(ours) & set(theirs):
                raise NoCommonAlgorithm(option, theirs)

    def _verify_key(self, host_key: bytes, sig: bytes) -> None:
        if self.host_blob and plain_key(host_key) != plain_key(self.host_blob):
            raise SSHException("its host key changed during the session")
        agreed = self.host_key_type.removesuffix(CERT)
        if key_type(sig) != agreed or not verifies(host_key, self.H, sig):
            raise SSHException("it could not prove that it owns its host key")
        self.host_blob = host_key

    def _rekey_if_due(self) -> None:
        if self.packetizer.need_rekey() and self.clear_to_send.is_set():
            self._send_kex_init()
