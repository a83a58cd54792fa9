"""The environment that a person gets at a login, which `ssh host command` does not."""

import codecs
import contextlib
import os
import select
import signal
import subprocess
import time
from typing import Dict, List, Optional

from . import functions

# What shells read at a login. A folder stands for the files in it too.
LOGIN_FILES = """
    ~/.profile ~/.bash_profile ~/.bash_login ~/.bashrc ~/.bashrc.d ~/.bash_aliases ~/.bash_logout
    ~/.zshenv ~/.zprofile ~/.zshrc ~/.zlogin ~/.zlogout ~/.cshrc ~/.tcshrc ~/.login ~/.kshrc
    ~/.ssh/rc ~/.ssh/environment ~/.pam_environment ~/.config/fish/config.fish
    ~/.config/fish/conf.d /etc/profile /etc/profile.d /etc/bash.bashrc /etc/bashrc /etc/zsh
    /etc/environment""".split()  # noqa: SIM905
# Login files put these on the PATH if they exist, or choose a version by them.
PATH_SOURCES = ["~/bin", "~/.local/bin", "~/.nvm/alias/default"]

SECONDS_A_TRY = 5
MAX_OUTPUT = 8 << 20
BEGIN, END = b"ssh-mcp-environment\n", b"\0ssh-mcp-end\n"
# Login files look at these before they replace the shell with tmux or screen.
DISGUISE = {"TMUX": "none", "STY": "none", "ZELLIJ": "none", "TERM": "dumb"}
OF_ONE_SHELL = ("_", "SHLVL", "PWD", "OLDPWD", "PS1", "PS2", "PROMPT_COMMAND", "TMOUT", "GPG_TTY")


class Login:
    def __init__(self) -> None:
        given = dict(os.environ)
        found = _capture(given, ["-i"]) or _capture(given, []) or dict(given)
        self.functions = functions.Functions(found)
        self.environment = {
            name: value for name, value in found.items() if name not in (*DISGUISE, *OF_ONE_SHELL)
        }
        # /etc/profile may replace the PATH that the session came with.
        folders = ":".join(filter(None, [found.get("PATH"), given.get("PATH")])).split(":")
        self.environment["PATH"] = ":".join(sorted(set(folders), key=folders.index))
        self.encoding = _encoding_of(self.environment)
        self._watched = _with_contents([os.path.expanduser(path) for path in LOGIN_FILES])
        self._sources = [os.path.expanduser(path) for path in PATH_SOURCES]
        self._stamps = self._look()

    @property
    def has_changed(self) -> bool:
        return self._look() != self._stamps

    def which(self, program: str) -> Optional[str]:
        for folder in self.environment["PATH"].split(":"):
            path = os.path.join(folder, program)
            if os.path.isabs(path) and os.access(path, os.X_OK) and os.path.isfile(path):
                return path
        return None

    def _look(self) -> List[object]:
        is_there: List[object] = [os.access(path, os.F_OK) for path in self._sources]
        return is_there + [stamp(path) for path in [*self._watched, self._sources[-1]]]


def stamp(path: str) -> object:
    """Changes when the file does."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def _with_contents(paths: List[str]) -> List[str]:
    found = list(paths)
    for path in paths:
        with contextlib.suppress(OSError):
            found += [os.path.join(path, name) for name in os.listdir(path)]
    return found


def _capture(given: Dict[str, str], options: List[str]) -> Optional[Dict[str, str]]:
    """Asks the login shell. It has no terminal, so `exec tmux` fails and `read` does not wait."""
    shell = given.get("SHELL") or "/bin/sh"
    name = os.path.basename(shell)
    variables, end = " echo ssh-mcp-environment; env -0", "exec echo ssh-mcp-end"
    dump = f"{variables}; {end}"
    command = f"{variables}; {functions.DUMP}; {end}" if name == "bash" else dump
    # csh reads its login files only if it has no command.
    argv = [f"-{name}"] if name.endswith("csh") else [f"-{name}", *options, "-c", command]
    try:
        child = subprocess.Popen(
            argv,
            executable=shell,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=dict(given, **DISGUISE),
            start_new_session=True,
            bufsize=0,
        )
    except OSError:
        return None
    child.returncode = 0  # the loop reaps it
    assert child.stdin and child.stdout
    with child.stdout:
        # For a login file that ends in `exec zsh`, and more than once for one that asks questions.
        with child.stdin, contextlib.suppress(OSError):
            child.stdin.write(f"{dump}\n".encode() * 4)
        said = _read_until_end(child.stdout.fileno())
    if END not in said:
        with contextlib.suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)
        return None
    entries = said.partition(END)[0].rpartition(BEGIN)[2].split(b"\0")
    pairs = (os.fsdecode(entry).partition("=") for entry in entries)
    return {name: value for name, equals, value in pairs if name and equals}


def _read_until_end(descriptor: int) -> bytes:
    said, deadline = b"", time.monotonic() + SECONDS_A_TRY
    while END not in said and len(said) < MAX_OUTPUT:
        if not select.select([descriptor], [], [], max(deadline - time.monotonic(), 0))[0]:
            break
        data = os.read(descriptor, 1 << 20)
        if not data or time.monotonic() > deadline:
            break
        said += data
    return said


def _encoding_of(environment: Dict[str, str]) -> str:
    names = (environment.get(name) for name in ("LC_ALL", "LC_CTYPE", "LANG"))
    charset = next(filter(None, names), "").partition("@")[0].partition(".")[2]
    try:
        name = codecs.lookup(charset).name
    except LookupError:
        return "utf-8"
    return "utf-8" if name == "ascii" else name
