"""File tools beside OpenSSH's sftp over a connection that is already open."""

import filecmp
import os
from functools import partial

from .report import Finding, Row
from .stage import PACE, median, program


async def transfers(stage):
    local = stage.folder()
    (local / "data").write_bytes(os.urandom(100_000_000))
    stage.account.write("small.conf", "setting = 1\n" * 100)
    for delay in (0, 40):
        link, place = stage.link(delay), f"{delay} ms" if delay else "loopback"
        sftp = partial(program, "sftp", "-b", "-", *stage.openssh(link))
        await sftp(input=b"pwd")
        flags = ["--tools", "command,files,ping", "--local-dir", local]
        async with stage.ours(link, *flags) as server:
            read = partial(server.call, "box_read_file", path="small.conf")
            small = await median(read, "setting", 9, PACE)
            before = server.megabytes()
            for verb, name, order in [
                ("upload", "data", f"put {local}/data theirs"),
                ("download", "back", f"get theirs {local}/theirs"),
            ]:
                move = partial(server.call, f"box_{verb}", local_path=name, remote_path="ours")
                ours = await median(move, "100", 3)
                theirs = await median(partial(sftp, input=order.encode()), times=3)
                yield Row(f"`{verb}` 100 MB, {place}", ours, "`sftp`", theirs, within=1.5)
            assert filecmp.cmp(local / "data", local / "back", shallow=False)
            grown = server.megabytes() - before
            if delay:
                yield Row("`read_file`, small, 40 ms", small, "a round trip", delay, within=2.5)
                yield Finding("Memory after those transfers", f"{grown:+.0f} MB")
                yield await _small_tools(server)


async def _small_tools(server):
    calls = {
        "write_file": {"path": "new.conf", "content": "a = 1\n"},
        "tail_file": {"path": "small.conf"},
        "list_directory": {"path": "~"},
    }
    times = [
        await median(partial(server.call, f"box_{v}", **a), "", 5, PACE) for v, a in calls.items()
    ]
    what = ", ".join(f"`{verb}`" for verb in calls)
    return Finding(f"{what}, 40 ms", ", ".join(f"{time:.0f} ms" for time in times))
