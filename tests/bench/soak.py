"""Calls and typed lines, four at a time, while the link is cut or silenced and sshd restarts."""

import asyncio
import collections
import random
import time

from support.booted import Booted
from support.bundles import job_id, login_flags
from support.relay import Relay

from .report import Finding
from .servers import Ours

HANG, NO_ANSWER = 60, "(no answer)"  # seconds, and what stands for such a result
RUNS_ALLOWED = {"right": [1], "unknown": [0, 1], "not run": [0], "wrong": []}
SIZES = ("threads", "descriptors", "MB", "MB on the host")


def soak_paramiko(stage):
    return on_loopback(stage, "paramiko")


def soak_ssh(stage):
    return on_loopback(stage, "ssh")


async def on_loopback(stage, via):
    relay = stage.keep(Relay(stage.sshd.port))
    faults = [relay.cut] * 52 + [stage.sshd.restart] * 42 + [relay.silence] * 6
    soak = Soak(stage.ours(relay, "--via", via), 3_000, faults, stage.host_megabytes)
    await soak.run()
    for finding in soak.findings(f"through {via}", (stage.account.home / "soak").read_text()):
        yield finding


async def soak_booted(stage):
    """The host is slow, so faults land inside logins and starts, which loopback passes at once."""
    machine = stage.keep(Booted(stage.folder()))
    machine.resume()
    account, relay = machine.new_account(), stage.keep(Relay(machine.port))

    def restart():
        """A restart alone would leave the open sessions be."""
        machine.root("systemctl reset-failed ssh; pkill -x sshd; systemctl restart ssh")

    def host_megabytes():
        sizes = machine.root(f"ps -u {account.name} -o comm=,rss= | awk '/^ssh-mcp /{{print $2}}'")
        return [int(size) * 1024 / 1e6 for size in sizes.split()]

    server = Ours(stage.bundle(*login_flags(account, relay)))
    soak = Soak(server, 300, [relay.cut] * 8 + [restart] * 4, host_megabytes)
    await soak.run()
    for finding in soak.findings("on a booted host", machine.root(f"cat ~{account.name}/soak")):
        yield finding


class Soak:
    """Each call appends its number to a file, which shows afterwards how often it ran."""

    def __init__(self, server, calls, faults, host_megabytes):
        self.server, self.calls, self.host_megabytes = server, calls, host_megabytes
        self.chance, self.one_fault = random.Random(5), asyncio.Lock()
        self.calm = max(calls // 25, 50)  # calls with no fault at each end, where sizes are taken
        moments = self.chance.sample(range(self.calm, calls - self.calm), len(faults))
        self.faults = dict(zip(moments, faults, strict=True))
        self.numbers = iter(range(calls))
        self.texts, self.typed, self.slowest, self.sizes = {}, set(), 0, []

    async def run(self):
        self.server.patience = HANG
        async with self.server as server:
            terminal = job_id(await server.run("PS1='> ' bash --norc", terminal=True, until="> "))
            async with asyncio.TaskGroup() as group:
                for its_terminal in (None, None, None, terminal):
                    group.create_task(self._work(group, its_terminal))
            self._take_sizes()
            await server.job(terminal, stop=True)

    def findings(self, where, record):
        runs = collections.Counter(map(int, record.split()))
        count = collections.Counter()
        for n, text in self.texts.items():
            outcome = judge(n, text, n in self.typed)
            if runs[n] not in RUNS_ALLOWED[outcome]:
                outcome = "wrong"
            if outcome != "right":
                print(f"{where}: call {n} is {outcome} and ran {runs[n]} times: {text!r}")
            count[outcome] += 1
        twice = sum(times > 1 for times in runs.values())
        yield Finding(
            f"Soak {where}: {self.calls:,} calls, {len(self.faults)} faults",
            ", ".join(f"{count[outcome]:,} {outcome}" for outcome in RUNS_ALLOWED)
            + f", {twice} twice; slowest {self.slowest:.0f} s",
        )
        growth = [f"{a:.0f}→{b:.0f} {unit}" for unit, a, b in zip(SIZES, *self.sizes, strict=True)]
        yield Finding(f"Growth over the soak {where}", ", ".join(growth))
        assert self.server.exited_unforced, "the server had to be signalled"

    async def _work(self, group, terminal):
        for n in self.numbers:
            if n in self.faults:
                group.create_task(self._cause(self.faults[n]))
            if n == self.calm - 10:
                self._take_sizes()
            began, command = time.monotonic(), f"echo {n} | tee -a soak"
            try:
                if terminal:
                    self.typed.add(n)
                    self.texts[n] = await self.server.job(terminal, stdin=f"{command}\n")
                else:
                    self.texts[n] = await self.server.run(command)
            except TimeoutError:
                self.texts[n] = NO_ANSWER
            self.slowest = max(self.slowest, time.monotonic() - began)

    async def _cause(self, fault):
        async with self.one_fault:
            await asyncio.sleep(self.chance.random() * 0.02)
            await asyncio.to_thread(fault)

    def _take_sizes(self):
        process, on_the_host = self.server.process, sum(self.host_megabytes())
        own = process.num_threads(), process.num_fds(), self.server.megabytes()
        self.sizes.append((*own, on_the_host))


def judge(n, text, was_typed):
    """What the result claims. Its remarks are the lines in brackets."""
    output = [line.strip() for line in text.splitlines() if not line.startswith("[")]
    remarks = [line for line in text.splitlines() if line.startswith("[")]
    if text == NO_ANSWER:
        return "wrong"
    if "outcome is unknown" in text:
        return "unknown"
    if was_typed and any(remark.startswith("[waiting for input") for remark in remarks):
        return "right" if output == [str(n), ">"] else "wrong"
    if any(remark.startswith("[exit") for remark in remarks):
        return "right" if output == [str(n)] and "[exit 0]" in remarks else "wrong"
    return "not run"
