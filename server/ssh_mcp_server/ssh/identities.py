"""Which keys to offer a host, and in what order."""

import contextlib
import hashlib
import os
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path

from ..errors import BadInput, Problem
from ..records import state
from ..settings import variable
from . import agent, keys
from .config import Target
from .keys import Identity
from .login import Login
from .public_keys import CERT, key_type, plain_key, rsa_bits


def installed_key_file(target: Target) -> Path:
    """Where `setup` and `install_key` keep the key that they made for this account."""
    digest = hashlib.sha256(target.label.encode()).hexdigest()[:8]
    readable = re.sub(r"[^A-Za-z0-9.@-]", "_", target.label)[:80]
    return state.folder() / "keys" / f"{readable}-{digest}"


class Keyring:
    """A key that the user named must be usable, and is offered in place of the usual ones."""

    def __init__(self, login: Login) -> None:
        """Blocks."""
        settings, secrets, stop, is_jump = login.settings, login.secrets, login.stop, login.is_jump
        self.locked: list[tuple[str, str]] = []  # each one's text and label
        self.unusable: list[Problem] = []  # told only if the login fails
        self.needs_ssh: str | None = None  # why ssh may get in if these keys do not
        self._settings, self._target = settings, stop.target
        self._inline = secrets.from_variable("private_key")
        self._passphrase = secrets.from_variable("passphrase")
        self._found: list[Identity] = []
        self._in_agent = agent.identities(stop.target)
        names = stop.target.options.get("certificatefile", [])
        self._certificates = [stop.target.path(name) for name in names]
        if not is_jump:
            self._add_inline()
        if stop.key:
            self._add_file(state.local_path(stop.key))
        self.named = bool(stop.key or (self._inline and not is_jump))
        self._add_if_usable([installed_key_file(stop.target)])
        if not self.named:
            self._add_the_usual(is_jump)
        self.identities = self._offers(self._found)

    @property
    def agent_would_pester(self) -> bool:
        """paramiko has each key sign at once, and such keys want a touch or a click for that."""
        held = [identity for identity in self.identities if identity.in_agent]
        on_a_token = any(key_type(identity.blob).startswith("sk-") for identity in held)
        return len(held) > 1 and (on_a_token or bool(self._target.option("identityagent")))

    async def unlock_next(
        self, passphrases: Callable[[str], Awaitable[str | None]]
    ) -> list[Identity]:
        text, label = self.locked.pop(0)
        try:
            key = await keys.unlock(text, label, self._settings, passphrases)
        except BadInput as problem:
            self.unusable.append(problem)
            return []
        return self._offers([keys.identity(key, label)])

    def _add_the_usual(self, is_jump: bool) -> None:
        target = self._target
        if target.keys:
            self._add_if_usable([p if p.exists() else Path(f"{p}.pub") for p in target.key_files])
        if not target.says("identitiesonly", True):
            self._found += self._in_agent
        if not target.keys:
            self._add_if_usable(target.key_files)
        if is_jump:  # one key often opens both
            if self._settings.key:
                self._add_if_usable([state.local_path(self._settings.key)])
            with contextlib.suppress(BadInput):
                self._add_inline()

    def _add_if_usable(self, paths: list[Path]) -> None:
        for path in filter(os.path.exists, paths):
            try:
                self._add_file(path)
            except BadInput as problem:
                self.unusable.append(problem)

    def _add_inline(self) -> None:
        if text := self._inline:
            self._add(text, f"in {variable(self._settings.name, 'private_key')}")

    def _add_file(self, path: Path) -> None:
        self._certificates.append(Path(f"{path}-cert.pub"))
        self._add(keys.read_file(path, self._settings), str(path), keys.public_half(path))

    def _add(self, text: str, label: str, public: bytes | None = None) -> None:
        settings = self._settings
        try:
            key = keys.load(text, label, settings, self._passphrase)
            self._found.append(keys.identity(key, label))
        except BadInput as problem:
            wanted = plain_key(public or b"")
            if held := [one for one in self._in_agent if plain_key(one.blob) == wanted]:
                self._found += held
            elif isinstance(problem, keys.Locked) and not self._passphrase:
                self.locked.append((text, label))
            elif isinstance(problem, keys.Unsupported):
                self.unusable.append(problem)
                self.needs_ssh = f"paramiko cannot use the key {label}"
            else:
                raise

    def _offers(self, found: list[Identity]) -> list[Identity]:
        certified = [blob for path in self._certificates if (blob := _certificate(path))]
        return list(filter(self._is_allowed, _with_certificates(found, certified, self._in_agent)))

    def _is_allowed(self, identity: Identity) -> bool:
        target, name, bits = self._target, key_type(identity.blob), rsa_bits(identity.blob)
        names, option = [name], "pubkeyacceptedalgorithms"
        if bits:
            names = [name.replace("ssh-rsa", f"rsa-sha2-{size}") for size in (256, 512)]
            if target.allows(option, name, by_default=False):
                self.needs_ssh = "paramiko cannot sign with SHA-1"
        if bits and bits < target.least_rsa_bits:
            rule = "RequiredRSASize"
        elif not any(target.allows(option, name) for name in names):
            rule = "PubkeyAcceptedAlgorithms"
        else:
            return True
        cause = f"The ssh config's {rule} rules out the key {identity.label}."
        self.unusable.append(Problem(cause, "Use another key."))
        return False


def _certificate(path: Path) -> bytes | None:
    blob = keys.public_half(path)
    return blob if blob and key_type(blob).endswith(CERT) else None


def _with_certificates(
    plain: list[Identity], certificates: list[bytes], in_agent: list[Identity]
) -> list[Identity]:
    offers: dict[bytes, Identity] = {}
    certificates = certificates + [i.blob for i in in_agent if key_type(i.blob).endswith(CERT)]
    for identity in plain:
        for blob in certificates:
            if plain_key(blob) == identity.blob:
                label = f"{identity.label} with its certificate"
                offers.setdefault(blob, replace(identity, blob=blob, label=label))
        offers.setdefault(identity.blob, identity)
    return list(offers.values())
