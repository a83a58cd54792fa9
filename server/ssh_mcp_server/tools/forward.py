"""The command tool's `forward`, alone or beside a command."""

import time
from dataclasses import replace

from ..errors import Problem
from ..forwards.forward import Forward
from ..forwards.opening import Forwards
from ..jobs.request import Request
from ..results.excerpt import Excerpt
from ..results.result import Result
from ..runner import Call, Patience

NOTE_ROOM = 200  # characters


async def alone(call: Call, port: int) -> Result:
    forwards = call.runner.attachment(Forwards)
    async with forwards.admit(call, port) as admission:
        forward = await forwards.open(call, admission)
    notes = [*call.runner.host.take_notices(), *filter(None, [admission.trouble])]
    took = round((time.monotonic() - call.began) * 1000)
    ending = _described(forward, port)
    return Result(Excerpt(""), Excerpt(""), None, took, ending, job=forward.id, notes=notes)


async def beside(call: Call, port: int, request: Request, patience: Patience) -> Result:
    """The forward is recorded as a call of its own. The command runs only if both are allowed."""
    runner, forwards = call.runner, call.runner.attachment(Forwards)
    request, unfinished = await call.admit(request, patience)
    async with (
        runner.call("forward", str(port), call.caller) as own,
        forwards.admit(own, port) as admission,
    ):
        call.began, call.room = own.began, max(call.room - NOTE_ROOM, 1)
        call.entry.start(request.stdin)
        result = await call.start(request, patience, unfinished)
        try:
            note = _described(await forwards.open(own, admission), port)
        except Problem as problem:  # the command has run, so its result must not be lost
            note = str(problem)
    return replace(result, notes=[*result.notes, note])


def _described(forward: Forward, port: int) -> str:
    if forward.is_over:
        return f"The forward of port {port} was stopped meanwhile"
    return (
        f"The user can open port {port} at {forward.address};"
        f' stop: true closes that, with job: "{forward.id}"'
    )
