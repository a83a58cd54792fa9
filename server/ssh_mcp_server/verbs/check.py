"""Tests each step from settings to sandbox, and names the fix for the first that fails."""

import asyncio
import contextlib
import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial

from ..bundle import Bundle
from ..errors import ConnectFailed, Problem
from ..person import Terminal
from ..records import logs
from ..remote.text import plain
from ..runner import Call, Runner
from ..settings import Settings, variable
from ..settings.layers import Raw
from ..ssh.jump_hosts import JumpHosts
from ..tracking import queries

PROBE = "echo ssh-mcp-check"


def main(bundle: Bundle, flags: Raw, args: Namespace) -> int:
    try:
        hosts = bundle.resolve_all(flags)
    except Problem as problem:
        print(_line("FAIL", "settings", str(problem)))
        return 1
    if len(hosts) == 1:
        return 0 if asyncio.run(_check_one(hosts[0])) else 1
    failures = asyncio.run(_check_many(hosts))
    for name, lines in failures.items():
        print("\n  ".join([f"{name}:", *lines]))
    failed = f" Failed: {', '.join(failures)}." if failures else ""
    print(f"{len(hosts) - len(failures)} of {len(hosts)} hosts passed.{failed}")
    print("To see each step of one host, add --host NAME.")
    return 1 if failures else 0


async def _check_one(host: Settings) -> bool:
    with contextlib.closing(JumpHosts()) as jump_hosts:
        return await Check(host, jump_hosts, partial(print, flush=True)).run()


async def _check_many(hosts: list[Settings]) -> dict[str, list[str]]:
    """Names each host that passes. Returns the others' lines, which go last to stay in view."""
    places = asyncio.Semaphore(hosts[0].max_connections if hosts else 1)
    failures: dict[str, list[str]] = {}

    async def check(host: Settings) -> None:
        lines: list[str] = []
        async with places:
            has_passed = await Check(host, jump_hosts, lines.append).run()
        remarks = [line for line in lines if not line.startswith("ok")]
        if has_passed:
            print("\n  ".join([f"{host.name}: ok", *remarks]), flush=True)
        else:
            failures[host.name] = remarks

    with contextlib.closing(JumpHosts()) as jump_hosts:
        await asyncio.gather(*map(check, hosts))
    return dict(sorted(failures.items()))


def _line(verdict: str, step: str, detail: str) -> str:
    return f"{verdict:<5}{step:<10}{detail}"


class Check:
    def __init__(
        self, settings: Settings, jump_hosts: JumpHosts, show: Callable[[str], None]
    ) -> None:
        self._settings, self._jump_hosts, self._show = settings, jump_hosts, show
        self._step = "settings"

    async def run(self) -> bool:
        try:
            await self._steps()
        except Problem as problem:
            step = problem.step if isinstance(problem, ConnectFailed) else self._step
            self._say("FAIL", step, problem.cause)
            if problem.fix:
                self._say("", "fix", problem.fix)
            return False
        return True

    def _say(self, verdict: str, step: str, detail: str) -> None:
        self._show(_line(verdict, step, detail))

    def _passed(self, step: str, detail: str) -> None:
        self._say("ok", step, detail)

    async def _steps(self) -> None:
        logs.start(self._settings)
        runner = Runner(self._settings, on_step=self._passed, jump_hosts=self._jump_hosts)
        try:
            async with runner.call("check", PROBE, Terminal()) as call:
                await self._on_the_host(call)
        finally:
            await runner.close()

    async def _on_the_host(self, call: Call) -> None:
        runner = call.runner
        session = await runner.session(call.caller)
        for notice in runner.host.take_notices():
            self._say("", "note", notice)
        self._step = "shell"
        backend = await call.connect()
        if runner.dialect in ("raw", "cli"):  # whatever we sent could set something off
            self._passed("shell", f"{backend.summary}; no command was tried")
        else:
            await self._commands(call, backend.summary)
        self._step = "latency"
        round_trip = min([await session.ping() for _ in range(3)])
        self._passed("latency", f"{round_trip * 1000:.1f} ms a round trip")

    async def _commands(self, call: Call, what: str) -> None:
        runner = call.runner
        if runner.wrapper.wraps:
            self._passed("shell", what)
            self._step, what = "wrapper", self._settings.wrapper
        seconds = await _probe(call)
        self._passed(self._step, f"{what}: the first command took {seconds * 1000:.0f} ms")
        if runner.offers_sudo and not runner.wrapper.srt:
            self._step = "sudo"
            await _probe(call, sudo=True)
            self._passed("sudo", "the password is accepted")
        elif runner.dialect == "posix" and not (runner.wrapper.srt or self._settings.fleet):
            name = variable(self._settings.name, "sudo_password")
            self._say("", "note", f"{name} is not set, so sudo works only if it needs no password.")
        if runner.wrapper.srt:
            self._step = "sandbox"
            await self._sandbox(call)
        if self._settings.track:
            self._step = "track"
            self._passed("track", await queries.measure(call))

    async def _sandbox(self, call: Call) -> None:
        from ..sandbox import probes
        from ..sandbox.backend import Sandboxed

        backend = await call.connect()
        assert isinstance(backend, Sandboxed)
        outcomes = await backend.verify(call.caller)
        if leaks := probes.failures(outcomes):
            raise Problem(leaks, probes.REPAIR)
        self._passed("sandbox", f"all {len(outcomes)} probes held")
        if backend.policy_notice:
            self._say("", "note", backend.policy_notice)


async def _probe(call: Call, sudo: bool = False) -> float:
    began = time.monotonic()
    result = await call.execute(call.runner.request(PROBE, timeout=30, sudo=sudo))
    said = plain(str(result.stderr.clipped(500))).strip()
    # A wrapper that takes one word may be no shell at all, and is then free to fail on this.
    if result.is_error or (result.exit_code and not call.runner.wrapper.takes_one_word):
        raise Problem(f"{result.ending} {said}".strip())
    return time.monotonic() - began
