"""Renders an .mcpb's manifest, with the form that Claude Desktop shows on install."""

from collections.abc import Iterator
from typing import Any

from ssh_mcp_server.settings import SPECS, Settings, variable

from .render import render
from .targets import Target

SYSTEMS = {"windows": "win32", "macos": "darwin", "linux": "linux"}
# Numbers are text fields too, because those can be left empty.
FIELD_TYPES = {"key": "file", "install_key": "boolean"}
# In place of a flag's help: what the field is, and what an empty one means if none is built in.
FORM_HELP = {
    "port": ("The host's SSH port.", "22, or the one in your ssh config"),
    "user": ("The account to log in as.", "the one in your ssh config, or your own"),
    "key": ("Your private key file, not the .pub.", "your agent and your usual keys"),
    "tool_name": ("What Claude calls the tool.", "the extension's name"),
    "timeout": ("Seconds until a command is killed.", str(Settings.timeout)),
}
FLEET_FIELDS = ("tool_name", "timeout")
MAX_FLEET_SECRETS = 12

Field = dict[str, Any]


def manifest(target: Target, platforms: list[str]) -> bytes:
    fields = list(_fleet_fields(target) if target.fleet else _host_fields(target))
    return render(
        "manifest.json",
        name=target.name,
        description=target.settings.get("description")
        or f"Runs commands over SSH on {target.reaches or 'the host that you name'}.",
        systems=sorted({SYSTEMS[platform.partition("-")[0]] for platform in platforms}),
        form={key: field for key, _, field in fields},
        env={name: f"${{user_config.{key}}}" for key, name, _ in fields},
    )


def _host_fields(target: Target) -> Iterator[tuple[str, str, Field]]:
    for key in (key for key, spec in SPECS.items() if spec.form):
        value = target.settings.get(key)
        field = _field(key, is_built_in=value is not None)
        if value is None:
            # No default of ours is filled in: port 22 would override an ssh config alias.
            field["required"] = key == "host"
        elif "$" in str(value):
            # Clients rewrite `$$` and `${...}`. An empty field leaves the built-in value in force.
            field["description"] += f" Built in: {value}"
        else:
            field["default"] = value if isinstance(value, bool) else str(value)
        yield key, variable(target.name, key), field


def _fleet_fields(target: Target) -> Iterator[tuple[str, str, Field]]:
    """Nothing is filled in, since a value here would override each host's own."""
    for key in FLEET_FIELDS:
        yield key, variable(target.name, key), _field(key, is_built_in=True)
    secrets = [key for key, spec in SPECS.items() if spec.form and spec.secret]
    for keys in (secrets, ["password"], []):
        if len(keys) * len(target.hosts) <= MAX_FLEET_SECRETS:
            break
    for host in target.hosts:
        for key in keys:
            name = variable(host, key)
            yield name.lower(), name, _field(key) | {"title": f"{host}: {SPECS[key].form}"}


def _field(key: str, is_built_in: bool = False) -> Field:
    spec = SPECS[key]
    about, if_empty = FORM_HELP.get(key, (spec.help, ""))
    if if_empty:
        about += f" Leave empty for {'what is built in' if is_built_in else if_empty}."
    return {
        "type": FIELD_TYPES.get(key, "string"),
        "title": spec.form,
        "description": about,
        "required": False,
        "sensitive": spec.secret,
    }
