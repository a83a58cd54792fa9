"""Answers the requests that protocol.py lists, for the jobs that are here."""

import os
from typing import TYPE_CHECKING, Dict, List, Optional

from . import command
from .causes import Causes
from .job import Job, Watched
from .listing import Listing
from .login import Login
from .logind import Logind
from .loop import Loop
from .orphans import Successor
from .peer import Peer
from .protocol import Failure, Message
from .registry import BARRED, STARTED, UNSEEN, Registry
from .revert import Revert
from .spawn import Spawner
from .store import Store
from .wait import Wait, check_pattern

if TYPE_CHECKING:
    from .sandbox.session import Sandboxes

MAX_STDIN = 64 << 20
SEARCH_SECONDS = 10


class Requests:
    def __init__(
        self,
        loop: Loop,
        login: Login,
        session: Logind,
        causes: Causes,
        store: Store,
        registry: Registry,
        successor: Successor,
    ) -> None:
        self.sandboxes: Optional[Sandboxes] = None
        self._loop, self._login, self._session, self._causes = loop, login, session, causes
        self._store, self._registry, self._successor = store, registry, successor
        self._untold: List[str] = []
        self._reverts: Dict[str, Revert] = {}  # by the id that each will have as a job

    @property
    def has_pending_revert(self) -> bool:
        return any(revert.is_pending for revert in self._reverts.values())

    def tell(self, sentence: str) -> None:
        """To the jobs that run, or else to the next one."""
        running = [job for job in self._registry.jobs if not job.is_over]
        for job in running:
            job.note(sentence)
        self._untold = [] if running else [sentence]

    def input(self, peer: Peer, request: Message, body: bytes) -> None:
        held = peer.inputs.setdefault(request["job"], bytearray())
        held += body[: MAX_STDIN - len(held)]

    def run(self, peer: Peer, request: Message, body: bytes) -> None:
        stdin = bytes(peer.inputs.pop(request["job"], b"") + body)
        if self._login.has_changed:
            raise Failure("login-changed")
        check_pattern(request.get("until") or "")
        revert = request.get("revert")
        if revert:  # a command must not start if its revert could not
            revert.update({key: request[key] for key in ("owner", "folder", "encoding")})
            command.program_for(revert, self._login, self._login.environment)
        job = self._start(request, stdin)
        if revert:
            self._reverts[revert["job"]] = Revert(self._loop, job, lambda: self._revert(revert))
        Wait(self._loop, peer, request, job, self._hand_over)

    def _revert(self, request: Message) -> None:
        del self._reverts[request["job"]]
        self._start(dict(request, background=True, is_revert=True), request["stdin"].encode())
        self._store.mark_revert(request["job"])

    def _start(self, request: Message, stdin: bytes) -> Job:
        encoding = command.encoding_for(request, self._login)
        if request.get("stdin_is_text") and encoding != "utf-8":
            stdin = command.in_encoding(stdin.decode(), encoding)
        spawner, environment = Spawner(self._loop), self._login.environment
        sandboxed = None
        if "sandbox" in request:
            if not self.sandboxes:
                raise Failure("sandbox-changed", request["sandbox"])
            sandboxed, environment = self.sandboxes.for_command(request["sandbox"])
        program = command.program_for(request, self._login, environment)
        if self._registry.claim(request["job"], STARTED) != UNSEEN:
            raise Failure("error", "this command was sent before")
        job = Job(self._loop, request, encoding, self._causes.explain)
        for remark in [*command.remarks_on(request), *self._untold]:
            job.note(remark)
        self._untold = []
        if sandboxed:
            spawner, sandboxed.status = sandboxed, job.status
        self._registry.add(job)
        if request.get("background") or request.get("terminal"):
            self._hand_over(job)

        def start(more_stdin: bytes = b"") -> None:
            job.start(spawner, program, stdin + more_stdin, bool(request.get("answer_sudo")))

        if request.get("track"):
            from .tracked.recorder import Recorder

            plan = self.sandboxes.plan_of(request["sandbox"]) if self.sandboxes else None
            job.recorder = Recorder(self._loop, job, request, plan)
            job.recorder.begin(start)
        else:  # after the other requests that have come, since one of them may call this one off
            self._loop.timer(start, 0)
        return job

    def wait(self, peer: Peer, request: Message, body: bytes) -> None:
        peer.inputs.pop(request["job"], None)
        check_pattern(request.get("until") or "")
        if request["job"] in self._reverts:
            self._reverts[request["job"]].wait(peer, request)
            return
        if request.get("told"):
            self._store.revert_was_told(request["job"])
        if request.get("unconfirmed"):
            if self._registry.claim(request["job"], BARRED) != STARTED:
                raise Failure("unstarted")
            self._successor.stop_unlisted(request["job"])
        job = self._registry.find(request["job"])
        if request.get("person"):
            from .terminals.attached import attend

            attend(self._loop, peer, request, job)
            return
        if isinstance(job, Job) and not request.get("only_the_end"):
            job.pipes.acknowledge(request["offsets"])
            job.keep_awake()
        if isinstance(job, Watched) and request.get("stop"):
            if request.get("by_person") and not job.is_over:
                job.note("The user stopped this job")
            job.kill("stop")
        elif isinstance(job, Watched) and request.get("timeout") is not None:
            job.set_deadline(request["timeout"], request["key"])
            self._registry.store_now(job)

        def type_and_wait() -> None:
            try:
                if body:
                    self._type(job, request, body)
                Wait(self._loop, peer, request, job, self._hand_over)
            except Failure as failure:
                peer.fail(request, failure)

        if body and isinstance(job, Job) and job.recorder:
            job.recorder.resume(type_and_wait)
        else:
            type_and_wait()

    def done(self, peer: Peer, request: Message, body: bytes) -> None:
        peer.inputs.pop(request["job"], None)
        self._registry.release(request["job"], bool(request.get("keep")))

    def search(self, peer: Peer, request: Message, body: bytes) -> None:
        from .forked import answer_with
        from .search import search

        check_pattern(request.get("find") or "")
        job = self._registry.find(request["job"])

        def work() -> Message:
            return dict(job.report(), streams=search(job, request))

        answer_with(self._loop, peer, request, work, SEARCH_SECONDS)

    def list_all(self, peer: Peer, request: Message, body: bytes) -> None:
        def answer(rows: List[Message]) -> None:
            has_others = os.path.isdir(self._store.script_folder)
            peer.answer(request, {"rows": rows, "has_script_jobs": has_others})

        self._successor.take_over()
        Listing(self._loop, self._store.rows(), self._registry.rows(), answer)

    def list_own(self, peer: Peer, request: Message, body: bytes) -> None:
        peer.answer(request, {"rows": self._registry.rows()})

    def open_sandbox(self, peer: Peer, request: Message, body: bytes) -> None:
        from .sandbox.session import Sandboxes

        self.sandboxes = self.sandboxes or Sandboxes(self._loop, self._login.environment)
        self.sandboxes.open(peer, request)

    def changes(self, peer: Peer, request: Message, body: bytes) -> None:
        from .tracked import queries

        queries.answer(self._loop, peer, request)

    def _hand_over(self, job: Job) -> None:
        fix = self._session.fix()
        if fix:
            job.note(
                f"On this host logind kills jobs once the client has gone. To keep them, {fix}"
            )
        self._registry.hand_over(job)

    def _type(self, job: object, request: Message, text: bytes) -> None:
        if not (isinstance(job, Job) and job.terminal):
            return  # it has ended, which the answer says
        if request["key"] not in job.terminal.keys:  # a request may come again after a lost link
            if job.spawner:
                job.spawner.check_typing()
            keys = command.in_encoding(text.decode(), job.status["encoding"])
            if job.terminal.would_cut(keys):
                raise Failure("line-too-long")
            job.terminal.keys.append(request["key"])
            job.status["unfinished"] = request.get("unfinished", "")
            job.terminal.type(keys)
