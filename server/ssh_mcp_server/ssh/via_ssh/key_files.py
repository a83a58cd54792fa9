"""Gives ssh the keys that our settings name, also those that it cannot read as they are."""

import contextlib
import os
import re
import secrets
import sys
from pathlib import Path

from cryptography.hazmat.primitives import serialization

from ...errors import BadInput
from ...records import state
from ...settings import variable
from ...threads import in_thread
from .. import keys, process
from ..config import child_environment, system_folder
from ..identities import installed_key_file
from ..login import Login


class KeyFiles:
    def __init__(self, login: Login, folder: Path) -> None:
        self.paths: list[Path] = []
        self.only_these = False
        self.copies: dict[str, str] = {}  # a copy's path, and the key that it stands for
        self.passphrase = secrets.token_hex(16)  # of the copies, so that no key lies in the clear
        self._login, self._folder = login, folder

    async def gather(self) -> None:
        """In the order that paramiko would offer them."""
        login, settings = self._login, self._login.settings
        named, inline = login.stop.key, login.secrets.from_variable("private_key")
        self.only_these = bool(named or (inline and not login.is_jump))
        # One key often opens both a jump host and the host behind it.
        with contextlib.suppress(*(() if self.only_these else (BadInput,))):
            if inline and not (login.is_jump and named):
                label = f"in {variable(settings.name, 'private_key')}"
                await self._add_copy(inline, label)
            if file := named or settings.key:
                await self._add(state.local_path(file))
        if (installed := installed_key_file(login.target)).exists():
            await in_thread(_keep_to_its_owner, installed)
            self.paths.append(installed)
        for path in () if self.only_these else login.target.key_files:
            if path.suffix.lower() == ".ppk" and path.exists():  # ssh would pass over it
                with contextlib.suppress(BadInput):
                    await self._add(path)
        if self.paths and not self.only_these:  # naming any key turns off the usual ones
            self.paths += [path for path in login.target.key_files if path.exists()]

    async def _add(self, path: Path) -> None:
        text = keys.read_file(path, self._login.settings)
        is_public = "PRIVATE KEY" not in text and not text.lstrip().startswith("PuTTY")
        is_plain = path.read_bytes().startswith(b"-----BEGIN") and "\r" not in text
        is_private = sys.platform == "win32" or not os.stat(path).st_mode & 0o077
        if is_public or (is_plain and is_private):
            self.paths.append(path)
        else:
            await self._add_copy(text, str(path))

    async def _add_copy(self, text: str, label: str) -> None:
        key = await keys.unlock(
            text, label, self._login.settings, self._login.credentials.passphrase
        )
        form = serialization.PrivateFormat.OpenSSH
        lock = form.encryption_builder().kdf_rounds(1).build(self.passphrase.encode())
        copy = self._folder / f"key{len(self.copies)}"
        data = await in_thread(key.private_bytes, serialization.Encoding.PEM, form, lock)
        state.write_atomically(copy, data)
        await in_thread(_keep_to_its_owner, copy)
        self.paths.append(copy)
        self.copies[copy.as_posix()] = label


def _keep_to_its_owner(key: Path) -> None:
    """ssh.exe refuses a key with the OWNER RIGHTS entry that Python's private folders pass on."""
    if sys.platform != "win32":
        return

    def run(program: str, *arguments: str) -> bytes:
        argv = [os.path.join(system_folder(), program), *arguments]
        return process.spawn(argv, child_environment()).communicate()[0]

    # If this fails, ssh says what is wrong with the file.
    with contextlib.suppress(OSError):
        if user := re.search(rb"S-1-[-\d]+(?=\"\s*$)", run("whoami.exe", "/user", "/fo", "csv")):
            run("icacls.exe", str(key), "/inheritance:r", "/grant:r", f"*{user[0].decode()}:F")
