"""A host's forwards: asking the person about one, and opening it."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial

from ..errors import BadInput
from ..jobs.line import persist
from ..person.layout import Part
from ..runner import Call, Runner
from ..sandbox.backend import Sandboxed
from ..ssh.session import close_later
from . import listeners, rule
from .forward import Forward
from .link import Link
from .targets import InTheSandbox, NotServed, OnTheHost, Target

WARNING = (
    "Pages from the host will run in your browser as localhost. They get its cookies, and can"
    " call other servers on this machine"
)


@dataclass(frozen=True)
class Admission:
    target: Target
    earlier: Forward | None  # if the port was open already, and so nobody was asked
    trouble: str  # why it led nowhere, if it did


class Forwards:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        # A further login would not count towards a fleet's max_connections.
        self._link = Link(runner.host, may_log_in=not runner.in_fleet)
        self._open: dict[int, Forward] = {}  # by the host's port
        self._admissions = 0
        self._opening = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def admit(self, call: Call, port: int) -> AsyncIterator[Admission]:
        """Judges, asks, records, and tries the port once. Nothing listens here yet."""
        if refusal := rule.refusal(self._runner.settings):
            raise refusal
        if not 0 < port < 65536:
            raise BadInput("forward must be a port from 1 to 65535.", "Correct it and call again.")
        target = await self._target(call, port)
        if not (earlier := self._open.get(port)):
            shown = [Part(f"Open {target} on this machine"), Part(WARNING)]
            await call.confirm([f"forward {port}"], shown, reason="this opens a port")
        self._admissions += 1
        try:
            yield Admission(target, earlier, await _try(target, call))
        finally:
            self._admissions -= 1
            self._close_link_if_unused()

    async def open(self, call: Call, admission: Admission) -> Forward:
        target, runner = admission.target, self._runner
        async with self._opening:
            if forward := admission.earlier or self._open.get(target.port):
                return forward
            # If the host is this machine, a forward on the same number would lead to itself.
            is_here = not runner.wrapper.srt and self._link.machine == socket.gethostname()
            taken = listeners.listen(0 if is_here else target.port)
            forward = Forward(target, taken, self._forget)
            title = f"forward {target.port} as {forward.address}"
            job = await runner.jobs.start_work(forward, title, call.owner, call.caller)
            self._open[target.port] = forward
        call.entry.update(job=job.id, address=forward.address, outcome=job.status.outcome)
        runner.record_its_end(job, call.entry)
        return forward

    def close(self) -> None:
        for forward in self._open.values():
            forward.stop("stop")

    async def _target(self, call: Call, port: int) -> Target:
        driver = await call.connect()
        if not self._runner.wrapper.srt:
            return OnTheHost(self._link, port)
        assert isinstance(driver, Sandboxed)
        return InTheSandbox(self._link, port, driver)

    def _forget(self, closed: Forward) -> None:
        self._open = {port: one for port, one in self._open.items() if one is not closed}
        self._close_link_if_unused()

    def _close_link_if_unused(self) -> None:
        if not (self._open or self._admissions):
            self._link.close()


async def _try(target: Target, call: Call) -> str:
    try:
        close_later(await persist(partial(target.connect, call.caller), 0))
    except NotServed as problem:
        return str(problem)
    return ""
