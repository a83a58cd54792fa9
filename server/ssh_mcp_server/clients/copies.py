"""The copies of bundles that clients' entries point to.

bundles/CLIENT-DIGEST/NAME.pyz       a bundle without its layers: a few kilobytes
bundles/CLIENT-DIGEST/config.json    which configuration file the folder serves
bundles/layers/LAYER.zip             the server and its libraries, once for all copies
"""

import hashlib
import io
import json
import os
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from ..errors import Problem
from ..records import state
from . import CLIENTS, contents
from .unpacked import LAYER

_FOLDER = re.compile(rf"({'|'.join(CLIENTS)})-[0-9a-f]{{8}}")


def folder_name(client: str, config: Path) -> str:
    """There is a folder for each file, since two projects may give one name to different hosts."""
    return f"{client}-{hashlib.sha256(os.fsencode(config.resolve())).hexdigest()[:8]}"


def path_for(client: str, config: Path, name: str) -> Path:
    return state.folder() / "bundles" / folder_name(client, config) / f"{name}.pyz"


def client_of(pyz: Path) -> str | None:
    """None for a file that `install` did not make."""
    found = _FOLDER.fullmatch(pyz.parent.name)
    return found[1] if found and pyz.parent.parent.name == "bundles" else None


def find() -> list[Path]:
    return sorted(pyz for root in _roots() for pyz in root.glob("*/*.pyz") if client_of(pyz))


def note_config(copy: Path, config: Path) -> None:
    state.write_json(copy.with_name("config.json"), {"path": str(config)})


def noted_config(copy: Path) -> Path | None:
    path = state.read_json(copy.with_name("config.json")).get("path")
    return Path(path) if path else None


def layer_file(copy: Path, layer: str) -> Path:
    return copy.resolve().parent.parent / "layers" / f"{layer}.zip"


def write(copy: Path, source: Path, platform: str) -> None:
    """`source` is a bundle or another copy. Only the layers of `platform` are kept."""
    slim = io.BytesIO(b"#!/usr/bin/env python3\n")
    try:
        with zipfile.ZipFile(source) as original, zipfile.ZipFile(slim, "a") as archive:
            for info in original.infolist():
                if info.filename == "bundle.json":
                    about = json.loads(original.read(info))
                    about["libraries"] = {platform: about["libraries"][platform]}
                    archive.writestr(info, json.dumps(about))
                elif not info.filename.startswith("layers/"):
                    archive.writestr(info, original.read(info))
            for layer in {about["server"]}.union(*about["libraries"][platform].values()):
                member, shared = f"layers/{layer}.zip", layer_file(copy, layer)
                carried = member in original.namelist()
                packed = (
                    original.read(member) if carried else layer_file(source, layer).read_bytes()
                )
                if not shared.exists() or shared.read_bytes() != packed:
                    state.write_atomically(shared, packed)
    except zipfile.BadZipFile:
        raise Problem(f"{source} is damaged.", "Copy or build it again.") from None
    state.write_atomically(copy, slim.getvalue())


def clear_unused() -> set[str]:
    """Deletes the layers and folders that no copy needs. Returns the layers that are needed."""
    built = [contents.read(copy) for copy in find()]
    needed = {name for copy in built if copy for names in copy.layers.values() for name in names}
    for root in _roots():
        for packed in root.glob("layers/*.zip"):
            is_unused = re.fullmatch(LAYER, packed.stem) and packed.stem not in needed
            if is_unused and all(built):  # an unreadable copy may need any
                packed.unlink()
        for note in root.glob("*/config.json"):
            if client_of(note) and list(note.parent.iterdir()) == [note]:
                note.unlink()
                note.parent.rmdir()
    return needed


def _roots() -> Iterator[Path]:
    return (folder / "bundles" for folder in (state.folder(), *state.former_folders()))
