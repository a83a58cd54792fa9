"""Runs the builder for tests of the builder itself, and looks inside what it writes."""

import io
import json
import os
import subprocess
import zipfile
from pathlib import Path

from .bundles import BUILDER

ROOT = Path(__file__).parents[2]


def run_builder(*args, cwd, env=None, program=BUILDER, **options):
    return subprocess.run(
        [program, *map(str, args)],
        cwd=cwd,
        env=os.environ | {key: str(value) for key, value in (env or {}).items()},
        capture_output=True,
        text=True,
        **options,
    )


def member(archive, name):
    with zipfile.ZipFile(archive) as opened:
        return opened.read(name)


def about(pyz):
    return json.loads(member(pyz, "bundle.json"))


def library_files(pyz, platform, python):
    """What one Python on one platform unpacks, as {path: content}."""
    files = {}
    for layer in about(pyz)["libraries"][platform][python]:
        with zipfile.ZipFile(io.BytesIO(member(pyz, f"layers/{layer}.zip"))) as opened:
            for name in opened.namelist():
                if name.startswith("site-packages/"):
                    files[name.removeprefix("site-packages/")] = opened.read(name)
    return files
