"""One `wait`: answers when its job ends, prints what is awaited or waits for input, or in time."""

import re
import time
from typing import Callable, Iterator, List, Optional

from . import protocol
from .job import Job
from .loop import Loop
from .peer import Peer
from .protocol import Failure, Message
from .record import Record
from .stream import Piece, Stream
from .text import MAX_PICTURE, picture_type

STARTS_WITHIN = 25  # seconds that a wrapper or sudo may take before we answer without it
BATCH, BATCH_SECONDS = 1 << 20, 0.05  # of output that is passed on whole
ODD_LINES_WITHIN = 5  # seconds, after which the answer goes without them
# Where we cannot see that a program waits, silence stands for it.
QUIET_AFTER_PROMPT, QUIET_AFTER_LINE = 0.4, 1.5


class Wait:
    def __init__(
        self,
        loop: Loop,
        peer: Peer,
        request: Message,
        job: Record,
        hand_over: Callable[[Job], object],
    ) -> None:
        """`hand_over` is called if the answer leaves the client with a job to follow."""
        self._peer, self._request, self._job, self._hand_over = peer, request, job, hand_over
        self._loop = loop
        self._offsets = request.get("offsets", [0, 0])
        self._began = time.monotonic()
        self._watches_terminal = "terminal" in job.status and not (
            request.get("stop") or request.get("only_the_end")
        )
        self._until = None
        if request.get("until"):
            from .until import Until

            is_hidden = isinstance(job, Job) and job.terminal and job.terminal.hides_input
            self._until = Until(request, job, [] if is_hidden else request.get("echo", []))
        self._deadline = loop.timer(self._time_is_up, request["seconds"])
        self._batch = loop.timer(self._answer)
        self._glance = loop.timer(self._look_at_terminal)
        job.watchers.append(self._check)
        peer.on_close.append(self._cancel)
        self._check()

    def _news(self) -> int:
        return sum(stream.size - at for stream, at in zip(self._job.streams, self._offsets))

    def _check(self) -> None:
        job, request = self._job, self._request
        if request.get("stop"):
            if job.is_over:
                self._answer()
        elif request.get("only_the_end"):
            if job.status["state"] != "running":
                self._answer()
        elif job.is_over or (job.status["state"] == "lingering" and not request.get("lingering")):
            self._answer()
        elif request.get("whole"):
            is_silent = job.status["state"] == "lingering" and "output_ended" in job.status
            if is_silent or self._news() >= BATCH:
                self._answer()
            elif self._news() and not self._batch.is_set:
                self._batch.set(BATCH_SECONDS)
        elif self._until and self._until.outcome():
            # A program may print a line in pieces, as in `listening on port` and its number.
            if self._watches_terminal or not self._is_in_a_line(job.latest):
                self._answer()
            elif not self._batch.is_set:
                self._batch.set(BATCH_SECONDS)
        if self._check in job.watchers and self._watches_terminal:
            self._glance.set(0.002)

    def _time_is_up(self) -> None:
        job = self._job
        is_starting = isinstance(job, Job) and not job.has_started
        if is_starting and time.monotonic() - self._began < STARTS_WITHIN:
            self._deadline.set(0.02)
        else:
            self._answer(self._waiting())

    def _look_at_terminal(self) -> None:
        waiting, job = self._waiting(), self._job
        terminal = job.terminal if isinstance(job, Job) else None
        if waiting and terminal and terminal.takes_held_input(waiting, self._is_in_a_line()):
            terminal.type(b"")
        elif waiting and self._is_worth_telling(waiting):
            self._answer(waiting)
            return
        if self._check in job.watchers:
            self._glance.set(min(max((time.monotonic() - self._began) / 4, 0.002), 0.2))

    def _is_worth_telling(self, waiting: str) -> bool:
        request = self._request
        if self._until and waiting != "password":
            return False
        if self._news():
            return True
        # A listener always waits for input. Whoever only looks at it wants its next output.
        is_only_looking = request["kind"] == "wait" and not request["size"]
        return not (is_only_looking and (request.get("patient") or waiting == "quiet"))

    def _waiting(self) -> Optional[str]:
        job = self._job
        if not (isinstance(job, Job) and job.terminal and job.has_started) or "exit" in job.status:
            return None
        size = job.streams[0].size
        waiting = job.terminal.waiting()
        job.pipes.drain()
        if job.streams[0].size != size:
            return None
        if waiting != "quiet":
            return waiting
        quiet = time.monotonic() - max(job.last_output, job.terminal.last_typed)
        needed = QUIET_AFTER_PROMPT if self._is_in_a_line() else QUIET_AFTER_LINE
        return waiting if quiet > needed else None

    def _is_in_a_line(self, index: int = 0) -> bool:
        """On a terminal, that line is mostly a prompt."""
        stream = self._job.streams[index]
        last = stream.joined(max(stream.size - 1, 0), stream.size)
        return last not in (b"", b"\n", b"\r")

    def _answer(self, waiting: Optional[str] = None) -> None:
        job, request = self._job, self._request
        if self._check not in job.watchers:
            return
        self._peer.on_close.remove(self._cancel)
        self._cancel()
        if job.failure:
            self._peer.fail(request, job.failure)
            return
        if isinstance(job, Job) and not (job.is_over or request.get("whole")):
            self._hand_over(job)  # first, so that its id is stored before it is given out
        streams = job.streams
        answer = dict(job.report(), kind="answer", id=request["id"])
        answer.update(sizes=[s.size for s in streams], checksums=[s.checksum for s in streams])
        answer.update(self._about_terminal(waiting))
        if self._until:
            answer["until"] = self._until.outcome()
        news = list(map(self._new_in, streams, self._offsets))
        if waiting and isinstance(job, Job) and job.recorder:
            status = job.status
            job.recorder.pause(
                lambda: self._send(dict(answer, changes=status.get("changes", [])), news)
            )
        else:
            if not request.get("whole"):  # that call asks again at once
                self._leave_job()
            self._send(answer, news)

    def _about_terminal(self, waiting: Optional[str]) -> Message:
        job = self._job
        return job.terminal.report(waiting) if isinstance(job, Job) and job.terminal else {}

    def _new_in(self, stream: Stream, offset: int) -> List[Piece]:
        """All of it, or only its two ends, so that a flood never crosses the link."""
        is_picture = not offset and stream.size <= MAX_PICTURE and picture_type(stream.opening)
        is_whole = self._request.get("whole") or (is_picture and self._request.get("as_text"))
        return stream.ends(offset, stream.size if is_whole else self._request["most"])

    def _send(self, answer: Message, news: List[List[Piece]]) -> None:
        frames = list(self._frames(news))
        floods = [pieces[0].line if _has_gap(pieces) else 0 for pieces in news]

        def send(odd_lines: object = ()) -> None:
            self._peer.send([*frames, protocol.encode(dict(answer, odd_lines=odd_lines))])

        def choose() -> object:
            from .odd_lines import of_streams

            return of_streams(self._job, floods, self._request.get("context", 0))

        if not (any(floods) and self._request.get("as_text")):
            send()
            return
        from .forked import in_child

        try:
            in_child(self._loop, choose, ODD_LINES_WITHIN, send, lambda _: send())
        except OSError:  # the host is out of memory or of processes
            send()

    def _frames(self, news: List[List[Piece]]) -> Iterator[bytes]:
        for index, pieces in enumerate(news):
            for at, line, data in pieces:
                for part in protocol.in_parts(data):
                    where = {"stream": index + 1, "offset": at, "line": line}
                    yield protocol.encode(dict(where, kind="output", id=self._request["id"]), part)
                    at, line = at + len(part), line + part.count(b"\n")

    def _leave_job(self) -> None:
        job = self._job
        if isinstance(job, Job) and job.recorder and not self._request.get("only_the_end"):
            job.recorder.leave()

    def _cancel(self) -> None:
        if self._peer.closed:
            self._leave_job()
        self._job.watchers.remove(self._check)
        for timer in (self._deadline, self._batch, self._glance):
            timer.cancel()


def _has_gap(pieces: List[Piece]) -> bool:
    return any(one.offset + len(one.data) < other.offset for one, other in zip(pieces, pieces[1:]))


def check_pattern(pattern: str) -> None:
    """The host's Python may be older than the client's, which has checked it too."""
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise Failure("bad-pattern", str(error)) from None
