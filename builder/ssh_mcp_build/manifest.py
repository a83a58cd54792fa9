"""Renders an .mcpb's manifest, with the form that Claude Desktop shows on install."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ssh_mcp_server.clients.contents import Contents
from ssh_mcp_server.settings import (
    FORM_TITLES,
    FROM_FORM,
    SPECS,
    Settings,
    layers,
    limits,
    variable,
    wrapper,
)
from ssh_mcp_server.settings.checkboxes import ASK_FIRST, LOOK_ONLY

from . import summary
from .render import render

SYSTEMS = {"windows": "win32", "macos": "darwin", "linux": "linux"}


class Question(NamedTuple):
    about: str
    if_empty: str = ""  # what an empty field means, if no value is built in
    type: str = "string"  # numbers too, because a text field can be left empty


REWRITTEN = "This form corrupts $$, $& and $'."
OR_BE_ASKED = f"{REWRITTEN} If yours has one, leave this empty, and you will be asked for it."
LOGIN = {
    "host": Question("A name, an address, user@host:port or an ssh config alias."),
    "user": Question("The account to log in as.", "the one in your ssh config, or your own"),
    "password": Question(f"The account's password, if you have no key. {OR_BE_ASKED}"),
    "key": Question("Your private key file, not the .pub.", "your agent and usual keys", "file"),
    "passphrase": Question(f"The key's passphrase, if it has one. {OR_BE_ASKED}"),
    "port": Question("The host's SSH port.", "22, or the one in your ssh config"),
    "sudo_password": Question(f"The password that lets Claude run commands as root. {REWRITTEN}"),
    "enable_password": Question(f"The password of the device's enable command. {REWRITTEN}"),
    "install_key": Question(SPECS["install_key"].help, type="boolean"),
}
CHECKBOXES = {
    LOOK_ONLY: ("Look only", "Claude can run only commands that are known to change nothing."),
    ASK_FIRST: ("Ask before changes", "You approve each command that might change something."),
}
# Every field that can hold a limit stays, because we cannot know that Claude Desktop keeps the
# answer to a field that has gone.
FURTHER = {
    "track": Question(
        "Folders on the host, such as /etc, with commas between them. What Claude changes there "
        "is recorded, and can be undone. The host needs Python.",
        "no record",
    ),
    "description": Question("What Claude is told about this host."),
    "jump": Question(
        "A host to connect through, as user@host:port. Put commas between several.",
        "a direct connection, or the route in your ssh config",
    ),
    "tools": Question(
        "All the tools that Claude gets, with commas between them: command (a full shell), "
        "read (only commands that change nothing), files, docker, git, ping.",
        "command alone",
    ),
    "root": Question(
        "They stay in this folder on the host. Without command, they write only if it is set.",
        "no such limit",
    ),
    "allow_write": Question(
        "The folders on the host that commands may write to. Put commas between them.",
        limits.WORK_FOLDER,
    ),
    "allow_domain": Question(
        "The domains that commands may reach, such as github.com, *.github.com.", "no network"
    ),
    "audit_log": Question(
        "A file on this computer that records every call, such as ~/ssh-audit.jsonl.", "no record"
    ),
    "tool_name": Question("What Claude calls the tool.", "the extension's name"),
    "wrapper": Question("What each command runs under. Enter srt for the sandbox.", "no wrapper"),
}
QUESTIONS = LOGIN | FURTHER
# The form of 0.2.0 asked for these. An answer that Claude Desktop has stored still reaches us.
FORMER_FIELDS = ("cwd", "timeout")
FLEET_FIELDS = ("description", "tools", "audit_log", "tool_name")
FLEET_SECRETS = ("passphrase", "password", "sudo_password", "enable_password")
MAX_FLEET_SECRETS = 12
MAX_BRIEF = 200  # characters of limits in the description

Field = dict[str, Any]


def manifest(target: Contents, platforms: list[str]) -> bytes:
    settings = target.as_built
    if target.fleet:
        login, further = _fleet_secrets(target), _fleet_fields(target)
    else:
        login, further = _host_fields(target, LOGIN), _host_fields(target, FURTHER)
    fields = [*login, *_checkboxes(settings), *further]
    variables = {key: name for key, name, _ in fields}
    former = [key for key in FORMER_FIELDS if _can_work(key, settings)]
    variables |= {key: variable(target.name, key) for key in former}
    built_in = "\n".join(summary.tools_and_limits(target, settings))
    host = target.reaches(settings) or "the host that you name"
    description = settings.description or f"{_what_it_does(settings)} over SSH on {host}."
    if limits_in_brief := textwrap.shorten(" ".join(summary.as_flags(settings)), MAX_BRIEF):
        description += f" Built in: {limits_in_brief}"
    return render(
        "manifest.json",
        name=target.name,
        description=description,
        # Indented, so that Markdown shows patterns as they are.
        long_description=f"This is built in:\n\n{textwrap.indent(built_in, '    ')}",
        systems=sorted({SYSTEMS[platform.partition("-")[0]] for platform in platforms}),
        form={key: field for key, _, field in fields},
        env={name: f"${{user_config.{key}}}" for key, name in variables.items()} | {FROM_FORM: "1"},
    )


def _what_it_does(settings: Settings) -> str:
    if "command" in settings.tools:
        return "Runs commands"
    if settings.tools == ("read",):
        return "Runs read-only commands"
    return f"Offers the tools {', '.join(settings.tools)}"


def _can_work(key: str, built: Settings) -> bool:
    """Whether a field could change anything without stopping the bundle."""
    is_sandboxed = bool(wrapper.parse(built.wrapper).srt)
    is_device = built.shell in ("cli", "raw")
    is_posix = not (is_device or built.shell == "powershell")
    has_sandbox_limits = bool(built.allow_write or built.allow_domain)
    return {
        "sudo_password": is_posix
        and not is_sandboxed
        and bool({"command", "read"} & {*built.tools}),
        "enable_password": built.shell == "cli",
        "install_key": not is_device,
        "jump": not built.proxy_command,
        "cwd": not is_device,
        "tools": len(built.tools) > 1 or "command" in built.tools,
        "root": built.shell != "cli" and bool({"command", "files"} & {*built.tools}),
        "wrapper": is_posix and not is_sandboxed,
        LOOK_ONLY: "command" in built.tools and not is_device,
        ASK_FIRST: built.tools != ("read",) and "changes" not in built.ask,
        "track": is_posix and built.tools != ("read",),
        "allow_write": is_posix,
        "allow_domain": is_posix and bool(built.allow_domain or not has_sandbox_limits),
        "audit_log": not built.audit_log,
    }.get(key, True)


def _checkboxes(built: Settings) -> Iterator[tuple[str, str, Field]]:
    for key, (title, about) in CHECKBOXES.items():
        if _can_work(key, built):
            field = {"type": "boolean", "title": title, "description": about, "required": False}
            yield key, variable(built.name, key), field | {"default": False, "sensitive": False}


def _host_fields(target: Contents, keys: Iterable[str]) -> Iterator[tuple[str, str, Field]]:
    built = target.as_built
    for key in (key for key in keys if _can_work(key, built)):
        value, field = target.settings.get(key), _field(key, built)
        if value is None:
            # No default of ours is filled in: port 22 would override an ssh config alias.
            field["required"] = key == "host"
        elif key == "wrapper":  # as an answer, it would outlive the build that it came from
            field["description"] += f" Built in: {value}"
        elif _survives_the_form(key, value):
            field["default"] = value if isinstance(value, bool) else _as_typed(value)
        else:  # an empty field leaves the built-in value in force
            field["description"] += f" Built in: {_as_typed(value)}"
        yield key, variable(target.name, key), field


def _as_typed(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(item["host"] if isinstance(item, dict) else item for item in value)
    return str(value)


def _survives_the_form(key: str, value: object) -> bool:
    """A field is one line of text, in which clients rewrite `$$` and `${...}`."""
    typed, read = _as_typed(value), SPECS[key].read
    try:
        return "$" not in typed and "\n" not in typed and read(typed) == read(value)
    except ValueError:
        return False


def _fleet_fields(target: Contents) -> Iterator[tuple[str, str, Field]]:
    """Nothing is filled in, since a value here would override each host's own."""
    built = target.as_built
    for key in (key for key in FLEET_FIELDS if _can_work(key, built)):
        field = _field(key, built)
        if key in target.settings:
            field["description"] += f" Built in: {_as_typed(target.settings[key])}"
        yield key, variable(target.name, key), field


def _fleet_secrets(target: Contents) -> Iterator[tuple[str, str, Field]]:
    if len(target.hosts) > MAX_FLEET_SECRETS:
        return
    hosts = [layers.resolve(name, host["settings"]) for name, host in target.hosts.items()]
    asked = [(host, key) for host in hosts for key in FLEET_SECRETS if _can_work(key, host)]
    for host, key in asked if len(asked) <= MAX_FLEET_SECRETS else [(h, "password") for h in hosts]:
        name, title = variable(host.name, key), f"{host.name}: {FORM_TITLES[key]}"
        yield name.lower(), name, _field(key, host) | {"title": title}


def _field(key: str, built: Settings) -> Field:
    about, if_empty, kind = QUESTIONS[key]
    is_built_in = key in built.origins
    if key == "sudo_password" and "command" not in built.tools:
        about = f"It lets the read tool use sudo, and so read every file. {REWRITTEN}"
    if key in ("allow_write", "allow_domain") and not wrapper.parse(built.wrapper).srt:
        about += " Filling this in turns on the sandbox, which needs srt on the host."
    if key in ("allow_write", "allow_domain"):
        about += " A policy file on the host takes its place."
    if is_built_in and key in ("tools", "allow_write", "allow_domain"):
        about += " You can narrow what is built in, but not add to it."
    if is_built_in and key == "track":
        about += " You can add to what is built in, but not remove it."
    if key == "wrapper" and wrapper.parse(built.wrapper).words:
        about += " It runs inside the built-in one."
    if if_empty:
        about += f" Leave empty for {'what is built in' if is_built_in else if_empty}."
    return {
        "type": kind,
        "title": FORM_TITLES[key],
        "description": about,
        "required": False,
        "sensitive": SPECS[key].secret,
    }
