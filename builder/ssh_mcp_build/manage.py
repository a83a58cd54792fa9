"""--upgrade and --uninstall. Each returns the exit status."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ssh_mcp_server import __version__
from ssh_mcp_server.clients import CLIENTS, copies, entries, installing, loosening
from ssh_mcp_server.clients.config_file import ConfigFile
from ssh_mcp_server.clients.contents import Contents
from ssh_mcp_server.clients.loosening import Setup
from ssh_mcp_server.errors import BadInput, Problem
from ssh_mcp_server.fleet import limits
from ssh_mcp_server.settings import flag, layers, validate, values, variable
from ssh_mcp_templates.start import runtime_folder

from . import build, installed, targets
from .installed import Installed
from .libraries import Libraries

Tell = Callable[[str], None]


@dataclass(frozen=True)
class Change:
    """The settings that were given beside --upgrade."""

    new: Mapping[str, Any]  # as `layers.as_json` gives them
    reset: frozenset[str]  # these were given as empty, and go back to their defaults
    may_loosen: bool
    notes: list[str]  # for the user; `apply` adds to them

    def apply(self, old: Setup) -> tuple[Contents, dict[str, Any]]:
        """The bundle to build, and the flags that its entry keeps."""
        name, keys = old.built.name, self.reset | self.new.keys()
        if keys and old.built.fleet:
            fix = "Edit its inventory or give other flags, and build it again."
            raise BadInput("Each host of a fleet has settings of its own.", fix)
        if overriding := [variable(name, k) for k in keys if variable(name, k) in old.variables]:
            raise BadInput(f"Its entry sets {overriding[0]}, which would win.", "Remove that.")
        kept = {key: value for key, value in old.built.settings.items() if key not in self.reset}
        target = Contents(name, limits.over(kept, self.new), old.built.fleet)
        if old.built.release > target.release:
            raise Problem(f"It has version {old.built.version}.", "Upgrade the builder first.")
        targets.check([target])
        flags = dict(old.flags)
        if keys & {"host", "user", "port"} and "host" in flags:  # which may hold all three
            flags |= {k: v for k, v in values.address(flags["host"])._asdict().items() if v}
        new = Setup(target, {k: v for k, v in flags.items() if k not in keys}, old.variables)
        validate.check(settings := new.resolve())
        if keys and not self.may_loosen and (lost := loosening.losses(old, new)):
            fix = "Add --replace if you want that."
            if any(isinstance(value, list) for value in self.new.values()):
                fix += " To add to a list, give all of it."
            raise BadInput(f"{'; '.join(lost)}.", fix)
        if "host" in keys and not self.may_loosen:
            saved = [key for key, origin in old.resolve().origins.items() if origin == "setup"]
            if lost := [flag(key) for key in saved if key not in settings.origins]:
                cause = f"What setup saved holds only for the old host: {', '.join(lost)}."
                raise BadInput(cause, "Give those too, or add --replace.")
        if self.new:
            self.notes.extend(targets.idle_limits(settings))
        return target, dict(new.flags)


def upgrade(
    names: list[str], flags: Mapping[str, object], may_loosen: bool, out: Path, tell: Tell
) -> int:
    reset = frozenset(key for key, value in flags.items() if value in ("", [""]))
    layer, notes = targets.read_flags({k: v for k, v in flags.items() if k not in reset}, names)
    if (layer or reset) and not names:
        raise BadInput("To change a setting, name the bundles.", "--list shows what is installed.")
    change, found = Change(layers.as_json(layer), reset, may_loosen, notes), installed.find(tell)
    # A name may be only in `out`, as for Claude Desktop.
    installed.named([name for name in names if not build.outputs(out, name)], found)
    chosen = [item for item in found if item.name in names or not names]
    if not (names := names or list(dict.fromkeys(item.name for item in chosen))):
        print(installed.NONE)
    status = max((_rebuild(name, change, out, tell) for name in names), default=0)
    with tempfile.TemporaryDirectory() as scratch:
        base = build.Base(Path(scratch), Libraries(sorted({i.platform for i in chosen}), tell))
        status |= _change_each(chosen, tell, lambda item: _upgrade(item, chosen, change, base))
    for note in dict.fromkeys([*change.notes, *_notes_on_differences(names)]):
        tell(f"Note: {note}")
    return status


def uninstall(names: list[str], tell: Tell) -> int:
    if not names:
        raise BadInput("--uninstall needs a name.", "--list shows what is installed.")
    status = _change_each(installed.named(names, installed.find(tell)), tell, _uninstall)
    for name in names:
        print(*installing.notes_on_leftovers(name), sep="\n")
    return status


def say_restart(clients: set[str]) -> None:
    if titles := sorted(CLIENTS[client].title for client in clients):
        print(f"Restart {', '.join(titles)} for this to take effect.")


def _change_each(chosen: list[Installed], warn: Tell, change: Callable[[Installed], str]) -> int:
    """One that fails is left as it was, and does not stop the others."""
    status, changed = 0, set()
    with installing.locked(runtime_folder()):
        for item in chosen:
            try:
                print(change(item))
                changed.add(item.client)
            except (Problem, OSError) as problem:
                warn(f"{item.name} in {item.place} is unchanged: {problem}")
                status = 1
    say_restart(changed)
    return status


def _rebuild(name: str, change: Change, out: Path, tell: Tell) -> int:
    """The files in `out`, so that a later install from them does not undo the upgrade."""
    earlier = [build.read(file) for file in build.outputs(out, name)]
    if not (earlier and earlier[0] and all(earlier)):
        return 0
    try:
        if earlier[0].name != name:  # a rebuild would replace the files of that name
            raise Problem(f"It holds the bundle {earlier[0].name}.", "Give it that name again.")
        target, _ = change.apply(Setup(earlier[0]))
        build.build([target], list(earlier[0].layers), out, tell)
    except (Problem, OSError) as problem:
        tell(f"{out / name}.pyz is unchanged: {problem}")
        return 1
    print(f"Rebuilt {out / name}.pyz and .mcpb.")
    return 0


def _upgrade(item: Installed, chosen: list[Installed], change: Change, base: build.Base) -> str:
    built = item.contents()
    target, flags = change.apply(item.setup())
    for other in chosen:
        if other.copy == item.copy and other is not item:  # an entry that the user has duplicated
            change.apply(other.setup())
    pyz = base.write_pyz(target)
    if item.config and item.entry:
        config = ConfigFile(item.client, item.config)
        if config.servers.get(str(item.key)) != item.entry:
            raise Problem("Its entry has just been changed.", "Try again.")
        copy = copies.path_for(item.client, item.config, item.name)
        command = entries.python() if item.has_lost_its_python else item.entry["command"]
        launch = {"command": command, "args": entries.arguments_with(item.entry, copy, flags)}
        installing.put(config, item.key, pyz, item.platform, launch)
    else:
        copies.write(item.copy, pyz, item.platform)
    pyz.unlink()
    if item.is_old:
        return f"Upgraded {item.name} in {item.place} from {built.version} to {__version__}."
    return f"Rebuilt {item.name} in {item.place}."


def _notes_on_differences(names: list[str]) -> Iterator[str]:
    found = installed.find(lambda _: None)
    for name in names:
        if len(installed.distinct([item for item in found if item.name == name])) > 1:
            yield f"{name} keeps different settings in different clients. --list shows them."


def _uninstall(item: Installed) -> str:
    if item.config:
        installing.remove(ConfigFile(item.client, item.config), item.name)
        return f"Removed {item.name} from {item.place}."
    item.copy.unlink()
    return (
        f"Deleted a copy of {item.name} that version 0.1.0 installed for {item.client} with "
        f"--config. It did not record that file, so remove the entry {item.name} from it yourself."
    )
