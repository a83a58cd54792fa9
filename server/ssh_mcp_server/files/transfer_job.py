"""A transfer as a job of this process, so that it goes on after its call has had to answer."""

import asyncio
import time

from ..errors import BadInput, Problem
from ..jobs.job import Job
from ..jobs.owner import Owner
from ..jobs.request import Wait
from ..jobs.work import Task
from ..person import Caller
from ..remote.protocol import Message
from ..runner import Runner
from .one_file import Transfer
from .store import TIDY_WITHIN
from .transfer import move

PROGRESS_EVERY = 1  # seconds


class Moving(Task):
    def __init__(self, runner: Runner, transfer: Transfer, caller: Caller) -> None:
        super().__init__()
        self.transfer = transfer
        self.outcome: str | Problem = "[stopped]"
        self._runner, self._caller = runner, caller

    def status(self) -> Message:
        progress = [] if self.is_over else [str(self.transfer)]
        return super().status() | {"tail": str(self.transfer), "remarks": progress}

    async def run(self) -> int:
        try:
            self.outcome = await move(self._runner, self.transfer, self._caller)
        except Problem as problem:
            self.outcome = problem
        self.print(1, f"{self.outcome}\n".encode(errors="replace"))
        return int(isinstance(self.outcome, Problem))


async def start(runner: Runner, transfer: Transfer, caller: Caller) -> str:
    moving = Moving(runner, transfer, caller)
    title = runner.host.secrets.mask(f"{transfer.verb} {transfer.remote_path}")
    owner = Owner.of(runner.settings, transfer.verb)
    job = await runner.jobs.start_work(moving, " ".join(title.split())[:120], owner, caller)
    try:
        return await _follow(runner, job, moving, False, caller)
    except asyncio.CancelledError:  # nobody knows its id yet
        moving.stop("stop")
        raise


async def follow(runner: Runner, verb: str, job_id: str, stop: bool, caller: Caller) -> str:
    async with runner.call("stop" if stop else "job", job_id, caller) as call:
        call.only_jobs_of(verb)
        if not isinstance(moving := runner.jobs.held(job_id), Moving):
            raise BadInput(f"There is no transfer {job_id[:40]!r}.", "Leave out job to start one.")
        job = await runner.jobs.find(job_id, call.owner, caller)
        return await _follow(runner, job, moving, stop, caller)


async def _follow(runner: Runner, job: Job, moving: Moving, stop: bool, caller: Caller) -> str:
    transfer, reported = moving.transfer, -1
    deadline = time.monotonic() + runner.settings.answer_within + (TIDY_WITHIN if stop else 0)
    while not job.status.is_over:
        # Until it has begun, the person may have to be asked, and that needs this call.
        left = 0.05 if transfer.size is None else deadline - time.monotonic()
        if left <= 0:
            return (
                f'[still running, {transfer}: repeat this call with job: "{job.id}" to wait for'
                " it; add stop: true to end it]"
            )
        wait = Wait(time.monotonic() + min(left, PROGRESS_EVERY), stop=stop)
        await runner.jobs.follow(job, wait, caller)
        if transfer.size is not None and transfer.moved > reported:
            reported = transfer.moved
            await caller.progress(reported, transfer.size or None, str(transfer))
    runner.jobs.release(job, keep=False)
    if isinstance(outcome := job.status.problem or moving.outcome, Problem):
        raise outcome
    return outcome
