"""Puts together the shell text that goes to the host. Users' text is only ever quoted."""

import json
import math
import re
from dataclasses import replace
from shlex import quote

from ...errors import BadInput
from ...remote.variables import ON_A_TERMINAL
from ...settings import Settings, wrapper
from .. import shell_text, wrapping
from ..in_process import check_encodable
from ..opening import DROPBEAR_LIMIT
from ..request import Request
from ..work import Work

# With less free space than this, in KiB, a command keeps its channel and a job is refused.
ROOM_FOR_COMMAND, ROOM_FOR_JOB = 16_384, 256
EVERYTHING = 1 << 28  # bytes; more than a job's files ever hold
# What sh, csh or fish would act on inside quotes, and all that is not printable ASCII.
_UNSAFE_BYTE = re.compile(rb"""["$`'%!\\]|[^ -~]""")


class Texts:
    def __init__(self, settings: Settings) -> None:
        self.boot = ""  # tells the host's present boot from any other
        self._login = ""  # what login.sh last said
        self._settings = settings
        self._wrapper = wrapper.parse(settings.wrapper)
        self._shell = self._wrapper.shell or settings.shell
        self._encoding = settings.encoding or "utf-8"
        self._shell_encoding = self._encoding if "a".encode(self._encoding) == b"a" else "utf-8"

    def program(self, tag: str, job_id: str, steps: str) -> bytes:
        given = shell_text.assign(tag=tag, name=self._settings.name, id=job_id)
        return shell_text.as_input(given + _load("read.sh") + steps, self._shell_encoding)

    def learn_from(self, said: dict[str, str]) -> None:
        self.boot, self._login = said.get("hello", self.boot), said.get("login", self._login)

    def check(self, request: Request) -> None:
        check_encodable("".join([request.command, *request.folders]), self._encoding)
        if request.stdin_is_text and self._settings.encoding:
            check_encodable(request.stdin.decode(), self._encoding)

    def for_command(
        self, request: Request, job: Work, tag: str, is_direct: bool
    ) -> tuple[bytes, bytes]:
        """The program, and the stdin that follows it."""
        if request.stdin_is_text and self._settings.encoding:
            request = replace(request, stdin=request.stdin.decode().encode(self._encoding))
        script = wrapping.script_for(request, self._wrapper, self._shell, job.id)
        stdin = _as_printf_format(script.stdin)
        given = shell_text.assign(
            script=_go_home(request, job.id) + script.text,
            variables=_as_words(wrapping.variables_for(request) | script.variables),
            title=job.details["title"],
            details=json.dumps(job.details),
            limit=request.timeout and math.ceil(request.timeout),
            size=len(stdin),
            password=request.sudo and request.password,
            direct=is_direct,
            least_free=ROOM_FOR_JOB if request.background else ROOM_FOR_COMMAND,
            whole=bool(request.sink),
            most=min(job.streams[1].keep, EVERYTHING),
        )
        steps = given + self._login_script() + _load("kill.sh") + _load("run.sh")
        return self.program(tag, job.id, steps), stdin

    def for_login_path(self) -> str:
        return self._login_script() + 'use_login_path; mark path "$known_path"'

    def for_kill(self) -> str:
        return shell_text.assign(pid="", password="") + _load("kill.sh") + "kill_tree"

    def for_terminal(self, request: Request, job_id: str, path: str) -> str:
        """A line for the login shell, since a terminal's stdin would echo a script and cut it."""
        script = wrapping.script_for(request, self._wrapper, self._shell, job_id)
        variables = wrapping.variables_for(request) | ON_A_TERMINAL | script.variables
        variables |= {"PATH": path, "SSH_MCP_JOB": job_id}
        text = f"{_go_home(request, job_id)}export {_as_words(variables)}\n{script.text}"
        encoded = text.encode(self._shell_encoding, "surrogateescape")
        escaped = _UNSAFE_BYTE.sub(lambda byte: b"\\%03o" % byte[0][0], encoded).decode()
        line = f"""exec sh -c 'eval "$(printf "{escaped}")"'"""
        if len(line) > DROPBEAR_LIMIT:
            cause = "This command is too long to start on a terminal on a host without Python."
            raise BadInput(cause, "Put it in a file and run that.")
        return line

    def _login_script(self) -> str:
        sums, _, path = self._login.partition("|")
        return shell_text.assign(known_sums=sums, known_path=path) + _load("login.sh")


def _load(name: str) -> str:
    return shell_text.load(name, __package__)


def _go_home(request: Request, job_id: str) -> str:
    """Without a home it runs in /, as under ssh, unless its cwd was to be found from there."""
    if request.folders and request.folders[0].startswith("/"):
        return ""
    say = f'printf "\\036{job_id} %s\\n"'
    without = f"{say} no-cwd; exit 1" if request.folders else f'cd /; {say} "no-home $HOME"'
    return f"cd 2>/dev/null || {{ {without}; }}\n"


def _as_words(variables: dict[str, str]) -> str:
    return " ".join(quote(f"{name}={value}") for name, value in variables.items())


def _as_printf_format(data: bytes) -> bytes:
    """Each `%s` prints nothing: one keeps a dash from passing for an option, and the other keeps
    the shell from dropping the last newlines."""
    escaped = data.replace(b"\\", b"\\\\").replace(b"%", b"%%").replace(b"\0", b"\\000")
    return data and b"%s" + escaped + b"%s"
