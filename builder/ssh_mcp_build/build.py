"""Writes each bundle's .pyz and .mcpb."""

import contextlib
import io
import json
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import ssh_mcp_server
from ssh_mcp_server.clients import contents, loosening
from ssh_mcp_server.clients.contents import Contents
from ssh_mcp_server.clients.loosening import Setup
from ssh_mcp_server.errors import BadInput

from . import archives
from .libraries import Libraries
from .manifest import manifest
from .platforms import TRIPLES
from .render import render, verbatim

SUFFIXES = (".pyz", ".mcpb")


class Base:
    """What every .pyz of one build shares, written once into a scratch folder."""

    def __init__(self, scratch: Path, libraries: Libraries) -> None:
        self._file, self._libraries = scratch / "base", libraries
        source = Path(ssh_mcp_server.__file__).parent
        shutil.copytree(
            source,
            scratch / "source" / source.name,
            ignore=shutil.ignore_patterns("__pycache__", ".*"),
            copy_function=shutil.copyfile,
        )
        self._server = archives.pack(scratch / "source", scratch / "server", "server")
        layers = {f"layers/{file.name}": file for file in libraries.files()}
        layers[f"layers/{self._server}.zip"] = scratch / "server"
        # The code is all in layers, so that installed copies can share it.
        (scratch / "empty").mkdir()
        archives.pack(scratch / "empty", self._file, "base")
        archives.append(self._file, {"_start.py": verbatim("start.py"), **layers})

    def write_pyz(self, target: Contents) -> Path:
        pyz = self._file.with_name(f"{target.name}.pyz")
        shutil.copy(self._file, pyz)
        about = {
            "name": target.name,
            "version": ssh_mcp_server.__version__,
            "settings": dict(sorted(target.settings.items())),
            "fleet": target.fleet,
            "server": self._server,
            "libraries": self._libraries.layers,
            "buildable": list(TRIPLES),
        }
        gate = render("gate.py", name=target.name)
        archives.append(pyz, {"_gate.py": gate, "bundle.json": json.dumps(about).encode()})
        return pyz


def build(
    targets: Sequence[Contents], platforms: list[str], out: Path, progress: Callable[[str], None]
) -> None:
    """Replaces earlier outputs only when every new one is complete."""
    names = [target.name + suffix for target in targets for suffix in SUFFIXES]
    for name in names:
        if (out / name).is_dir():
            raise BadInput(f"{out / name} is a folder.", "Move it, or choose another --out.")
    libraries = Libraries(platforms, progress)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".building-") as scratch:
        stage = Path(scratch)
        base = Base(stage, libraries)
        for target in targets:
            _write_mcpb(base.write_pyz(target), target, platforms)
        for name in names:
            (stage / name).replace(out / name)


def refuse_losses(targets: Sequence[Contents], out: Path) -> None:
    for target in targets:
        for file in outputs(out, target.name):
            if not (old := read(file)):
                raise BadInput(
                    f"{file} is not a bundle, or is damaged, so it is left as it is.",
                    "Move it, choose another --out, or add --replace.",
                )
            if lost := loosening.losses(Setup(old), Setup(target)):
                raise loosening.refusal(str(file), target.name, lost)


def outputs(out: Path, name: str) -> list[Path]:
    """The files that a build of `name` would replace."""
    return [file for suffix in SUFFIXES if (file := out / f"{name}{suffix}").is_file()]


def read(file: Path) -> Contents | None:
    if file.suffix == ".pyz":
        return contents.read(file)
    with contextlib.suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(file) as outer:
        return contents.read(io.BytesIO(outer.read(f"{file.stem}.pyz")))
    return None


def _write_mcpb(pyz: Path, target: Contents, platforms: list[str]) -> None:
    archives.append(
        pyz.with_suffix(".mcpb"),
        {
            "manifest.json": manifest(target, platforms),
            "pyproject.toml": render("pyproject.toml"),
            "icon.png": verbatim("icon.png"),
            pyz.name: pyz,
        },
    )
