"""What `track` adds to a command that is not a known read."""

import asyncio
from functools import partial

from ssh_mcp_server.remote.tracked.scan import CLOCK_STEP

from .report import Row
from .timing import in_turns, logged_in, timed


async def tracking(stage):
    sizes = {"small": 2_000, "large": 20_000}
    for name, count in sizes.items():
        for number in range(count):
            file = stage.account.home / name / str(number // 20) / str(number)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"line {number}\n" * 100)
    await asyncio.sleep(CLOCK_STEP / 1e9)  # newer files are read at each scan
    labels = {"/etc": "`/etc`"} | {name: f"{count:,} files" for name, count in sizes.items()}
    servers = [stage.ours(stage.sshd, "--track", folder) for folder in labels]
    async with logged_in(stage.ours(stage.sshd), *servers) as (plain, *_):
        for server, label in zip(servers, labels.values(), strict=True):
            touch = [partial(one.run, "touch untracked") for one in (server, plain)]
            first = await timed(touch[0], "[exit 0]")
            tracked, untracked = await in_turns(touch, "[exit 0]", 5, pause=0)
            figures = {"ours": tracked, "no `track`": untracked}
            yield Row(f"`touch` with {label} tracked, loopback", figures)
        yield Row(f"The first command with {label} tracked, loopback", {"ours": first})
