"""What this process knows of one job."""

from ..remote.protocol import Message
from ..results.transcript import Transcript
from .driver import Staged
from .owner import Owner
from .status import Status


class Job:
    """Only `Jobs` changes it, and it replaces the status whole."""

    def __init__(
        self, job_id: str, owner: Owner | None, output: Transcript, staged: Staged | None = None
    ) -> None:
        self.id = job_id
        self.owner = owner  # None if an earlier release started it
        self.output = output
        self.staged = staged  # None if another process started it
        self.status = Status()
        self.is_complete = False  # it is over, and all of its output has come
        self._unsaid: list[str] = []
        self._noted: set[str] = set()

    def take(self, answer: Message) -> None:
        """The host repeats its `notes` in each answer, while `remarks` are about this one."""
        self.status = self.status.after(answer)
        self.output.take_answer(answer)
        notes = list(answer.get("notes", []))
        if survivors := answer.get("survivors"):
            notes.append(f"These processes could not be killed: {survivors}")
        self._unsaid += [note for note in notes if note not in self._noted]
        self._noted.update(notes)
        self._unsaid += answer.get("remarks", [])
        if answer.get("until") == "too-slow":
            self._unsaid.append("The pattern in until took too long, so the wait ended early")

    def note(self, sentence: str) -> None:
        self._unsaid.append(sentence)

    def take_notes(self) -> list[str]:
        notes, self._unsaid = self._unsaid, []
        return notes
