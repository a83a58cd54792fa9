"""Takes one login's requests to where they belong, and stays as long as it has work."""

import contextlib
import os
import signal
import time
from typing import Callable, Optional, Set

from . import others, protocol, sockets
from .causes import Causes
from .login import Login
from .logind import Logind
from .loop import Loop
from .orphans import Successor
from .peer import Peer
from .protocol import Failure, Message, owner_of
from .registry import Registry
from .requests import Requests
from .store import JOB, Store

# After a lost link, only we can tell the client that a command never arrived.
WAITS_FOR_CLIENT = 600
TICK, STORES_EVERY, SWEEPS_EVERY = 1, 5, 60


class Supervisor:
    def __init__(
        self,
        name: str,
        supervisor_id: str,
        login: Callable[[], Login],
        incoming: int,
        outgoing: int,
    ) -> None:
        self._id, self._shell = supervisor_id, os.getppid()
        self._loop = loop = Loop(self._went_wrong)
        self._peers: Set[Peer] = set()
        self._listener = sockets.Listener(loop, supervisor_id, self._accept)
        session = Logind(supervisor_id)
        self._login = login()  # which may take seconds, so only now that we can be reached
        self._causes = Causes(session)
        self._store = store = Store(name)
        self._registry = registry = Registry(loop, supervisor_id, store)
        self._successor = Successor(loop, store, registry, self._accept)
        self._requests = Requests(
            loop, self._login, session, self._causes, store, registry, self._successor
        )
        self._channel = Peer(loop, incoming, outgoing, self._route)
        self._channel.on_close.append(self._channel_closed)
        self._closed_at = 0.0
        self._relay: Optional[others.Relay] = None
        loop.every(TICK, self._keep_house)
        loop.every(STORES_EVERY, registry.keep_house)
        loop.every(SWEEPS_EVERY, self._sweep).set(TICK)
        os.chdir("/")  # or the home could not be unmounted

    def serve(self) -> None:
        while self._has_work():
            self._loop.step()
        self._listener.close()
        self._successor.close()
        if self._requests.sandboxes:
            self._requests.sandboxes.close()

    def _has_work(self) -> bool:
        if self._registry.has_client:
            return True
        has_revert = self._requests.has_pending_revert
        if not self._causes.host_may_be_stopping:
            return bool(self._registry.jobs or self._peers or has_revert)
        # Only a job that still runs may delay a shutdown. But `pkill ssh` also signals us.
        has_job = not all(job.is_over for job in self._registry.jobs)
        return has_job or (has_revert and not self._causes.host_is_stopping)

    # Requests.

    def _accept(self, descriptor: int) -> None:
        peer = Peer.on_socket(self._loop, descriptor, self._route)
        self._peers.add(peer)
        peer.on_close.append(lambda: self._peers.discard(peer))

    def _route(self, peer: Peer, request: Message, body: bytes) -> None:
        kind, job = request["kind"], str(request.get("job", self._id))
        if peer is self._channel and self._relay and self._relay.is_open:
            self._relay.pass_on(request, body)
        elif peer is not self._channel or owner_of(job) == self._id:
            self._answer(peer, request, body)
        elif kind in ("wait", "search") and JOB.fullmatch(job):
            others.Referral(self._loop, peer, (request, body), self._is_known_here, self._answer)
        elif kind == "attach":
            self._become_relay(request)
        elif not (kind in ("done", "bye") and others.tell(self._loop, request)):
            self._answer(peer, request, body)

    def _is_known_here(self, job_id: str) -> bool:
        """For a job whose supervisor cannot be reached. If not, it may be there in a moment."""
        return self._store.is_final(job_id) or owner_of(job_id) in self._successor.take_over()

    def _answer(self, peer: Peer, request: Message, body: bytes) -> None:
        requests = self._requests
        handlers = {
            "input": requests.input,
            "run": self._run,
            "wait": requests.wait,
            "done": requests.done,
            "search": requests.search,
            "list": requests.list_all if peer is self._channel else requests.list_own,
            "sandbox": requests.open_sandbox,
            "changes": requests.changes,
            "attach": self._attach,
            "bye": self._bye,
        }
        try:
            handlers[request["kind"]](peer, request, body)
        except Failure as failure:
            peer.fail(request, failure)
        except Exception as error:
            peer.fail(request, Failure("error", self._record(error)))

    def _run(self, peer: Peer, request: Message, body: bytes) -> None:
        if request.get("background") and not self._listener.path:  # nobody could ever find it
            raise Failure("no-room")
        self._requests.run(peer, request, body)

    # The client's comings and goings.

    def _become_relay(self, request: Message) -> None:
        descriptor = sockets.connect(request["job"])
        if descriptor is None:
            self._channel.fail(request, Failure("no-job"))
        else:
            self._relay = others.Relay(self._loop, self._channel, descriptor, request)

    def _attach(self, peer: Peer, request: Message, body: bytes) -> None:
        if request["job"] != self._id or self._login.has_changed:
            raise Failure("no-job")
        self._channel.close()
        self._channel, self._registry.has_client = peer, True
        peer.on_close.append(self._channel_closed)
        peer.send([protocol.encode({"kind": "answer", "id": request["id"]})])

    def _bye(self, peer: Peer, request: Message, body: bytes) -> None:
        if request["job"] == self._id:
            self._let_client_go()

    def _channel_closed(self) -> None:
        self._closed_at = time.monotonic()
        if os.getppid() == self._shell:
            with contextlib.suppress(OSError):
                os.kill(self._shell, signal.SIGKILL)  # which frees the channel: see start.sh
        self._listener.repair()
        if self._relay and self._relay.is_open:  # the client has given us no command
            self._registry.has_client = False
        self._registry.abandon()

    def _let_client_go(self) -> None:
        self._registry.has_client = False
        if self._channel.closed:
            self._registry.abandon()
        self._channel.close()

    # Housekeeping.

    def _keep_house(self) -> None:
        self._listener.repair()
        self._successor.keep_house()
        self._causes.look()
        is_late = time.monotonic() - self._closed_at > WAITS_FOR_CLIENT
        if not self._registry.has_client:
            if self._requests.sandboxes:
                self._requests.sandboxes.retire_idle()
        elif self._channel.closed and (is_late or self._causes.host_may_be_stopping):
            self._let_client_go()

    def _sweep(self) -> None:
        self._successor.take_over()
        self._store.sweep()
        sockets.sweep()

    def _went_wrong(self, error: Exception) -> None:
        """One job's trouble must not end the others, and we cannot tell whose it was."""
        if isinstance(error, MemoryError):
            self._registry.free_memory()
        cause = self._record(error)
        self._requests.tell(f"The supervisor on the host failed, so output may be missing: {cause}")

    def _record(self, error: Exception) -> str:
        """Returns its name and its place. Its text could hold a secret."""
        places, step = [], error.__traceback__
        while step:
            places.append(f"{step.tb_frame.f_code.co_filename} line {step.tb_lineno}")
            step = step.tb_next
        name = type(error).__name__
        if isinstance(error, OSError):
            name += f" ({error.strerror})"
        self._store.record_error("\n".join([time.ctime(), *places, name, ""]))
        return f"{name} in {places[-1]}"
