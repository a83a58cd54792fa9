"""Whole tasks, each in the fewest calls that a server's tools allow. The host judges the outcome.

Any server may use the shell to save a call. A step that depends on an answer is a call of its own.
"""

import asyncio
import contextlib
import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support.bundles import job_id
from support.relay import Relay

from .report import TaskTable, line
from .servers import LONGEST_WAIT, PEERS, Execkit, Gateway, Ours
from .stage import Stage

CALL_LIMIT = 55  # seconds; Claude Desktop gives up at 60
SLOW_SECONDS = 180
ERROR = "parser.c:88: error: unknown type name"
BUILD = f"""#!/bin/sh
echo build >>ran
seq -f 'cc -O2 -c src/module%06.0f.c -o build/module.o ok' 50000
echo '{ERROR}'
seq -f 'cc -O2 -c src/module%06.0f.c -o build/module.o ok' 50001 100000
exit 2
"""
WEB_SERVER = """#!/usr/bin/python3
import socket, time
print("serve", file=open("ran", "a"), flush=True)
time.sleep(1)
listener = socket.create_server(("127.0.0.1", 0))
print("listening on port", listener.getsockname()[1], flush=True)
while True:
    with listener.accept()[0] as client:
        client.recv(9999)
        client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\nhealthy\\n")
"""


class Unfinished(Exception):
    pass


def need(condition, otherwise):
    if not condition:
        raise Unfinished(otherwise)
    return condition


@dataclass
class Outcome:
    calls: int = 0
    returned: int = 0
    definitions: int = 0
    remark: str = ""
    finished: bool = True

    def __str__(self):
        if not self.finished:
            return f"**not finished**: {self.remark}"
        cost = f"{self.calls} {'call' if self.calls == 1 else 'calls'}, {self.returned:,} B"
        return f"{cost} ({self.remark})" if self.remark else cost


class Attempt:
    """One server at one task, with an account and an sshd of its own."""

    def __init__(self, stage, kind):
        self.stage, self.kind, self.account = stage, kind, stage.account
        self.outcome = Outcome()

    @contextlib.asynccontextmanager
    async def server(self, link=None, fleet=None, sudo=False):
        link = link or self.stage.sshd
        if self.kind is not Ours:
            server = self.stage.peer(self.kind, fleet or {"a": link.port})
        elif fleet:
            server = await asyncio.to_thread(self.stage.fleet, fleet)
        else:
            server = await asyncio.to_thread(self.stage.ours, link)
        if sudo:
            server.give_sudo_password(self.account.password)
        if self.kind is Ours:  # only the first login ever shows the host key
            async with server:
                await (server.everywhere if fleet else server.run)("true")
        async with server:
            server.patience = CALL_LIMIT
            yield server
        self.outcome.calls, self.outcome.returned = server.calls, server.returned
        self.outcome.definitions = server.definitions

    def ran(self, *expected):
        record = self.account.home / "ran"
        lines = record.read_text().splitlines() if record.exists() else []
        need(sorted(lines) == sorted(expected), f"the host recorded {lines}")


async def failing_build(attempt):
    attempt.account.write("build", BUILD, 0o755)
    async with attempt.server() as server:
        text = await server.run("./build >log 2>&1; grep error log")
    need(ERROR in text, "the error was not shown")
    attempt.ran("build")


async def unplanned_build(attempt):
    """The model expected success, and so did not send the output to a file."""
    attempt.account.write("build", BUILD, 0o755)
    async with attempt.server() as server:
        if attempt.kind is Ours:
            text = await server.run("./build")
            text = await server.job(re.search(r'job: "(\w+)"', text)[1], find="error")
        else:
            text = await server.run("./build")
        while attempt.kind is Gateway and ERROR not in text and json.loads(text).get("has_more"):
            text = await server.call("read", session_id=server.last_shell, lines=5000)
    need(ERROR in text, "output lost")
    attempt.ran("build")


async def web_server(attempt):
    attempt.account.write("serve", WEB_SERVER, 0o755)
    async with attempt.server() as server:
        if attempt.kind is Ours:
            started = await server.run("./serve", until="listening.*\n")
        else:
            wait = "until grep -s listening log; do sleep 0.1; done"
            started = await server.run(f"nohup ./serve >log 2>&1 & echo $! >pid; {wait}")
        port = need(re.search(r"on port (\d+)", started), "the port was not shown")[1]
        need("healthy" in await server.run(f"curl -s 127.0.0.1:{port}"), "the query failed")
        if attempt.kind is Ours:
            await server.job(job_id(started), stop=True)
        else:
            await server.run("kill $(cat pid)")
        await asyncio.sleep(1)
        need(not attempt.account.processes("python3 ./serve"), "the server still runs")
    attempt.ran("serve")


async def slow_command(attempt):
    script = f"#!/bin/sh\necho slow >>ran\nsleep {SLOW_SECONDS}\necho migrated 4711 rows\n"
    attempt.account.write("migrate", script, 0o755)
    relay = attempt.stage.keep(Relay(attempt.stage.sshd.port))
    async with attempt.server(relay) as server:
        asyncio.get_running_loop().call_later(SLOW_SECONDS / 2, relay.cut)
        if attempt.kind is Ours:
            text = await server.run("./migrate")
            while "[exit" not in text and server.calls < 12:
                text = await server.job(job_id(text))
        else:
            attempt.outcome.remark = "nohup"
            start = "nohup sh -c './migrate; echo exit $?' >log 2>&1 &"
            until_over = "until grep -qs ^exit log; do sleep 0.5; done"
            # The margin is for a login, which is part of some of these calls.
            wait = f"timeout {LONGEST_WAIT - 4} sh -c '{until_over}'; cat log"
            text = await server.run(f"{start} {wait}")
            while "exit 0" not in text and server.calls < 12:
                text = await server.run(wait)
    need("migrated 4711 rows" in text and "exit 0" in text, "the result was not shown")
    attempt.ran("slow")


async def repl(attempt):
    """Each line uses the answer to the one before, and the interpreter's state."""
    record = 'print(n, file=open("ran", "a"), flush=True); print(n)'
    start = f"python3 -qiu -c 'n = 70001; {record}'"
    answers = [str(70001 * 2**power) for power in range(5)]
    async with attempt.server() as server:
        if attempt.kind in (Ours, Gateway):
            text, enter = await server.open_terminal(start), server.type
        else:
            attempt.outcome.remark = "named pipe"
            show = "until [ -s out ]; do sleep 0.1; done; cat out; : >out"
            text = await server.run(f"mkfifo in; nohup {start} <>in >>out 2>err & {show}")

            async def enter(typed):
                return await server.run(f"echo '{typed}' >in; {show}")

        for answer in answers[:-1]:
            need(answer in text, "an answer was not shown")
            text = await enter(f"n += {answer}; {record}")
    need(answers[-1] in text, "an answer was not shown")
    attempt.ran(*answers)


async def root_file(attempt):
    stage, account = attempt.stage, attempt.account
    rule = Path("/etc/sudoers.d", account.name)
    rule.write_text(f"{account.name} ALL=(ALL) ALL\n")
    stage.callback(rule.unlink)
    config = account.home / "etc/service.conf"
    config.parent.mkdir()
    config.write_text("workers=2\n")
    loop = "trap 'cat etc/service.conf >>ran' USR1; while sleep 0.2; do :; done"
    service = stage.enter_context(subprocess.Popen(["sh", "-c", loop], cwd=account.home))
    stage.callback(service.kill)
    (config.parent / "pid").write_text(str(service.pid))
    if attempt.kind in (Execkit, Gateway):
        attempt.outcome.remark = "password in the call"
    async with attempt.server(sudo=True) as server:
        await server.as_root("sed -i s/=2/=8/ etc/service.conf && pkill -USR1 -F etc/pid")
    await asyncio.sleep(1)
    need(config.stat().st_uid == 0, "the file changed its owner")
    attempt.ran("workers=8")


async def twenty_hosts(attempt):
    check = '#!/bin/sh\necho "$BOX" >>ran\n[ "$BOX" = h13 ] && echo disk full || echo disk fine\n'
    attempt.account.write("check", check, 0o755)
    names = [f"h{n:02}" for n in range(20)]
    start = attempt.stage.new_sshd
    ports = {name: (await asyncio.to_thread(start, f"SetEnv BOX={name}")).port for name in names}
    async with attempt.server(fleet=ports) as server:
        text = await server.everywhere("./check")
    need(text.count("disk full") == 1 and "disk fine" in text, "the answers were not shown")
    attempt.ran(*names)


TASKS = {
    failing_build: "Find the one error in a 5 MB build",
    web_server: "Start a server, wait for it, query it, stop it",
    slow_command: "A three-minute command, link cut halfway",
    repl: "Five lines in a REPL",
    root_file: "Edit a root-owned file, reload its service",
    twenty_hosts: "One check on 20 hosts",
}
KINDS = (Ours, *PEERS)


async def outcome_of(task, kind, cache):
    with Stage(cache) as stage:
        attempt = Attempt(stage, kind)
        try:
            await task(attempt)
        except Unfinished as reason:
            return Outcome(remark=str(reason), finished=False)
        except TimeoutError:
            return Outcome(remark=f"a call took over {CALL_LIMIT} s", finished=False)
        return attempt.outcome


async def tasks(stage):
    """The slow command runs for all servers at once, and the other tasks meanwhile."""
    slow = asyncio.gather(*(outcome_of(slow_command, kind, stage.cache) for kind in KINDS))
    outcomes = {}
    for task in [*TASKS, unplanned_build]:
        if task is not slow_command:
            outcomes[task] = [await outcome_of(task, kind, stage.cache) for kind in KINDS]
    outcomes[slow_command] = await slow
    yield TaskTable("".join(f"{line(cells)}\n" for cells in table(outcomes)))


def table(outcomes):
    yield ["task", *(kind.name for kind in KINDS)]
    yield ["---"] * (len(KINDS) + 1)
    for task, title in TASKS.items():
        yield [title, *map(str, outcomes[task])]
    columns = list(zip(*(outcomes[task] for task in TASKS), strict=True))
    totals = [total_of(column) for column in columns]
    yield ["**All six**", *map(str, totals)]
    yield ["Tool definitions", *(f"{total.definitions:,} B" for total in totals)]
    yield ["The build's error, if output went to no file", *map(str, outcomes[unplanned_build])]


def total_of(column):
    done = sum(outcome.finished for outcome in column)
    return Outcome(
        sum(outcome.calls for outcome in column),
        sum(outcome.returned for outcome in column),
        max(outcome.definitions for outcome in column),
        "" if done == len(column) else f"{done} of {len(column)}",
        done == len(column),
    )
