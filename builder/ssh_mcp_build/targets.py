"""Decides which bundles a command line asks for, and checks them before anything is written."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ssh_mcp_server.cli import VERBS
from ssh_mcp_server.clients.contents import Contents
from ssh_mcp_server.clients.paths import LOCAL_PATHS, anchor
from ssh_mcp_server.errors import BadInput, Problem
from ssh_mcp_server.settings import (
    SPECS,
    Settings,
    flag,
    layers,
    validate,
    values,
    variable,
)

REMOTE_PATHS = ("cwd", "root", "allow_write", "track")
# What people type when they take the builder for a program with verbs.
BUILDER_VERBS = {
    "--list": ("list", "ls", "status"),
    "--upgrade": ("upgrade", "update"),
    "--uninstall NAME": ("uninstall", "remove", "rm", "delete"),
    "NAME --host USER@ADDRESS": ("build", "add", "new", "create", "init"),
    "NAME --host USER@ADDRESS --install CLIENT": ("install",),
    "--help": ("help",),
    "--version": ("version",),
}


def choose(
    names: list[str],
    flags: Mapping[str, object],
    sources: list[str],
    fleet: str | None,
    add_patterns: list[str],
) -> tuple[list[Contents], list[str]]:
    """The bundles to build, and notes for the user."""
    layer, notes = read_flags(flags, names)
    if sources or fleet is not None or add_patterns:
        from . import inventory

        plan = inventory.plan(names, sources, layer, fleet, add_patterns)
        targets, notes = plan.bundles, notes + plan.notes
    else:
        if "host" not in layer:
            _refuse_verbs(names)
        targets = [Contents(name, layers.as_json(layer)) for name in names]
    if not targets:
        raise BadInput("No bundle is named.", "Try: ssh-mcp-build ssh-kali --host user@address")
    check(targets)
    notes += dict.fromkeys(note for target in targets for note in idle_limits(target.as_built))
    return targets, notes


def read_flags(
    flags: Mapping[str, object], names: Sequence[str]
) -> tuple[dict[str, Any], list[str]]:
    """The settings to build in, and notes for the user."""
    _refuse_secrets(flags, names)
    layer = layers.read(flags)
    return layer, _make_paths_portable(layer)


def check(targets: Sequence[Contents]) -> None:
    _check_names(target.name for target in targets)
    for target in targets:
        _check_names(target.hosts)
        _check_settings(target.name, target.settings)
        for name, host in target.hosts.items():
            _check_settings(name, host["settings"])


def idle_limits(settings: Settings) -> Iterator[str]:
    """Notes on limits that look as if they protect something, but do not."""
    if settings.root and not {"files", "git"} & set(settings.tools):
        yield "--root confines only the files and git tools, which are off. Commands ignore it."
    if settings.local_dir and "files" not in settings.tools:
        yield "--local-dir confines only the files tools, which are off."
    for key in ("allow", "deny", "ask", "redact"):
        for pattern in getattr(settings, key):
            if "," in re.sub(r"\\.|\[.*?]|\{\d*,\d*}", "", pattern):
                yield (
                    f"{flag(key)} {shlex.quote(pattern)} is one pattern, which matches the comma "
                    f"too. For several patterns, repeat {flag(key)}."
                )
    for key in ("track", "allow_write"):
        for folder in (folder for folder in getattr(settings, key) if "," in folder):
            yield f"{flag(key)} {shlex.quote(folder)} is one folder. For several, repeat the flag."
    if settings.wrapper != "srt" and sorted(settings.wrapper) == sorted("srt"):
        yield f"--wrapper {settings.wrapper} is not the sandbox, which is named srt."


def _refuse_verbs(names: Sequence[str]) -> None:
    commands = {verb: f"ssh-mcp-build NAME {verb}" for verb in VERBS}
    for option, verbs in BUILDER_VERBS.items():
        commands |= dict.fromkeys(verbs, f"ssh-mcp-build {option}")
    for name in names:
        if command := commands.get(name.lower()):
            raise BadInput(
                f"Nothing was built, because `{name}` looks like a verb. Did you mean `{command}`?",
                f"To build a bundle named {name}, give it a --host.",
            )


def _refuse_secrets(flags: Mapping[str, object], names: Sequence[str]) -> None:
    name = names[0] if len(names) == 1 and values.NAME.fullmatch(names[0]) else "NAME"
    for key, spec in SPECS.items():
        if spec.secret and flags.get(key) is not None:
            raise BadInput(
                f"Secrets are never built in, so there is no {flag(key)}.",
                f"Set {variable(name, key)} where the bundle runs, or use its setup verb or the "
                "install form. A key file goes in --key.",
            )


def _make_paths_portable(layer: dict[str, Any]) -> list[str]:
    """A bundle runs in another folder, often on another machine: undo what the shell expanded."""
    notes = []
    for key in (key for key in LOCAL_PATHS + REMOTE_PATHS if key in layer):
        given = layer[key]
        if key in REMOTE_PATHS:
            for path in [given] if isinstance(given, str) else given:
                if (short := _under_home(path)) != path:
                    notes.append(
                        f"{flag(key)} is {path} on the host. If you meant the host's home folder, "
                        f"write '{short}' in quotes."
                    )
            continue
        layer[key] = _under_home(anchor(given))
        if layer[key] != given:
            notes.append(f"{flag(key)} is built in as {layer[key]}, read where the bundle runs.")
    return notes


def _under_home(text: str) -> str:
    home = Path(os.path.expanduser("~"))
    if home.name and Path(text).is_relative_to(home):
        return Path("~", Path(text).relative_to(home)).as_posix()
    return text


def _check_names(names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if not values.NAME.fullmatch(name):
            shown = re.sub(r"(?s):.*@", ":***@", name)[:80]
            raise BadInput(
                f"The name {shown!r} is not 1 to 64 letters, digits, - or _.",
                "An address goes in --host: ssh-mcp-build ssh-kali --host user@address",
            )
        if (prefix := variable(name, "")) in seen:
            raise BadInput(
                f"The names {seen[prefix]} and {name} would share the variables {prefix}*.",
                "Rename one of them.",
            )
        seen[prefix] = name


def _check_settings(name: str, settings: Mapping[str, Any]) -> None:
    try:
        validate.check(layers.resolve(name, settings))
    except Problem as problem:
        raise BadInput(f"{name}: {problem.cause}", problem.fix) from None
