"""A session's sandboxes: one for commands, one for the read tool, and older ones that still work.

A sandbox takes commands until a file that its plan rests on changes. Then a command is refused as
`sandbox-changed`, and the client sends a `sandbox` request again. That request has the settings
as `wanted`, and an `action`:

    open    get the sandbox ready, and answer with the plan's `view`
    probe   the same, and then try one `probe`: `ways-out`, or a signal
    extend  add to the policy's file, for the `sandbox` verb
    door    let one connection through to a `port` inside; see door.py
"""

import os
import re
from functools import partial
from typing import Any, Callable, Dict, List, Optional, Set, Tuple

from ..forked import in_child
from ..loop import Loop
from ..peer import Peer
from ..protocol import Failure, Message
from .guarded import EDITOR_SETTINGS
from .paths import POLICY
from .spawner import Command
from .srt import OnSocket, Sandbox
from .text import native, portable, refusal
from .watch import Watch, stamp_of

HARMLESS = re.compile("PATH|LANG|LANGUAGE|LC_[A-Z]+|TZ|USER|LOGNAME")
FOR_SRT = re.compile("HOME|USER|LOGNAME|NODE_EXTRA_CA_CERTS|(?i:(https?|no)_proxy)")
LOOKS_EVERY = 1  # seconds, for whether an older sandbox has finished
PLANS_WITHIN = 120

OnSettled = Callable[[Optional[Failure]], object]


class Sandboxes:
    def __init__(self, loop: Loop, login: Dict[str, str]) -> None:
        self._loop, self._login = loop, login
        self._current: Dict[str, Planned] = {}  # by kind: `write` or `read`
        self._retired: List[Sandbox] = []
        self._have_held: Set[str] = set()  # the kinds that have passed the probes
        self._looking = loop.timer(self._end_finished)

    def open(self, peer: Peer, request: Message) -> None:
        """Takes a `sandbox` request."""
        if request["action"] == "door":
            self.connect(request["port"], partial(_answer_with_door, peer, request))
            return

        def work() -> object:
            # Only the child loads the planner, so the supervisor stays small.
            from . import plan, verb

            os.environ.update(self._login)
            if request["action"] == "extend":
                return verb.extend_policy(native(request["wanted"]))
            return plan.make(native(request["wanted"]), request["sandbox"] == "read")

        def go_on(result: Message) -> None:
            if request["action"] == "extend":
                peer.answer(request, portable(result))
            else:
                _or_fail(peer, request, lambda: self._apply(peer, request, result))

        in_child(self._loop, work, PLANS_WITHIN, go_on, partial(peer.fail, request))

    def for_command(self, kind: str) -> Tuple[Command, Dict[str, str]]:
        """Its spawner, and the part of the login's environment that may enter."""
        planned = self._current.get(kind)
        if not (planned and planned.sandbox and planned.is_fresh()) or self._needs_probes(kind):
            raise Failure("sandbox-changed", kind)
        return Command(planned.sandbox), planned.environment

    def plan_of(self, kind: str) -> Message:
        return self._current[kind].plan

    def connect(self, port: int, on_socket: OnSocket) -> None:
        """To a server that a command of this session has started, in the newest sandbox that has
        one on this port. `on_socket` gets a non-blocking descriptor to keep, or None."""
        current = [planned.sandbox for planned in self._current.values()]
        for sandbox in [*current, *reversed(self._retired)]:
            if sandbox and not sandbox.failure and port in sandbox.served_ports:
                sandbox.connect(port, on_socket)
                return
        on_socket(None)

    def retire_idle(self) -> None:
        """The client has left. A later login may come back to one that still works."""
        for kind, planned in list(self._current.items()):
            if not (planned.sandbox and planned.sandbox.is_busy):
                self._retire(kind)

    def close(self) -> None:
        for kind in list(self._current):
            self._retire(kind)
        for sandbox in self._retired:
            sandbox.end("the session ended")

    def _apply(self, peer: Peer, request: Message, plan: Message) -> None:
        """Answers when a sandbox is ready. Keeps the one that runs if the plan allows."""
        kind = request["sandbox"]
        old = self._current.get(kind)
        answer = {"view": plan["view"], "left_work": False, "outcomes": []}
        if old and not old.can_serve(plan):
            answer["left_work"] = bool(old.sandbox and old.sandbox.is_busy)
            self._retire(kind)
        if kind not in self._current:
            self._current[kind] = Planned(self._loop, plan, self._login)
        planned = self._current[kind]

        def settled(failure: Optional[Failure]) -> None:
            if failure:
                peer.fail(request, failure)
            elif planned.is_closed:  # a later request has replaced it
                peer.answer(request, portable(answer))
            elif request["action"] == "probe" or self._needs_probes(kind):
                _or_fail(peer, request, lambda: planned.probe(request.get("probe"), probed))
            else:
                peer.answer(request, portable(answer))

        def probed(outcomes: List[Tuple[str, str]]) -> None:
            if request["action"] == "open" and not any(failure for _, failure in outcomes):
                self._have_held.add(kind)
            peer.answer(request, portable(dict(answer, outcomes=outcomes)))

        planned.adopt(plan, settled)

    def _needs_probes(self, kind: str) -> bool:
        """Without a policy's file nobody has run the verb, so nobody has seen that srt holds."""
        return self._current[kind].plan["view"]["is_default"] and kind not in self._have_held

    def _retire(self, kind: str) -> None:
        planned = self._current.pop(kind)
        planned.close()
        if planned.sandbox:
            self._retired.append(planned.sandbox)
            self._looking.set(0)

    def _end_finished(self) -> None:
        for sandbox in self._retired:
            if not sandbox.is_busy:
                sandbox.end("a newer one took its place")
        self._retired = [sandbox for sandbox in self._retired if not sandbox.failure]
        if self._retired:
            self._looking.set(LOOKS_EVERY)


class Planned:
    """A sandbox, and the watches that tell whether it still does what its plan says."""

    def __init__(self, loop: Loop, plan: Message, login: Dict[str, str]) -> None:
        self.plan, self.is_closed = plan, False
        self.sandbox: Optional[Sandbox] = None
        withheld = plan["sandbox"]["withheld"]
        self.environment = {
            name: value
            for name, value in login.items()
            if name not in withheld and (HARMLESS.fullmatch(name) or _is_path(value))
        }
        self._loop, self._login = loop, login
        self._waiting: List[OnSettled] = []
        # A mount holds only while the same file is there, so a change calls for a new sandbox.
        self._mounts = Watch(loop, self._go_on)
        for path, pattern in plan["sandbox"]["mounts"]:
            self._mounts.add_path(path, "mount", pattern)
        # A change to what the policy was checked against calls only for another check.
        self._basis: Optional[Watch] = None

    def can_serve(self, plan: Message) -> bool:
        is_alive = self.sandbox and self.sandbox.takes_commands
        is_same = plan["sandbox"] == self.plan["sandbox"]
        self._mounts.catch_up()
        return bool(is_alive and is_same and not self._mounts.changed)

    def adopt(self, plan: Message, on_settled: OnSettled) -> None:
        if self._basis:
            self._basis.close()
        self.plan = plan
        self._basis = None  # or a failure below would leave the old check standing
        self._basis = _watch_basis(Watch(self._loop, self._go_on), plan["basis"])
        self._waiting.append(on_settled)

    def is_fresh(self) -> bool:
        sandbox, basis = self.sandbox, self._basis
        if not (sandbox and sandbox.is_ready and sandbox.takes_commands and basis):
            return False
        if not (self._mounts.catch_up() and basis.catch_up()) or self._mounts.changed:
            return False
        if stamp_of(POLICY) != self.plan["basis"]["policy_stamp"]:
            return False  # inotify misses an edit that another machine makes to a shared home
        # Settings that appear may be a running program's own, and a new sandbox would cut it off.
        return not basis.changed or (basis.changed == {"settings"} and sandbox.is_busy)

    def probe(self, name: Optional[str], on_outcomes: Callable[[Any], object]) -> None:
        from . import probes

        assert self.sandbox
        if name in probes.SIGNALS:
            probes.try_signal(self.sandbox, name, self.environment, on_outcomes)
        else:
            probes.try_ways_out(self.sandbox, self.plan, self.environment, on_outcomes)

    def close(self) -> None:
        self.is_closed = True
        for watch in filter(None, [self._mounts, self._basis]):
            watch.close()
        self._answer(None)

    def _go_on(self) -> None:
        """srt starts only when all is watched, or a file could come between the two."""
        watches = [self._mounts, self._basis]
        if not (self._waiting and all(watch and watch.is_idle for watch in watches)):
            return
        try:
            for watch in filter(None, watches):
                if watch.failure:
                    raise watch.failure
            if not self.sandbox:
                self.sandbox = Sandbox(self._loop, self.plan["sandbox"], self._environment_of_srt())
                self.sandbox.on_settled.append(self._go_on)
        except Failure as failure:
            self._answer(failure)
        except OSError as error:
            self._answer(refusal(f"srt did not start: {error}."))
        else:
            if self.sandbox.is_ready or self.sandbox.failure:
                self._answer(self.sandbox.failure)

    def _answer(self, failure: Optional[Failure]) -> None:
        while self._waiting:
            self._waiting.pop()(failure)

    def _environment_of_srt(self) -> Dict[str, str]:
        plan, login = self.plan["sandbox"], self._login
        environment = {
            k: v for k, v in login.items() if FOR_SRT.fullmatch(k) or k in plan["masked"]
        }
        # At a lower SHLVL, a bash whose stdin is a socket reads ~/.bashrc.
        return dict(environment, PATH=plan["path_of_srt"], SHLVL="2", SRT_DEBUG="1")


def _answer_with_door(peer: Peer, request: Message, descriptor: Optional[int]) -> None:
    from . import door

    _or_fail(peer, request, lambda: peer.answer(request, door.open_to(descriptor)))


def _or_fail(peer: Peer, request: Message, step: Callable[[], object]) -> None:
    """A step that the loop calls later has no handler round it that would answer for it."""
    try:
        step()
    except Failure as failure:
        peer.fail(request, failure)
    except OSError as error:
        peer.fail(request, refusal(f"The sandbox cannot be set up: {error}."))


def _watch_basis(watch: Watch, basis: Message) -> Watch:
    for path in basis["contents"]:
        watch.add_content(path, "file")
    for path in basis["names"]:
        watch.add_path(path, "file")
    home, policy = os.path.split(os.path.expanduser(POLICY))
    watch.add_path(f"{home}/.ssh", "file", "*")  # for new links
    watch.add_path(home, "file", f"{policy}?*")
    for root in basis["roots"]:
        for level in range(basis["depth"]):
            for name in (".git", *EDITOR_SETTINGS):
                watch.add_path(root, "settings", "*/" * level + name)
    if stamp_of(*basis["contents"]) != basis["stamp"]:
        watch.changed.add("file")
    return watch


def _is_path(value: str) -> bool:
    """A key in Base64 may start with a slash too, so the path must exist."""
    paths = [path for path in value.split(":") if path]
    return all(map(os.path.isabs, paths)) and any(map(os.path.exists, paths))
