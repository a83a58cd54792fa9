"""Asks the host about changes. As with jobs, a bundle gets only those made under all its limits."""

import base64
from collections.abc import Iterable

from ..errors import BadInput, Refused
from ..jobs.owner import Owner
from ..remote.protocol import Message
from ..runner import Call
from ..runner.changes import where


async def summaries(call: Call) -> list[Message]:
    """Newest first."""
    found = (await _ask(call, "list"))["changes"]
    return [one for one in found if call.owner.may_open(Owner.read(one["owner"]))]


async def find(call: Call, change_id: str) -> Message:
    """The only way to a change by its id. Returns what remote/tracked/queries.py calls `show`."""
    answer = await _ask(call, "show", change=change_id[:40])
    if not call.owner.may_open(Owner.read(answer["change"]["owner"])):
        raise Refused(
            "track",
            f"Refused by rule track: {change_id} was not made under all of this bundle's limits.",
            "The user can reach it with the settings that it was made under.",
        )
    return answer


async def contents(call: Call, digests: Iterable[str]) -> dict[str, bytes]:
    """For the person alone, and only of a change that `find` has given."""
    found = await _ask(call, "contents", digests=list(digests))
    return {digest: base64.b64decode(text) for digest, text in found.items()}


async def measure(call: Call) -> str:
    """Raises if the folders cannot be tracked."""
    size = await _ask(call, "measure")
    folders = ", ".join(call.settings.track)
    return f"{folders}: {size['entries']:,} entries, {size['bytes'] / 1e6:.1f} MB"


async def _ask(call: Call, action: str, **fields: object) -> Message:
    if not call.settings.track:
        raise BadInput("This bundle tracks no folder.", "Build or install it with --track DIR.")
    await call.connect()
    request = {"action": action, **where(call.settings), **fields}
    return await call.jobs.about_changes(request, call.caller)
