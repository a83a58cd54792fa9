"""The supervisor of a POSIX host: how it is sent there, and what it is told to start."""

import base64
import functools
import json
import re
import secrets
import zlib
from collections.abc import Container
from enum import Enum, auto
from importlib import resources
from importlib.resources.abc import Traversable
from typing import TYPE_CHECKING

from .. import remote
from ..errors import NotStarted
from ..person import Caller
from ..remote.protocol import SUDO_PROMPT, Failure, Message
from ..settings import wrapper
from ..ssh.host import Host
from . import shell_text, wrapping
from .channel import SupervisorChannel
from .driver import Capability, Driver, OnOutput, Staged, is_supervised
from .request import Request
from .supervised import Supervised

if TYPE_CHECKING:
    from ..ssh.session import Session

# A docstring; any other string, so that nothing in one is taken for a comment; or a comment.
_PROSE_OR_STRING = re.compile(
    r'(?ms)^( *)""".*?"""$'
    r'|(""".*?"""'
    r"""|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
    r"|(?:^ *|  )#[^\n]*"
)


class NoPython(NotStarted):
    """The host has a POSIX shell, but no Python that can run the supervisor."""


class PasswordWay(Enum):
    """How sudo gets its password."""

    # The supervisor types it on the job's terminal, or on a hidden one.
    AT_THE_PROMPT = auto()
    # For `sudo: true`. This also reaches a sudo that a wrapper or hidepid keeps out of our sight.
    ON_STDIN = auto()
    # The same, with a hidden terminal, once sudo has said that it must have one (requiretty).
    ON_STDIN_BESIDE_A_TERMINAL = auto()


class Posix(Supervised):
    summary = "posix, through the supervisor"
    capabilities = frozenset(Capability) - {Capability.BARE_ENTER}
    why_limited = "the host runs a shell"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._wrapper = wrapper.parse(self.settings.wrapper)
        parts = {"remote.sandbox": self._wrapper.srt, "remote.tracked": self.settings.track}
        self._unused_parts = tuple(part for part, is_used in parts.items() if not is_used)
        self._shell = self._wrapper.shell or self.settings.shell
        self._way_for_root_shell = PasswordWay.ON_STDIN

    async def start_supervisor(self, session: "Session") -> SupervisorChannel:
        channel, greeting = await self._greet(session)
        if channel.was_cut:  # as by sshd's ChannelTimeout; no command has been sent yet
            channel, greeting = await self._greet(session)
        if greeting.get("kind") == "no-python":
            raise NoPython("Nothing ran. The host has no Python 3.6 or later.", "Install python3.")
        if not greeting:
            raise shell_text.why_no_shell(channel.noise)
        return channel

    async def _greet(self, session: "Session") -> tuple[SupervisorChannel, Message]:
        channel = SupervisorChannel(session)
        first_stage = _source(resources.files(remote) / "first_stage.py")
        given = shell_text.assign(
            first_stage=first_stage, name=self.settings.name, supervisor=channel.id
        )
        script = given + shell_text.load("start.sh", remote.__name__)
        program = shell_text.as_input(script) + _modules(self._unused_parts)
        return channel, await channel.start(shell_text.EXEC_REQUEST, program)

    async def ask(
        self, request: Message, caller: Caller, body: bytes = b"", on_output: OnOutput | None = None
    ) -> Message:
        if "job" in request and not is_supervised(request["job"]):
            return await self._scripted.ask(request, caller, body, on_output)
        answer = await super().ask(request, caller, body, on_output)
        if request["kind"] == "list" and answer["has_script_jobs"]:
            answer["rows"] += (await self._scripted.ask(request, caller))["rows"]
        return answer

    @functools.cached_property
    def _scripted(self) -> Driver:
        """For jobs in format 1, which a host makes while it has no Python."""
        from .script.driver import Scripted

        return Scripted(self.host)

    async def describe(self, request: Request, channel: SupervisorChannel) -> tuple[Message, bytes]:
        run: Message = {"shell": self._shell, "command": request.command, "set": {}}
        run["folders"], stdin = request.folders, request.stdin
        if self._wrapper.words or request.sudo:
            run["sentinel"] = secrets.token_hex(6)
            script = wrapping.script_for(request, self._wrapper, self._shell, run["sentinel"])
            run.update(shell="sh", command=script.text, set=script.variables)
            run["folders"], run["script_folders"], stdin = [], request.folders, script.stdin
        elif wrapping.LISTS_PROCESSES.search(request.command):
            run.update(command=wrapping.FROM_VARIABLE, set={"_c": request.command})
        run["set"] |= request.environment
        run |= {"track": request.track} if request.track else {}
        run["functions"] = request.functions and not (request.sudo or self._wrapper.takes_one_word)
        if request.password:
            run.update(password=request.password, as_root=request.sudo)
            run["answer_sudo"] = self._password_way(request) is not PasswordWay.ON_STDIN
            run["set"]["SUDO_PROMPT"] = SUDO_PROMPT
        return run, stdin

    def review_start(self, staged: Staged, answer: Message, errors: bytes) -> Message:
        reached, run = answer.get("reached"), staged.fields
        if "sentinel" not in run or reached == "command" or answer["state"] == "running":
            return answer
        if answer.get("killed_by") or answer.get("exit") is None:
            return answer
        if reached == "no-sudo" and b"must have a tty" in errors and not run["answer_sudo"]:
            self._way_for_root_shell = PasswordWay.ON_STDIN_BESIDE_A_TERMINAL
            raise Failure("unstarted")
        return wrapping.not_reached(answer, reached, errors, staged.request, self.settings)

    def _password_way(self, request: Request) -> PasswordWay:
        is_root_shell = request.sudo and not request.terminal
        return self._way_for_root_shell if is_root_shell else PasswordWay.AT_THE_PROMPT


def bare(source: str) -> str:
    """Without comments and docstrings, which are a quarter of what a login would send. Each line
    keeps its number, for the place of an error."""

    def kept(found: re.Match[str]) -> str:
        indent, string = found.groups()
        return (string or "") if indent is None else f'{indent}""' + "\n" * found[0].count("\n")

    return _PROSE_OR_STRING.sub(kept, source)


def _source(file: Traversable) -> str:
    return bare(file.read_text(encoding="utf-8"))


def _sources(folder: Traversable, package: str, without: Container[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for entry in folder.iterdir():
        module = f"{package}.{entry.name.removesuffix('.py')}".removesuffix(".__init__")
        if entry.is_dir() and module not in without:
            found |= _sources(entry, module, without)
        elif entry.name.endswith(".py") and module not in without:
            found[module] = _source(entry)
    return found


@functools.cache
def _modules(unused_parts: tuple[str, ...]) -> bytes:
    """One line, which starts with `#` so that a shell that got hold of it would run nothing."""
    without = ["remote.first_stage", *unused_parts]
    sources = _sources(resources.files(remote), "remote", without)
    return b"#" + base64.b64encode(zlib.compress(json.dumps(sources).encode())) + b"\n"
