"""Writes each bundle's .pyz and .mcpb."""

import json
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import ssh_mcp_server
from ssh_mcp_server.errors import BadInput

from . import archives
from .libraries import Libraries
from .manifest import manifest
from .platforms import TRIPLES
from .render import render, verbatim
from .targets import Target

SUFFIXES = (".pyz", ".mcpb")


def build(
    targets: Sequence[Target], platforms: list[str], out: Path, progress: Callable[[str], None]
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
        base = stage / "base"
        server = _write_base(base, libraries)
        for target in targets:
            pyz = stage / f"{target.name}.pyz"
            shutil.copy(base, pyz)
            _add_settings(pyz, target, server, libraries)
            _write_mcpb(pyz, target, platforms)
        for name in names:
            (stage / name).replace(out / name)


def _write_base(base: Path, libraries: Libraries) -> str:
    """Writes what every .pyz of this build shares. Returns the name of the server's layer."""
    source = Path(ssh_mcp_server.__file__).parent
    copy = base.with_name("source")
    shutil.copytree(
        source,
        copy / source.name,
        ignore=shutil.ignore_patterns("__pycache__", ".*"),
        copy_function=shutil.copyfile,
    )
    server = archives.pack(copy, base, "server")
    layers = {f"layers/{file.name}": file for file in libraries.files()}
    archives.append(base, {"_start.py": verbatim("start.py"), **layers})
    return server


def _add_settings(pyz: Path, target: Target, server: str, libraries: Libraries) -> None:
    about = {
        "name": target.name,
        "settings": dict(sorted(target.settings.items())),
        "fleet": target.fleet,
        "server": server,
        "libraries": libraries.layers,
        "buildable": list(TRIPLES),
    }
    gate = render("gate.py", name=target.name)
    archives.append(pyz, {"_gate.py": gate, "bundle.json": json.dumps(about).encode()})


def _write_mcpb(pyz: Path, target: Target, platforms: list[str]) -> None:
    archives.append(
        pyz.with_suffix(".mcpb"),
        {
            "manifest.json": manifest(target, platforms),
            "pyproject.toml": render("pyproject.toml"),
            "icon.png": verbatim("icon.png"),
            pyz.name: pyz,
        },
    )
