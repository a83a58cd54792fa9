"""What a call tells the model about a command, as text or as JSON."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .excerpt import Excerpt, share
from .floods import with_few_alike_lines

if TYPE_CHECKING:
    from .pictures import Picture

FLOOD = 10  # times max_output. Such output gets a quarter of the room, as the rest is a call away.
MIN_FLOOD_ROOM = 1000


@dataclass(frozen=True)
class Result:
    stdout: Excerpt
    stderr: Excerpt
    exit_code: int | None
    duration_ms: int
    ending: str  # the last line's words
    is_error: bool = False
    timed_out: bool = False
    job: str | None = None  # set while it runs
    notes: list[str] = field(default_factory=list)
    kept: str | None = None  # the job that has more output than this shows
    ended_job: str | None = None  # the id of a background command that has already ended
    waiting: bool = False  # a terminal waits for input
    picture: "Picture | None" = None  # in place of stdout
    change: str | None = None  # the id of what it changed in tracked folders

    def fits(self, max_output: int, as_text: bool) -> bool:
        room = self._room_in_text(max_output) if as_text else max_output
        streams = (self.stdout, self.stderr)
        return not any(s.omitted for s in streams) and sum(len(s.head) for s in streams) <= room

    def as_text(self, max_output: int) -> str:
        room = self._room(self._room_in_text(max_output), max_output)
        stdout, stderr = map(str, share(self._thinned(room), room))
        sections = [stdout, stderr and f"[stderr]\n{stderr}"]
        lines = (section.removesuffix("\n") for section in sections if section)
        return "\n".join([*lines, self._closing()])

    def as_data(self, max_output: int) -> dict[str, Any]:
        stdout, stderr = share([self.stdout, self.stderr], self._room(max_output, max_output))
        data = {
            "stdout": str(stdout),
            "stderr": str(stderr),
            "exit_code": self.exit_code,
            "timed_out": self.timed_out,
            "truncated": bool(stdout.omitted or stderr.omitted),
            "duration_ms": self.duration_ms,
        }
        notes = [*self.notes, self.ending] if self.is_error or self.job else self.notes
        optional = {
            "job": self.job or self.ended_job,
            "kept": self.kept,
            "change": self.change,
            "waiting": self.waiting,
            "notes": notes,
        }
        return data | {key: value for key, value in optional.items() if value}

    def _closing(self) -> str:
        return "\n".join(f"[{line}]" for line in [*self.notes, self.ending])

    def _room_in_text(self, max_output: int) -> int:
        return max_output - len(self._closing()) - len("\n[stderr]\n\n")

    def _room(self, room: int, max_output: int) -> int:
        if self.kept and self.stdout.size + self.stderr.size > FLOOD * max_output:
            return min(room, max(room - max_output * 3 // 4, MIN_FLOOD_ROOM))
        return room

    def _thinned(self, room: int) -> list[Excerpt]:
        """A stream that is clipped anyway gives up its alike lines, if they can be read later."""
        streams = [self.stdout, self.stderr]
        return [
            with_few_alike_lines(stream) if self.kept and fitted.omitted else stream
            for stream, fitted in zip(streams, share(streams, room), strict=True)
        ]
