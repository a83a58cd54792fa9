"""Lists what calls have changed in the tracked folders, or shows one change as a diff."""

import asyncio
from argparse import ArgumentParser, Namespace

from ..bundle import Bundle
from ..person import Terminal
from ..records import logs
from ..runner import Call, Runner
from ..runner.changes import caveats
from ..settings.layers import Raw
from ..tracking import diff, queries


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="the change to show as a diff")


def main(bundle: Bundle, flags: Raw, args: Namespace) -> int:
    settings = bundle.resolve(flags)
    logs.start(settings)
    asyncio.run(_run(Runner(settings), args.id or ""))
    return 0


async def _run(runner: Runner, change_id: str) -> None:
    try:
        async with runner.call("changes", change_id, Terminal()) as call:
            if change_id in ("", "list"):
                print(*reversed(await queries.listing(call)), sep="\n")
            else:
                await _show(call, change_id)
    finally:
        await runner.close()


async def _show(call: Call, change_id: str) -> None:
    found = await queries.find(call, change_id)
    print("\n    ".join([queries.heading(call, found["change"]), *caveats(found["change"])]))
    async for line in diff.lines_of(call, found["change"], found["home"]):
        print(line)
