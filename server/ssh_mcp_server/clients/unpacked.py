"""Clears unpacked code that no running bundle uses. A bundle unpacks it again if it needs it.

Each running bundle keeps the file `in-use` of its layers open and locked (see start.py).
"""

import contextlib
import os
import re
import shutil
import sys
import time
from collections.abc import Collection
from pathlib import Path

HOUR = 3600
MONTH = 30 * 24 * HOUR
LAYER = r"[a-z0-9.-]+-[0-9a-f]{16}"  # its kind and the hash of its content
OURS = re.compile(rf"{LAYER}(\.tmp)?|[0-9a-f]{{16}}\.cleared")


def clear(runtime: Path, keep: Collection[str] = (), unused_for: float = 0) -> None:
    """`runtime` comes from start.py, which has proved it ours."""
    for folder in (path for path in runtime.glob("*") if OURS.fullmatch(path.name)):
        with contextlib.suppress(OSError):  # it is in use, or another process has cleared it
            if folder.suffix == ".cleared":
                shutil.rmtree(folder)
            elif folder.suffix == ".tmp":  # half unpacked, perhaps at this moment
                if _age(folder) > HOUR:
                    shutil.rmtree(folder)
            elif folder.name not in keep and _age(folder / "in-use") >= unused_for:
                shutil.rmtree(_take_away(folder))


def _age(path: Path) -> float:
    return max(0, time.time() - path.stat().st_mtime)


def _take_away(layer: Path) -> Path:
    """Renames it, so that no bundle finds half a layer. Raises OSError if one holds it."""
    marker, cleared = layer / "in-use", layer.with_name(f"{os.urandom(8).hex()}.cleared")
    if sys.platform == "win32":
        marker.unlink()  # Windows deletes no open file, and renames no folder that holds one
        return layer.rename(cleared)
    import fcntl

    with marker.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(file.fileno()), marker.stat()):
            raise FileExistsError("it was cleared and unpacked again meanwhile")
        return layer.rename(cleared)
