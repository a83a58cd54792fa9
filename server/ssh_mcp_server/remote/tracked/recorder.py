"""Has the tracked folders scanned around one job. Each scan runs in a forked child.

A job has one span, from before its start to its end. A terminal has one for each call that types,
and an idle one while it waits for input, so that a call is not blamed for what others do meanwhile.
"""

import contextlib
import itertools
import os
from collections import deque
from typing import Callable, Deque, List, NamedTuple, Optional, Tuple

from ..forked import in_child
from ..job import Job
from ..loop import Callback, Loop
from ..protocol import Failure, Message
from . import changes, sight, spans, undoable
from .archive import SWEEPS_EVERY, Archive
from .sight import Sight, lies_in
from .states import closing, native

SCANS_WITHIN = 300  # seconds
TOLD = 10  # of a terminal's latest changes
WORKING, IDLE, OVER = "working", "idle", "over"


class Span(NamedTuple):
    about: Message
    lock: int  # a descriptor


def roots_of(folders: List[str]) -> List[str]:
    """A link in the setting itself is followed, as /etc is one on macOS."""
    roots = sorted({os.path.realpath(os.path.expanduser(native(path))) for path in folders})
    if "/" in roots:
        raise Failure("track", "All of / cannot be tracked.\nThe user can name folders in it.")
    return roots


def as_failure(error: Exception) -> Failure:
    if isinstance(error, Failure) and error.reason == "track":
        return error
    why = error.detail if isinstance(error, Failure) else str(error)
    if isinstance(error, Failure) and error.reason == "too-slow":
        why = f"the scan was killed, or took over {SCANS_WITHIN} s"
    fix = "The user can check the tracked folders, and that ~/.ssh-mcp on the host has room."
    return Failure("track", f"Changes cannot be recorded: {why}.\n{fix}")


class Recorder:
    def __init__(self, loop: Loop, job: Job, request: Message, plan: Optional[Message]) -> None:
        """`plan` is that of the sandbox, if the job runs in one."""
        self._loop, self._job, self._request, self._plan = loop, job, request, plan
        self._stage, self._numbers = OVER, itertools.count()
        self._span: Optional[Span] = None
        self._turns: Deque[Tuple[str, Callback]] = deque()
        self._failure: Optional[Failure] = None

    def begin(self, start: Callable[[bytes], object]) -> None:
        """`start` gets what must follow the command's stdin.

        Only a revert starts unrecorded, since it may be the last way back in.
        """

        def go_on() -> None:
            contents = b""
            try:
                contents = b"" if self._failure else self._old_contents()
            except (Failure, OSError) as error:
                self._failure = as_failure(error)
            if self._failure and not self._request.get("is_revert"):
                self._job.fail(self._failure)
                return
            if self._request.get("timeout") is not None:  # a first scan may have taken long
                self._job.set_deadline(self._request["timeout"])
            start(contents)

        try:
            self._prepare()
            self._stage = IDLE
        except (Failure, OSError) as error:
            self._failure = as_failure(error)
        self._enter(WORKING, go_on)

    def pause(self, then: Callback) -> None:
        """Its terminal waits for input."""
        self._enter(IDLE, then)

    def resume(self, then: Callback) -> None:
        """Keys are about to be typed."""
        self._enter(WORKING, then)

    def leave(self) -> None:
        """Its call has gone, and it goes on. We cannot tell its work from what people do now."""
        if self._span:
            self._span.about["between_calls"] = True

    def end(self, then: Callback) -> None:
        self._enter(OVER, then)

    def _prepare(self) -> None:
        track, job = self._request["track"], self._job
        roots = roots_of(track["folders"])
        self._sight = Sight([], [], [], [])
        if self._plan:
            _refuse_links(track["folders"], self._plan["view"]["writable"])
            self._sight = sight.of_sandbox(self._plan, roots)
        self._archive = Archive(track["name"])
        change_id = None if self._request.get("is_revert") else track["id"]
        self._about = {"id": change_id, "undoes": track.get("undoes"), "job": job.id}
        self._about.update(title=track.get("title") or job.title, owner=job.status.get("owner"))
        self._about.update(roots=roots, sight=self._sight)

    def _old_contents(self) -> bytes:
        """For restore.py. They never leave the host, so no mask can spoil or miss them."""
        if not self._about["undoes"]:
            return b""
        rows = undoable.rows_of(changes.find(self._archive, self._about["undoes"]))
        seen = [row["before"] or {} for row in rows if not self._sight.hides(native(row["path"]))]
        parts: List[bytes] = []
        for digest in {state["sha256"] for state in seen if "sha256" in state}:
            content = self._archive.content(digest) or b""
            parts += [b"%d\n" % len(content), content]
        return b"".join(parts)

    def _enter(self, stage: str, then: Callback) -> None:
        """One scan at a time, in the order of asking."""
        self._turns.append((stage, then))
        if len(self._turns) == 1:
            self._take_turn()

    def _take_turn(self) -> None:
        stage = self._turns[0][0]
        # What a program writes after it was wrongly taken for idle must be told at the next look.
        if self._stage == OVER or self._stage == stage == WORKING:
            self._turn_is_over()
            return
        ending, self._span, self._stage = self._span, None, stage

        def scanned(summary: Message) -> None:
            if ending:
                os.close(ending.lock)
            if summary:
                told = [*self._job.status.get("changes", []), summary]
                self._job.status["changes"] = told[-TOLD:]
            self._turn_is_over()
            if stage == OVER:
                self._sweep_if_due()

        def failed(error: Exception) -> None:
            """A shutdown may have killed the child. The next scan then ends the span for us."""
            self._failure, self._stage = as_failure(error), OVER
            cause = self._failure.detail.rpartition("\n")[0].rstrip(".")
            self._job.note(f"WARNING: what this changed may not be recorded. {cause}")
            if self._span:
                with closing(self._span.lock), contextlib.suppress(OSError):
                    spans.drop(self._archive, self._span.about["name"])
            self._span = None
            scanned({})

        def work() -> Message:
            return spans.advance(
                self._archive, *(s.about if s else None for s in (ending, self._span))
            )

        try:
            if stage != OVER:
                about = spans.new(self._about, next(self._numbers), stage == IDLE)
                self._span = Span(about, spans.claim(self._archive, about["name"]))
            in_child(self._loop, work, SCANS_WITHIN, scanned, failed)
        except OSError as error:
            failed(error)

    def _turn_is_over(self) -> None:
        try:
            self._turns[0][1]()
        finally:
            self._turns.popleft()
            if self._turns:
                self._take_turn()

    def _sweep_if_due(self) -> None:
        archive = self._archive
        with contextlib.suppress(OSError):
            if archive.age("swept") > SWEEPS_EVERY:
                archive.write("swept", b"")
                in_child(self._loop, lambda: spans.sweep(archive), SCANS_WITHIN, id, id)


def _refuse_links(folders: List[str], writable: List[str]) -> None:
    """Or a sandboxed command could choose what we copy."""
    from ..sandbox.paths import follow

    for folder in folders:
        for link in follow(os.path.expanduser(native(folder))).links:
            if any(lies_in(link, one) for one in writable):
                cause = f"The tracked folder {folder} passes a link that a command could replace."
                raise Failure("track", f"{cause}\nThe user can remove it, or track where it leads.")
