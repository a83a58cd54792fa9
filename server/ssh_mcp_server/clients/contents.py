"""Reads what was built into a bundle, of this version or another, without running it."""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from .. import __version__
from ..settings import Settings, layers


@dataclass(frozen=True)
class Contents:
    name: str
    settings: Mapping[str, Any]  # as `layers.as_json` gives them
    fleet: Mapping[str, Any] | None = None
    version: str = __version__
    # The archives of code that it needs, for each platform and all of its Pythons.
    layers: Mapping[str, set[str]] = field(default_factory=dict)
    source: str = ""  # during a build: the inventory that it comes from

    @property
    def as_built(self) -> Settings:
        """Before any flag, variable or saved answer."""
        return layers.resolve(self.name, self.settings)

    def reaches(self, settings: Settings) -> str:
        """The host in a few words; empty if there is none."""
        if self.fleet:
            return "1 host" if len(self.hosts) == 1 else f"{len(self.hosts)} hosts"
        if not (host := settings.host):
            return ""
        if settings.port:
            host = f"[{host}]:{settings.port}" if ":" in host else f"{host}:{settings.port}"
        return f"{settings.user}@{host}" if settings.user else host

    @property
    def hosts(self) -> Mapping[str, Any]:
        hosts: Mapping[str, Any] = self.fleet["hosts"] if self.fleet else {}
        return hosts

    @property
    def release(self) -> list[int]:
        """The version in a form that can be compared."""
        return [int(part) for part in self.version.split(".") if part.isdigit()]


def read(pyz: Path | IO[bytes]) -> Contents | None:
    """None if the file is missing, damaged or no bundle."""
    try:
        with zipfile.ZipFile(pyz) as archive:
            about = json.loads(archive.read("bundle.json"))
        needed = {
            platform: {about["server"]}.union(*by_python.values())
            for platform, by_python in about["libraries"].items()
        }
        version = about.get("version", "0.1.0")  # the only release that did not record it
        return Contents(about["name"], about["settings"], about["fleet"], version, needed)
    except (OSError, zipfile.BadZipFile, ValueError, KeyError, TypeError):
        return None
