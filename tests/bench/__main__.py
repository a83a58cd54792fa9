"""Prints the benchmark. With --write it also replaces the figures in the docs."""

import argparse
import asyncio
import csv
import re
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from . import (
    bundles,
    commands,
    files,
    fleets,
    folders,
    footprint,
    forwards,
    hosts,
    jobs,
    report,
    soak,
    tasks,
    tracking,
)
from .stage import Stage

DOCS = Path(__file__).parents[2] / "docs"
TIMED = (
    commands.latency,
    bundles.first_command,
    commands.crowd,
    commands.floods,
    commands.large_input,
    commands.read_tool,
    jobs.jobs,
    jobs.terminals,
    hosts.sandbox,
    hosts.ssh_carrier,
    hosts.without_python,
    hosts.powershell,
    files.small_files,
    files.transfers,
    files.peer_transfers,
    folders.folders,
    forwards.forwards,
    forwards.commands_beside_a_forward,
    tracking.tracking,
    bundles.start_up,
    bundles.installs,
    bundles.verbs,
    fleets.fleet,
    fleets.bastion,
)
# These count and do not time, and they spend minutes waiting, so some run side by side.
COUNTED = (tasks.tasks, soak.soak_paramiko, soak.soak_ssh, soak.soak_booted, footprint.footprint)
SIDE_BY_SIDE = 3  # with more, an emulated host gets too little time to finish a login
PARTS = {part.__name__: part for part in TIMED + COUNTED}


def measure(part, cache):
    """The part's rows, and whether it ran to its end. One failure does not cost the whole run."""
    rows = []

    async def collect():
        with Stage(cache) as stage:
            async for row in part(stage):
                is_table = isinstance(row, report.TaskTable)
                print(f"\n{row.text}" if is_table else report.line(row.cells()), flush=True)
                rows.append(row)

    began = time.monotonic()
    try:
        asyncio.run(collect())
    except Exception:
        traceback.print_exc()
        return [*rows, report.Finding(f"The part `{part.__name__}`", "**failed**")], False
    print(f"{part.__name__} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return rows, True


def write(rows):
    task_tables = [row.text for row in rows if isinstance(row, report.TaskTable)]
    rows = [row for row in rows if not isinstance(row, report.TaskTable)]
    shown = [report.line(row.cells()[:-1]) for row in rows if report.is_on_the_page(row)]
    figures = "\n".join([report.header(report.COLUMNS[:-1]), *shown, ""])
    tables = {"figures": figures, "tasks": "".join(task_tables)}
    with (DOCS / "performance.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(
            [report.COLUMNS, *(r.cells() for r in rows)]
        )
    page = DOCS / "performance.md"
    place = r"(?s)(<!-- (figures|tasks) -->\n).*?(<!-- end -->)"
    page.write_text(re.sub(place, lambda m: f"{m[1]}\n{tables[m[2]]}\n{m[3]}", page.read_text()))
    (DOCS / "performance.svg").write_text(report.chart(rows))


def main():
    parser = argparse.ArgumentParser("tests/benchmark", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: all of {', '.join(PARTS)}")
    parser.add_argument("--write", action="store_true")
    args = parser.parse_args()
    if set(args.parts) - set(PARTS) or (args.write and args.parts):
        parser.error("give known parts, and none with --write: the docs hold one whole run")
    chosen = [PARTS[name] for name in args.parts or PARTS]
    print(report.header(report.COLUMNS))
    with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(SIDE_BY_SIDE) as pool:
        run = partial(measure, cache=Path(cache))
        results = [run(part) for part in chosen if part in TIMED]
        results += pool.map(run, [part for part in chosen if part in COUNTED])
    if args.write:
        write([row for rows, _ in results for row in rows])
    if not all(finished for _, finished in results):
        sys.exit("A part failed: its traceback is above.")


if __name__ == "__main__":
    main()
