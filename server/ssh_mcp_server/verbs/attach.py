"""Follows a job's output live. On a terminal job, the person's terminal becomes the job's."""

import asyncio
import contextlib
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Coroutine, Iterator
from typing import Any

from ..bundle import Bundle
from ..jobs.status import State, Status
from ..person.console import INTERRUPT, Console
from ..person.raw_mode import is_a_terminal
from ..results.live import Drawing
from ..runner import Call, report
from ..runner.attached import Attached, why_read_only
from ..settings.layers import Raw
from ..threads import on_loop
from .jobs import in_call
from .run import FAILED

SIGNALS = ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")  # asyncio sees to SIGINT
LEAVES_WITHIN = 2  # seconds for the last keys to arrive, since the link may be dead
TOO_OLD = "an earlier release started it, or its supervisor has gone"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="as the verb jobs lists it")


def main(bundle: Bundle, flags: Raw, args: Namespace) -> int:
    caught: list[int] = []

    async def run() -> int:
        task, console = asyncio.current_task(), Console()
        assert task

        def end(number: int, frame: object) -> None:
            caught.append(number)
            on_loop(task.get_loop(), task.cancel)

        for name in filter(lambda name: hasattr(signal, name), SIGNALS):
            signal.signal(getattr(signal, name), end)
        return await in_call(
            bundle, flags, "attach", args.id, console, lambda call: _attach(call, args.id, console)
        )

    try:
        return asyncio.run(run())
    except asyncio.CancelledError:
        return 128 + caught[0]


async def _attach(call: Call, job_id: str, console: Console) -> int:
    job, screen = await call.find(job_id), _Screen()
    attached = Attached(call, job, console, screen.show)
    is_raw = job.status.terminal and not job.status.has_ended and is_a_terminal()
    why = why_read_only(call.settings)
    if not job.status.has_ended:
        how = "Ctrl-C leaves" if why or not is_raw else "Enter ~ . leaves"
        limit = f" It is read-only: {why}." if why and job.status.terminal else ""
        await console.show(f"[Attached to {job.id}. {how}, and the job goes on.{limit}]")
    with (
        console.raw() if is_raw else contextlib.nullcontext(),
        screen.restored(is_raw and bool(call.settings.redact)),
    ):
        await attached.look()
        if not is_raw or job.status.has_ended:
            await attached.watch()
        elif why or not attached.takes_keys:
            if not why:
                await console.show(f"[It is read-only, and Ctrl-C leaves: {TOO_OLD}.]")
            await _first_of(attached.watch(), _until_interrupted(console))
        else:
            await _take_over(attached, console)
    await console.show(f"[{job.id}: {_ending(job.status)}]")
    if not job.status.has_ended:
        return 0
    return FAILED if job.status.exit_code is None else job.status.exit_code


class _Screen:
    """Writes a job's output here. A file or a pipe gets it with all its codes."""

    def __init__(self) -> None:
        self._files = {1: sys.stdout, 2: sys.stderr}
        self._drawings = {n: Drawing() for n, file in self._files.items() if file.isatty()}
        self._is_mid_line = self._adds_returns = False

    def show(self, stream: int, text: str) -> None:
        if stream in self._drawings:
            text = self._drawings[stream].of(text)
            self._is_mid_line = not text.endswith("\n") if text else self._is_mid_line
        self._write(stream, text.replace("\n", "\r\n") if self._adds_returns else text)

    @contextlib.contextmanager
    def restored(self, adds_returns: bool) -> Iterator[None]:
        self._adds_returns = adds_returns
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # the window has been closed
                for stream, drawing in self._drawings.items():
                    self._write(stream, drawing.undo())
                if self._is_mid_line:
                    self._write(min(self._drawings), "\r\n")

    def _write(self, stream: int, text: str) -> None:
        self._files[stream].buffer.write(text.encode(errors="replace"))
        self._files[stream].buffer.flush()


async def _first_of(*works: Coroutine[Any, Any, None]) -> None:
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _until_interrupted(console: Console) -> None:
    while INTERRUPT not in console.take_keys() and not console.has_left.is_set():
        await console.wait_for_keys(1)


async def _take_over(attached: Attached, console: Console) -> None:
    async def watch() -> None:
        await attached.watch()
        console.leave()
        await allow_last_keys()

    async def allow_last_keys() -> None:
        await console.has_left.wait()
        await asyncio.sleep(LEAVES_WITHIN)

    try:
        await _first_of(watch(), attached.pass_keys(), allow_last_keys())
    finally:
        attached.record_rest()


def _ending(status: Status) -> str:
    if not status.has_ended:
        return "still running"
    if status.state is State.LOST and status.problem:
        return f"{status.problem.cause} Or it has ended, and the model has had its result"
    return report.KILLED.get(status.killed_by or "", f"exit {status.exit_code}")
