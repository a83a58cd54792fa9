"""Kills a job."""

import asyncio
from argparse import Namespace

from ..bundle import Bundle
from ..errors import Problem
from ..person import Terminal
from ..person.text import visible
from ..runner import attached, report
from ..settings.layers import Raw
from .attach import add_arguments as add_arguments
from .jobs import in_call


def main(bundle: Bundle, flags: Raw, args: Namespace) -> int:
    job = asyncio.run(
        in_call(
            bundle, flags, "stop", args.id, Terminal(), lambda call: attached.stop(call, args.id)
        )
    )
    status = job.status
    if not status.has_ended:
        raise status.problem or Problem(f"{job.id} has not ended yet.", "Stop it again.")
    ending = report.KILLED.get(status.killed_by or "", "had already ended")
    print(f"{job.id}: {ending}")
    if survivors := [note for note in job.take_notes() if "could not be killed" in note]:
        raise Problem(visible(f"{survivors[0]}."))
    return 0
