"""A forward beside `ssh -L`, and what a download through one does to commands."""

import asyncio
import contextlib
import socketserver
import threading
from functools import partial

from support.forwards import opened
from support.hosts import free_port

from .commands import ANSWER, ECHO
from .report import Row
from .timing import in_turns, logged_in, median, program

SIZE = 30_000_000


class Download(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):
            if self.request.recv(1):
                self.request.sendall(bytes(SIZE))


def serve_downloads(stage):
    server = stage.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Download))
    threading.Thread(target=server.serve_forever, args=[0.05]).start()
    stage.callback(server.shutdown)
    return server.server_address[1]


def agreeing(stage, server):
    askpass = stage.folder() / "askpass"
    askpass.write_text("#!/bin/sh\necho yes\n")
    askpass.chmod(0o700)
    server.env["SSH_ASKPASS"] = str(askpass)
    return server


async def download(port, begun=None):
    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=1 << 20)
    with contextlib.closing(writer):
        writer.write(b"?")
        size = 0
        while data := await reader.read(1 << 20):
            size += len(data)
            if begun:
                begun.set()
    assert size == SIZE
    return ""


async def forwards(stage):
    port, link, theirs = serve_downloads(stage), stage.link(40), free_port()
    openssh = stage.openssh(link)
    await program("ssh", "-L", f"{theirs}:127.0.0.1:{port}", *openssh, "true")
    for via in ("paramiko", "ssh"):
        async with logged_in(agreeing(stage, stage.ours(link, "--via", via))) as (server,):
            ours, _ = opened(await server.call("box", forward=port))
            times = await in_turns([partial(download, ours), partial(download, theirs)], times=3)
        figures = dict(zip(["ours", "`ssh -L`"], times, strict=True))
        yield Row(f"30 MB from a `forward`, 40 ms, through {via}", figures)


async def commands_beside_a_forward(stage):
    """The relay limits each connection by itself, as a router that queues fairly would."""
    port, link = serve_downloads(stage), stage.link(40, 10_000_000)
    cases = [
        ("its own login", stage.ours(link), {}),
        ("a shared login", stage.fleet({"a": link.port}), {"host": "a"}),
    ]
    for what, server, host in cases:
        async with agreeing(stage, server):
            local, _ = opened(await server.call(server.tool, forward=port, **host))
            echo, begun = partial(server.run, ECHO, **host), asyncio.Event()
            idle = await median(echo, ANSWER, 5)
            downloading = asyncio.create_task(download(local, begun))
            await begun.wait()
            figures = {"ours": await median(echo, ANSWER, 5, 0.1), "no download": idle}
            assert downloading.cancel()
        yield Row(f"`echo` beside a forward's download on {what}, 40 ms, 10 Mbit/s", figures)
