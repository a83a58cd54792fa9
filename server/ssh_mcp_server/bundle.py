"""What a build puts into a bundle beside the code."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import layers, state
from .settings import Settings


@dataclass(frozen=True)
class Bundle:
    archive: Path  # the running .pyz
    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)  # as `layers.as_json` gives them
    fleet: Mapping[str, Any] | None = None

    def resolve(self, flags: layers.Raw) -> Settings:
        saved = state.read_json(state.answers_file(self.name)).get("settings")
        return layers.resolve(self.name, self.settings, flags, os.environ, saved)
