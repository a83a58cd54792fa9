"""SSH's data types (RFC 4251), and the text forms of public keys."""

import base64
import hashlib

from paramiko import Message

CERT = "-cert-v01@openssh.com"
# Fields of a public key after its type. A certificate has them after its type and a nonce.
KEY_FIELDS = {"ssh-ed25519": 1, "ssh-rsa": 2, "ecdsa": 2, "sk-ssh-ed25519": 2, "sk-ecdsa": 3}


def pack(*fields: bool | int | str | bytes) -> bytes:
    parts = []
    for field in fields:
        if isinstance(field, int):
            parts.append(field.to_bytes(1 if isinstance(field, bool) else 4))
        else:
            data = field.encode() if isinstance(field, str) else field
            parts += [len(data).to_bytes(4), data]
    return b"".join(parts)


def packet(kind: int, *fields: bool | int | str | bytes) -> bytes:
    return kind.to_bytes() + pack(*fields)


def printable(data: bytes) -> str:
    """A peer's words, made short and harmless enough for a message."""
    words = " ".join(data[:2000].decode(errors="replace").split())
    return "".join(filter(str.isprintable, words))[:300]


def key_type(blob: bytes) -> str:
    return printable(blob[4 : 4 + int.from_bytes(blob[:4])])


def plain_key(blob: bytes) -> bytes:
    """The key inside a certificate, or the key itself."""
    name = key_type(blob)
    if not name.endswith(CERT):
        return blob
    fields = Message(blob)
    fields.get_binary(), fields.get_binary()
    count = next((n for start, n in KEY_FIELDS.items() if name.startswith(start)), 0)
    plain = name.replace(CERT, "@openssh.com" if name.startswith("sk-") else "")
    return pack(plain, *(fields.get_binary() for _ in range(count)))


def fingerprint(blob: bytes) -> str:
    digest = hashlib.sha256(plain_key(blob)).digest()
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


def key_line(blob: bytes) -> str:
    return f"{key_type(blob)} {base64.b64encode(blob).decode()}"


def parse_key_line(line: str) -> bytes | None:
    """The key of `type base64 [comment]`, or None for anything else."""
    try:
        name, encoded = line.split()[:2]
        blob = base64.b64decode(encoded, validate=True)
    except ValueError:
        return None
    return blob if key_type(blob) == name else None
