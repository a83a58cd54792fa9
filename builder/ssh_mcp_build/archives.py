"""Writes zip files whose bytes depend on their content alone."""

import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path

from shiv.bootstrap.environment import Environment
from shiv.builder import create_archive


def pack(source: Path, target: Path, kind: str) -> str:
    """Makes a shiv archive of a scratch folder. Returns a name that holds its content's hash."""
    for path in source.rglob("*"):
        if path.is_file():
            path.chmod(0o644)  # shiv records modes, which follow the umask
    environment = Environment(built_at="1980-01-01 00:00:00", shiv_version="", reproducible=True)
    create_archive([source], target, "/usr/bin/env python3", "_gate:main", environment)
    return f"{kind}-{environment.build_id[:16]}"


def append(target: Path, members: Mapping[str, bytes | Path]) -> None:
    """Adds members uncompressed: the big ones are archives, and Claude Desktop needs it so."""
    with zipfile.ZipFile(target, "a") as archive:
        for name, content in members.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = 0o100644 << 16
            if isinstance(content, bytes):
                archive.writestr(info, content)
                continue
            with content.open("rb") as source, archive.open(info, "w") as member:
                shutil.copyfileobj(source, member, 1 << 20)
