"""Decides whether a host key is the right one, from known_hosts files as OpenSSH reads them."""

import base64
import hmac
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from ..errors import ConnectFailed
from ..records import state
from .config import Target
from .config_file import matches, read_text
from .failures import KeyChanged, NotPinned
from .login import Login
from .public_keys import (
    CERT,
    family,
    fingerprint,
    key_line,
    key_type,
    parse_key_line,
    plain_key,
    rsa_bits,
    signature_algorithm,
)

IF_EXPECTED = "Nothing was sent to it. Someone may be in between; if you know the change is real,"
# As the comment of a line that we wrote. ssh's own files are never changed, so it overrules them.
REPLACES = "replaces-earlier-keys"


class Entry(NamedTuple):
    marker: str
    hosts: str
    key: bytes
    place: str


class KnownHosts:
    """What is on record for one host. Reads files, so make it off the event loop."""

    def __init__(self, login: Login) -> None:
        settings, target = login.settings, login.target
        self._target, self._pin, self._accepted = target, login.pin, login.accepted_host_key
        alias = target.option("hostkeyalias")
        self._host = (alias or target.host).lower()
        self._name = self._host if alias or target.port == 22 else f"[{self._host}]:{target.port}"
        if settings.known_hosts:
            self._own = state.local_path(settings.known_hosts)
            self.files = [self._own]
        else:
            self._own = state.folder() / "known_hosts"
            self.files = [*target.known_hosts_files, self._own]
        self._load()

    def best_first(self, algorithms: list[str]) -> list[str]:
        """Those on record first, or a host with several keys would show one that we lack."""
        known = {key_type(entry.key) for entry in self._plain}
        by_type = sorted(algorithms, key=lambda name: family(name) not in known)
        return sorted(by_type, key=lambda name: name.endswith(CERT) != self.has_authority)

    def verify(self, blob: bytes) -> tuple[str, bool]:
        """Returns why the key is trusted, and whether it was new. Raises if it is not."""
        key = plain_key(blob)
        kind, digest = key_type(key), fingerprint(key)
        shown = f"{kind} {digest}"
        signer, flaw = _read_certificate(blob, self._host, self._target)
        if refusal := self._revoked(shown, digest, fingerprint(signer)) or self._too_short(key):
            raise refusal
        if self._pin:
            self.check_pin(kind, digest)
            return f"{shown}, pinned", False
        for entry in self._marked("@cert-authority"):
            if entry.key == signer and not flaw:
                return f"{shown}, certified by {entry.place}", False
        for entry in self._plain:
            if entry.key == key:
                return f"{shown}, known from {entry.place}", False
        if refusal := self.refusal(kind, digest, fingerprint(signer), flaw):
            raise refusal
        self._record(key)
        return f"{shown}, recorded in {self._own}", True

    def check_pin(self, kind: str, digest: str) -> None:
        if self._pin and digest != self._pin:
            cause = f"The host key of {self._name} is {kind} {digest}, not the pinned {self._pin}."
            raise NotPinned(family(kind), cause, f"{IF_EXPECTED} correct host_key.")

    @property
    def takes_a_new_key(self) -> bool:
        return self._may_record and bool(self._accepted or not self._marked(""))

    @property
    def _may_record(self) -> bool:
        target = self._target
        is_strict = target.says("stricthostkeychecking", True) or target.option("knownhostscommand")
        must_certify = any(entry.hosts != "*" for entry in self._marked("@cert-authority"))
        return not (self._pin or is_strict or must_certify)

    @property
    def has_authority(self) -> bool:
        return bool(self._marked("@cert-authority"))

    def lines(self) -> str:
        """This host's entries, as a file for ssh. A pin overrules all but a revocation."""
        entries = self._marked("@revoked")
        if not self._pin:
            entries += self._marked("@cert-authority") + ([] if self._accepted else self._plain)
        lines = (f"{entry.marker} {self._name} {key_line(entry.key)}\n" for entry in entries)
        return "".join(line.lstrip() for line in lines)

    def refusal(self, kind: str, digest: str, signer: str, flaw: str) -> ConnectFailed | None:
        """Why a key that nothing vouches for cannot be taken as new. Keys go by fingerprint."""
        shown = f"{kind} {digest}"
        if revoked := self._revoked(shown, digest, signer):
            return revoked
        if digest in (self._accepted, *(fingerprint(entry.key) for entry in self._plain)):
            return None
        if known := self._marked(""):
            entry = min(known, key=lambda entry: key_type(entry.key) != kind)
            cause = (
                f"The host key of {self._name} has changed: it is now {shown}, but {entry.place}"
                f" has {fingerprint(entry.key)}."
            )
            if self._may_record:
                return KeyChanged(digest, cause, IF_EXPECTED)
            fix = f"{IF_EXPECTED} the user can replace that line. Their ssh setup forbids us to."
            return ConnectFailed("host key", cause, fix)
        trust = "If that key is right, accept it once with ssh, or set host_key to its fingerprint."
        for entry in self._marked("@cert-authority"):
            # An authority for `*` says nothing of whether this host should have a certificate.
            is_signer = fingerprint(entry.key) == signer
            if is_signer or entry.hosts != "*":
                why = flaw if is_signer else "has no certificate from it"
                cause = f"{entry.place} names an authority for {self._name}, whose key {shown}"
                return ConnectFailed("host key", f"{cause} {why}.", trust)
        if self._target.says("stricthostkeychecking", True):
            cause = f"The host key of {self._name} ({shown}) is unknown, and the ssh config says"
            return ConnectFailed("host key", f"{cause} StrictHostKeyChecking yes.", trust)
        return None

    def _revoked(self, shown: str, *digests: str) -> ConnectFailed | None:
        for entry in self._marked("@revoked"):
            if fingerprint(entry.key) in digests:
                cause = f"The host key of {self._name} ({shown}) is revoked in {entry.place}."
                return ConnectFailed("host key", cause, "Ask the host's admin for a new key.")
        return None

    def _too_short(self, key: bytes) -> ConnectFailed | None:
        bits, least = rsa_bits(key), self._target.least_rsa_bits
        if bits is None or bits >= least:
            return None
        cause = f"The RSA host key of {self._name} has {bits} bits, and ssh requires {least}."
        return ConnectFailed("host key", cause, "Ask the host's admin for a longer key.")

    @property
    def _plain(self) -> list[Entry]:
        return self._marked("") or self._portless

    def _record(self, key: bytes) -> None:
        line = f"{self._name} {key_line(key)}{f' {REPLACES}' if self._accepted else ''}\n"
        try:
            self._own.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with open(self._own, "a+b", opener=lambda p, flags: os.open(p, flags, 0o600)) as file:
                file.seek(0)
                old = file.read()
                encoding = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}.get(
                    old[:2], "utf-8"
                )
                ends_well = not old or old.endswith("\n".encode(encoding))
                file.write((line if ends_well else f"\n{line}").encode(encoding))
        except OSError as error:
            cause = f"Cannot record the host key in {self._own}: {error.strerror}."
            fix = f"Make it writable, or set host_key to {fingerprint(key)}."
            raise ConnectFailed("host key", cause, fix) from None

    def _marked(self, marker: str) -> list[Entry]:
        return [entry for entry in self._entries if entry.marker == marker]

    def _load(self) -> None:
        self._entries: list[Entry] = []
        self._portless: list[Entry] = []  # as in ssh, these can vouch for a key but not refute it
        for path in self.files:
            for marker, hosts, rest, place in _lines(path):
                exact = _covers(hosts, self._name)
                if exact and rest.endswith(f" {REPLACES}"):
                    self._entries = [entry for entry in self._entries if entry.marker]
                if (exact or _covers(hosts, self._host)) and (key := parse_key_line(rest)):
                    kept = self._entries if exact or marker else self._portless
                    kept.append(Entry(marker, hosts, key, place))


def _lines(path: Path) -> Iterator[tuple[str, str, str, str]]:
    try:
        text = read_text(path)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:  # it may hold the very line that would refuse this host
        cause = f"Cannot read the host keys in {path}: {error.strerror}."
        raise ConnectFailed("host key", cause, "Repair it, or set known_hosts.") from None
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        words = line.split()
        marker = words.pop(0).lower() if words and words[0].startswith("@") else ""
        if len(words) >= 3 and not words[0].startswith("#"):
            yield marker, words[0], " ".join(words[1:4]), f"{path} line {number}"


def _covers(hosts: str, name: str) -> bool:
    if not hosts.startswith("|1|"):
        return matches(name, hosts.lower().split(","))
    try:
        salt, digest = map(base64.b64decode, hosts[3:].split("|"))
    except ValueError:
        return False
    return hmac.digest(salt, name.encode(), "sha1") == digest


def _read_certificate(blob: bytes, host: str, target: Target) -> tuple[bytes, str]:
    """Who signed it, and what is wrong with it, if anything."""
    try:
        cert = serialization.load_ssh_public_identity(key_line(blob).encode())
        if not isinstance(cert, serialization.SSHCertificate):
            return b"", "has no certificate"
        cert.verify_cert_signature()
    except (ValueError, InvalidSignature, UnsupportedAlgorithm):
        return b"", "has a damaged certificate"
    signer_line = cert.signature_key().public_bytes(
        serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    )
    signer, algorithm = base64.b64decode(signer_line.split()[1]), signature_algorithm(blob)
    is_sha1 = algorithm in ("ssh-rsa", "ssh-dss")
    names = [name.decode(errors="replace") for name in cert.valid_principals]
    flaws = {
        "has a certificate that is not for hosts": cert.type
        != serialization.SSHCertificateType.HOST
        or cert.critical_options,
        "has a certificate that has expired or is not valid yet": not (
            cert.valid_after <= time.time() < cert.valid_before
        ),
        "has a certificate for other names": names and not matches(host, names),
        f"has a certificate signed with {algorithm}, which CASignatureAlgorithms rules out": (
            not target.allows("casignaturealgorithms", algorithm, by_default=not is_sha1)
        ),
        "has a certificate signed with an RSA key that is too short": (
            (rsa_bits(signer) or target.least_rsa_bits) < target.least_rsa_bits
        ),
    }
    return signer, next((f for f, it in flaws.items() if it), "")
