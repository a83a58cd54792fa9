"""Serves one login's requests, and stays as long as it has work or output to give."""

import contextlib
import importlib
import os
import signal
import time
from typing import TYPE_CHECKING, Callable, Optional, Set

from . import command, protocol, sockets
from .job import Job
from .login import Login
from .loop import Loop
from .peer import Peer
from .protocol import Failure, Message
from .registry import BARRED, STARTED, UNSEEN, Registry
from .spawn import Spawner
from .store import Store
from .wait import Wait, check_pattern

if TYPE_CHECKING:
    from .sandboxes import Sandboxes

# After a lost link, only we can tell the client that a command never arrived.
WAITS_FOR_CLIENT = 600
MAX_STDIN = 64 << 20
SEARCH_SECONDS, CALL_SECONDS = 10, 120
TICK, STORES_EVERY = 1, 5


class Supervisor:
    def __init__(
        self,
        name: str,
        supervisor_id: str,
        login: Callable[[], Login],
        incoming: int,
        outgoing: int,
    ) -> None:
        self._id = supervisor_id
        self._loop = Loop()
        self._shell = os.getppid()
        self._peers: Set[Peer] = set()
        self._listener = sockets.Listener(self._loop, supervisor_id, self._accept)
        self._login = login()  # which may take seconds, so only now that we can be reached
        self._store = Store(name)
        self._registry = Registry(supervisor_id, self._store)
        self._spawner = Spawner(self._loop)
        self._sandboxes: Optional[Sandboxes] = None
        self._channel = Peer(self._loop, incoming, outgoing, self._handle)
        self._channel.on_close.append(self._channel_closed)
        self._relay: Optional[Peer] = None
        self._client_due: Optional[float] = float("inf")  # None once it will not come back
        self._tick = self._loop.timer(self._keep_house, TICK)
        self._storing = self._loop.timer(self._store_progress, STORES_EVERY)
        self._loop.timer(self._store.sweep, TICK)
        os.chdir("/")  # or the home could not be unmounted

    def serve(self) -> None:
        while self._client_due or self._registry.jobs or self._peers:
            try:
                self._loop.step()
            except Exception:  # one job's trouble must not end the others
                time.sleep(0.01)
        self._listener.close()
        if self._sandboxes:
            self._sandboxes.close()

    def _accept(self, descriptor: int) -> None:
        peer = Peer.on_socket(self._loop, descriptor, self._handle)
        self._peers.add(peer)
        peer.on_close.append(lambda: self._peers.discard(peer))

    def _channel_closed(self) -> None:
        self._listener.repair()
        self._registry.abandon(for_good=False)
        if self._client_due:
            self._client_due = time.monotonic() + WAITS_FOR_CLIENT
        if os.getppid() == self._shell:
            with contextlib.suppress(OSError):
                os.kill(self._shell, signal.SIGKILL)  # which frees the channel: see start.sh

    def _keep_house(self) -> None:
        self._tick.set(TICK)
        self._listener.repair()
        self._registry.trim()
        if self._sandboxes and not self._client_due:
            self._sandboxes.retire_idle()
        if self._client_due and self._client_due < time.monotonic():
            self._let_client_go()

    def _store_progress(self) -> None:
        self._storing.set(STORES_EVERY)
        self._registry.store_progress()

    def _let_client_go(self) -> None:
        self._client_due = None
        self._channel.close()
        self._registry.abandon(for_good=True)

    def _handle(self, peer: Peer, request: Message, body: bytes) -> None:
        if self._relay and peer is self._channel:
            self._relay.send_in_order(protocol.encode(request, body))
            return
        owner = protocol.owner_of(str(request.get("job", self._id)))
        descriptor = None
        if owner != self._id and peer is self._channel and owner.isalnum():
            descriptor = sockets.connect(owner)
        if descriptor is None:
            self._handle_here(peer, request, body)
        elif request["kind"] == "attach":
            self._become_relay(descriptor, request)
        else:
            self._pass_on(descriptor, request, body)

    def _pass_on(self, descriptor: int, request: Message, body: bytes) -> None:
        """To the supervisor of an earlier login, or of another client."""
        frames = []

        def receive(other: Peer, event: Message, data: bytes) -> None:
            frames.append(protocol.encode(event, data))
            if event["kind"] in ("answer", "failed"):
                self._channel.send(frames)
                other.on_close.clear()
                other.close()

        other = Peer.on_socket(self._loop, descriptor, receive)
        other.send([protocol.encode(request, body)])
        if "id" in request:  # if it ends without an answer, its files are all that is left
            other.on_close.append(lambda: self._handle_here(self._channel, request, body))
        else:
            other.close()

    def _become_relay(self, descriptor: int, request: Message) -> None:
        """If the earlier supervisor agrees, it serves this channel from now on."""

        def receive(other: Peer, event: Message, data: bytes) -> None:
            self._channel.send_in_order(protocol.encode(event, data))
            if not self._relay and event["kind"] == "answer":
                self._relay, self._client_due = other, None
                self._peers.add(other)
                other.on_close[:] = [self._channel.close, self._peers.clear]
                self._channel.on_close.append(other.close)
            elif not self._relay:
                other.on_close.clear()
                other.close()

        other = Peer.on_socket(self._loop, descriptor, receive)
        other.on_close.append(lambda: self._channel.fail(request, Failure("no-job")))
        other.send([protocol.encode(request)])

    def _attach(self, peer: Peer, request: Message, body: bytes) -> None:
        if request["job"] != self._id or self._login.has_changed:
            raise Failure("no-job")
        self._channel.close()
        self._channel, self._client_due = peer, float("inf")
        peer.on_close.append(self._channel_closed)
        peer.send([protocol.encode({"kind": "answer", "id": request["id"]})])

    def _handle_here(self, peer: Peer, request: Message, body: bytes) -> None:
        handlers = {
            "input": self._input,
            "run": self._run,
            "wait": self._wait,
            "done": self._done,
            "search": self._search,
            "list": self._list,
            "call": self._call,
            "sandbox": self._open_sandbox,
            "attach": self._attach,
            "bye": self._bye,
        }
        try:
            if "/" in request.get("job", ""):
                raise Failure("no-job")
            handlers[request["kind"]](peer, request, body)
        except Failure as failure:
            peer.fail(request, failure)
        except Exception as error:
            peer.fail(request, Failure("error", repr(error)))

    def _input(self, peer: Peer, request: Message, body: bytes) -> None:
        held = peer.inputs.setdefault(request["job"], bytearray())
        held += body[: MAX_STDIN - len(held)]

    def _run(self, peer: Peer, request: Message, body: bytes) -> None:
        stdin = bytes(peer.inputs.pop(request["job"], b"") + body)
        if self._login.has_changed:
            raise Failure("login-changed")
        if request.get("background") and not self._listener.path:
            raise Failure("no-room")
        check_pattern(request.get("until") or "")
        encoding = command.encoding_for(request, self._login)
        if request.get("stdin_is_text") and encoding != "utf-8":
            stdin = command.in_encoding(stdin.decode(), encoding)
        spawner, environment = self._spawner, self._login.environment
        sandboxed = None
        if "sandbox" in request:
            if not self._sandboxes:
                raise Failure("sandbox-changed", request["sandbox"])
            sandboxed, environment = self._sandboxes.for_command(request["sandbox"])
        program = command.program_for(request, self._login, environment)
        if self._registry.claim(request["job"], STARTED) != UNSEEN:
            raise Failure("error", "this command was sent before")
        job = Job(self._loop, request, encoding)
        if sandboxed:
            spawner, sandboxed.status = sandboxed, job.status
        self._registry.add(job)
        if request.get("background") or request.get("terminal"):
            self._registry.hand_over(job)
        Wait(self._loop, peer, request, job, self._registry.hand_over)
        # After the other requests that have come, since one of them may call this one off.
        answers_sudo = bool(request.get("answer_sudo"))
        self._loop.timer(lambda: job.start(spawner, program, stdin, answers_sudo), 0)

    def _wait(self, peer: Peer, request: Message, body: bytes) -> None:
        peer.inputs.pop(request["job"], None)
        check_pattern(request.get("until") or "")
        if request.get("unconfirmed") and self._registry.claim(request["job"], BARRED) != STARTED:
            raise Failure("unstarted")
        job = self._registry.find(request["job"])
        if isinstance(job, Job) and not request.get("only_the_end"):
            job.acknowledge(request["offsets"])
            job.keep_awake()
            if request.get("stop"):
                job.kill("stop")
            elif request.get("timeout") is not None:
                job.set_deadline(request["timeout"], request["key"])
                self._registry.store(job)
        if body:
            self._type(job, request, body)
        Wait(self._loop, peer, request, job, self._registry.hand_over)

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

    def _done(self, peer: Peer, request: Message, body: bytes) -> None:
        peer.inputs.pop(request["job"], None)
        self._registry.release(request["job"], bool(request.get("keep")))

    def _search(self, peer: Peer, request: Message, body: bytes) -> None:
        from .forked import answer_with
        from .search import search

        check_pattern(request.get("find") or "")
        job = self._registry.find(request["job"])

        def work() -> Message:
            return dict(job.report(), streams=search(job, request))

        answer_with(self._loop, peer, request, work, SEARCH_SECONDS)

    def _list(self, peer: Peer, request: Message, body: bytes) -> None:
        has_others = os.path.isdir(self._store.script_folder)
        peer.answer(request, {"rows": self._registry.rows(), "has_script_jobs": has_others})

    def _call(self, peer: Peer, request: Message, body: bytes) -> None:
        """Runs one of our own functions, outside any wrapper. No user's command comes this way."""
        from .forked import answer_with

        module, _, name = request["function"].partition(".")
        function = getattr(importlib.import_module(f"remote.{module}"), name)

        def work() -> object:
            os.environ.update(self._login.environment)
            return function(**request["arguments"])

        answer_with(self._loop, peer, request, work, CALL_SECONDS)

    def _open_sandbox(self, peer: Peer, request: Message, body: bytes) -> None:
        from .sandboxes import Sandboxes

        self._sandboxes = self._sandboxes or Sandboxes(self._loop, self._login.environment)
        self._sandboxes.open(peer, request)

    def _bye(self, peer: Peer, request: Message, body: bytes) -> None:
        if request["job"] == self._id:
            self._let_client_go()
