"""Jobs, kept output and terminals."""

import asyncio
import re
import time
from functools import partial

from support.bundles import job_id

from .commands import ANSWER, ECHO
from .report import Finding, Row
from .servers import Gateway
from .timing import PACE, by_name, in_turns, logged_in, median, timed


async def jobs(stage):
    link = stage.link(40)
    async with logged_in(stage.ours(link), *stage.peers(link)) as servers:
        ours, *peers = servers
        starts = [await median(partial(ours.run, "sleep 9", background=True), "job", 5, PACE)]
        detach = f"(nohup sleep 9 >/dev/null 2>&1 &); {ECHO}"
        starts += await in_turns([partial(peer.run, detach) for peer in peers], ANSWER, 5)
        yield Row("Starting a job, 40 ms (peers: `nohup`)", by_name(servers, starts))

        job = job_id(await ours.run("yes | head -c 500M; touch over", background=True))
        await ours.run("until [ -e over ]; do sleep 0.1; done")
        await asyncio.sleep(PACE)
        poll = await timed(partial(ours.job, job), "[exit 0]")
        yield Row("A job's result after 500 MB of output, 40 ms", {"ours": poll})

        text = await ours.run("seq -f 'request %032.0f ok' 680000 | tee log")
        find = partial(ours.job, re.search(r'job: "(\w+)"', text)[1], find="0340000 ok")
        grep = partial(ours.run, "grep -n -C2 '0340000 ok' log")
        found, grepped = await in_turns([find, grep], "340000:request", 5)
        yield Row("`find` in 30 MB of kept output, 40 ms", {"ours": found, "`grep`": grepped})


async def terminals(stage):
    """Of the peers, only the gateway can type to a program. It gets a well-guessed `wait`."""
    link, slow = stage.link(40), "import time; time.sleep(2); print(7000 + 2)"
    async with logged_in(stage.ours(link), *stage.peers(link, [Gateway])) as servers:
        ours, gateway = servers
        for server in servers:
            await timed(partial(server.open_terminal, "python3 -q"), ">>>")
        typing = [partial(ours.type, "7000 + 1"), partial(gateway.type, "7000 + 1", wait=0.1)]
        lines = await in_turns(typing, "7001", 7)
        ours.calls, began = 0, time.perf_counter()
        text = await ours.type(slow)
        while "7002" not in text and ours.calls < 9:
            text = await ours.job(ours.terminal)
        seconds = time.perf_counter() - began
        theirs = await timed(partial(gateway.type, slow, wait=3), "7002") / 1000
    remarks = {Gateway.name: "with `wait: 0.1`"}
    yield Row("A line typed to a REPL, 40 ms", by_name(servers, lines), remarks=remarks)
    yield Finding(
        "A REPL line that takes 2 s",
        f"calls: {ours.calls}, {seconds:.1f} s",
        [f"{Gateway.name}: calls: 1, {theirs:.1f} s (with `wait: 3`)"],
    )
