"""What every backend takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import BadInput, NotStarted, Problem
from ..person import Caller
from ..records.secrets import Secrets
from ..results.output import Capture
from ..settings import Settings

if TYPE_CHECKING:
    from ..results.screen import Screen
    from .host import Host

Sink = Callable[[int, bytes], None]  # gets the stream, 1 or 2, and its next bytes


@dataclass(frozen=True)
class Request:
    command: str
    folders: tuple[str, ...] = ()  # entered in turn, from home
    timeout: float | None = None
    stdin: bytes = field(default=b"", repr=False)
    stdin_is_text: bool = False  # in UTF-8, and to be given in the host's encoding
    background: bool = False
    terminal: bool = False
    sudo: bool = False
    read_only: bool = False
    environment: Mapping[str, str] = field(default_factory=dict)  # ours, never a user's
    sink: Sink | None = None  # gets all output as it comes, in place of the captures
    password: str | None = field(default=None, repr=False)  # for sudo; the runner fills it in

    def title(self, settings: Settings) -> str:
        """For the list of jobs."""
        return " ".join(Secrets(settings).mask(self.command)[:1000].split())[:120]


@dataclass(frozen=True)
class Wait:
    """A wait ends with the command, or sooner for one of these reasons."""

    deadline: float  # on time.monotonic; may be infinite
    until: str | None = None  # a pattern for new output
    patient: bool = False  # a terminal that already waits for input is no reason
    stop: bool = False  # kill it first
    keys: str = field(default="", repr=False)  # type these first
    unfinished: str = field(default="", repr=False)  # the line that they leave half typed


class Job:
    """What we know of a command that has started, or may have."""

    def __init__(self, job_id: str, settings: Settings, sink: Sink | None = None) -> None:
        self.id = job_id
        self.captures = {1: Capture(settings.max_output), 2: Capture(settings.max_output)}
        self.sink = sink
        self.last_errors = b""  # of what went to the sink, for hints
        self.encoding = settings.encoding or "utf-8"
        self.ended = False
        self.lingering = False  # it has ended, but what it left behind may still print
        self.output_ended = False  # it lingers only because sudo may still ask for the password
        self.exit_code: int | None = None
        self.killed_by: str | None = None  # timeout, stop or idle
        self.problem: Problem | None = None  # why it did not run, or how we lost track of it
        self.unconfirmed = False  # the link was lost before the host said that it had the command
        self.sudo_rejected = False
        self.matched = False  # the last wait ended on its pattern
        self.notes: list[str] = []
        self.terminal = False
        self.waiting: str | None = None  # input, password, connection, or quiet if we cannot tell
        self.reader = ""  # the name of the program that waits for input, if it is known
        self.unfinished = ""  # the line that is half typed
        self.last_shown: dict[str, str] = {}  # the end of each stream, where a secret may start
        self.screen: Screen | None = None
        self.touches_access = False  # it may change whether we can log in again
        self.tool = ""  # the one that started it

    @property
    def outcome(self) -> str:
        """As the audit log says it."""
        if self.problem:
            return "not started" if isinstance(self.problem, NotStarted) else "unknown"
        if not self.ended:
            return "running"
        return self.killed_by or "exited"

    def write(self, stream: int, data: bytes) -> None:
        if self.sink:
            self.captures[stream].offset += len(data)
            if stream == 2:
                self.last_errors = (self.last_errors + data)[-4096:]
            self.sink(stream, data)
        else:
            self.captures[stream].add(data)


class Row(NamedTuple):
    """A line of the list of jobs."""

    id: str
    state: str
    title: str


def no_such_job(job_id: str) -> NotStarted:
    return NotStarted(
        f"There is no job {job_id[:40]} on this host, or its output is no longer kept.",
        'job: "list" lists the jobs.',
    )


class Backend(ABC):
    """One way of running commands on a host."""

    summary = ""  # for `check`

    def __init__(self, host: "Host") -> None:
        self.host = host
        self.settings = host.settings
        self.encoding = host.settings.encoding or "utf-8"

    @property
    def busy(self) -> bool:
        """Whether closing the session would end a job."""
        return False

    async def prepare(self, caller: Caller) -> None:
        """Does all that must come before a first command."""
        await self.host.session(caller)

    @abstractmethod
    async def run(self, request: Request, wait: Wait, caller: Caller) -> Job:
        """Raises a Problem only if the command has not run and never will. A cancel kills the
        command, unless the host is `quitting`."""

    @abstractmethod
    async def follow(self, job: Job, wait: Wait, caller: Caller) -> None:
        """Brings a job up to date. It may be one that an earlier process started."""

    @abstractmethod
    async def list_jobs(self, caller: Caller) -> list[Row]:
        """Newest first."""

    def is_supervised(self, job: Job) -> bool:
        """Then its output is kept for `search`, and sudo's prompts are answered."""
        return False

    async def search(
        self, job: Job, find: str | None, line: int | None, caller: Caller
    ) -> list[dict[str, Any]]:
        """For each stream, what remote/search.py gives. Also updates the job's state."""
        raise BadInput(
            "This host keeps no output to search, so find and line do not work here.",
            "Send the command's output to a file, and search that.",
        )

    async def watch(self, job: Job) -> Job | None:
        """How the job ended, once it has, if that can be learned without polling."""
        return None

    def release(self, job: Job, keep: bool) -> None:  # noqa: B027
        """Its result has been made, and the model was not given its id unless `keep`."""

    def explain(self, output: str) -> list[str]:
        """Hints for the model about what a command printed."""
        return []

    def start_afresh(self) -> None:  # noqa: B027
        """The next login must carry nothing over from this one."""

    async def settle(self) -> None:  # noqa: B027
        """The process is about to end: lets what is under way, such as a kill, reach the host."""
