"""The command tool beside the peers."""

import asyncio
import time
from functools import partial

from support.hosts import sh

from .report import Finding, Row
from .servers import IN_SESSION, PEERS, Execkit, Gateway
from .timing import PACE, by_name, in_turns, logged_in, median, timed

# Some peers repeat the command in their result, so the answer must not be part of it.
ECHO, ANSWER = "echo h''ello", "hello"
SHELLS_AT_ONCE = 8  # the gateway's limit


def echo(server):
    return partial(server.run, ECHO)


def place(delay):
    return f"{delay} ms" if delay else "loopback"


async def latency(stage):
    for delay, times in [(0, 15), (40, 9)]:
        link = stage.link(delay)
        async with logged_in(stage.ours(link), *stage.peers(link, PEERS + IN_SESSION)) as servers:
            paced = await in_turns([*map(echo, servers)], ANSWER, times)
            yield Row(f"`echo`, {place(delay)}", by_name(servers, paced), charted=True)
            if not delay:
                hurried = [await median(echo(server), ANSWER, 41) for server in servers]
                yield Row("The same, back to back", by_name(servers, hurried))


async def crowd(stage):
    link, results = stage.link(40), {}
    for server in [stage.ours(link), *stage.peers(link)]:
        # A shell runs one command at a time, so servers that keep shells get several to share.
        turn = asyncio.Semaphore(SHELLS_AT_ONCE if isinstance(server, Execkit | Gateway) else 64)

        async def is_right(n, server=server, turn=turn):
            async with turn:
                return str(70_001 + n) in await server.run(f"expr {n} + 70000 + 1")

        before = stage.sshd.logins()
        async with logged_in(server):
            began = time.perf_counter()
            right = sum(await asyncio.gather(*map(is_right, range(64))))
            seconds = time.perf_counter() - began
        results[server.name] = right, seconds, stage.sshd.logins() - before
    yield tally("64 calls at once, MaxSessions 10, 40 ms", results)


def tally(what, results):
    """`results` has each server's right answers, seconds and logins."""

    def words(name):
        return "{} right in {:.1f} s, logins: {}".format(*results[name])

    peers = sorted(results.keys() - {"ours"}, key=lambda n: (-results[n][0], results[n][1]))
    return Finding(what, words("ours"), [f"{name}: {words(name)}" for name in peers])


async def floods(stage):
    sh("sh", "-c", f"seq -f 'request %032.0f ok' 455000 >{stage.account.home}/log")
    link, figures, remarks = stage.link(40, 50e6), {}, {}
    for server in [stage.ours(link), *stage.peers(link)]:
        async with logged_in(server):
            began = time.perf_counter()
            text = await server.run("cat log")
            figures[server.name] = (time.perf_counter() - began) * 1000
        if "455000 ok" not in text:
            remarks[server.name] = "last line not shown"
    assert "ours" not in remarks
    yield Row("`cat` of a 20 MB log, 40 ms, 50 Mbit/s", figures, remarks=remarks, charted=True)

    async with logged_in(stage.ours(stage.sshd)) as (server,):
        before = peak = server.megabytes()
        flood = asyncio.create_task(timed(partial(server.run, "yes | head -c 1G"), "[exit 0]"))
        others = []
        while not flood.done():
            others.append(await timed(echo(server), ANSWER))
            peak = max(peak, server.megabytes())
            await asyncio.sleep(0.05)
    ours = f"{flood.result() / 1000:.1f} s, {peak - before:+.1f} MB"
    ours += f"; other calls ≤ {max(others):.0f} ms"
    yield Finding("1 GB of output, loopback", ours)


async def large_input(stage):
    size = 16 << 20
    text = ("a line of 'text' \\ $x\n" * (size // 20))[:size]
    script = "".join(f"x='line {n:06}' # and a note\n" for n in range(119_900 // 29)) + ECHO
    async with logged_in(stage.ours(stage.sshd)) as (server,):
        idle = {"ours": sum(stage.host_megabytes())}
        piped = await median(partial(server.run, "wc -c", stdin=text), str(size), 3, PACE)
        long = await median(partial(server.run, script), ANSWER, 3, PACE)
    yield Row("The supervisor on the host, idle", idle, "MB")
    yield Row("16 MiB of `stdin`, loopback", {"ours": piped})
    yield Row("A 120 KB command, loopback", {"ours": long})


async def read_tool(stage):
    stage.account.write("small.conf", "setting = 1\n" * 100)
    command = "cat small.conf | grep -c setting"
    async with logged_in(stage.ours(stage.link(40), "--tools", "command,read")) as (server,):
        calls = [partial(server.call, tool, command=command) for tool in ("box_read", "box")]
        read, plain = await in_turns(calls, "100\n")
    yield Row("The read tool, a pipeline, 40 ms", {"ours": read, "our command tool": plain})
