"""What a call asks of the job engine: a command to start, and how long to wait."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..remote.protocol import Message
from ..results.transcript import Sink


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
    revert: "Request | None" = None  # the host runs it if no fresh login follows this one
    is_tools_own: bool = False  # a tool composed it, and can simply repeat it
    sink: Sink | None = None  # gets all output as it comes, in place of a result

    # The runner fills these in.
    title: str = ""  # for the list of jobs, without secrets
    environment: Mapping[str, str] = field(default_factory=dict)  # ours, never a user's
    functions: bool = False  # it may use those of the login's shell
    track: Message | None = None  # where the host must record what it changes
    password: str | None = field(default=None, repr=False)  # for sudo

    @property
    def folder(self) -> str:
        """As people are shown it. Empty for the home."""
        return "/".join(self.folders)


@dataclass(frozen=True)
class Wait:
    """A wait ends with the command, or sooner for one of these reasons."""

    deadline: float  # on time.monotonic; may be infinite
    until: str | None = None  # a pattern for new output
    patient: bool = False  # its length was asked for, so a terminal that already waits is no reason
    stop: bool = False  # kill it first
    by_person: bool = False  # the stop is theirs, which the model is told
    timeout: float | None = None  # first move its deadline to this many seconds from now
    ends_with_link: bool = False  # the command takes the host down, so do not log in again
    keys: str = field(default="", repr=False)  # type these first
    unfinished: str = field(default="", repr=False)  # the line that they leave half typed
