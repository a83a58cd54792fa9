"""10,000 calls, four at a time, while the link is cut or silenced and sshd restarts."""

import asyncio
import collections
import contextlib
import random
import time

from support.hosts import Sshd
from support.relay import Relay

from .report import Finding

CALLS, FAULTS, HANG = 10_000, 200, 60


async def soak(stage):
    chance = random.Random(5)
    sshd = stage.enter_context(contextlib.closing(Sshd(stage.folder())))
    relay = stage.enter_context(contextlib.closing(Relay(sshd.port)))
    kinds = chance.choices([relay.cut, sshd.restart, relay.silence], [5, 4, 1], k=FAULTS)
    faults = dict(zip(chance.sample(range(200, CALLS - 200), FAULTS), kinds, strict=True))
    numbers, texts, sizes, slowest = iter(range(CALLS)), {}, [], 0.0
    one_fault = asyncio.Lock()

    async def fault(action):
        async with one_fault:
            await asyncio.sleep(chance.random() * 0.02)
            await asyncio.to_thread(action)

    async def work(server, group):
        nonlocal slowest
        for n in numbers:
            if n in faults:
                group.create_task(fault(faults[n]))
            if n in (190, CALLS - 1):
                process = server.process
                sizes.append((process.num_threads(), process.num_fds(), server.megabytes()))
            began = time.monotonic()
            text = await asyncio.wait_for(server.run(f"echo {n} | tee -a soak"), HANG)
            slowest = max(slowest, time.monotonic() - began)
            texts[n] = text

    async with stage.ours(relay) as server:
        await server.run("true")
        async with asyncio.TaskGroup() as group:
            for _ in range(4):
                group.create_task(work(server, group))
    runs = collections.Counter(map(int, (stage.account.home / "soak").read_text().split()))
    outcomes = {n: _judge(n, text) for n, text in texts.items()}
    for n, outcome in outcomes.items():
        if runs[n] not in {"right": [1], "not run": [0], "unknown": [0, 1]}.get(outcome, []):
            print(f"call {n} ran {runs[n]} times: {texts[n]!r}")
            outcomes[n] = "wrong"
    count = collections.Counter(outcomes.values())
    twice = sum(times > 1 for times in runs.values())
    ours = ", ".join(f"{count[kind]:,} {kind}" for kind in ("right", "unknown", "not run", "wrong"))
    ours += f", {twice} run twice; slowest {slowest:.0f} s"
    yield Finding("Soak: 10,000 calls, 200 faults", ours, "", "none wrong", not count["wrong"])
    pairs = zip(("threads", "descriptors", "MB"), *sizes, strict=True)
    yield Finding("Over the soak", ", ".join(f"{a:.0f} → {b:.0f} {unit}" for unit, a, b in pairs))


def _judge(n, text):
    if text == f"{n}\n[exit 0]":
        return "right"
    if "outcome is unknown" in text:
        return "unknown"
    return "wrong" if "[exit" in text else "not run"
