"""Starts a bundle: unpacks its code once for all of a user's bundles, then runs the server.

A build copies this file into the .pyz. It runs before any library is at hand.
"""

import importlib
import io
import json
import os
import site
import sys
import sysconfig
import zipfile
from pathlib import Path
from typing import Any

SYSTEMS = {"win32": "windows", "darwin": "macos"}
PROCESSORS = {"amd64": "x64", "x86_64": "x64", "aarch64": "arm64"}


def main() -> None:
    path = os.path.dirname(__file__)
    with zipfile.ZipFile(path) as archive:
        about = json.loads(archive.read("bundle.json"))
        layers = [about["server"], *_libraries(about)]
        try:
            root = _private_folder()
            folders = [_unpack(archive, layer, root) for layer in layers]
        except OSError as error:
            sys.exit(
                f"{about['name']}: cannot unpack itself: {error}. Free some space, or set "
                f"{_cache()[0]} to a folder of your own."
            )
        except zipfile.BadZipFile:
            sys.exit(f"{about['name']}: {path} is damaged. Copy or build it again.")
    _import_from(folders, path)

    from ssh_mcp_server import cli
    from ssh_mcp_server.bundle import Bundle

    bundle = Bundle(Path(path).absolute(), about["name"], about["settings"], about["fleet"])
    sys.exit(cli.main(bundle, sys.argv[1:]))


def this_platform() -> str:
    """The interpreter's platform, which under emulation is not the machine's."""
    if sys.platform == "win32":
        processor = sysconfig.get_platform().removeprefix("win-")
    else:
        processor = os.uname().machine if sys.maxsize > 2**32 else "32bit"
    system = SYSTEMS.get(sys.platform, sys.platform)
    if "musl" in getattr(sys.implementation, "_multiarch", ""):
        system += "-musl"
    return f"{system}-{PROCESSORS.get(processor, processor)}"


def _libraries(about: dict[str, Any]) -> list[str]:
    here, carried = this_platform(), about["libraries"]
    if here not in carried:
        fix = f"Build it again with --platform {here}."
        if here not in about["buildable"]:
            fix = f"Use a Python for one of {', '.join(about['buildable'])}."
        sys.exit(f"{about['name']}: built for {', '.join(carried)}, but this is {here}. {fix}")
    layers: list[str] = carried[here]["{}.{}".format(*sys.version_info)]
    return layers


def _cache() -> tuple[str, str]:
    """The variable that names the user's cache folder, and the folder if it is unset."""
    return {
        "win32": ("LOCALAPPDATA", "~/AppData/Local"),
        "darwin": ("XDG_CACHE_HOME", "~/Library/Caches"),
    }.get(sys.platform, ("XDG_CACHE_HOME", "~/.cache"))


def _private_folder() -> Path:
    """Whoever can write here can read the user's keys."""
    variable, default = _cache()
    cache = os.environ.get(variable, "")
    if not os.path.isabs(cache):
        cache = os.path.expanduser(default)
    if not os.path.isabs(cache):
        raise OSError("this account has no home folder")
    root = Path(cache, "ssh-mcp-runtime")
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if sys.platform != "win32":
        root = root.resolve()
        status = root.stat()
        if status.st_uid != os.geteuid() or status.st_mode & 0o022:
            raise PermissionError(f"another user can write to {root}, so delete it")
    return root


def _unpack(archive: zipfile.ZipFile, layer: str, root: Path) -> str:
    """A layer's name holds the hash of its content, so one that is there is the right one."""
    folder = root / layer
    if not folder.exists():
        if not layer.startswith("server-"):
            archive = zipfile.ZipFile(io.BytesIO(archive.read(f"layers/{layer}.zip")))
        # shiv takes a lock, unpacks beside the target and renames. Python compiles on first use.
        importlib.import_module("_bootstrap").extract_site_packages(archive, folder)
    return str(folder / "site-packages")


def _import_from(folders: list[str], archive: str) -> None:
    """Puts our libraries first and hides installed ones, whose plug-ins would load into ours."""
    hidden = (archive, "site-packages", "dist-packages")
    others = [entry for entry in sys.path if not entry.endswith(hidden)]
    sys.path[:] = others
    for folder in folders:
        site.addsitedir(folder, set())  # pywin32 needs its .pth file read
    sys.path[:] = sys.path[len(others) :] + others
    sys.dont_write_bytecode = False
