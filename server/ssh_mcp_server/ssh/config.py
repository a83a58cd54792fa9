"""What the user's ssh config says about a host. Asks `ssh -G`, the only exact reader of it."""

import getpass
import os
import re
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from ..errors import BadInput
from ..person import programs
from ..records import state
from ..settings import values
from . import config_file

NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)
REPAIR = "Repair the config, or set ssh_config to none to do without it."
USUAL_KEYS = tuple(
    f"~/.ssh/id_{kind}" for kind in ("ed25519", "ecdsa", "rsa", "ed25519_sk", "ecdsa_sk")
)
USUAL_KNOWN_HOSTS = {
    "userknownhostsfile": "~/.ssh/known_hosts ~/.ssh/known_hosts2",
    "globalknownhostsfile": "/etc/ssh/ssh_known_hosts /etc/ssh/ssh_known_hosts2",
}


@dataclass(frozen=True)
class Target:
    alias: str  # as the user named it
    host: str
    port: int
    user: str
    options: Mapping[str, list[str]] = field(repr=False)  # by lower-case keyword
    config: Path | None = None  # as for `ssh -F`
    overrides: Sequence[str] = ()  # as for `ssh -o`

    @property
    def label(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.user}@{host}:{self.port}"

    @property
    def keys(self) -> list[str]:
        """The config's own IdentityFile lines, with `~` and tokens such as %h left in."""
        named = self.options.get("identityfile", [])
        is_default_list = {"~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"} <= set(named)
        return [] if is_default_list and all("/.ssh/id_" in key for key in named) else named

    @property
    def key_files(self) -> list[Path]:
        """Those that ssh would try."""
        return [self.path(name) for name in self.keys or USUAL_KEYS]

    @property
    def jump(self) -> str | None:
        """As for `ssh -J`."""
        return self.option("proxyjump")

    @property
    def proxy_command(self) -> str | None:
        """With its tokens left in."""
        return self.option("proxycommand")

    @property
    def known_hosts_files(self) -> list[Path]:
        lists = [self.options.get(name, [usual])[0] for name, usual in USUAL_KNOWN_HOSTS.items()]
        # `ssh -G` joins paths with spaces, which they may also hold.
        names = re.split(r" (?=[/~%]|[A-Za-z]:[\\/]|__PROGRAMDATA__|none\b)", " ".join(lists))
        names = [name.replace("__PROGRAMDATA__", _program_data()) for name in names]
        names += [re.sub(f"^{re.escape(_account_home())}(?=/.ssh/)", "~", name) for name in names]
        return list(dict.fromkeys(self.path(name) for name in names if name != "none"))

    @property
    def environment(self) -> dict[str, str]:
        """What SendEnv and SetEnv pass to the host."""
        patterns = " ".join(self.options.get("sendenv", [])).split()
        sent = {
            name: value
            for name, value in child_environment().items()
            if any(fnmatchcase(name, pattern) for pattern in patterns)
        }
        return sent | dict(pair.partition("=")[::2] for pair in self.options.get("setenv", []))

    @property
    def least_rsa_bits(self) -> int:
        return self.number("requiredrsasize", 1024)

    def number(self, keyword: str, usual: int) -> int:
        value = self.option(keyword) or ""
        return int(value) if value.isdecimal() else usual

    def option(self, keyword: str) -> str | None:
        value = self.options.get(keyword, ["none"])[0]
        return None if value.lower() == "none" else value

    def says(self, keyword: str, answer: bool) -> bool:
        words = ("yes", "true") if answer else ("no", "false")
        return (self.option(keyword) or "").lower() in words

    def allows(self, keyword: str, algorithm: str, by_default: bool = True) -> bool:
        """For a list such as Ciphers, which may add to the default with + or ^, or take with -."""
        value = self.option(keyword) or "+"
        is_named = config_file.matches(algorithm, value.lstrip("+-^").split(","))
        if value[0] == "-":
            return by_default and not is_named
        return is_named or (by_default and value[0] in "+^")

    def overriding(self, keyword: str, value: str) -> "Target":
        options = {**self.options, keyword.lower(): [value]}
        return replace(self, options=options, overrides=[f"{keyword}={value}", *self.overrides])

    def expand(self, text: str, quote: Callable[[str], str] = str) -> str:
        tokens = {"%": "%", "h": self.host, "p": str(self.port), "r": self.user, "n": self.alias}
        tokens |= {"k": self.option("hostkeyalias") or self.alias, "u": local_user()}
        tokens |= {"d": os.path.expanduser("~"), "l": socket.gethostname()}
        tokens["L"] = tokens["l"].partition(".")[0]
        return re.sub("%(.)", lambda found: quote(tokens.get(found[1], found[0])), text)

    def path(self, text: str) -> Path:
        text = self.expand(text)
        return state.local_path(windows_path(text, find_ssh()) if sys.platform == "win32" else text)


def windows_path(text: str, ssh: str | None) -> str:
    """The ssh of Git Bash, MSYS2 or Cygwin names files in its own way, such as /c/Users/me."""
    if drive := re.match(r"(?:/cygdrive)?/([A-Za-z])/", text):
        return f"{drive[1].upper()}:/{text[drive.end() :]}"
    root = re.fullmatch(r"(?i)(.*?)(/usr)?/bin/ssh\.exe", (ssh or "").replace("\\", "/"))
    return root[1] + text if root and re.match("/[^/]", text) else text


def resolve(
    host: str,
    ssh_config: str | None = None,
    user: str | None = None,
    port: int | None = None,
    options: Sequence[str] = (),
) -> Target:
    """`host` is a name, an alias or `user@host:port`. Blocks while `ssh -G` runs."""
    try:
        address = values.address(host)
    except ValueError as error:
        raise BadInput(f"The host {host!r} {error}.", "Correct it.") from None
    user, port = user or address.user, port or address.port
    file = _chosen_file(ssh_config)
    path = file or state.local_path("~/.ssh/config")
    ssh_can_read = path != Path(os.devnull) and config_file.is_plain(path)
    if ssh_can_read and (program := find_ssh()):
        given = [("-F", file), ("-l", user), ("-p", port), *(("-o", line) for line in options)]
        flags = [word for flag, value in given if value for word in (flag, str(value))]
        said = _ask_ssh([program, "-G", *flags, "--", address.host])
    else:
        said, file = config_file.read(path, address.host, options), file or _if_present(path)
    found = {keyword: answers[0] for keyword, answers in said.items()}
    name = found.get("hostname", "%h").replace("%h", address.host).replace("%%", "%")
    try:
        port = port or values.port(found.get("port", 22))
    except ValueError as error:
        raise BadInput(f"Port in the ssh config {error}.", "Correct it.") from None
    user = user or found.get("user") or local_user()
    return Target(address.host, name, port, user, said, file, options)


def _chosen_file(ssh_config: str | None) -> Path | None:
    if ssh_config:
        file = Path(os.devnull) if ssh_config.lower() == "none" else state.local_path(ssh_config)
        if file != Path(os.devnull) and not os.path.isfile(file):
            raise BadInput(f"There is no ssh config at {file}.", "Correct ssh_config.")
        return file
    # ssh ignores HOME, while all our other paths follow it.
    file = state.local_path("~/.ssh/config")
    return file if os.path.expanduser("~") != _account_home() and os.path.isfile(file) else None


def _if_present(path: Path) -> Path | None:
    return path if os.path.isfile(path) else None


def find_ssh() -> str | None:
    if not _account_home():
        return None
    folders = os.environ.get("PATH", os.defpath).split(os.pathsep)
    if sys.platform == "win32":
        folders.append(os.path.join(system_folder(), "OpenSSH"))
    # Whole paths, or Windows would look in the current folder first.
    name = "ssh.exe" if sys.platform == "win32" else "ssh"
    found = (shutil.which(os.path.join(f, name)) for f in folders if os.path.isabs(f))
    return next(filter(None, found), None)


def _ask_ssh(argv: list[str]) -> dict[str, list[str]]:
    try:
        done = subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=child_environment(),
            timeout=10,
            creationflags=NO_WINDOW,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BadInput(f"ssh could not read its config: {error}.", REPAIR) from None
    options: dict[str, list[str]] = {}
    for line in done.stdout.splitlines():
        keyword, _, value = line.partition(" ")
        options.setdefault(config_file.usual_name(keyword), []).append(value)
    if marked := re.search(r"(?m)^(.*): line 1: .* \\357\\273\\277", done.stderr):
        cause = f"ssh rejects {marked[1]}, which starts with a byte order mark."
        raise BadInput(cause, "Save it as UTF-8 without one.")
    if done.returncode or "hostname" not in options:
        raise BadInput(f"ssh rejects its config: {' '.join(done.stderr.split())[:400]}", REPAIR)
    return options


def child_environment() -> dict[str, str]:
    """Ours, less every bundle's secrets, plus what ssh.exe cannot start without."""
    kept = programs.environment()
    return kept | {"PROGRAMDATA": _program_data()} if sys.platform == "win32" else kept


def system_folder() -> str:
    return os.path.join(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32")


def _program_data() -> str:
    return os.environ.get("PROGRAMDATA") or os.environ.get("SYSTEMDRIVE", "C:") + r"\ProgramData"


def local_user() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError, ImportError):  # no variable and no account entry names it
        return Path(os.path.expanduser("~")).name


def _account_home() -> str:
    """Empty for a user id with no account, as in some containers, where ssh will not run."""
    if sys.platform == "win32":
        return os.path.expanduser("~")
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:
        return ""
