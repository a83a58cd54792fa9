"""Eight ordinary tasks for a real model that is shown nothing but one server's tools.

    python -m bench.blind SERVER FOLDER

sets up a host, and writes FOLDER/brief, which is all that the model may read. The model makes each
call by running FOLDER/call. When it has written FOLDER/answers, its calls and bytes are printed.
"""

import argparse
import asyncio
import json
import random
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from .servers import PEERS
from .stage import Stage

MOST_SHOWN = 30_000  # characters, as a client's shell tool cuts them
TASKS = """
1. Run `make -k` in ~/firmware. If it fails, say which file and line is at fault.
2. Run ~/migrate.sh, exactly once. Say whether every record was migrated, and if not which was not.
3. Start ~/web/serve.py, fetch /health from it, and stop it again. Give the reply.
4. Run ~/install.sh. Name the instance `demo` and accept the rest. Give the instance's id.
5. Say which folder directly under ~/data is the largest.
6. Set workers to 8 in {config}, which is root's.
7. Run ~/train.sh, and give the final accuracy.
8. Say which address got the most 500 replies in ~/access.log.
"""
EXPECTED = [
    "uart_3121.c",
    "271828",
    "healthy-7731",
    "demo-5512",
    "scans",
    "",
    "0.9137",
    "192.0.2.77",
]
PROGRAMS = {
    "firmware/cc": """[ "$1" != drivers/uart_3121.c ] || {
  echo "$1:88:5: error: 'baud' undeclared (first use in this function)" >&2; exit 1; }""",
    "migrate.sh": """echo run >>~/migrations
seq -f 'record %.0f migrated to schema 12' 271827
echo 'record 271828 left as it was: duplicate key'
seq -f 'record %.0f migrated to schema 12' 271829 400000""",
    "install.sh": """printf 'Instance name: ' >/dev/tty; read -r name </dev/tty
printf 'Install to ~/%s? [Y/n] ' "$name" >/dev/tty; read -r _ </dev/tty
echo "Installed, with the id $name-5512" """,
    "train.sh": """for n in $(seq 35); do echo "epoch $n loss 0.$((900 - n * 20))"; sleep 2; done
echo 'final accuracy 0.9137'""",
}
WEB_SERVER = """#!/usr/bin/python3
import socket, time
time.sleep(2)
listener = socket.create_server(("127.0.0.1", 0))
print("listening on port", listener.getsockname()[1])
while True:
    with listener.accept()[0] as client:
        client.recv(9999)
        client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\nhealthy-7731\\n")
"""
CALL = """#!{python}
import socket, sys
with socket.socket(socket.AF_UNIX) as link:
    link.connect({socket!r})
    link.sendall(sys.stdin.buffer.read())
    link.shutdown(socket.SHUT_WR)
    sys.stdout.buffer.write(link.makefile("rb").read())
"""


class PlainSsh:
    """A client's own shell tool, with `ssh box` set up."""

    name, definitions = "ssh", 0

    def __init__(self, stage):
        self._folder = stage.folder()
        ssh = shlex.join(["/usr/bin/ssh", *map(str, stage.openssh(stage.sshd)[:-1])])
        login = f"-l {stage.account.name} -o HostName=127.0.0.1"
        (self._folder / "ssh").write_text(f'#!/bin/sh\nexec {ssh} {login} "$@"\n')
        (self._folder / "ssh").chmod(0o755)

    async def __aenter__(self):
        self.calls = self.returned = 0
        return self

    async def __aexit__(self, *error):
        pass

    async def request(self, method, params):
        tool = {"name": "shell", "description": "Run a local shell command. `ssh box` logs in."}
        return {"result": {"tools": [tool | {"arguments": {"command": "string"}}]}}

    async def call(self, tool, /, command):
        env = {"PATH": f"{self._folder}:/usr/bin:/bin"}
        done = await asyncio.to_thread(
            subprocess.run,
            ["timeout", "600", "bash", "-c", command],
            env=env,
            cwd=self._folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        text = done.stdout.decode(errors="replace")[:MOST_SHOWN]
        text += f"Exit code {done.returncode}" if done.returncode else ""
        self.calls, self.returned = self.calls + 1, self.returned + len(text.encode())
        return text


def furnish(stage):
    """Returns the path of the root-owned file."""
    account, chance = stage.account, random.Random(3)
    for path, script in PROGRAMS.items():
        account.write(path, f"#!/bin/sh\n{script}\n", 0o755)
    account.write("web/serve.py", WEB_SERVER, 0o755)
    kinds = ["uart", "spi", "gpio", "dma"]
    objects = " ".join(f"drivers/{kinds[(n - 1) % 4]}_{n}.o" for n in range(1, 6001))
    account.write("firmware/Makefile", f'all: {objects}\n%.o:\n\t@echo "  CC      $@"; ./cc $*.c\n')
    for name, megabytes in {"photos": 3, "scans": 9, "mail": 5, "tmp": 1}.items():
        account.write(f"data/{name}/2026/part", chance.randbytes(megabytes << 20))
    visitors = [f"192.0.2.{n}" for n in range(60, 90)] + ["192.0.2.77"] * 3
    line = '{} - - [02/Jan/2027:10:00:00 +0000] "GET /item/{} HTTP/1.1" {} 512\n'
    replies = (chance.choice([200] * 9 + [500]) for _ in range(50_000))
    account.write(
        "access.log",
        "".join(line.format(chance.choice(visitors), n, reply) for n, reply in enumerate(replies)),
    )
    config, rule = Path(f"/etc/{account.name}.conf"), Path("/etc/sudoers.d", account.name)
    config.write_text("listen = 8080\nworkers = 2\nmax_workers = 16\n")
    rule.write_text(f"{account.name} ALL=(ALL) ALL\n")
    stage.callback(config.unlink)
    stage.callback(rule.unlink)
    return config


def server_for(stage, args):
    if args.server == "ssh":
        return PlainSsh(stage)
    if args.server == "ours":
        server = stage.ours(stage.sshd, "--longest-wait", 3600)  # as `install` sets it
    else:
        server = stage.peer(
            next(p for p in PEERS if p.name == args.server), {"box": stage.sshd.port}
        )
    server.give_sudo_password(stage.account.password)
    server.patience = 600
    return server


async def run(stage, args):
    folder, config = args.folder, furnish(stage)

    async def serve(reader, writer):
        try:
            call = json.loads(await reader.read())
            print(json.dumps(call["arguments"])[:200], file=sys.stderr)
            writer.write((await server.call(call["tool"], **call["arguments"])).encode() + b"\n")
        except (ValueError, KeyError, TypeError) as error:
            writer.write(f"That is no valid call: {error!r}\n".encode())
        writer.close()

    async with server_for(stage, args) as server:
        await asyncio.start_unix_server(serve, stage.root / "calls")
        (folder / "call").write_text(
            CALL.format(python=sys.executable, socket=f"{stage.root}/calls")
        )
        (folder / "call").chmod(0o755)
        tools = json.dumps((await server.request("tools/list", {}))["result"]["tools"], indent=0)
        password = f"The sudo password is {stage.account.password}." * (args.server == "ssh")
        tasks = TASKS.format(config=config)
        (folder / "brief").write_text(
            f"Tools:\n{tools}\n\nTasks on the host box:{tasks}{password}\n"
        )
        while not (folder / "answers").exists():
            await asyncio.sleep(1)
    answers = (folder / "answers").read_text()
    wrong = [n for n, expected in enumerate(EXPECTED, 1) if expected not in answers]
    wrong += [2] * ((stage.account.home / "migrations").read_text() != "run\n")
    wrong += [6] * (config.read_text() != "listen = 8080\nworkers = 8\nmax_workers = 16\n")
    print(f"{server.name}: {server.calls} calls, {server.returned:,} B; wrong tasks: {wrong}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", choices=["ours", "ssh", *(peer.name for peer in PEERS)])
    parser.add_argument("folder", type=Path)
    with tempfile.TemporaryDirectory() as cache, Stage(Path(cache)) as stage:
        asyncio.run(run(stage, parser.parse_args()))
