"""The states of a job, and how a host's answer moves it between them. Nothing here does I/O."""

from dataclasses import dataclass, replace
from enum import StrEnum

from ..errors import LinkLost, NotStarted, Problem
from ..remote.protocol import Message


class State(StrEnum):
    SENT = "sent"  # the host has not yet said whether it has the command
    UNSTARTED = "unstarted"  # the command has not run, and never will
    RUNNING = "running"
    LINGERING = "lingering"  # the command has ended, but what it left behind may still print
    ENDED = "ended"
    LOST = "lost"  # nobody saw it end


# Where each state can lead. Two waits may be answered out of order, so other moves are ignored.
NEXT = {
    State.SENT: set(State),
    State.UNSTARTED: set(),
    State.RUNNING: {State.UNSTARTED, State.RUNNING, State.LINGERING, State.ENDED, State.LOST},
    State.LINGERING: {State.LINGERING, State.ENDED, State.LOST},
    State.ENDED: {State.ENDED},
    # Its supervisor may only have been out of reach.
    State.LOST: {State.RUNNING, State.LINGERING, State.ENDED, State.LOST},
}
LOST_BECAUSE = {
    "restart": "The host restarted while the job ran",
    "logind": "systemd-logind ended the login, and the job with it (KillUserProcesses=yes)",
    "killed": "The process that watched the job was killed",
    "": "The job left no exit code",
}


@dataclass(frozen=True)
class Status:
    state: State = State.SENT
    exit_code: int | None = None
    killed_by: str | None = None  # timeout, stop or idle
    problem: Problem | None = None  # why it did not run, or why we do not know how it stands
    seconds_left: float | None = None  # until its timeout
    output_ended: bool = False  # it lingers only because sudo may still ask for the password
    matched: bool = False  # the last wait ended on its pattern
    sudo: str = ""  # what went wrong with it, such as "rejected"
    terminal: bool = False
    waiting: str | None = None  # input, password, connection, or quiet if we cannot tell
    reader: str = ""  # the name of the program that waits for input, if it is known
    asker: str = ""  # sudo, su or doas, if the host has proved that this is who asks
    prompt: str = ""  # the asker's
    unfinished: str = ""  # the line that is half typed
    changes: tuple[Message, ...] = ()  # summaries of what it did in tracked folders

    @property
    def has_ended(self) -> bool:
        """The command itself, whatever it left behind."""
        return self.state not in (State.SENT, State.RUNNING)

    @property
    def sudo_rejected(self) -> bool:
        return self.sudo == "rejected"

    @property
    def is_lingering(self) -> bool:
        return self.state is State.LINGERING

    @property
    def is_over(self) -> bool:
        return self.has_ended and not self.is_lingering

    @property
    def may_print_more(self) -> bool:
        """Through what it left behind."""
        return self.is_lingering and not (self.output_ended or self.problem)

    @property
    def outcome(self) -> str:
        """As the audit log says it."""
        if self.problem:
            return "not started" if self.state is State.UNSTARTED else "unknown"
        return (self.killed_by or "exited") if self.has_ended else "running"

    def after(self, answer: Message) -> "Status":
        told = status_of(answer)
        return told if told.state in NEXT[self.state] else self

    def out_of_reach(self, cause: str) -> "Status":
        """The state stays, since only the host can change it."""
        said = f"The connection is down, so the outcome is unknown for now. {cause}"
        return replace(self, problem=LinkLost(said, "It was not sent again."), waiting=None)


def status_of(answer: Message) -> Status:
    state, exit_code, killed_by = State(answer["state"]), None, None
    if state is not State.RUNNING:
        exit_code, killed_by = answer.get("exit"), answer.get("killed_by")
    if killed_by and (exit_code or 0) <= 128:  # some programs exit 0 when they are killed
        exit_code = None
    problem: Problem | None = None
    if "problem" in answer:
        problem = (NotStarted if state is State.UNSTARTED else LinkLost)(*answer["problem"])
    elif state is State.LOST and exit_code is None and not killed_by:
        cause = LOST_BECAUSE.get(answer.get("cause") or "", LOST_BECAUSE[""])
        problem = LinkLost(f"{cause}, so its outcome is unknown.", "It was not sent again.")
    return Status(
        state,
        exit_code,
        killed_by,
        problem,
        seconds_left=answer.get("seconds_left"),
        output_ended=bool(answer.get("output_ended")),
        matched=answer.get("until") == "matched",
        sudo=answer.get("sudo", ""),
        terminal=bool(answer.get("terminal")),
        waiting=answer.get("waiting"),
        reader=answer.get("reader", ""),
        asker=answer.get("asker", ""),
        prompt=answer.get("prompt", ""),
        unfinished=answer.get("unfinished", ""),
        changes=tuple(answer.get("changes", ())),
    )
