"""Where bundles keep things on the user's machine, and how those files are written."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import platformdirs

from ..errors import BadInput, Problem

FORMAT = 1


def folder() -> Path:
    if sys.platform != "win32":
        return platformdirs.user_data_path("ssh-mcp", appauthor=False)
    # Store Python and Claude Desktop would each see a private copy of a folder in AppData.
    home = Path.home() / ".ssh-mcp"
    if not home.exists() and (former := former_folders()):
        _carry_over(former, home)
    return home


def former_folders() -> list[Path]:
    """Where 0.1.0 kept its data on Windows. Its installed bundles still run from there."""
    if sys.platform != "win32":
        return []
    local = platformdirs.user_data_path()
    apps = ("PythonSoftwareFoundation.Python.*", "Claude_*")
    redirected = [path for app in apps for path in local.glob(f"Packages/{app}/LocalCache/Local")]
    return [path / "ssh-mcp" for path in (local, *redirected) if (path / "ssh-mcp").is_dir()]


def _carry_over(former: list[Path], home: Path) -> None:
    """Copies all or nothing. Lists of host keys are joined; of other twins the newest is kept."""
    import shutil
    import tempfile

    try:
        with tempfile.TemporaryDirectory(dir=home.parent, prefix=home.name) as temporary:
            staged = Path(temporary, "data")
            staged.mkdir()
            files = [
                (file, staged / file.relative_to(old))
                for old in former
                for pattern in ("known_hosts", "answers/*", "fleets/*", "keys/*")
                for file in old.glob(pattern)
            ]
            for file, copy in sorted(files, key=lambda pair: pair[0].stat().st_mtime):
                copy.parent.mkdir(exist_ok=True)
                if copy.name == "known_hosts":
                    with copy.open("ab") as joined:
                        joined.write(file.read_bytes().rstrip() + b"\n")
                else:
                    shutil.copyfile(file, copy)
            staged.rename(home)
    except OSError as error:
        if not home.exists():  # else another bundle was quicker
            cause = f"Cannot copy your saved keys and answers to {home}: {error}."
            raise Problem(cause, "Correct that and try again.") from None


def answers_file(name: str) -> Path:
    return folder() / "answers" / f"{name}.json"


def answers(name: str) -> dict[str, Any]:
    """The settings that `setup` saved."""
    return dict(read_json(answers_file(name)).get("settings", {}))


def fleet_file(name: str) -> Path:
    return folder() / "fleets" / f"{name}.json"


def keychain_list(name: str) -> Path:
    return folder() / "keychain" / f"{name}.json"


def local_path(text: str) -> Path:
    """A setting's path on this machine. Clients pass `${HOME}` on without expanding it."""
    home = os.path.expanduser("~")
    return Path(os.path.expanduser(os.path.expandvars(text.replace("${HOME}", home))))


def write_atomically(path: Path, content: bytes, mode: int = 0o600) -> None:
    import tempfile  # slow to load, and an idle server writes nothing

    path = path.resolve()  # a symlink stays a symlink
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    handle, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(handle, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(handle)
        os.chmod(temporary, mode)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise


def read_json(path: Path) -> dict[str, Any]:
    """One of our own records; empty if there is none yet."""
    try:
        record = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise BadInput(f"Cannot read {path}: {error}.", "Repair or delete it.") from None
    known = isinstance(record, dict) and record.get("format") == FORMAT
    if not known or not isinstance(record.get("settings", {}), dict):
        raise BadInput(
            f"{path} is not in a format that this version knows.",
            "Rebuild the bundle with the latest ssh-mcp-build, or delete the file.",
        )
    return dict(record)


def write_json(path: Path, record: dict[str, Any]) -> None:
    write_atomically(path, json.dumps({"format": FORMAT, **record}, indent=2).encode())
