"""The command tool beside the peers, and beside OpenSSH where they have no such feature."""

import asyncio
import json
import statistics
import time
from functools import partial

from support.bundles import job_id
from support.hosts import NODE, NPM_BIN, sh

from .report import Finding, Row
from .stage import PACE, PEERS, median, program, timed


def against_best_peer(what, figures, **more):
    best = min(PEERS, key=figures.get)
    return Row(what, figures["ours"], best, figures[best], **more)


async def latency(stage):
    for delay, aim in [(0, 5), (40, 2), (150, 2)]:
        paced, hurried = {}, {}
        for name, server in stage.contenders(stage.link(delay)).items():
            async with server:
                echo = partial(server.run, "echo hi")
                await median(echo, "hi", times=3)
                paced[name] = await median(echo, "hi", pause=PACE + delay / 500)
                hurried[name] = await median(echo, "hi", times=31)
        place = f"{delay} ms" if delay else "loopback"
        yield against_best_peer(f"`echo hi`, {place}, paced", paced, faster=aim)
        yield against_best_peer(f"`echo hi`, {place}, back to back", hurried, faster=aim)


async def first_command(stage):
    link, figures = stage.link(40), {}
    for name, server in stage.contenders(link).items():
        samples = []
        for _ in range(5):
            async with server:
                await asyncio.sleep(1)  # no model answers sooner
                samples.append(await timed(partial(server.run, "echo hi"), "hi"))
        figures[name] = statistics.median(samples)
    yield against_best_peer("First command with login, 40 ms", figures, faster=1)


async def crowd(stage):
    said = {}
    for name, server in stage.contenders(stage.link(40)).items():
        before = stage.sshd.logins()
        async with server:
            await server.run("true")
            began = time.perf_counter()
            texts = await asyncio.gather(*(server.run(f"expr 7000 + {n}") for n in range(64)))
            seconds = time.perf_counter() - began
        right = sum(str(7000 + n) in text for n, text in enumerate(texts))
        said[name] = right, stage.sshd.logins() - before, seconds
    words = {name: "{} right, {} login, {:.1f} s".format(*row) for name, row in said.items()}
    theirs = "; ".join(f"{name}: {words[name]}" for name in PEERS)
    met = said["ours"][:2] == (64, 1)
    yield Finding(
        "64 calls at once, MaxSessions 10, 40 ms", words["ours"], theirs, "all right", met
    )


async def floods(stage):
    sh("sh", "-c", f"seq -f 'request %032.0f ok' 910000 >{stage.account.home}/log")
    figures, whole = {}, {}
    for name, server in stage.contenders(stage.link(40, 50e6)).items():
        async with server:
            await server.run("true")
            await asyncio.sleep(PACE)
            began = time.perf_counter()
            whole[name] = "910000 ok" in await server.run("cat log")
            figures[name] = (time.perf_counter() - began) * 1000
    assert whole["ours"]
    row = against_best_peer("40 MB log, 40 ms, 50 Mbit/s", figures, faster=3)
    row.rival += "" if whole[row.rival] else " (last line lost)"
    yield row

    async with stage.ours(stage.sshd) as server:
        await server.run("true")
        before = peak = server.megabytes()
        flood = asyncio.create_task(timed(partial(server.run, "yes | head -c 1G"), "[exit 0]"))
        others = []
        while not flood.done():
            others.append(await timed(partial(server.run, "echo hi"), "hi"))
            peak = max(peak, server.megabytes())
            await asyncio.sleep(0.05)
    ours = f"{flood.result() / 1000:.1f} s, {peak - before:+.1f} MB"
    ours += f"; other calls ≤ {max(others):.0f} ms"
    yield Finding("1 GB of output, loopback", ours, aim="under 20 MB", met=peak - before < 20)


async def large_input(stage):
    async with stage.ours(stage.sshd) as server:

        async def with_stdin(size):
            text = ("a line of 'text' \\ $x\n" * size)[:size]
            return await median(partial(server.run, "wc -c", stdin=text), str(size), 5, PACE)

        async def with_script(size):
            lines = "".join(f"x='line {n:06}' # and a note\n" for n in range(size // 29))
            return await median(partial(server.run, lines + "echo done"), "done", 5, PACE)

        tenth, whole = await with_stdin((16 << 20) // 10), await with_stdin(16 << 20)
        yield Row("16 MiB of `stdin`, loopback", whole, "a tenth of it", tenth, within=10)
        tenth, whole = await with_script(11_990), await with_script(119_900)
        yield Row("A 120 KB command, loopback", whole, "a tenth of it", tenth, within=10)


async def jobs(stage):
    async with stage.ours(stage.link(40)) as server:
        await server.run("true")
        start = partial(server.run, "true", background=True)
        yield Row(
            "Starting a job, 40 ms",
            await median(start, "job", 9, PACE),
            "a round trip",
            40,
            within=2.5,
        )
        for size in ("1K", "500M"):
            samples = []
            for _ in range(3):
                job = job_id(await server.run(f"yes | head -c {size}; touch over", background=True))
                await server.run("until [ -e over ]; do sleep 0.1; done; rm over")
                await asyncio.sleep(PACE)
                samples.append(await timed(partial(server.call, "box", job=job), "[exit 0]"))
            what = f"Polling a job with {size[:-1]} {size[-1]}B of log, 40 ms"
            yield Row(what, statistics.median(samples), "a round trip", 40, within=2.5)


async def sandbox(stage):
    folder = stage.account.write(".nvm/versions/node/v22.12.0/bin/npm", "").parent
    (folder / "node").symlink_to(NODE)
    (folder / "srt").symlink_to(NPM_BIN / "srt")
    policy = {"filesystem": {"allowWrite": ["~/work"], "denyRead": [], "denyWrite": []}}
    policy["network"] = {"allowedDomains": [], "deniedDomains": []}
    stage.account.write(".srt-settings.json", json.dumps(policy))
    stage.account.write("work/notes", "")
    plain = ["ssh", *stage.openssh(stage.sshd), f"cd work; PATH={folder}:$PATH srt -c 'echo hi'"]
    theirs = await median(partial(program, *plain), "hi", 9)
    async with stage.ours(stage.sshd, "--wrapper", "srt") as server:
        echo = partial(server.run, "echo hi")
        await echo()
        paced, hurried = await median(echo, "hi", 9, 1.5), await median(echo, "hi", 9)
    yield Row("`echo hi` under srt, loopback, paced", paced, "`srt -c`", theirs, faster=5)
    yield Row("`echo hi` under srt, loopback, back to back", hurried, "`srt -c`", theirs)
