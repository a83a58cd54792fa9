"""Fetches the locked libraries of a platform and keeps them as ready-made layers.

A layer is an archive of the wheels that are shared by all platforms, by all Pythons of one
platform, or by none, or that only some of them ask for. A bundle carries each layer once and
unpacks only the four that it needs.
"""

import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from importlib.metadata import Distribution, distributions
from pathlib import Path

import platformdirs
from shiv.bootstrap.filelock import FileLock
from uv import find_uv_bin

from ssh_mcp_server.errors import Problem
from ssh_mcp_server.records.state import write_atomically
from ssh_mcp_templates.start import private_folder

from . import archives
from .platforms import PYTHONS, TRIPLES

Layers = dict[str, list[str]]  # the layers' names for each Python

# These serve the SDK's HTTP and client sides, cffi's compiler and paramiko's `Match exec`.
UNUSED_PACKAGES = (
    *("attrs", "h11", "httpcore2", "invoke", "jsonschema", "jsonschema-specifications"),
    *("pycparser", "pyjwt", "referencing", "rpds-py", "truststore"),
)
# The first pattern that matches a file says whether it is kept. Licences are.
KEEP = {
    "*.dist-info/METADATA": True,
    "*.dist-info/entry_points.txt": True,
    "*.dist-info/[Ll][Ii][Cc][Ee][Nn]*": True,
    "*.dist-info/*": False,
    "bin/*": False,
    "cffi/*": False,  # only its compiled backend is used; the rest would mislead Windows' keyring
    "*.pyi": False,
    "*": True,
}
KEEP_OF_PYWIN32 = {
    "pywin32.pth": True,
    "pywin32_system32/pywintypes*.dll": True,
    "win32/_win32sysloader.pyd": True,
    "win32/win32api.pyd": True,
    "win32/win32job.pyd": True,
    "win32/lib/pywin32_bootstrap.py": True,
    "win32/lib/pywintypes.py": True,
    "win32/lib/win32con.py": True,
    "win32/[Ll]icense.txt": True,
    "*": False,
}

_PACKAGE = Path(__file__).parent
# A wheel carries the project's lock; a checkout has it at its root.
LOCK_FOLDER = _PACKAGE / "lock" if (_PACKAGE / "lock").is_dir() else _PACKAGE.parents[1]


class Libraries:
    def __init__(self, platforms: Sequence[str], progress: Callable[[str], None]) -> None:
        self._cache = private_folder(platformdirs.user_cache_path("ssh-mcp-build", appauthor=False))
        self._progress = progress
        recipe = [LOCK_FOLDER / "uv.lock", Path(__file__), Path(archives.__file__)]
        content = b"".join(path.read_bytes() for path in recipe) + repr((PYTHONS, TRIPLES)).encode()
        self._key = hashlib.sha256(content).hexdigest()[:16]
        with ThreadPoolExecutor() as pool:
            self.layers = dict(zip(platforms, pool.map(self._layers, platforms), strict=True))

    def files(self) -> list[Path]:
        return sorted({file for layers in self.layers.values() for file in self._files(layers)})

    def _files(self, layers: Layers) -> list[Path]:
        return [self._cache / f"{name}.zip" for names in layers.values() for name in names]

    def _layers(self, platform: str) -> Layers:
        index = self._cache / f"{platform}-{self._key}.json"
        with FileLock(self._cache / f"{platform}.lock"):
            layers: Layers = json.loads(index.read_bytes()) if index.exists() else {}
            if not layers or not all(file.exists() for file in self._files(layers)):
                with tempfile.TemporaryDirectory() as scratch:
                    layers = self._fetch(platform, Path(scratch))
                write_atomically(index, json.dumps(layers).encode())
        return layers

    def _fetch(self, platform: str, scratch: Path) -> Layers:
        requirements = scratch / "requirements.txt"
        _uv(
            scratch,
            *("export", "--frozen", "--project", LOCK_FOLDER, "--only-group", "bundle"),
            *(f"--no-emit-package={name}" for name in UNUSED_PACKAGES),
            *("--output-file", requirements),
        )
        conditional = set(re.findall(r"(?m)^([\w-]+)==\S+ ;", requirements.read_text()))
        layers: Layers = {}
        packed: dict[tuple[str, ...], str] = {}
        for python in PYTHONS:
            self._progress(f"Fetching libraries for {platform}, Python {python} (only once)")
            _uv(
                scratch,
                *("pip", "install", "--requirements", requirements, "--target", scratch / python),
                *("--python-platform", TRIPLES[platform], "--python-version", python),
                *("--require-hashes", "--no-deps", "--only-binary", ":all:"),
            )
            groups: dict[str, list[Distribution]] = {}
            for wheel in distributions(path=[str(scratch / python)]):
                groups.setdefault(_kind(wheel, platform, python, conditional), []).append(wheel)
            for kind, wheels in sorted(groups.items()):
                same = tuple(sorted(f"{w.name} {w.version} {w.read_text('WHEEL')}" for w in wheels))
                if same not in packed:
                    packed[same] = self._pack(kind, wheels, scratch / f"layer{len(packed)}")
                layers.setdefault(python, []).append(packed[same])
        return layers

    def _pack(self, kind: str, wheels: list[Distribution], folder: Path) -> str:
        for wheel in wheels:
            rules = KEEP_OF_PYWIN32 if wheel.name == "pywin32" else KEEP
            for file in wheel.files or ():
                if next(keep for pattern, keep in rules.items() if fnmatch(str(file), pattern)):
                    (folder / file).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file.locate(), folder / file)
        archive = folder.with_suffix(".zip")
        name = archives.pack(folder, archive, kind)
        if not (kept := self._cache / f"{name}.zip").exists():
            write_atomically(kept, archive.read_bytes())
        return name


def _kind(wheel: Distribution, platform: str, python: str, conditional: set[str]) -> str:
    tags = wheel.read_text("WHEEL") or ""
    if "-none-any" in tags:
        is_conditional = re.sub(r"[_.]", "-", wheel.name.lower()) in conditional
        return "conditional" if is_conditional else "common"
    return platform if "-abi3-" in tags else f"{platform}-{python}"


def _uv(scratch: Path, *arguments: str | Path) -> None:
    """Runs in a scratch folder, where no other project's uv settings apply."""
    argv = [find_uv_bin(), *arguments, "--quiet", "--python", sys.executable]
    done = subprocess.run(
        argv, cwd=scratch, capture_output=True, encoding="utf-8", errors="replace"
    )
    if done.returncode:
        raise Problem(
            f"Cannot fetch the bundle's libraries:\n{done.stderr.strip()}\n",
            "A platform's first build needs PyPI, or a mirror named in UV_DEFAULT_INDEX.",
        )
