"""Asks the host about changes."""

import base64
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from ..errors import BadInput, NotStarted, Refused
from ..jobs.owner import Owner
from ..person.text import visible
from ..remote.protocol import Message
from ..results.redact import redact
from ..runner import Call
from ..runner.changes import in_words, where

BARRED = "made before this bundle had its present wrapper, sandbox or allow list"
WAY_BACK = "A bundle of the same name without that limit can show and undo it."


async def listing(call: Call) -> list[str]:
    """An item for each change, newest first, and one that counts those out of reach."""
    found = (await _ask(call, "list"))["changes"]
    reachable = [one for one in found if _may_reach(call, one)]
    items = [f"{heading(call, one)}\n    {in_words(one, call.settings)}" for one in reachable]
    if barred := len(found) - len(reachable):
        items.append(f"Not shown: {barred:,} {BARRED}. {WAY_BACK}")
    return items or ["No changes are recorded."]


def heading(call: Call, change: Message) -> str:
    title = redact(change["title"], call.settings.redact, is_command=True).replace("\n", r"\n")
    when = datetime.fromtimestamp(change["began"])
    return f"{change['id']}  {when:%Y-%m-%d %H:%M:%S}  {visible(title)}"


async def find(call: Call, change_id: str) -> Message:
    """The only way to a change by its id. Returns what remote/tracked/queries.py calls `show`."""
    answer = await _ask(call, "show", change=change_id[:40])
    if not _may_reach(call, answer["change"]):
        raise Refused("track", f"Refused by rule track: {change_id} was {BARRED}.", WAY_BACK)
    return answer


def _may_reach(call: Call, change: Message) -> bool:
    """As for a job, except that today's `deny` and `ask` can be applied to each of its files."""
    asker = Owner.of(replace(call.settings, deny=(), ask=()), call.owner.tool)
    return asker.may_open(Owner.read(change["owner"]))


async def contents(call: Call, digests: Iterable[str]) -> dict[str, bytes]:
    """For the person alone, and only of a change that `find` has given."""
    found = await _ask(call, "contents", digests=list(digests))
    return {digest: base64.b64decode(text) for digest, text in found["contents"].items()}


async def measure(call: Call) -> str:
    """Raises if the folders cannot be tracked."""
    size = await _ask(call, "measure")
    folders = ", ".join(call.settings.track)
    missing = "".join(f"; {path} does not exist yet" for path in size["missing"])
    return f"{folders}: {size['entries']:,} entries, {size['bytes'] / 1e6:.1f} MB{missing}"


async def _ask(call: Call, action: str, **fields: object) -> Message:
    if not call.settings.track:
        raise BadInput("This bundle tracks no folder.", "Build or install it with --track DIR.")
    await call.connect()
    request = {"action": action, **where(call.settings), **fields}
    try:
        return await call.jobs.about_changes(request, call.caller)
    except NotStarted as problem:  # it is worded for a command
        raise NotStarted(problem.cause.removeprefix("Nothing ran. "), problem.fix) from None
