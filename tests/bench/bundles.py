"""Building, starting, the verbs and fleets."""

import asyncio
import statistics
import sys
from functools import partial

from support.bundles import BUILDER, Built

from .client import Server
from .commands import against_best_peer
from .report import Finding, Row
from .stage import PACE, median, program, timed

BARE_SERVER = """
import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

async def tools(context, params):
    return types.ListToolsResult(tools=[types.Tool(name="x", input_schema={"type": "object"})])

async def main():
    server = Server("x", on_list_tools=tools)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())

anyio.run(main)
"""


async def start_up(stage):
    servers = stage.contenders(stage.sshd)
    servers["bare"] = Server([sys.executable, "-c", BARE_SERVER], {"HOME": str(stage.folder())})
    samples, memory = {}, {}
    for turn in range(8):
        servers["second"] = stage.serve(stage.build(stage.sshd, name=f"host{turn}"))
        for name, server in servers.items():
            async with server:
                samples.setdefault(name, []).append(server.start_seconds * 1000)
                if turn == 0 and server.arguments:
                    await server.run("true")
                    await asyncio.sleep(1)
                    memory[name] = server.megabytes()
    start = {name: statistics.median(times[1:]) for name, times in samples.items()}
    yield against_best_peer("Start to `tools/list`", start)
    yield Row("The same", start["ours"], "a bare SDK server", start["bare"], within=1.15)
    yield Row(
        "A second host's first start", start["second"], "a warm one", start["ours"], within=1.5
    )
    yield against_best_peer("Memory, connected and idle", memory, unit="MB")


async def verbs(stage):
    link = stage.link(40)
    built = stage.build(link)
    fresh = ["ssh", "-oControlPath=none", *stage.openssh(link), "echo hi"]
    theirs = await median(partial(program, *fresh), "hi", 5)
    times = {}
    for verb in (["run", "echo hi"], ["check"], ["config"], ["--help"]):
        times[verb[0]] = await median(partial(program, *built.argv, *verb, env=built.env), times=5)
    yield Row("`run 'echo hi'` with login, 40 ms", times.pop("run"), "`ssh`", theirs)
    yield Finding(
        "`check` at 40 ms, `config`, `--help`", ", ".join(f"{t:.0f} ms" for t in times.values())
    )


def inventory(stage, link):
    lines = ["[defaults]", f"key = '{stage.account.key}'"]
    for n in range(50):
        lines += [f"[hosts.h{n:02}]", f"host = '{stage.account.name}@127.0.0.1:{link.port}'"]
    path = stage.folder() / "hosts.toml"
    path.write_text("\n".join(lines))
    return path


async def building(stage):
    out = stage.folder()
    one = partial(program, BUILDER, "box", "--host", "127.0.0.1", "--out", out)
    await one()
    seconds, size = await median(one, times=5) / 1000, (out / "box.pyz").stat().st_size / 1e6
    met = seconds < 1 and size <= 60
    yield Finding("A later build", f"{seconds:.2f} s, {size:.0f} MB", "", "1 s, 60 MB", met)
    many = partial(program, BUILDER, "--from", inventory(stage, stage.sshd), "--out", out)
    seconds = await timed(many) / 1000
    yield Finding("50 bundles from an inventory", f"{seconds:.1f} s", "", "30 s", seconds < 30)


async def fleet(stage):
    source = inventory(stage, stage.link(40))
    built = Built(stage.folder(), stage.cache, "--from", source, "--fleet", "lab", name="lab")
    async with stage.serve(built) as server:
        everywhere = partial(server.run, "echo hi", host="*")
        for _ in range(3):
            await everywhere()
            await asyncio.sleep(2)
        one = await median(partial(server.run, "echo hi", host="h00"), "hi", 9, PACE)
        fifty = await median(everywhere, "h49 ==\nhi\n[exit 0]", 7, 2)
    yield Row("A command on 50 hosts, 40 ms", fifty, "one host", one, within=3)
