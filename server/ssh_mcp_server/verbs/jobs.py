"""Lists the jobs on the host. Also holds what `attach` and `stop` share with it."""

import asyncio
import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ..bundle import Bundle
from ..errors import Problem
from ..person import Terminal
from ..person.text import visible
from ..records import logs
from ..runner import Call, Runner
from ..settings.layers import Raw

OUT_OF_SIGHT = (
    "Only the server itself sees its transfers and forwards, a device's commands, and terminals on"
    " a host without Python."
)
T = TypeVar("T")


def main(bundle: Bundle, flags: Raw, args: Namespace) -> int:
    listing = asyncio.run(in_call(bundle, flags, "job", "list", Terminal(), Call.list_jobs))
    print(visible(listing), flush=True)
    print(OUT_OF_SIGHT, file=sys.stderr)
    return 0


async def in_call(
    bundle: Bundle,
    flags: Raw,
    tool: str,
    job_id: str,
    person: Terminal,
    work: Callable[[Call], Awaitable[T]],
) -> T:
    settings = bundle.resolve(flags)
    logs.start(settings)
    runner = Runner(settings)
    try:
        async with runner.call(tool, job_id, person) as call:
            # A model with a shell on this machine can run a verb, so none has more rights than it.
            if "command" not in settings.tools:
                call.only_jobs_of("read")
            return await work(call)
    except Problem as problem:
        if 'job: "list"' in problem.fix or "Leave out job" in problem.fix:  # advice for the model
            raise Problem(problem.cause, f"The verb jobs lists them. {OUT_OF_SIGHT}") from None
        raise
    finally:
        await runner.close()
