"""The jobs that this process starts on a host without Python."""

import contextlib
import re
import time
from dataclasses import replace

from ...errors import LinkLost, NotStarted, Problem
from ...person import Caller
from ...remote.marks import Mark, MarkReader
from ...remote.protocol import MAX_BODY, Failure, Message, in_parts
from .. import shell_text, wrapping
from ..driver import with_problem
from ..request import Request
from ..terminals import Terminal
from ..work import Work
from .channels import Channels, Script
from .stored import Report, StoredJob

KEEPS_CHANNEL_FOR = 0.5  # seconds, while other calls wait for one
STARTS_WITHIN = 25  # seconds that a wrapper may take before a terminal answers without it
LONGEST_LINE = 4095  # bytes; Linux drops the rest of a line that a program has not yet read
REFUSALS = {
    "no-room": (
        "Nothing ran. A background job needs room in ~/.ssh-mcp on the host.",
        "Free some space, or run the command without background.",
    ),
    "long-input": (
        "Nothing ran. This host's sh can pass on only 100 kB of stdin.",
        "Send it in parts.",
    ),
}


class Way:
    """How far a command got through its folders, its wrapper and sudo."""

    def __init__(self, channels: Channels, request: Request) -> None:
        self.request = replace(request, stdin=b"")  # a job is held for long
        self.reached: str | None = None
        self._settings = channels.host.settings

    def take_mark(self, mark: Mark, work: Work) -> None:
        if mark.word == "no-home":
            home = mark.detail.encode(errors="replace").decode()
            work.note(f"It started in /, because the home folder {home} cannot be entered")
        else:
            self.reached = mark.word

    def judge(self, state: Message, errors: bytes) -> Message:
        """The state in which the job ends, given how its script ended."""
        if self.reached == "command" or state.get("exit") is None or state.get("killed_by"):
            return state
        return wrapping.not_reached(state, self.reached, errors, self.request, self._settings)


class Command(StoredJob):
    """It is followed on the channel that started it at first, and then through its files."""

    def __init__(self, channels: Channels, request: Request) -> None:
        super().__init__(channels)
        self._way, self._stdin = Way(channels, request), request.stdin
        # Then it has no files, and its output comes on the channel. A download should not wear
        # out a router's flash.
        self._is_direct = bool(request.sink) and request.is_tools_own
        self._script = Script(self._on_piece, self._on_channel_end)
        self._holds_channel = self._has_files = False
        self._report = Report()
        self._boot = channels.texts.boot  # the host's, from before the command was sent

    @property
    def is_listed(self) -> bool:  # type: ignore[override]
        return self._is_direct

    @property
    def needs_the_link(self) -> bool:  # type: ignore[override]
        return self._holds_channel

    async def start(self, run: Message, caller: Caller) -> None:
        request, self._stdin = replace(self._way.request, stdin=self._stdin), b""
        script = self._script
        text, stdin = self._channels.texts.for_command(request, self, script.tag, self._is_direct)
        await self._channels.start(script, text, caller)
        last_part = max(len(stdin) - MAX_BODY, 0)
        try:
            for part in in_parts(stdin[:last_part]):
                await script.channel.send(part)
        except BaseException:  # without all of its stdin it never starts
            self._channels.dismiss(script)
            raise
        script.type(stdin[last_part:])
        self._holds_channel, self._began = True, time.monotonic()

    async def wait(self, request: Message, keys: bytes, caller: Caller) -> Message:
        deadline = time.monotonic() + request["seconds"]
        if self._holds_channel:
            await self._follow_channel(request, deadline)
        if self._is_direct or self.ends_wait(request):
            return {}
        try:
            await self.poll(request, deadline, caller)
        except Problem as problem:
            if request["kind"] == "run":  # any other error would have the job stopped
                raise LinkLost(problem.cause, problem.fix) from None
            raise
        return {}

    def steps_for(self, request: Message) -> str:
        steps = super().steps_for(request)
        if "started" in self._script.said:
            return steps
        boot = self._script.said.get("hello", self._boot) or "unknown"
        return f'{shell_text.assign(was=boot)}call_off "$was"\n{steps}'

    def take_mark(self, mark: Mark) -> None:
        self._way.take_mark(mark, self)

    def end(self, state: Message) -> None:
        self._has_files = state["state"] == "ended" and not self._is_direct
        if self.damage and self._way.request.sink and state["state"] != "lost":
            # Whoever reads all of the output goes by the exit code, and reads no remark.
            state = with_problem({}, Problem(f"{self.damage}. It exited with {state['exit']}."))
        elif not self.damage:  # or the mark of the command's start may be among what is missing
            state = self._way.judge(state, self.streams[2].last)
        super().end(state)

    def forget(self) -> None:
        if self._has_files:
            self._channels.chores.start(self._remove_files())

    async def _remove_files(self) -> None:
        with contextlib.suppress(Problem):
            await self._channels.ask(self.id, 'remove_job "$id"', Caller())

    async def _follow_channel(self, request: Message, deadline: float) -> None:
        script = self._script
        await self._hear_of_start(may_start=not request.get("stop"))
        if "started" in script.said:
            if request.get("stop"):
                script.order("stop")
            await self._listen(request, deadline)
        elif self._is_direct and not self.is_over:
            self._lose_channel()
        if self.is_over or not self._is_direct:
            self._let_go()

    async def _hear_of_start(self, may_start: bool) -> None:
        script = self._script
        try:
            await script.hear("started", "over", "no-room")
        except NotStarted as problem:
            super().end(with_problem({}, problem))
        if "no-room" in script.said and not self._is_direct:
            # It waits for our word, so a command whose folder we made first can never run.
            if script.closed or not may_start:
                self._let_go()
                raise Failure("unstarted")
            if self._way.request.background:
                script.said["refused"] = "no-room"
            else:
                self._is_direct = True
                script.order("direct")
                await script.hear("started")
        if refusal := script.said.get("refused"):
            super().end(with_problem({}, NotStarted(*REFUSALS[refusal])))

    async def _listen(self, request: Message, deadline: float) -> None:
        def is_answered() -> bool:
            return self.ends_wait(request)

        def is_better_off_with_files() -> bool:
            return bool(self._in_doubt_since or self._channels.is_crowded or request.get("whole"))

        if self._is_direct:
            return await self._script.until(is_answered, deadline)
        await self._script.until(is_answered, min(deadline, self._began + KEEPS_CHANNEL_FOR))
        return await self._script.until(
            lambda: is_answered() or is_better_off_with_files(), deadline
        )

    def _let_go(self) -> None:
        """If it is over by now, nobody has been given its id."""
        if self._has_files and not (self._way.request.background or self._script.closed):
            self._script.order("forget")
            self._has_files = False
        self._holds_channel = False
        self._channels.dismiss(self._script)

    def _on_piece(self, stream: int, piece: bytes | Mark) -> None:
        if not self._is_direct:
            self._report.add(stream, piece)
            if piece == Mark("reported"):
                self.take(self._report)
                self._report.blocks.clear()
            return
        if isinstance(piece, bytes):
            self.write(stream, piece)
        else:
            self._report.add(stream, piece)
        notes = self._report.notes | {"running": ""}
        if "closed" in notes or "lingering" in notes:
            # Its last bytes may still be on their way, on the other stream.
            self.take_notes(notes, has_all_output=len(self._complete) == 2)
        if self.is_over:
            self._let_go()

    def _on_channel_end(self) -> None:
        if self._is_direct and "started" in self._script.said and not self.is_over:
            self._lose_channel()
            self._let_go()

    def _lose_channel(self) -> None:
        cause = "The job's channel was lost, and it kept no files, so its outcome is unknown."
        lost = with_problem({}, LinkLost(cause, "It was not sent again."))
        super().end(self.state | {"state": "ended"} if "exit" in self.state else lost)


class ShellTerminal(Terminal):
    def __init__(self, channels: Channels, request: Request, encoding: str) -> None:
        super().__init__(channels, "", request, encoding)  # its line must hold its id
        self._channels, self._way = channels, Way(channels, request)
        self._marks = MarkReader(self.id)
        self._half_typed = b""

    async def start(self, run: Message, caller: Caller) -> None:
        self._check_lines(self._typed_ahead)
        await super().start(run, caller)

    def print(self, stream: int, data: bytes) -> None:
        for piece in self._marks.feed(data):
            if isinstance(piece, bytes):
                super().print(stream, piece)
            else:
                self._way.take_mark(piece, self)

    def type(self, keys: str) -> None:
        self._half_typed = self._check_lines(keys)
        super().type(keys)

    def quiet_needed(self) -> float:
        return super().quiet_needed() if self._way.reached else STARTS_WITHIN

    def end(self, state: Message) -> None:
        super().end(self._way.judge(state, b""))

    async def clean_up(self, was_stopped: bool) -> None:
        if was_stopped:  # some processes would survive the hang-up
            with contextlib.suppress(Problem):
                await self._channels.ask(self.id, self._channels.texts.for_kill(), Caller())
        await super().clean_up(was_stopped)

    def _check_lines(self, keys: str) -> bytes:
        """We cannot see whether the program reads by lines, so none may be too long for that.
        Returns the line that stays half typed."""
        typed = self._half_typed + keys.encode(self._encoding, "replace")
        lines = re.split(b"[\r\n\x03\x04\x15]", typed)
        if max(map(len, lines)) > LONGEST_LINE:
            raise Failure("line-too-long")
        return lines[-1]
