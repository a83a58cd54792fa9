"""Starts a bundle: unpacks its code once for all of a user's bundles, then runs the server.

A build copies this file into the .pyz. It runs before any library is at hand, and at every
start, so it imports what only unpacking needs when it unpacks.
"""

import contextlib
import importlib
import io
import json
import os
import site
import sys
import zipimport
from pathlib import Path
from typing import Any

SYSTEMS = {"win32": "windows", "darwin": "macos"}
PROCESSORS = {"amd64": "x64", "x86_64": "x64", "aarch64": "arm64"}


def main() -> None:
    archive = Path(__file__).parent.absolute()
    about = json.loads(zipimport.zipimporter(os.path.dirname(__file__)).get_data("bundle.json"))
    name, layers = about["name"], [about["server"], *_libraries(about)]
    try:
        runtime = runtime_folder()
        is_new = not (runtime / about["server"]).exists()
        for layer in layers:
            while not _hold(runtime / layer):
                _unpack(name, archive, runtime / layer)
    except OSError as error:
        sys.exit(
            f"{name}: cannot unpack itself: {error}. Free some space, or set "
            f"{_cache()[0]} to a folder of your own."
        )
    _import_from([str(runtime / layer / "site-packages") for layer in layers])
    try:
        _run(about, archive, runtime, is_new)
    except ImportError as error:
        sys.exit(
            f"{name}: cannot load its code: {error}. A disk cleaner may have removed a part. "
            f"Delete {runtime.parent}, and the next start unpacks it again."
        )


def _run(about: dict[str, Any], archive: Path, runtime: Path, is_new: bool) -> None:
    from ssh_mcp_server import cli
    from ssh_mcp_server.bundle import Bundle

    if is_new:
        from ssh_mcp_server.clients import unpacked

        unpacked.clear(runtime, unused_for=unpacked.MONTH)
    name, settings, fleet = about["name"], about["settings"], about["fleet"]
    bundle = Bundle(archive, name, settings, fleet, this_platform(), runtime)
    sys.exit(cli.main(bundle, sys.argv[1:]))


def this_platform() -> str:
    """The interpreter's platform, which under emulation is not the machine's."""
    if sys.platform == "win32":
        import sysconfig

        processor = sysconfig.get_platform().removeprefix("win-")
    else:
        processor = os.uname().machine if sys.maxsize > 2**32 else "32bit"
    system = SYSTEMS.get(sys.platform, sys.platform)
    if "musl" in getattr(sys.implementation, "_multiarch", ""):
        system += "-musl"
    return f"{system}-{PROCESSORS.get(processor, processor)}"


def runtime_folder() -> Path:
    """Where layers are unpacked. It must be private: whoever can write there can read the keys."""
    variable, default = _cache()
    cache = os.environ.get(variable, "")
    if not os.path.isabs(cache):
        cache = os.path.expanduser(default)
    if not os.path.isabs(cache):
        raise OSError("this account has no home folder")
    # Version 0.1.0 unpacks into the root and holds no locks, so nothing is shared with it.
    return private_folder(Path(cache, "ssh-mcp-runtime")) / "layers"


def private_folder(path: Path) -> Path:
    """Makes it if need be. Raises if another user could have put it, or anything in it, there."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if sys.platform == "win32":
        return path
    # Another user's link could lead to a folder of ours that holds something else.
    is_own_name = path.lstat().st_uid in (0, os.geteuid())
    real = path.resolve()
    status = real.stat()
    if not is_own_name or status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise PermissionError(f"another user can write to {path}, so delete it")
    return real


def _cache() -> tuple[str, str]:
    """The variable that names the user's cache folder, and the folder if it is unset."""
    return {
        "win32": ("LOCALAPPDATA", "~/AppData/Local"),
        "darwin": ("XDG_CACHE_HOME", "~/Library/Caches"),
    }.get(sys.platform, ("XDG_CACHE_HOME", "~/.cache"))


def _libraries(about: dict[str, Any]) -> list[str]:
    here, carried = this_platform(), about["libraries"]
    if here not in carried:
        fix = f"Build it again with --platform {here}."
        if here not in about["buildable"]:
            fix = f"Use a Python for one of {', '.join(about['buildable'])}."
        sys.exit(f"{about['name']}: built for {', '.join(carried)}, but this is {here}. {fix}")
    layers: list[str] = carried[here]["{}.{}".format(*sys.version_info)]
    return layers


def _hold(layer: Path) -> bool:
    """Keeps `clients.unpacked` from clearing a layer until we exit. False if it is not there.

    A layer's name holds the hash of its content, so one that is there is the right one.
    """
    marker = layer / "in-use"
    try:
        held = os.open(marker, os.O_RDONLY | os.O_CREAT, 0o600)  # on Windows, this is the lock
        with contextlib.suppress(OSError):  # a file system may be read-only, or have no locks
            if sys.platform != "win32":
                import fcntl

                fcntl.flock(held, fcntl.LOCK_SH)
            os.utime(marker)
        return os.path.samestat(os.fstat(held), marker.stat())
    except FileNotFoundError:
        return False


def _unpack(name: str, archive: Path, layer: Path) -> None:
    import zipfile

    member = f"layers/{layer.name}.zip"
    try:
        with zipfile.ZipFile(archive) as opened:
            if member in opened.namelist():
                packed = opened.read(member)
            elif zipfile.is_zipfile(shared := archive.resolve().parent.parent / member):
                packed = shared.read_bytes()  # installed copies keep their layers together
            else:
                fix = f"Run: ssh-mcp-build --upgrade {name}"
                sys.exit(f"{name}: {shared} is missing or damaged. {fix}")
        # shiv takes a lock, unpacks beside the target and renames. Python compiles on first use.
        shiv = importlib.import_module("_bootstrap")
        shiv.extract_site_packages(zipfile.ZipFile(io.BytesIO(packed)), layer)
    except zipfile.BadZipFile:
        sys.exit(f"{name}: {archive} is damaged. Copy or build it again.")


def _import_from(folders: list[str]) -> None:
    """Puts our libraries first and hides installed ones, whose plug-ins would load into ours."""
    hidden = (os.path.dirname(__file__), "site-packages", "dist-packages")
    others = [entry for entry in sys.path if not entry.endswith(hidden)]
    sys.path[:] = others
    for folder in folders:
        site.addsitedir(folder, set())  # pywin32 needs its .pth file read
    sys.path[:] = sys.path[len(others) :] + others
    sys.dont_write_bytecode = False
