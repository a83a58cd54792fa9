"""What this process knows of one job."""

from dataclasses import replace

from ..remote.protocol import Message
from ..results.transcript import Transcript
from .driver import Driver, Staged
from .owner import Owner
from .status import Status


class Job:
    """Only `Jobs` gives it a new status."""

    def __init__(
        self, job_id: str, owner: Owner | None, driver: Driver, staged: Staged | None = None
    ) -> None:
        self.id = job_id
        self.owner = owner  # None if an earlier release started it
        self.driver = driver
        self.boot: str = driver.greeting.get("boot", "")  # the host's, when we learned of the job
        self.output = Transcript(driver.settings, staged.request.sink if staged else None)
        self.staged = staged  # None if another process started it
        self.status = Status()
        self.is_complete = False  # it is over, and all of its output has come
        self._unsaid: list[str] = []
        self._noted: set[str] = set()
        self._typed_by_person = 0  # how often, as the host has counted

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
        if answer.get("typed_by_person", 0) > self._typed_by_person:
            self._typed_by_person = answer["typed_by_person"]
            self._unsaid.append(
                "The user has typed into this terminal, and may have left half a line"
            )
        if answer.get("until") == "too-slow":
            self._unsaid.append("The pattern in until took too long, so the wait ended early")

    def note(self, *sentences: str) -> None:
        """For its next result."""
        self._unsaid += sentences

    def without_output(self) -> "Job":
        """For a bundle that may stop it but not read it."""
        blank = Job(self.id, self.owner, self.driver)
        blank.status = replace(self.status, changes=())
        return blank

    def take_changes(self) -> list[Message]:
        """Those that no earlier result told of."""
        new = [change for change in self.status.changes if change["id"] not in self._noted]
        self._noted.update(change["id"] for change in new)
        return new

    def take_notes(self) -> list[str]:
        notes, self._unsaid = self._unsaid, []
        return notes
