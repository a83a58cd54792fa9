"""Lists what calls have changed in the tracked folders, or shows one change as a diff."""

import asyncio
import contextlib
import sys
from argparse import ArgumentParser, Namespace
from datetime import datetime

from ..bundle import Bundle
from ..person import Terminal
from ..person.text import visible
from ..records import logs
from ..remote.protocol import Message
from ..results.redact import redact
from ..runner import Call, Runner
from ..runner.changes import caveats, in_words
from ..settings.layers import Raw
from ..tracking import diff, queries


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="the change to show as a diff")


def main(bundle: Bundle, flags: Raw, args: Namespace) -> int:
    settings = bundle.resolve(flags)
    logs.start(settings)
    asyncio.run(_run(Runner(settings), args.id))
    return 0


async def _run(runner: Runner, change_id: str | None) -> None:
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(runner.close)
        call = await stack.enter_async_context(runner.call("changes", change_id or "", Terminal()))
        await (_show(call, change_id) if change_id else _list(call))


async def _list(call: Call) -> None:
    summaries = await queries.summaries(call)
    for summary in reversed(summaries):
        print(f"{_heading(call, summary)}\n    {in_words(summary, call.settings)}")
    if not summaries:
        print("No changes are recorded.", file=sys.stderr)


async def _show(call: Call, change_id: str) -> None:
    found = await queries.find(call, change_id)
    print("\n    ".join([_heading(call, found["change"]), *caveats(found["change"])]))
    async for line in diff.lines_of(call, found["change"], found["home"]):
        print(line)


def _heading(call: Call, change: Message) -> str:
    title = redact(change["title"], call.settings.redact, is_command=True).replace("\n", r"\n")
    when = datetime.fromtimestamp(change["began"])
    return f"{change['id']}  {when:%Y-%m-%d %H:%M:%S}  {visible(title)}"
