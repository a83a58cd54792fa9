"""Secrets that `setup` keeps in the system's keychain, each for one bundle, user and host.

A file of ours lists which secrets there are, never their values. So a bundle that stored
nothing does not load `keyring`, and cannot cause a prompt to unlock the keychain.
"""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import Problem
from ..settings import Settings
from . import state

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend


def stored(settings: Settings) -> list[str]:
    """The names of the settings that the keychain holds for this user and host."""
    return list(_accounts(settings.name).get(_account(settings), []))


def read(settings: Settings, key: str) -> str | None:
    """Blocks while the keychain asks to be unlocked."""
    if key not in stored(settings):
        return None
    with _keychain(settings, key) as keychain:
        return keychain.get_password(_service(settings, key), _account(settings))


def store(settings: Settings, key: str, secret: str) -> None:
    with _keychain(settings, key) as keychain:
        keychain.set_password(_service(settings, key), _account(settings), secret)
    _list(settings, {*stored(settings), key})


def forget(settings: Settings, key: str) -> None:
    if key not in stored(settings):
        return
    with _keychain(settings, key) as keychain:
        if keychain.get_password(_service(settings, key), _account(settings)) is not None:
            keychain.delete_password(_service(settings, key), _account(settings))
    _list(settings, set(stored(settings)) - {key})


def available() -> bool:
    return bool(_backend().viable)


def _account(settings: Settings) -> str:
    """Includes the route, because one private address can name many machines."""
    address = f"{settings.user or ''}@{settings.host}:{settings.port or ''}".strip("@:")
    route = [address, *(hop.host for hop in settings.jump), settings.proxy_command]
    return " via ".join(filter(None, route))


def _service(settings: Settings, key: str) -> str:
    # Windows keeps one credential for each service name.
    return f"ssh-mcp {settings.name} {key} for {_account(settings)}"


def _accounts(name: str) -> dict[str, list[str]]:
    return dict(state.read_json(state.keychain_list(name)).get("accounts", {}))


def _list(settings: Settings, keys: set[str]) -> None:
    accounts = _accounts(settings.name) | {_account(settings): sorted(keys)}
    state.write_json(state.keychain_list(settings.name), {"accounts": accounts})


def _backend() -> "type[KeyringBackend]":
    """Named here, since keyring's own choice can be configured to be a plain file."""
    if sys.platform == "win32":
        from keyring.backends.Windows import WinVaultKeyring as Keyring
    elif sys.platform == "darwin":
        from keyring.backends.macOS import Keyring
    else:
        from keyring.backends.SecretService import Keyring

        # Most clients start a server without the variable that names the desktop's bus.
        bus = Path(os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}", "bus")
        if bus.exists():
            os.environ.setdefault("DBUS_SESSION_BUS_ADDRESS", f"unix:path={bus}")
    return Keyring


@contextlib.contextmanager
def _keychain(settings: Settings, key: str) -> Iterator["KeyringBackend"]:
    instead = f"set {settings.named(key)}"
    if not available():
        raise Problem("No system keychain can be reached.", f"Start one, or {instead}.")
    try:
        yield _backend()()
    except Exception as error:  # each system's library has errors of its own
        cause = f"The system keychain refused: {str(error).rstrip('.!')}."
        raise Problem(cause, f"Unlock it, or {instead}.") from None
