"""What a call asks of the job engine: a command to start, and how long to wait."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ..settings import Settings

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
        return " ".join(settings.mask(self.command)[:1000].split())[:120]


@dataclass(frozen=True)
class Wait:
    """A wait ends with the command, or sooner for one of these reasons."""

    deadline: float  # on time.monotonic; may be infinite
    until: str | None = None  # a pattern for new output
    patient: bool = False  # a terminal that already waits for input is no reason
    stop: bool = False  # kill it first
    keys: str = field(default="", repr=False)  # type these first
    unfinished: str = field(default="", repr=False)  # the line that they leave half typed
