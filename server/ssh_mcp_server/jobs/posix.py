"""The supervisor of a POSIX host: how it is sent there, and what it is told to start."""

import base64
import functools
import json
import re
import secrets
import zlib
from collections.abc import Container
from importlib import resources
from importlib.resources.abc import Traversable
from typing import TYPE_CHECKING, Any

from .. import remote
from ..errors import NotStarted
from ..person import Caller
from ..remote.protocol import SUDO_PROMPT, Failure, Message
from ..settings import wrapper
from ..ssh.host import Host
from . import messages, shell_text, wrapping
from .channel import SupervisorChannel
from .driver import Capability, Driver, OnOutput, Staged, with_problem
from .line import persist
from .request import Request
from .supervised import Supervised, is_supervised

if TYPE_CHECKING:
    from ..ssh.session import Session


class NoPython(NotStarted):
    """The host has a POSIX shell, but no Python that can run the supervisor."""


class Posix(Supervised):
    summary = "posix, through the supervisor"
    capabilities = frozenset(Capability) - {Capability.BARE_ENTER}
    why_limited = "the host runs a shell"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._wrapper = wrapper.parse(self.settings.wrapper)
        self._shell = self._wrapper.shell or self.settings.shell
        self._sudo_needs_terminal = False  # sudoers says requiretty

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
        given = shell_text.assign(
            first_stage=_source("first_stage.py"), name=self.settings.name, supervisor=channel.id
        )
        script = given + shell_text.load("start.sh", remote.__name__)
        program = shell_text.as_input(script) + _modules(bool(self._wrapper.srt))
        return channel, await channel.start(shell_text.EXEC_REQUEST, program)

    async def call(self, function: str, caller: Caller, **arguments: Any) -> Any:
        """Runs a function of remote/ on the host, outside any wrapper. It may run twice."""
        request = {"kind": "call", "function": function, "arguments": arguments}

        async def attempt() -> Any:
            return await (await self.channel(caller)).ask(request)

        try:
            return await persist(attempt, 0)
        except Failure as failure:
            raise messages.problem_of(failure, "") from None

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
            # The script enters the folders. A missing home matters only if it starts there.
            run["folders"], stdin = [], script.stdin
            run["anywhere"] = request.folders[:1] and request.folders[0].startswith("/")
        elif wrapping.LISTS_PROCESSES.search(request.command):
            run.update(command=wrapping.FROM_VARIABLE, set={"_c": request.command})
        run["set"] |= request.environment
        run["functions"] = request.functions
        if request.password:
            run.update(password=request.password, as_root=request.sudo)
            run["answer_sudo"] = request.terminal or not request.sudo or self._sudo_needs_terminal
            run["set"]["SUDO_PROMPT"] = SUDO_PROMPT
        return run, stdin

    def review_start(self, staged: Staged, answer: Message, errors: bytes) -> Message:
        reached, run = answer.get("reached"), staged.fields
        if "sentinel" not in run or reached == "command" or answer["state"] == "running":
            return answer
        if answer.get("killed_by") or answer.get("exit") is None:
            return answer
        if reached == "no-sudo" and b"must have a tty" in errors and not run["answer_sudo"]:
            self._sudo_needs_terminal = True
            raise Failure("unstarted")
        # A password that was right cannot lock the account.
        if reached == "no-sudo" and not re.search(rb"is not allowed to (execute|run)", errors):
            answer = answer | {"sudo": "rejected"}
        why = wrapping.why_not_reached(reached, answer["exit"], staged.request, self.settings)
        return with_problem(answer, why)


def _source(name: str) -> str:
    return resources.files(remote).joinpath(name).read_text(encoding="utf-8")


def _sources(folder: Traversable, package: str, without: Container[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for entry in folder.iterdir():
        module = f"{package}.{entry.name.removesuffix('.py')}".removesuffix(".__init__")
        if entry.is_dir() and module not in without:
            found |= _sources(entry, module, without)
        elif entry.name.endswith(".py") and module not in without:
            found[module] = entry.read_text(encoding="utf-8")
    return found


@functools.cache
def _modules(with_sandbox: bool) -> bytes:
    """One line, which starts with `#` so that a shell that got hold of it would run nothing."""
    without = ["remote.first_stage"] + ([] if with_sandbox else ["remote.sandbox"])
    sources = _sources(resources.files(remote), "remote", without)
    return b"#" + base64.b64encode(zlib.compress(json.dumps(sources).encode())) + b"\n"
