"""Renders an .mcpb's manifest, with the form that Claude Desktop shows on install."""

from collections.abc import Iterator
from typing import Any

from ssh_mcp_server.settings import SPECS, Settings, variable

from .render import render
from .targets import Target

SYSTEMS = {"windows": "win32", "macos": "darwin", "linux": "linux"}
# Numbers are text fields too, because those can be left empty.
FIELD_TYPES = {"key": "file", "install_key": "boolean"}
# Where a flag's help would puzzle someone who has only the form.
FORM_HELP = {
    "port": "Leave empty for 22, or the port in your ssh config.",
    "user": "The account to log in as. Leave empty for the one in your ssh config, or your own.",
    "key": "Your private key file (not the .pub). Leave empty to try your usual keys.",
    "tool_name": "What Claude calls this host's tool. Leave empty for the extension's name.",
    "timeout": f"Seconds until a command is killed. Leave empty for {Settings.timeout}.",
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
        field = _field(key)
        value = target.settings.get(key)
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
        yield key, variable(target.name, key), _field(key)
    secrets = [key for key, spec in SPECS.items() if spec.form and spec.secret]
    for keys in (secrets, ["password"], []):
        if len(keys) * len(target.hosts) <= MAX_FLEET_SECRETS:
            break
    for host in target.hosts:
        for key in keys:
            name = variable(host, key)
            yield name.lower(), name, _field(key) | {"title": f"{host}: {SPECS[key].form}"}


def _field(key: str) -> Field:
    spec = SPECS[key]
    return {
        "type": FIELD_TYPES.get(key, "string"),
        "title": spec.form,
        "description": FORM_HELP.get(key, spec.help),
        "required": False,
        "sensitive": spec.secret,
    }
