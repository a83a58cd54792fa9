"""A server's life once the SDK is needed: load it, serve, and end cleanly."""

import asyncio
import contextlib
import gc
import importlib
import sys
import time
from collections.abc import Iterator

from ..errors import Problem
from ..person import Caller
from ..runner import Runner
from ..threads import in_thread, start_thread
from ..tools.base import Arguments, Reply, Toolset
from .opening import Opening
from .stdio import Stdio, on_stop_signal
from .transport import Transport

CLOSE_WITHIN = 3  # seconds
USUAL_LOAD = 4  # seconds for the SDK's import, which answer_within leaves room for


async def serve(toolset: Toolset, stdio: Stdio, opening: Opening, log_in: Runner | None) -> None:
    """`log_in` is the runner, if any, that a call is already waiting for."""

    async def close() -> None:
        closing = asyncio.gather(toolset.close(), return_exceptions=True)
        await asyncio.wait([closing], timeout=CLOSE_WITHIN)

    transport = Transport(stdio, opening, close)
    loop = asyncio.get_running_loop()
    on_stop_signal(lambda: loop.call_soon_threadsafe(transport.end))
    login = log_in and EarlyLogin(log_in)
    first_call_came = time.monotonic() if opening.call_waits else None

    async def call(verb: str, arguments: Arguments, caller: Caller) -> Reply:
        nonlocal first_call_came
        if first_call_came:  # on a slow machine the client would give up before it got a job id
            caller.late_by = max(time.monotonic() - first_call_came - USUAL_LOAD, 0)
            first_call_came = None
        with login.asking(caller) if login else contextlib.nullcontext():
            return await toolset.call(verb, arguments, caller)

    await asyncio.sleep(0)  # the login loads its code first, so that it can wait while we load ours
    usual = sys.getswitchinterval()
    sys.setswitchinterval(usual / 20)  # or each step of the login would wait for the loader
    await in_thread(importlib.import_module, f"{__package__}.app")
    sys.setswitchinterval(usual)
    gc.freeze()
    gc.enable()
    from . import app

    loop.call_later(0.01, start_thread, _load_ahead)
    await app.run(toolset, call, transport)


def _load_ahead() -> None:
    """After the handshake, so that neither it nor the first command waits for these."""
    for module in ("guard.verdict", "ssh.connection", "ssh.via_paramiko.login", "jobs.posix"):
        importlib.import_module(f"..{module}", __package__)


class EarlyLogin(Caller):
    """Logs in while the SDK loads. Its questions go to a call that is under way, or to nobody."""

    def __init__(self, runner: Runner) -> None:
        self._callers: list[Caller] = []
        self._called = asyncio.Event()
        self._task = asyncio.create_task(self._log_in(runner))

    @contextlib.contextmanager
    def asking(self, caller: Caller) -> Iterator[None]:
        self._callers.append(caller)
        self._called.set()
        try:
            yield
        finally:
            self._callers.remove(caller)  # a refused command asks nobody for a code

    async def ask(self, question: str, *, echo: bool = False) -> str | None:
        return await (await self._caller()).ask(question, echo=echo)

    async def show(self, text: str) -> None:
        await (await self._caller()).show(text)

    async def _caller(self) -> Caller:
        await self._called.wait()
        return next(iter(self._callers), Caller())

    async def _log_in(self, runner: Runner) -> None:
        with contextlib.suppress(Problem):  # the call meets it too, and reports it
            await runner.jobs.line.open(self)
