"""Puts a bundle into one client's configuration, and takes it out. Callers hold `locked()`."""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..errors import BadInput, Problem
from ..records import state
from ..settings import layers
from ..settings.names import server_name
from . import CLIENTS, contents, copies, entries, loosening, unpacked
from .config_file import ConfigFile
from .contents import Contents
from .loosening import Setup


@contextlib.contextmanager
def locked(runtime: Path | None) -> Iterator[None]:
    """Keeps bundles that are installed at once from undoing each other, and tidies up after."""
    try:
        with open(_own_data_folder() / "install.lock", "a") as lock:
            _wait_for(lock.fileno())
            try:
                yield
            finally:
                needed = copies.clear_unused()
        if runtime:
            unpacked.clear(runtime, keep=needed)
    except OSError as error:
        raise Problem(f"{error}.", "Check the path and its permissions, and try again.") from None


def _own_data_folder() -> Path:
    """Clients run the copies that it holds, and we delete from it."""
    folder = state.folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if sys.platform != "win32":
        status, is_own_name = folder.stat(), folder.lstat().st_uid in (0, os.geteuid())
        if not is_own_name or status.st_uid != os.geteuid() or status.st_mode & 0o002:
            raise PermissionError(f"Another user can write to {folder}")
    return folder


def _wait_for(lock: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(lock, msvcrt.LK_LOCK, 1)
    else:
        import fcntl

        fcntl.flock(lock, fcntl.LOCK_EX)


def key_of(config: ConfigFile, name: str) -> str | None:
    """The key of the bundle's entry, if it has one."""
    for key in (server_name(name), name):
        if key in config.servers:
            entry = config.servers[key]
            if not isinstance(entry, dict) or f"{name}.pyz" not in str(entry):
                raise BadInput(
                    f"{config.path} has another server named {key}.",
                    "Remove that entry yourself, or build the bundle under another name.",
                )
            return key
    return None


def host_of(entry: entries.Entry) -> str:
    """Empty if that cannot be told."""
    pyz = entries.bundle_of(entry)
    if built := contents.read(pyz) if pyz else None:
        with contextlib.suppress(Problem):
            setup = Setup(built, entries.flags_of(entry), entries.variables_of(entry))
            return built.reaches(setup.resolve())
    return ""


def refuse_looser(config: ConfigFile, key: str | None, built: Contents, flags: layers.Raw) -> None:
    """An entry that the user has renamed or duplicated keeps its flags, but gets the new copy."""
    copy = copies.path_for(config.client_name, config.path, built.name)
    for name, entry in config.servers.items():
        if (pyz := entries.bundle_of(entry)) != copy and name != key:
            continue
        before = contents.read(pyz) if pyz else None
        # If the old bundle is gone, the entry's own limits can still be compared.
        old = Setup(before or built, entries.flags_of(entry), entries.variables_of(entry))
        new = Setup(built, flags if name == key else old.flags, old.variables)
        lost = loosening.losses(old, new)
        if pyz and copies.client_of(pyz) and not before:
            lost.append("perhaps: the old bundle cannot be read, so its limits are not known")
        if lost:
            raise loosening.refusal(f"The entry {name} in {config.path}", built.name, lost)


def notes_on_other_copies(bundles: Sequence[Contents]) -> Iterator[str]:
    """Each client has a copy of its own, which a tighter build does not reach by itself."""
    by_name = {built.name: built for built in bundles}
    places: dict[str, list[str]] = {}
    for copy in (copy for copy in copies.find() if copy.stem in by_name):
        new, old = by_name[copy.stem], contents.read(copy)
        if old and (old.settings, old.fleet) != (new.settings, new.fleet):
            client, config = str(copies.client_of(copy)), copies.noted_config(copy)
            is_usual = config in (None, CLIENTS[client].file().absolute())
            places.setdefault(new.name, []).append(client if is_usual else f"{client} ({config})")
    for name, clients in places.items():
        yield (
            f"Note: {name} is still installed with other settings in {', '.join(clients)}. "
            f"`ssh-mcp-build --list {name}` shows them, and --upgrade changes them everywhere."
        )


def notes_on_leftovers(name: str) -> Iterator[str]:
    """For a bundle that has been removed."""
    yield (
        f"Any jobs of {name} go on running on its host. The verbs `jobs` and `stop` of a bundle "
        "with that name end them. What it kept there, such as copies of tracked files, is in "
        "~/.ssh-mcp."
    )
    if any(state.folder().glob("keys/*")):
        yield (
            f"If {name} installed a key, the host still trusts it. To revoke it, delete the line "
            f"that ends in ssh-mcp-{name} from ~/.ssh/authorized_keys there, or run "
            "`setup --remove-key` with any bundle for that account. They all use the same key."
        )


def put(
    config: ConfigFile, key: str | None, source: Path, platform: str, launch: dict[str, Any]
) -> entries.Entry:
    """Copies `source` and points the entry `key`, or a new one, at the copy. Returns the entry."""
    if not (built := contents.read(source)):
        raise Problem(f"{source} is damaged.", "Copy or build it again.")
    old = config.servers[key] if key else {}
    copy = copies.path_for(config.client_name, config.path, built.name)
    before = copy.read_bytes() if copy.exists() else None
    settings = Setup(built, entries.flags_of(launch), entries.variables_of(old)).resolve()
    changes = launch | entries.variable_fields(config.client, built, old)
    changes |= entries.waiting_fields(config.client, settings, launch["args"], old)
    new_key = server_name(built.name) if key in (None, built.name) else key
    try:
        copies.write(copy, source, platform)
        copies.note_config(copy, config.path)
        config.update(new_key, changes if new_key == key else old | changes)
    except BaseException:
        if before is None:
            copy.unlink(missing_ok=True)
        else:
            state.write_atomically(copy, before)
        raise
    if key and key != new_key:
        config.remove(key)
    _delete_unused_copies(config, built.name)
    return {**old, **changes}


def remove(config: ConfigFile, name: str) -> bool:
    """Also removes entries that the user has renamed or duplicated. False if there was none."""
    found = [
        key
        for key, entry in config.servers.items()
        if (pyz := entries.bundle_of(entry))
        and pyz.stem == name
        and (key in (name, server_name(name)) or copies.client_of(pyz))
    ]
    for key in found:
        config.remove(key)
    _delete_unused_copies(config, name)
    return bool(found)


def _delete_unused_copies(config: ConfigFile, name: str) -> None:
    """Only copies that were made for this file: an entry may have been pasted from another."""
    folder = copies.folder_name(config.client_name, config.path)
    used = [pyz.resolve() for pyz in map(entries.bundle_of, config.servers.values()) if pyz]
    for copy in copies.find():
        if (copy.parent.name, copy.stem) == (folder, name) and copy.resolve() not in used:
            copy.unlink()
