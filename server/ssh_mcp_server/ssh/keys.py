"""Private keys: reading them as users save them, and signing with them."""

import base64
import contextlib
import re
import textwrap
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

from cryptography.exceptions import InvalidTag, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from paramiko import ECDSAKey, Message, RSAKey

from ..errors import BadInput
from ..settings import Settings, from_form
from ..threads import in_thread
from . import putty
from .config_file import read_text
from .public_keys import CERT, pack, parse_key_line

MAX_FILE = 1 << 20
PrivateKey = ed25519.Ed25519PrivateKey | ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey
ARMOUR = re.compile(r"-----BEGIN ((?:[A-Z]+ )?PRIVATE KEY)-----([^-]*(?:-[^-]+)*)-----END")


@dataclass(frozen=True)
class Identity:
    blob: bytes  # the public key or certificate
    label: str = field(compare=False)
    sign: Callable[[bytes, str], bytes] = field(compare=False)  # data, algorithm; may block
    in_agent: bool = False


class Locked(BadInput):
    def __init__(self, label: str, settings: Settings, was_given: bool) -> None:
        name = settings.named("passphrase")
        if was_given:
            super().__init__(f"The passphrase does not unlock the key {label}.", f"Correct {name}.")
        else:
            add = (
                "load the key into Pageant"
                if label.lower().endswith(".ppk")
                else "run ssh-add on the key"
            )
            fix = f"Set {name}." if from_form() else f"Set {name}, run `setup`, or {add}."
            super().__init__(f"The key {label} needs a passphrase.", fix)


class Unsupported(BadInput):
    """ssh may still be able to use it."""


def read_file(path: Path, settings: Settings) -> str:
    try:
        return read_text(path, MAX_FILE, "surrogateescape")  # a .ppk's MAC covers its comment
    except (OSError, UnicodeError) as error:
        raise BadInput(
            f"Cannot read the key {path}: {getattr(error, 'strerror', 'it is damaged')}.",
            f"Set {settings.named('key')} to a private key on the machine where the bundle runs.",
        ) from None


def load(text: str, label: str, settings: Settings, passphrase: str | None) -> PrivateKey:
    if not (whole := text if putty.is_ppk(text) else _armoured(text)):
        raise _not_a_private_key(text, label)
    try:
        return _decode(whole, passphrase)
    except (TypeError, InvalidTag):
        raise Locked(label, settings, bool(passphrase)) from None
    except ValueError:
        raise BadInput(f"The key {label} is damaged.", "Copy it again, whole.") from None
    except UnsupportedAlgorithm:
        raise Unsupported(
            f"The key {label} is of a type or cipher that only ssh or an agent can use.",
            "Install OpenSSH's client and leave via at auto, or run ssh-add on the key.",
        ) from None


async def unlock(
    text: str, label: str, settings: Settings, passphrases: Callable[[str], Awaitable[str | None]]
) -> PrivateKey:
    """Like `load`, but tries passphrases for as long as they come."""
    passphrase = None
    while True:
        try:
            return await in_thread(load, text, label, settings, passphrase)
        except Locked:
            if not (passphrase := await passphrases(label)):
                raise


def identity(key: PrivateKey, label: str) -> Identity:
    return Identity(_public_blob(key), label, partial(_sign, key))


def _public_blob(key: PrivateKey) -> bytes:
    line = key.public_key().public_bytes(
        serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    )
    return base64.b64decode(line.split()[1])


def public_half(path: Path) -> bytes | None:
    """Without a passphrase: from a public key's file, the one beside it, or OpenSSH's header."""
    for candidate in (path, Path(f"{path}.pub")):
        with contextlib.suppress(OSError, ValueError):
            text = read_text(candidate, MAX_FILE)
            if putty.is_ppk(text):
                return putty.public_half(text)
            if (found := ARMOUR.search(text)) and found[1].startswith("OPENSSH"):
                header = Message(base64.b64decode(found[2]).removeprefix(b"openssh-key-v1\0"))
                header.get_binary(), header.get_binary(), header.get_binary(), header.get_int()
                return header.get_binary()
            if blob := parse_key_line(text):
                return blob
    return None


def _armoured(text: str) -> str | None:
    """Also mends a key whose line breaks a one-line field turned into spaces or `\\n`."""
    if not (found := ARMOUR.search(re.sub(r"\\[rn]", "\n", text))):
        return None
    header = r"Proc-Type: *4,ENCRYPTED|DEK-Info: *[\w-]+,(?:[0-9A-Fa-f]{16}){1,2}"
    headers = "".join(f"{line}\n" for line in re.findall(header, found[2]))
    body = textwrap.fill("".join(re.sub(header, "", found[2]).split()), 64)
    inside = f"{headers}\n{body}" if headers else body
    return f"-----BEGIN {found[1]}-----\n{inside}\n-----END {found[1]}-----\n"


@lru_cache(64)  # a passphrase takes a good part of a second, and a fleet shares its keys
def _decode(text: str, passphrase: str | None) -> PrivateKey:
    """Raises TypeError if it needs a passphrase, and InvalidTag if that is wrong."""

    def read(secret: bytes | None) -> object:
        if putty.is_ppk(text):
            return putty.load(text, secret)
        # Checking the primes of the user's own key would add up to a second.
        options = {"unsafe_skip_rsa_key_validation": True}
        if text.startswith("-----BEGIN OPENSSH"):
            return serialization.load_ssh_private_key(text.encode(), secret, **options)
        return serialization.load_pem_private_key(text.encode(), secret, **options)

    try:
        key = read(None)
    except TypeError:
        if not passphrase:
            raise
        try:
            key = read(passphrase.encode())
        except ValueError:
            raise InvalidTag from None
    if not isinstance(key, PrivateKey):
        raise UnsupportedAlgorithm("not a type that SSH still uses")
    return key


def _not_a_private_key(text: str, label: str) -> BadInput:
    if parse_key_line(text) or "PUBLIC KEY" in text:
        return BadInput(
            f"The key {label} is a public key.",
            "Give the private key, usually the same name without .pub.",
        )
    return BadInput(
        f"The key {label} is not a whole private key.",
        "Give one that runs from -----BEGIN to -----END, in OpenSSH, PEM or PKCS8 form, or a .ppk.",
    )


def _sign(key: PrivateKey, data: bytes, algorithm: str) -> bytes:
    if isinstance(key, rsa.RSAPrivateKey):
        return RSAKey(key=key).sign_ssh_data(data, algorithm.removesuffix(CERT)).asbytes()
    if isinstance(key, ec.EllipticCurvePrivateKey):
        return ECDSAKey(vals=(key, key.public_key())).sign_ssh_data(data).asbytes()
    return pack("ssh-ed25519", key.sign(data))
