"""Turns a `run` request into the program to start."""

import os
from typing import Dict, List

from .functions import PRELUDE
from .login import Login
from .protocol import Failure, Message
from .spawn import Program
from .variables import NO_PAGERS, NO_PROMPTS, ON_A_TERMINAL


def program_for(request: Message, login: Login, environment: Dict[str, str]) -> Program:
    """Its descriptors are still to be made."""
    encoding = encoding_for(request, login)
    shell = request["shell"]
    if shell == "auto":
        shell = "bash" if login.which("bash") else "sh"
    elif shell == "bash" and not login.which("bash"):
        raise Failure("no-bash")
    environment = dict(environment, **NO_PAGERS)
    environment.update(ON_A_TERMINAL if request.get("terminal") else NO_PROMPTS)
    environment.update((name, _native(v, encoding)) for name, v in request.get("set", {}).items())
    environment["SSH_MCP_JOB"] = f"{request['job']}."
    # The space keeps it from passing for an option. FreeBSD's sh does not know `--` here.
    command = _native(request["command"], encoding)
    command = f" {command}" if command.startswith(("-", "+")) else command
    # A function may hold a secret, from a file that the sandbox hides.
    gets_functions = request.get("functions") and "sandbox" not in request
    if gets_functions and request.get("sentinel"):
        environment.update(login.functions.for_script(request.get("set", {}).values()))
    elif gets_functions:
        # The command may be in a variable, to keep it out of the list of processes.
        variables = login.functions.for_shell([command, *request.get("set", {}).values()])
        command = variables.pop(PRELUDE, "") + command
        environment.update(variables)
    argv = ["bash", "--norc", "-c", command] if shell == "bash" else ["sh", "-c", command]
    folder = _first_folder(request)
    for step in request["folders"]:
        folder = os.path.join(folder, os.path.expanduser(_native(step, encoding)))
    return Program(argv, environment, os.path.normpath(folder), [], bool(request.get("terminal")))


def remarks_on(request: Message) -> List[str]:
    """What the result must say about the way that the command is started."""
    if _folders_to_enter(request) or _has_home():
        return []
    return [f"It started in /, because the home folder {_home()} cannot be entered"]


def _first_folder(request: Message) -> str:
    """Without a home it is /, as under ssh. But a cwd inside the home is then missing too."""
    folders = _folders_to_enter(request)
    needs_home = folders and not folders[0].startswith("/")
    return _home() if needs_home or _has_home() else "/"


def _folders_to_enter(request: Message) -> List[str]:
    """Under a wrapper or sudo, the script enters them."""
    return list(request["folders"] or request.get("script_folders", []))


def _home() -> str:
    return os.path.expanduser("~")


def _has_home() -> bool:
    return os.access(os.path.join(_home(), "."), os.X_OK)


def encoding_for(request: Message, login: Login) -> str:
    return request.get("encoding") or login.encoding


def in_encoding(text: str, encoding: str) -> bytes:
    try:
        return text.encode(encoding, "surrogateescape")
    except UnicodeError:
        raise Failure("bad-text", encoding) from None


def _native(text: str, encoding: str) -> str:
    """The text that Python will turn into the right bytes, whatever its own locale."""
    is_like_ascii = "a".encode(encoding) == b"a"
    return os.fsdecode(in_encoding(text, encoding if is_like_ascii else "utf-8"))
