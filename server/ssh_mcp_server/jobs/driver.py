"""What the job engine needs of a host: answers in the supervisor's protocol.

A driver only carries requests. It never logs in again, sends anything twice or waits for a host,
since `Jobs` does that for all of them. remote/protocol.py lists the requests.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from ..errors import NotStarted, Problem
from ..person import Caller
from ..remote.protocol import Failure, Message
from ..ssh.host import Host
from .request import Request

# Gets an `output` event, which has `stream`, `offset` and perhaps `line`, and its bytes.
OnOutput = Callable[[Message, bytes], None]


class Capability(StrEnum):
    """What a driver may lack. Most are named after the argument that needs them."""

    CWD = "cwd"
    STDIN = "stdin"
    BACKGROUND = "background"
    TERMINAL = "terminal"
    SUDO = "sudo"
    REVERT = "revert"
    TRACK = "track"
    UNTIL = "until"
    SEARCH = "find or line"
    NEW_DEADLINE = "timeout with job"
    EXIT_CODES = "exit codes"  # without it, 0 and 1 are only our reading of what the host printed
    ANSWERS_SUDO = "answering sudo"
    BARE_ENTER = "an empty command"
    WATCH = "watching"  # a wait with `only_the_end` costs the host nothing


class Staged(NamedTuple):
    """A command that is ready to be sent. Nothing has started yet."""

    job: str  # its id, which is never used again
    request: Request
    fields: Message  # the driver's own part of `run`
    body: bytes


class Driver(ABC):
    summary = ""  # for `check`
    capabilities: frozenset[Capability] = frozenset()
    why_limited = ""  # ends the sentence "... does not work here, because"

    def __init__(self, host: Host) -> None:
        self.host = host
        self.settings = host.settings
        self.encoding = host.settings.encoding or "utf-8"
        # The latest `hello`: the host's `boot`, when it `booted`, and who has jobs `running` there.
        self.greeting: Message = {}

    @abstractmethod
    async def stage(self, request: Request, caller: Caller) -> Staged:
        """Does all that must come before `run`. After LinkLost it may be called again."""

    @abstractmethod
    async def ask(
        self, request: Message, caller: Caller, body: bytes = b"", on_output: OnOutput | None = None
    ) -> Message:
        """Sends a `run`, `wait`, `search` or `list` once, and returns its answer.

        Raises Failure if the answer is `failed`, and LinkLost if there is none. After any other
        error from a `run`, the engine stops the job. Cancelling this leaves the job as it is.
        """

    def done(self, job: str, keep: bool) -> None:  # noqa: B027
        """The protocol's `done`, for a job whose first result was also its last."""

    def settled(self, job: str) -> None:  # noqa: B027
        """We know whether a staged job has started, and its first call needs nothing more."""

    def can(self, capability: Capability, *, on_terminal: bool = False) -> bool:
        return capability in self.capabilities

    def keeps_output(self, job: str) -> bool:
        """Whether `search` works on that job."""
        return is_supervised(job)

    def review_start(self, staged: Staged, answer: Message, errors: bytes) -> Message:
        """An answer about a job that we staged, with a `problem` if its command was not reached.

        `errors` is the end of its stderr. Failure("unstarted") has the command sent again.
        """
        return answer

    def may_send_again(self, failure: Failure) -> bool:
        """Whether this failure of a `run` proves that nothing ran, and another try may work."""
        return failure.reason == "unstarted"

    def explain(self, output: str) -> list[str]:
        """Hints for the model about what a command printed."""
        return []

    @property
    def busy(self) -> bool:
        """Whether closing the session would end a job."""
        return False

    async def prepare(self, caller: Caller) -> None:
        """Logs in, and starts what all commands need."""
        await self.host.session(caller)

    def start_afresh(self) -> None:  # noqa: B027
        """The next login must carry nothing over from this one."""

    async def settle(self) -> None:  # noqa: B027
        """The process is about to end: lets what is under way reach the host."""


def is_supervised(job: str) -> bool:
    """Other drivers' ids do not name a supervisor."""
    return "_" in job


def with_problem(answer: Message, problem: Problem) -> Message:
    """An answer that ends its job: it never started, or we cannot know how it ended."""
    state = "unstarted" if isinstance(problem, NotStarted) else "lost"
    return answer | {"state": state, "exit": None, "problem": [problem.cause, problem.fix]}
