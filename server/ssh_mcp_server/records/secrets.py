"""The only reader of secret variables and the keychain. pyproject.toml lists who may import it."""

import os
from collections.abc import Mapping

from ..settings import SECRETS, Settings, layers, variable
from . import keychain

_learned: set[str] = set()  # from the keychain or the person, so that every mask covers them
SHORTEST_MASKED = 4  # characters of an answer; to mask a menu's `1` would garble every record


class Secrets:
    """One host's. A `key` is one of `settings.SECRETS`. A variable wins over the keychain."""

    def __init__(self, settings: Settings, environ: Mapping[str, str] = os.environ) -> None:
        """Raises BadInput if a variable cannot be used."""
        self._settings = settings
        # The model names an added host, and could name it after one whose password is set.
        keys = () if settings.added_by_model else SECRETS
        given = {key: environ.get(variable(settings.name, key)) for key in keys}
        self._variables = layers.read(given, settings.named)

    def has(self, key: str) -> bool:
        """Whether `read` has something to give. It never makes the keychain ask to be unlocked."""
        return key in self._variables or key in self.in_keychain

    def from_variable(self, key: str) -> str | None:
        return self._variables.get(key)

    def read(self, key: str) -> str | None:
        """Blocks while the keychain asks to be unlocked. Raises Problem if it refuses."""
        if key in self._variables:
            return self.from_variable(key)
        if secret := keychain.read(self._settings, key):
            _learned.add(secret)
        return secret

    def remember(self, answer: str) -> None:
        """What the person has told a prompt. It is only ever masked."""
        if len(answer) >= SHORTEST_MASKED:
            _learned.add(answer)

    def mask(self, text: str) -> str:
        for secret in sorted({*self._variables.values(), *_learned}, key=len, reverse=True):
            text = text.replace(secret, "***")
        return text

    @property
    def in_keychain(self) -> list[str]:
        return keychain.stored(self._settings)

    @property
    def can_store(self) -> bool:
        return keychain.available()

    def store(self, key: str, secret: str) -> None:
        keychain.store(self._settings, key, secret)

    def forget(self, key: str) -> None:
        keychain.forget(self._settings, key)


def is_variable(name: str) -> bool:
    """Whether a variable of that name holds a secret, of any bundle or host."""
    return name.startswith("MCP_") and name.lower().endswith(tuple(f"_{key}" for key in SECRETS))


def variables_in_use() -> list[str]:
    return [n for n, value in os.environ.items() if is_variable(n) and not layers.is_unset(value)]
