"""Prints the benchmark. With --write it also replaces the table and the chart in the docs."""

import argparse
import asyncio
import re
from pathlib import Path

from . import bundles, commands, files, report, soak
from .stage import Stage

DOCS = Path(__file__).parents[2] / "docs"
PARTS = {
    part.__name__: part
    for part in (
        commands.latency,
        commands.first_command,
        commands.crowd,
        commands.floods,
        commands.large_input,
        commands.sandbox,
        commands.jobs,
        files.transfers,
        bundles.start_up,
        bundles.verbs,
        bundles.building,
        bundles.fleet,
        soak.soak,
    )
}


async def measure(names):
    rows = []
    print(report.HEADER)
    for name in names:
        with Stage() as stage:
            async for row in PARTS[name](stage):
                print(report.line(row), flush=True)
                rows.append(row)
    return rows


def main():
    parser = argparse.ArgumentParser("tests/benchmark", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: all of {', '.join(PARTS)}")
    parser.add_argument("--write", action="store_true")
    args = parser.parse_args()
    if set(args.parts) - set(PARTS) or (args.write and args.parts):
        parser.error("give known parts, and none with --write: the docs hold one whole run")
    rows = asyncio.run(measure(args.parts or PARTS))
    if args.write:
        table = "\n".join([report.HEADER, *map(report.line, rows), ""])
        page = DOCS / "performance.md"
        page.write_text(re.sub(r"(?m)^\| \| ours.*\n(\|.*\n)*", lambda _: table, page.read_text()))
        (DOCS / "performance.svg").write_text(report.chart(rows))


if __name__ == "__main__":
    main()
