"""Every setting, defined once. Flags, variables, inventory keys, the form and docs follow."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

from . import values
from .values import Hop

TOOL_GROUPS = ("command", "read", "files", "docker", "git", "ping", "hosts")
# The rules that refuse a command unless the build lifts them with --permit.
PERMITS = {
    "recursive-remove": "recursive removal of /, a home folder or a system folder",
    "mkfs": "making a file system, which erases what the device held",
    "raw-disk": "writing to a raw disk",
    "fork-bomb": "a function that starts copies of itself without end",
}
FROM_FORM = "SSH_MCP_FROM_FORM"  # a variable that an .mcpb sets; its user may have no terminal
# The titles of that form's fields.
FORM_TITLES = {
    "host": "Host",
    "port": "Port",
    "user": "User",
    "key": "Private key",
    "passphrase": "Key passphrase",
    "password": "Password",
    "sudo_password": "Sudo password",
    "enable_password": "Enable password",
    "install_key": "Replace the password with a key",
    "track": "Folders to keep an undo for",
    "description": "Description",
    "jump": "Advanced: jump host",
    "tools": "Advanced: tools",
    "root": "Advanced: folder for the file tools",
    "allow_write": "Advanced: sandbox folders",
    "allow_domain": "Advanced: sandbox domains",
    "audit_log": "Advanced: audit log",
    "tool_name": "Advanced: tool name",
    "wrapper": "Advanced: wrapper",
}
# Only `records.secrets` reads their values.
SECRETS = {
    "passphrase": "The passphrase of the private key.",
    "password": "The account's password, used if no key is accepted.",
    "private_key": "The text of a private key, in place of a file.",
    "sudo_password": "The password that lets the model run commands as root.",
    "enable_password": "The enable password of a device with shell cli.",
}
LOGIN = "Logging in"  # a group of settings
LONGEST = 30 * 86400
seconds = values.number(0.1, LONGEST, "a number of seconds")


@dataclass(frozen=True)
class Spec:
    group: str  # its heading in --help and in the manual
    read: Callable[[object], Any]
    value_name: str  # as in `--key FILE`; empty for a switch or a secret
    help: str
    repeatable: bool = False
    secret: bool = False  # no flag, never built in
    build_only: bool = False


def _setting(group: str, default: Any, *spec: Any, **traits: Any) -> Any:
    return field(default=default, metadata={"spec": Spec(group, *spec, **traits)})


_login = partial(_setting, LOGIN)
_commands = partial(_setting, "Running commands")
_limits = partial(_setting, "Limits")
_server = partial(_setting, "The server")


@dataclass(frozen=True)
class Settings:
    """The values in force for one host, less its secrets. `layers.resolve` makes them."""

    name: str

    host: str | None = _login(
        None, values.host, "HOST", "A name, an address, user@host:port or an ssh config alias."
    )
    port: int | None = _login(
        None, values.port, "PORT", "The SSH port. Default: from your ssh config, else 22."
    )
    user: str | None = _login(
        None, values.user, "USER", "The account. Default: from your ssh config, else your own."
    )
    key: str | None = _login(
        None,
        values.path,
        "FILE",
        "A private key on the machine that runs the bundle. Default: your agent and usual keys.",
    )
    install_key: bool = _login(
        False, values.switch, "", "Use the password once to install a new key, then use that key."
    )
    jump: tuple[Hop, ...] = _login((), values.hops, "HOST,...", "Jump hosts, as for ssh -J.")
    proxy_command: str | None = _login(
        None,
        values.text,
        "COMMAND",
        "A command that carries the connection, as ssh's ProxyCommand.",
    )
    ssh_config: str | None = _login(
        None, values.path, "FILE", "The ssh config file to read, as for ssh -F."
    )
    ssh_options: tuple[str, ...] = _login(
        (),
        values.ssh_options,
        "KEYWORD=VALUE",
        "An option as for ssh -o, such as Ciphers=+aes128-cbc.",
        repeatable=True,
    )
    known_hosts: str | None = _login(
        None,
        values.path,
        "FILE",
        "The file of host keys to read and add to. Default: read ssh's files, add to our own.",
    )
    host_key: str | None = _login(
        None, values.fingerprint, "SHA256:...", "Accept only the host key with this fingerprint."
    )
    via: str = _login(
        "auto",
        values.choice("auto", "paramiko", "ssh"),
        "CLIENT",
        "The SSH client to use: auto, paramiko (built in) or ssh (your system's).",
    )
    forward_agent: bool = _login(
        False, values.switch, "", "Let commands on the host use your SSH agent."
    )

    wrapper: str = _commands(
        "none",
        values.wrapper,
        "COMMAND",
        "What each command runs under, such as srt (the sandbox) or 'nice -n 10'.",
    )
    shell: str = _commands(
        "auto",
        values.choice("auto", "bash", "sh", "powershell", "cli", "raw"),
        "SHELL",
        "auto, bash, sh, powershell, cli (a device's terminal) or raw (send commands as they are).",
    )
    cwd: str | None = _commands(
        None, values.path, "DIR", "The folder where commands start. Default: the account's home."
    )
    encoding: str | None = _commands(
        None,
        values.encoding,
        "NAME",
        "The encoding of the host's text, such as gbk. Default: its locale's, else UTF-8.",
    )
    timeout: float = _commands(3600, seconds, "SECONDS", "Kill a command after this long.")
    answer_within: float = _commands(
        50, seconds, "SECONDS", "Return a command that is still running as a job after this long."
    )
    longest_wait: float | None = _commands(
        None, seconds, "SECONDS", "The most that a call may ask to wait. Default: answer_within."
    )
    max_output: int = _commands(
        30_000, values.whole(100, 10**7), "CHARACTERS", "The most output that one result shows."
    )
    result: str = _commands(
        "text", values.choice("text", "json"), "FORMAT", "The format of results: text or json."
    )

    tools: tuple[str, ...] = _limits(
        ("command",),
        values.comma_list(values.choice(*TOOL_GROUPS)),
        "TOOL,...",
        f"All the tools to offer, from {', '.join(TOOL_GROUPS)}. Only command gives a full shell.",
    )
    allow: tuple[str, ...] = _limits(
        (), values.patterns, "REGEX", "Run only commands that match.", repeatable=True
    )
    deny: tuple[str, ...] = _limits(
        (), values.limiting_patterns, "REGEX", "Refuse commands that match.", repeatable=True
    )
    ask: tuple[str, ...] = _limits(
        (),
        values.limiting_patterns,
        "REGEX",
        "Ask you to approve commands that match. The word changes stands for all but known reads.",
        repeatable=True,
    )
    redact: tuple[str, ...] = _limits(
        (),
        values.masks,
        "REGEX",
        "Mask text that matches in results. The word secrets names a built-in set of patterns.",
        repeatable=True,
    )
    terminal: bool | None = _limits(
        None,
        values.switch,
        "",
        "Let the model type into programs. Default: on, unless allow, deny or ask is set.",
    )
    allow_write: tuple[str, ...] = _limits(
        (), values.paths, "DIR", "A folder that commands under srt may write to.", repeatable=True
    )
    allow_domain: tuple[str, ...] = _limits(
        (),
        values.comma_list(values.domain),
        "DOMAIN",
        "A domain that commands under srt may reach, such as '*.github.com'.",
        repeatable=True,
    )
    permit: tuple[str, ...] = _limits(
        (),
        values.comma_list(values.name),
        "RULE",
        f"Turn off a built-in safety rule: {', '.join(PERMITS)}.",
        repeatable=True,
        build_only=True,
    )
    track: tuple[str, ...] = _limits(
        (),
        values.paths,
        "DIR",
        "Record what calls change in this folder on the host, so that it can be undone.",
        repeatable=True,
    )
    root: str | None = _limits(
        None, values.path, "DIR", "Keep the file tools inside this folder on the host."
    )
    local_dir: str | None = _limits(
        None,
        values.path,
        "DIR",
        "Keep uploads and downloads inside this local folder. Default: one under Downloads.",
    )

    tool_name: str = _server(
        "", values.name, "NAME", "The tool's name, as the model sees it. Default: the bundle's."
    )
    description: str = _server("", values.text, "TEXT", "What the model is told about this host.")
    idle_timeout: float = _server(
        1800, seconds, "SECONDS", "Close a connection that has been unused for this long."
    )
    max_connections: int = _server(
        64, values.whole(1, 4096), "COUNT", "The most connections that a fleet keeps open."
    )
    audit_log: str | None = _server(
        None, values.path, "FILE", "Record each call in this file. The log verb shows it."
    )
    log_file: str | None = _server(
        None, values.path, "FILE", "Write the server's own log to this file. Default: stderr."
    )
    log_level: str = _server(
        "warning",
        values.choice("debug", "info", "warning", "error"),
        "LEVEL",
        "How much to log: debug, info, warning or error.",
    )

    fleet: str | None = None  # the name of the fleet that the host belongs to
    added_by_model: bool = False  # by a fleet's hosts tool
    # Built-in limits that a run-time value replaced. They still apply beside it.
    built_in_allow: tuple[str, ...] = ()
    built_in_root: str | None = None
    # Where each value that is not a default came from.
    origins: dict[str, str] = field(default_factory=dict, compare=False, repr=False)

    @property
    def allow_lists(self) -> list[tuple[str, ...]]:
        """A command must match a pattern of each."""
        return [patterns for patterns in (self.built_in_allow, self.allow) if patterns]

    @property
    def offers_terminals(self) -> bool:
        """The guard cannot read what is typed to a program, so limits turn terminals off."""
        if self.allow_lists:
            return False
        return not (self.deny or self.ask) if self.terminal is None else self.terminal

    @property
    def roots(self) -> list[str]:
        """A remote path must lie inside each."""
        return [root for root in (self.built_in_root, self.root) if root]

    @property
    def wait_limit(self) -> float:
        """The most seconds that a call may wait."""
        return max(self.longest_wait or 0, self.answer_within)

    def named(self, key: str) -> str:
        """A setting as this user knows it, for a message such as f"Correct {...}."."""
        if not (from_form() and key in FORM_TITLES):
            return variable(self.name, key) if key in SECRETS else key
        host = f"{self.name}: " if self.fleet and key in SECRETS else ""
        return f'"{host}{FORM_TITLES[key]}" in the extension\'s settings'


SPECS: dict[str, Spec] = {f.name: f.metadata["spec"] for f in fields(Settings) if f.metadata} | {
    key: Spec("Secrets", values.secret, "", help, secret=True) for key, help in SECRETS.items()
}


def from_form() -> bool:
    """Whether Claude Desktop's form started us. Its user may have no terminal to run a verb in."""
    return FROM_FORM in os.environ


def default_text(key: str) -> str:
    """A setting's default as a user would type it. Empty where its help says what unset means."""
    default = getattr(Settings, key, None)
    return ",".join(default) if isinstance(default, tuple) else str(default or "")


def help_text(key: str) -> str:
    words = [SPECS[key].help]
    if SPECS[key].repeatable:
        words.append("Repeatable.")
    if default := default_text(key):
        words.append(f"Default: {default}.")
    return " ".join(words)


def flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def variable(name: str, key: str) -> str:
    """Holds the bundle's name, so that a value never reaches another host."""
    return re.sub(r"\W", "_", f"MCP_{name}_{key}").upper()
