"""Starting, building, installing and the verbs."""

import asyncio
import json
import shutil
import statistics
from collections import defaultdict
from functools import partial
from pathlib import Path

from support.bundles import BARE_PYTHON, BUILDER
from support.hosts import sh

from .client import Client
from .commands import ANSWER, ECHO, echo
from .fleets import many
from .report import Finding, Row
from .timing import in_turns, median, program, timed


def medians(samples):
    return {name: statistics.median(own) for name, own in samples.items()}


def forget_opening(server):
    """Without its record of the opening requests, a bundle loads the SDK as it starts."""
    shutil.rmtree(Path(server.env["HOME"], ".local/share/ssh-mcp/openings"))


async def first_command(stage):
    link = stage.link(40)
    ours, peers = stage.ours(link), stage.peers(link)
    idle, loaded = defaultdict(list), []

    async def after_a_pause(server):
        async with server:
            await asyncio.sleep(0.5)
            return await timed(echo(server), ANSWER)

    await after_a_pause(ours)  # unpacks it and stores the host key
    for _ in range(3):
        for server in [ours, *peers]:
            idle[server.name].append(await after_a_pause(server))
        forget_opening(ours)
        loaded.append(await after_a_pause(ours))
    figures = medians(idle)
    yield Row("First command after an idle start, 40 ms", figures, charted=True)
    yield Row("The same with the SDK already loaded", figures | {"ours": statistics.median(loaded)})


async def start_up(stage):
    ours = stage.ours(stage.sshd)
    starts, idle, connected = defaultdict(list), {}, {}
    servers = [ours, *stage.peers(stage.sshd)]
    for server in servers:  # the first start unpacks and compiles
        async with server:
            await timed(echo(server), ANSWER)
            await asyncio.sleep(0.5)
            connected[server.name] = server.megabytes()
    for _ in range(7):
        for server in servers:
            async with server:
                starts[server.name].append(server.start_ms)
                await asyncio.sleep(0.1)
                idle[server.name] = server.megabytes()
    forget_opening(ours)
    async with ours:
        unrecorded = ours.start_ms
    figures = medians(starts)
    yield Row("Start to `tools/list`", figures, charted=True)
    yield Row("The same, the first time with a client", {"ours": unrecorded})
    yield Row("Memory, unused", idle, "MB", charted=True)
    yield Row("Memory after a command", connected, unit="MB", charted=True)


async def installs(stage):
    out, home = stage.folder(), stage.folder()
    source = stage.inventory(many(10, stage.sshd))
    await program(BUILDER, "--from", source, "--platform", "here", "--out", out)
    env, sizes = {"HOME": str(home), "PATH": "/usr/bin:/bin"}, []
    for pyz in sorted(out.glob("*.pyz")):
        await program(*BARE_PYTHON, pyz, "install", "cursor", env=env)
        entry = json.loads((home / ".cursor/mcp.json").read_text())["mcpServers"][pyz.stem]
        async with Client([entry["command"], *entry["args"]], env) as server:
            await timed(partial(server.call, pyz.stem, command=ECHO), ANSWER)
        sizes.append(int(sh("du", "-s", "--block-size=1", home).split()[0]) / 1e6)
    figures = {"ours": sizes[9], "one install": sizes[0]}
    yield Row("Disk for ten installs", figures, "MB")


async def verbs(stage):
    link = stage.link(40)
    built = stage.build(link)
    run = partial(program, *built.argv, "run", ECHO, env=built.env)
    ssh = partial(program, "ssh", "-oControlPath=none", *stage.openssh(link), ECHO)
    await run()
    ours, theirs = await in_turns([run, ssh], ANSWER, 3)
    yield Row("The `run` verb with its login, 40 ms", {"ours": ours, "`ssh`": theirs})
    out = stage.folder()
    build = partial(program, BUILDER, "box", "--host", "127.0.0.1", "--out", out)
    await build()
    seconds, size = await median(build, times=3) / 1000, (out / "box.pyz").stat().st_size / 1e6
    yield Finding("A later build", f"{seconds:.2f} s, {size:.0f} MB")
