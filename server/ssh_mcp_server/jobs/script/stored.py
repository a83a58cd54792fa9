"""Follows a job through its files on the host. read.sh describes them."""

import asyncio
import contextlib
import json
import time
from dataclasses import dataclass, field

from ...person import Caller
from ...remote.marks import Mark, MarkReader
from ...remote.protocol import Failure, Message
from ..work import Work, described
from .channels import Channels
from .texts import EVERYTHING

PATIENCE = 2.5  # seconds for a job's files to catch up with what happened to it
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 1
REMOVED = "The job's files were removed, so some output is missing"


@dataclass
class Report:
    """What `report` in read.sh sent."""

    notes: dict[str, str] = field(default_factory=dict)
    blocks: list[tuple[int, int, bytearray]] = field(default_factory=list)  # stream, offset, data

    def add(self, stream: int, piece: bytes | Mark) -> None:
        if isinstance(piece, bytes):
            if stream == 1 and self.blocks:
                self.blocks[-1][2].extend(piece)
        elif piece.word == "data":
            number, offset = map(int, piece.detail.split())
            self.blocks.append((number, offset, bytearray()))
        else:
            self.notes[piece.word] = piece.detail


class StoredJob(Work):
    """Its streams hold marks too, with its id as their tag."""

    is_listed = False  # the host lists it
    needs_the_link = False

    def __init__(self, channels: Channels) -> None:
        super().__init__()
        self._channels = channels
        self._readers: dict[int, MarkReader] = {}
        self._offsets = {1: 0, 2: 0}  # in the files, which hold the marks too
        self._complete: set[int] = set()  # streams that have reached the command's end
        self._in_doubt_since: float | None = None
        self.damage = ""  # why some output is missing

    async def start(self, run: Message, caller: Caller) -> None:
        """Another process has started it."""

    async def wait(self, request: Message, keys: bytes, caller: Caller) -> Message:
        await self.poll(request, time.monotonic() + request["seconds"], caller)
        return {}

    async def poll(self, request: Message, deadline: float, caller: Caller) -> None:
        pause = FIRST_PAUSE
        while not self.is_over:
            report = Report()
            await self._channels.ask(self.id, self.steps_for(request), caller, report.add)
            self.take(report)
            left = deadline - time.monotonic()
            if self.ends_wait(request) or (left <= 0 and not self._in_doubt_since):
                return
            await asyncio.sleep(min(pause, left) if left > 0 else pause)
            pause = min(pause * 1.5, LONGEST_PAUSE)

    def steps_for(self, request: Message) -> str:
        starts = [
            f"{self._offsets[number]} {min(stream.head_room, EVERYTHING)}"
            for number, stream in self.streams.items()
        ]
        steps = ["whole=1" if request.get("whole") else "whole="]
        steps += ["ask_to_stop"] if request.get("stop") else []
        tail = min(self.streams[1].keep, EVERYTHING)
        return "\n".join([*steps, f"report {' '.join(starts)} {tail}"])

    def write(self, stream: int, data: bytes) -> None:
        self._offsets[stream] += len(data)
        for piece in self._reader(stream).feed(data):
            if isinstance(piece, bytes):
                self.print(stream, piece)
            elif piece.word == "end":
                self._complete.add(stream)
            else:
                self.take_mark(piece)

    def take_mark(self, mark: Mark) -> None:
        """What the command's own script says on its way to the command."""

    def take(self, report: Report) -> None:
        notes = report.notes
        if "unstarted" in notes:
            raise Failure("unstarted")
        asked_for = self.streams[1].keep
        for stream, offset, data in sorted(report.blocks):
            if (gap := offset - self._offsets[stream]) > 0:
                if self.streams[1].keep > asked_for:  # it is a picture, so ask for its middle
                    self._in_doubt_since = time.monotonic()
                    return
                self.streams[stream].skip(gap + len(self._reader(stream).flush()))
                self._offsets[stream] = offset
            self.write(stream, bytes(data[max(-gap, 0) :]))
        self.details = self.details or details_in(notes)
        has_all_output = "closed" in notes or len(self._complete) == 2
        if self.take_notes(notes, has_all_output) or ("running" in notes and "end" not in notes):
            self._in_doubt_since = None
            return
        self._in_doubt_since = self._in_doubt_since or time.monotonic()
        if time.monotonic() - self._in_doubt_since >= PATIENCE:
            if "end" in notes and not has_all_output:
                self._note_damage("The host could not store the end of the output")
            elif "missing" in notes and any(self._offsets.values()):  # so it once had some
                self._note_damage(REMOVED)
            self.end(state_in(notes))

    def take_notes(self, notes: dict[str, str], has_all_output: bool) -> bool:
        """Whether the command has ended, and all that it printed until then is here."""
        if "full" in notes:
            self._note_damage("The host's disk was full, so some output is missing")
        if "missing" in notes and "end" in notes:
            self._note_damage(REMOVED)
        if "starved" in notes:
            self.note("It was stopped because the host had no process left to keep its timeout")
        if survivors := notes.get("halted", "").strip():
            self.note(f"These processes could not be killed: {survivors}")
        is_being_killed = " " in notes.get("end", "") and "halted" not in notes
        # The script takes a second to tell work that was left behind from output on its way.
        knows_of_leftovers = "running" not in notes or notes.keys() & {"closed", "lingering"}
        is_known = knows_of_leftovers or self.state["state"] == "lingering"
        if "end" not in notes or is_being_killed or not (has_all_output and is_known):
            return False
        self.end(state_in(notes))
        return True

    def _note_damage(self, text: str) -> None:
        self.damage = text
        self.note(text)

    def _reader(self, stream: int) -> MarkReader:
        return self._readers.setdefault(stream, MarkReader(self.id))


def state_in(notes: dict[str, str]) -> Message:
    if "end" in notes:
        code, _, why = notes["end"].partition(" ")
        lingers = "running" in notes and "closed" not in notes
        ending = {"exit": int(code) if code.isdecimal() else None, "killed_by": why or None}
        return {"state": "lingering" if lingers else "ended", **ending}
    if "running" in notes:
        return {"state": "running"}
    return {"state": "lost", "cause": notes.get("cause")}


def details_in(notes: dict[str, str]) -> Message:
    """Jobs of earlier releases have only a title."""
    details = {"title": notes.get("title", "").encode(errors="replace").decode()}
    with contextlib.suppress(ValueError, TypeError):
        details |= json.loads(notes.get("details", ""))
    return details


def status_in(notes: dict[str, str]) -> Message:
    return described(state_in(notes), details_in(notes))
