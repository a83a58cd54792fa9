"""One running srt, seen from outside. Nothing that comes from inside is trusted or waited for."""

import array
import contextlib
import json
import os
import re
import signal
import socket
import tempfile
from collections import deque
from typing import Callable, Deque, Dict, List, Optional, Set, Tuple

from .. import processes, protocol
from ..loop import Loop, read
from ..protocol import Failure, Message
from ..spawn import Program, spawn
from . import ports
from .folder import Folder
from .relay import Relay, end_with_parent
from .remedies import ALLOW_BWRAP
from .spawner import Command, close_all, pid_outside
from .text import portable, refusal

READY_WITHIN = 60  # seconds
BLOCKED = re.compile(rb"^\[SandboxDebug\] [\w ]+ blocked to ([\w.:\[\]-]{1,260})$", re.MULTILINE)
DEBUGGING = re.compile(r"^(\[SandboxDebug\]|[ {}]).*\n", re.MULTILINE)

OnSocket = Callable[[Optional[int]], object]


class Sandbox:
    def __init__(self, loop: Loop, plan: Message, environment: Dict[str, str]) -> None:
        """`plan` is the `sandbox` part of one. `environment` is srt's own."""
        self.is_ready = False
        self.failure: Optional[Failure] = None  # set when it ends
        self.on_settled: List[Callable[[], object]] = []  # called when it is ready or has failed
        self.loop = loop
        self._commands: Dict[int, Command] = {}
        self._connecting: Dict[int, OnSocket] = {}
        self._relay = Relay(loop, plan["relays"])
        self._not_servers = [*ports.PROXY_PORTS, *(port for _, port in plan["relays"])]
        self._is_read_only = plan["read_only"]
        self._last_number = self._inside = 0
        self._received: List[int] = []
        self._log = b""
        self._reader = protocol.Reader()
        self._unsent: Deque[Tuple[bytes, List[int]]] = deque()
        self.folder = Folder(plan["private"]["run"])
        self._socket, self._their_socket = socket.socketpair()
        self._stderr, their_stderr = os.pipe()
        # srt reads the policy that we checked from a file that has no name to replace.
        self._settings = tempfile.TemporaryFile("w", dir=self.folder.path)  # noqa: SIM115
        json.dump(portable(plan["settings"]), self._settings)
        self._settings.flush()
        settings = f"/proc/{os.getpid()}/fd/{self._settings.fileno()}"
        program = Program(
            [plan["srt"], "--settings", settings, "--", *self.folder.argv],
            dict(environment, TMPDIR=self.folder.path),
            self.folder.path,
            [self._their_socket.fileno(), os.open(os.devnull, os.O_WRONLY), their_stderr],
            terminal=False,
        )
        try:
            self._srt = spawn(program, lambda: end_with_parent(signal.SIGTERM))
        except Failure:
            os.close(self._stderr)
            self.folder.remove()
            raise
        finally:
            close_all(program.descriptors[1:])
        self._retry = loop.timer(self._flush)
        self._deadline = loop.timer(lambda: self.end("it took over a minute"), READY_WITHIN)
        loop.on_exit(self._srt, self._srt_exited)
        loop.on_readable(self._socket.fileno(), self._receive)
        loop.on_readable(self._stderr, self._read_log)
        variables = dict(self.folder.variables, **plan["variables"])
        seal = {key: plan[key] for key in ("guarded", "hidden", "relays")}
        self._send(dict(seal, kind="seal", variables=variables), [])

    @property
    def is_busy(self) -> bool:
        """Whether a command runs in it, or something that a command left behind."""
        children = f"task/{self._inside}/children"
        return bool(self._commands or processes.read(self._inside, children))

    @property
    def is_stopped(self) -> bool:
        inside = processes.find(self._inside)
        return bool(inside and inside.state in "Tt")

    @property
    def takes_commands(self) -> bool:
        return not (self.failure or self.is_stopped or self._relay.has_ended)

    @property
    def served_ports(self) -> Set[int]:
        """Those on which its commands listen."""
        return ports.listening(self._inside).difference(self._not_servers)

    def connect(self, port: int, on_socket: OnSocket) -> None:
        """To its own loopback. `on_socket` gets a descriptor to keep, or None if that failed."""
        self._last_number += 1
        self._connecting[self._last_number] = on_socket
        self._send({"kind": "connect", "id": self._last_number, "port": port}, [])

    def start(self, command: Command, program: Program) -> None:
        if self.failure:  # just now, so the client may send the command again
            raise Failure("sandbox-changed", "read" if self._is_read_only else "write")
        self._last_number += 1
        self._commands[self._last_number] = command
        request = {"kind": "start", "id": self._last_number, "program": program}
        self._send(request, [os.dup(descriptor) for descriptor in program.descriptors])

    def end(self, why: str) -> None:
        """Kills all that runs in it."""
        if self.failure:
            return
        fix = f"On Ubuntu the usual cause is AppArmor. On the host:\n  {ALLOW_BWRAP}"
        self.failure = refusal(f"srt did not start: {why}.", fix if "apply-seccomp:" in why else "")
        # Its PID namespace goes with the inner process. KILL would leave srt no time to clear up.
        for pid, number in ((self._inside, signal.SIGKILL), (self._srt, signal.SIGTERM)):
            if pid:
                with contextlib.suppress(OSError):
                    os.kill(pid, number)
        self._deadline.cancel()
        self._retry.cancel()
        self.loop.close(self._socket.detach())
        self.loop.close(self._stderr)
        while self._unsent:
            close_all(self._unsent.pop()[1])
        close_all(self._received)
        self._relay.close()
        while self._connecting:
            self._connecting.popitem()[1](None)
        while self._commands:
            self._commands.popitem()[1].lost(why)
        self.folder.remove()
        self._settle()

    def _settle(self) -> None:
        self._settings.close()
        self._their_socket.close()
        while self.on_settled:
            self.on_settled.pop()()

    def _srt_exited(self, code: int) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self._srt, signal.SIGKILL)  # what a killed srt leaves behind
        self._srt = 0
        if self.is_ready:
            self.end("srt ended")
        elif not self.failure:
            self._read_log()
            said = DEBUGGING.sub("", os.fsdecode(self._log)).strip()
            self.end(said[-1000:].rstrip(".") or f"it exited with {code}")

    def _send(self, request: Message, descriptors: List[int]) -> None:
        self._unsent.append((protocol.encode(portable(request)), descriptors))
        self._flush()

    def _flush(self) -> None:
        while self._unsent:
            data, descriptors = self._unsent[0]
            attached = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))]
            try:
                sent = self._socket.sendmsg([data], attached if descriptors else [])
            except OSError:  # full, or closed; a deadline or `_receive` ends the wait
                self._retry.set(0.005)
                return
            close_all(descriptors)
            self._unsent[0] = (data[sent:], [])
            if sent == len(data):
                self._unsent.popleft()

    def _receive(self) -> None:
        try:
            data, attached, _, _ = self._socket.recvmsg(1 << 18, socket.CMSG_LEN(4))
        except BlockingIOError:
            return
        except OSError:
            data, attached = b"", []
        for _, _, numbers in attached:
            self._received += array.array("i", numbers)
        if not data:
            self._inside = 0
            self.end("its inner process was killed")
            return
        try:
            for report, _ in self._reader.feed(data):
                self._handle(report)
            if self._reader.noise or self._received:
                raise protocol.BadFrame
        except (protocol.BadFrame, LookupError):
            self.end("its inner process broke the protocol")

    def _handle(self, report: Message) -> None:
        kind, number = report["kind"], report["id"]
        if self.is_ready and kind == "connected" and number in self._connecting:
            descriptor = self._received.pop()
            self._connecting.pop(number)(descriptor)
        elif self.is_ready and kind == "refused":
            self._connecting.pop(number)(None)
        elif self.is_ready:
            self._handle_command(kind, number, report)
        elif kind == "listening":
            self._relay.add(number, self._received.pop())
        elif kind == "ready":
            self._become_ready()
        else:
            raise protocol.BadFrame

    def _become_ready(self) -> None:
        self._inside = pid_outside(self._their_socket.fileno())
        try:
            if not self._is_read_only:
                self.folder.announce(self._inside, self._not_servers)
            self._relay.start()
        except OSError as error:
            self.end(str(error))
            return
        self.is_ready = True
        self._deadline.cancel()
        self._settle()

    def _handle_command(self, kind: str, number: int, report: Message) -> None:
        command = self._commands[number]
        code = report.get("code")
        if kind == "started" and not command.has_started:
            command.started()
        elif kind == "failed" and not command.has_started:
            reason = "no-cwd" if report["reason"] == "no-cwd" else "cannot-start"
            self._commands.pop(number).failed(Failure(reason, str(report["detail"])[:4200]))
        elif kind == "exited" and command.has_started and type(code) is int and 0 <= code < 256:
            self._read_log()
            for earlier, other in self._commands.items():
                if earlier < number:
                    other.leave_blocked_to(command)
            self._commands.pop(number).exited(code)
        else:
            raise protocol.BadFrame

    def _read_log(self) -> None:
        """srt names the hosts that it blocks only in its debugging output."""
        data = read(self._stderr)
        if data == b"":
            self.loop.ignore(self._stderr)
        if not data:
            return
        lines = self._log.rpartition(b"\n")[2] + data
        self._log = (self._log + data)[-8192:]
        key = "blocked" if len(self._commands) == 1 else "maybe_blocked"
        for host in BLOCKED.findall(lines.rpartition(b"\n")[0]):
            for command in self._commands.values():
                command.note_blocked(key, host.decode())
