"""File tools beside the peers, and beside OpenSSH's sftp over a connection that is already open."""

import filecmp
import os
from functools import partial

from .commands import place
from .report import Finding, Row
from .servers import Gateway, Manager, SshMcp
from .timing import PACE, by_name, in_turns, logged_in, median, program, timed

TOOLS = ("--tools", "command,files")
PATIENCE = 8  # seconds for a peer's transfer


async def small_files(stage):
    stage.account.write("small.conf", "setting = 1\n" * 100)
    link = stage.link(40)
    plain, wrapped = stage.ours(link, *TOOLS), stage.ours(link, *TOOLS, "--wrapper", "nice")
    async with logged_in(plain, wrapped, *stage.peers(link)) as (_, _, *peers):
        reads = [
            partial(ours.call, "box_read_file", path="small.conf") for ours in (wrapped, plain)
        ]
        reads += [partial(peer.run, "cat small.conf") for peer in peers]
        under_wrapper, *times = await in_turns(reads, "setting", 7)
        calls = {
            "write_file": ({"path": "new.conf", "content": "a = 1\n"}, "new.conf"),
            "tail_file": ({"path": "small.conf"}, "setting"),
            "list_directory": ({"path": "~"}, "small.conf"),
        }
        others = [
            await median(partial(plain.call, f"box_{verb}", **arguments), expect, 5, PACE)
            for verb, (arguments, expect) in calls.items()
        ]
    yield Row("`read_file`, 1 KB, 40 ms (peers: `cat`)", by_name([plain, *peers], times))
    yield Row("The same under a wrapper", {"ours": under_wrapper})
    what = ", ".join(f"`{verb}`" for verb in calls)
    yield Finding(f"{what}, 40 ms", ", ".join(f"{time:.0f} ms" for time in others))


async def transfers(stage):
    local = stage.folder()
    (local / "data").write_bytes(os.urandom(100_000_000))
    moves = [
        ("upload", "data", f"put {local}/data theirs"),
        ("download", "back", f"get theirs {local}/theirs"),
    ]
    for delay, carriers in [(0, ["paramiko"]), (40, ["paramiko", "ssh"])]:
        link, theirs = stage.link(delay), {}
        sftp = partial(program, "sftp", "-b", "-", *stage.openssh(link))
        await sftp(input=b"pwd")
        for verb, _, order in moves:
            theirs[verb] = await median(partial(sftp, input=order.encode()), times=2)
        for via in carriers:
            server = stage.ours(link, *TOOLS, "--local-dir", local, "--via", via)
            async with logged_in(server):
                for verb, name, _ in moves:
                    move = partial(server.call, f"box_{verb}", local_path=name, remote_path="ours")
                    figures = {"ours": await median(move, "100", 2), "`sftp`": theirs[verb]}
                    yield Row(f"`{verb}` 100 MB, {place(delay)}, through {via}", figures)
            assert filecmp.cmp(local / "data", local / "back", shallow=False)
            (local / "back").unlink()
            (stage.account.home / "ours").unlink()


async def peer_transfers(stage):
    """The largest file that the gateway uploads. execkit-mcp has no transfers."""
    link, data, local = stage.link(40), os.urandom(1_000_000), stage.folder()
    ours, sent = stage.ours(link, *TOOLS, "--local-dir", local), stage.account.home / "sent"
    ours.files = local
    peers = stage.peers(link, [SshMcp, Manager, Gateway])
    for verb, name in [("upload", "data"), ("download", "back")]:
        figures, remarks = {}, {}
        for server in [ours, *peers]:
            sent.unlink(missing_ok=True)
            if verb == "upload":
                (server.files / name).write_bytes(data)
            else:
                stage.account.write("sent", data)
            async with logged_in(server):
                server.patience = PATIENCE
                try:
                    milliseconds = await timed(partial(server.transfer, verb, name))
                except TimeoutError:
                    remarks[server.name] = f"over {PATIENCE} s"
                    continue
            copy = sent if verb == "upload" else server.files / name
            if copy.exists() and copy.read_bytes() == data:
                figures[server.name] = milliseconds
            else:
                remarks[server.name] = "failed"
        yield Row(f"`{verb}` 1 MB, 40 ms", figures, remarks=remarks)
