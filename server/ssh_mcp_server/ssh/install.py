"""Trades a password for a key of our own, and takes that key back."""

import asyncio
import contextlib
import os
import shlex
import uuid
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ..errors import Problem
from ..records import state
from . import keys
from .host import Host
from .identities import installed_key_file
from .public_keys import key_line
from .session import Session
from .text import printable

DEADLINE = 40  # seconds; a small, busy host may need many to start a login's first shell
DONE = "ssh-mcp-done"
# These are read by `sh` from stdin, so the login shell parses none of them.
FIND_THE_FILE = """
umask 077; cd || exit; file=.ssh/authorized_keys
if [ -f /etc/openwrt_release ] && [ "$(id -u)" = 0 ]; then file=/etc/dropbear/authorized_keys; fi
"""
APPEND = """
mkdir -p "${file%/*}" || exit
if ! grep -v '^[[:space:]]*#' "$file" 2>/dev/null | grep -qF "$key"; then
  if [ -n "$(tail -c 1 "$file" 2>/dev/null)" ]; then echo >> "$file" || exit; fi
  echo "$key ssh-mcp-$name" >> "$file" || exit
fi
restorecon -F .ssh "$file" >/dev/null 2>&1
"""
# The file is written in place, to keep its links and labels. If that fails, the rest is in $kept.
REMOVE = """
kept=$file.ssh-mcp.$$
if [ -e "$file" ]; then
  LC_ALL=C sed "\\|$key|d" "$file" > "$kept" || { rm -f "$kept"; exit; }
  cat "$kept" > "$file" || { echo "The other keys are in $kept"; exit; }
  rm "$kept"
fi
"""


async def install_key(host: Host, session: Session) -> str:
    """Safe to repeat. Returns what to tell the user once a login with the key alone has worked."""
    path = installed_key_file(session.target)
    try:
        _create(path)
    except OSError as error:
        raise Problem(
            f"Cannot save a key as {path}: {error.strerror}.", "Make it writable."
        ) from None
    await _edit_authorized_keys(host, session, APPEND, "Add this line, and it will be used")
    if problem := await host.try_new_login(keys_only=True):
        raise Problem(
            f"The key is in ~/.ssh/authorized_keys but does not log in. {problem.cause}",
            "On the host, run `chmod go-w ~ ~/.ssh ~/.ssh/authorized_keys`, and check"
            " PubkeyAuthentication and AuthorizedKeysFile in sshd_config.",
        )
    return f"Installed the key {path} for {session.target.label}. The password is no longer needed."


async def remove_key(host: Host, session: Session) -> str:
    """Our copy goes only once the host no longer lists it. Returns what to tell the user."""
    path = installed_key_file(session.target)
    await _edit_authorized_keys(host, session, REMOVE, "Remove this line")
    path.unlink()
    return (
        f"Removed the key from the authorized keys of {session.target.label}, and deleted {path}."
    )


async def _edit_authorized_keys(host: Host, session: Session, script: str, by_hand: str) -> None:
    settings, path = host.settings, installed_key_file(session.target)
    key = keys.load(keys.read_file(path, settings), str(path), settings, None)
    line = key_line(keys.identity(key, str(path)).blob)
    if "Windows" in session.server_version or settings.shell in ("raw", "cli", "powershell"):
        raise Problem(
            "The account's authorized keys can be changed only through a POSIX shell.",
            r"A Windows administrator's are in C:\ProgramData\ssh\administrators_authorized_keys."
            f" {by_hand}: {line}",
        )
    given = shlex.join(["set", "--", line, settings.name]) + "; key=$1 name=$2"
    said = await _run_script(session, f"{given}{FIND_THE_FILE}{script}echo {DONE}; exit\n")
    if DONE not in said.decode(errors="replace").split():
        why = printable(said[-300:]) or "it gave no answer"
        raise Problem(f"Cannot change ~/.ssh/authorized_keys: {why}.", f"{by_hand}: {line}")


def _create(path: Path) -> None:
    if path.exists():
        return
    text = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.OpenSSH,
        serialization.NoEncryption(),
    )
    draft = path.with_name(f".{uuid.uuid4().hex}")
    state.write_atomically(draft, text)
    try:
        with contextlib.suppress(FileExistsError):  # never replace one that another bundle made
            os.link(draft, path)
    finally:
        draft.unlink()


async def _run_script(session: Session, script: str) -> bytes:
    said, ended = b"", asyncio.Event()

    def keep(stream: int, data: bytes) -> None:
        nonlocal said
        said = (said + data)[-4096:]

    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(DEADLINE):
            with contextlib.closing(await session.open("sh", keep, ended.set)) as channel:
                channel.send_nowait(script.encode())
                channel.send_eof()
                await ended.wait()
    return said
