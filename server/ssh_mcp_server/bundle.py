"""What a build puts into a bundle beside the code."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .errors import BadInput
from .records import state
from .settings import Settings, checkboxes, layers

if TYPE_CHECKING:
    from .fleet.roster import Roster


@dataclass(frozen=True)
class Bundle:
    archive: Path  # the running .pyz
    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)  # as `layers.as_json` gives them
    fleet: Mapping[str, Any] | None = None
    platform: str = ""  # the one that it runs on now
    runtime: Path | None = None  # where its code is unpacked

    def resolve(self, flags: layers.Raw) -> Settings:
        """The host's settings. In a fleet, `--host` chooses the member."""
        if self.fleet is None:
            variables = checkboxes.as_settings(self.name, os.environ)
            return layers.resolve(
                self.name, self.settings, flags, variables, state.answers(self.name)
            )
        roster = self.roster(flags)
        if not roster.only:
            raise BadInput(f"{self.name} is a fleet.", f"Choose with --host: {roster.summary()}.")
        return roster.resolve(roster.select_one(str(flags["host"])))

    def resolve_all(self, flags: layers.Raw) -> list[Settings]:
        """The one host, or a fleet's members: those that `--host` chooses, else all."""
        if self.fleet is None:
            return [self.resolve(flags)]
        roster = self.roster(flags)
        return [roster.resolve(member) for member in roster.members.values()]

    def resolve_own(self, flags: layers.Raw) -> Settings:
        """The settings of the server as a whole, such as its log, whether or not it is a fleet."""
        return self.resolve(flags) if self.fleet is None else self.roster(flags).settings

    def roster(self, flags: layers.Raw) -> "Roster":
        from .fleet.roster import Roster

        assert self.fleet is not None
        return Roster(self.name, self.settings, self.fleet, flags)
