"""Undoes a change by the tool's own path, so the same limits apply."""

import asyncio
from argparse import ArgumentParser, Namespace

from ..bundle import Bundle
from ..person import Terminal
from ..records import logs
from ..results.result import Result
from ..runner import Runner
from ..settings.layers import Raw
from ..tracking.undo import undo


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="as the changes verb lists it")
    parser.add_argument("--yes", action="store_true", help="do not ask if it may hold others' work")


def main(bundle: Bundle, flags: Raw, args: Namespace) -> int:
    settings = bundle.resolve(flags)
    logs.start(settings)
    result = asyncio.run(_run(Runner(settings), args.id, args.yes))
    if isinstance(result, str):
        print(result)
        return 0
    print(result.stdout, *result.notes, sep="\n")
    return result.exit_code or 0


async def _run(runner: Runner, change_id: str, is_sure: bool) -> Result | str:
    try:
        async with runner.call("undo", change_id, Terminal()) as call:
            return await undo(call, change_id, is_sure=is_sure)
    finally:
        await runner.close()
