"""Which algorithms we offer: those of the user's ssh config that we have, fastest first."""

import hashlib
from fnmatch import fnmatchcase

from cryptography.hazmat.primitives import hashes
from paramiko import RSAKey
from paramiko.kex_gex import KexGexSHA256
from paramiko.kex_group14 import KexGroup14SHA256

from .config import Target
from .wire import CERT, key_type

_KEYS = "ssh-ed25519 ecdsa-sha2-nistp256 ecdsa-sha2-nistp384 ecdsa-sha2-nistp521"
_KEYS += " rsa-sha2-512 rsa-sha2-256"
# Option: those that are on unless the config turns them off, and those that it must turn on.
TABLE = {
    "kexalgorithms": (
        "mlkem768x25519-sha256 curve25519-sha256 curve25519-sha256@libssh.org ecdh-sha2-nistp256"
        " ecdh-sha2-nistp384 ecdh-sha2-nistp521 diffie-hellman-group14-sha256"
        " diffie-hellman-group16-sha512 diffie-hellman-group-exchange-sha256",
        "diffie-hellman-group14-sha1 diffie-hellman-group-exchange-sha1 diffie-hellman-group1-sha1",
    ),
    "ciphers": (
        "aes128-gcm@openssh.com aes256-gcm@openssh.com aes128-ctr aes192-ctr aes256-ctr",
        "aes128-cbc aes192-cbc aes256-cbc 3des-cbc",
    ),
    "macs": (
        "hmac-sha2-256-etm@openssh.com hmac-sha2-512-etm@openssh.com hmac-sha2-256 hmac-sha2-512"
        " hmac-sha1",
        "hmac-sha1-96 hmac-md5 hmac-md5-96",
    ),
    "hostkeyalgorithms": (_KEYS, "ssh-rsa"),
    "pubkeyacceptedalgorithms": (_KEYS, "ssh-rsa"),
}


def enabled(target: Target, option: str) -> list[str]:
    usual, old = (names.split() for names in TABLE[option])
    value = target.option(option) or "+"
    patterns = value.lstrip("+-^").replace(CERT, "").split(",")
    named = [name for name in usual + old if any(fnmatchcase(name, p) for p in patterns)]
    if value[0] == "-":
        return [name for name in usual if name not in named]
    return list(dict.fromkeys(usual + named)) if value[0] in "+^" else named


def family(algorithm: str) -> str:
    """The type of key that makes such signatures."""
    name = algorithm.removesuffix(CERT)
    return "ssh-rsa" if name.startswith("rsa-") else name


def for_user_key(target: Target, blob: bytes, server_accepts: list[str]) -> str:
    name = key_type(blob)
    if family(name) != "ssh-rsa":
        return name
    ours = [n for n in enabled(target, "pubkeyacceptedalgorithms") if family(n) == "ssh-rsa"]
    # A server that lists nothing is old, so the oldest that the user allows is the best guess.
    choices = [n for n in ours if n in server_accepts] or ours[::-1] or ["rsa-sha2-256"]
    return name.replace("ssh-rsa", choices[0])


class AnyHashRSAKey(RSAKey):
    HASHES = {"ssh-rsa": hashes.SHA1, **RSAKey.HASHES}  # type: ignore[misc]  # noqa: RUF012


_OAKLEY_GROUP_2 = int(  # RFC 2409, section 6.2
    "FFFFFFFFFFFFFFFFC90FDAA22168C234C4C6628B80DC1CD129024E088A67CC74020BBEA63B139B22514A0879"
    "8E3404DDEF9519B3CD3A431B302B0A6DF25F14374FE1356D6D51C245E485B576625E7EC6F44C42E9A637ED6B"
    "0BFF5CB6F406B7EDEE386BFB5A899FA5AE9F24117C4B1FE649286651ECE65381FFFFFFFFFFFFFFFF",
    16,
)
# What paramiko has dropped differs from what it kept only in the hash and the prime.
OLD_KEX = {
    name: type(name, (base,), {"name": name, "hash_algo": hashlib.sha1, **changes})
    for name, base, changes in [
        ("diffie-hellman-group14-sha1", KexGroup14SHA256, {}),
        ("diffie-hellman-group-exchange-sha1", KexGexSHA256, {}),
        ("diffie-hellman-group1-sha1", KexGroup14SHA256, {"P": _OAKLEY_GROUP_2}),
    ]
}
