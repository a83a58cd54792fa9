"""Folders of small files, beside `tar | ssh` and `scp -r` on a connection that is already open.

Of the peers only mcp-ssh-manager copies folders. It runs rsync, which logs in each time.
"""

import os
import shlex
from functools import partial

from .files import TOOLS
from .report import Finding, Row
from .servers import Manager
from .timing import logged_in, program, timed

SCP_SAMPLE = 20  # files; it takes some round trips for each, and so minutes for all


def fill(top, count):
    for number in range(count):
        folder = top / f"d{number // 50}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"f{number}.txt").write_text(os.urandom(500).hex())


def count_files(top):
    return sum(len(files) for _, _, files in os.walk(top))


def manager_for(stage, link):
    """Its ssh would record the host's key in the real home."""
    peer = stage.peer(Manager, {"a": link.port})
    ssh = peer.home / "ssh"
    ssh.write_text('#!/bin/sh\nexec /usr/bin/ssh -F /dev/null -oUserKnownHostsFile=/dev/null "$@"')
    ssh.chmod(0o755)
    peer.env["PATH"] = f"{peer.home}:{peer.env['PATH']}"
    return peer


async def folders(stage):
    link, local, home = stage.link(40), stage.folder(), stage.account.home
    *options, host = stage.openssh(link)
    ssh = shlex.join(["ssh", *options, host])
    await program("ssh", *options, host, "true")
    fill(local / "sample", SCP_SAMPLE)
    scp = await timed(partial(program, "scp", "-r", *options, local / "sample", f"{host}:"))
    ours, peer = stage.ours(link, *TOOLS, "--local-dir", local), manager_for(stage, link)

    def by_ours(verb, source, copy):
        here, there = (source, copy) if verb == "upload" else (copy, source)
        return ours.call(f"box_{verb}", local_path=here, remote_path=there)

    def by_tar(verb, source, copy):
        pack, unpack = f"tar -cf - -C {source} .", f"mkdir {copy} && tar -xf - -C {copy}"
        line = f"{pack} | {ssh} '{unpack}'" if verb == "upload" else f"{ssh} {pack} | ({unpack})"
        return program("sh", "-c", line, cwd=local)

    def by_peer(verb, source, copy):
        ends = [f"local:{local}", f"remote:{home}"]
        origin, goal = ends if verb == "upload" else reversed(ends)
        paths = {"source": f"{origin}/{source}/", "destination": f"{goal}/{copy}"}
        return peer.call("ssh_sync", server="a", **paths)

    ways = {"ours": by_ours, "`tar` through `ssh`": by_tar, peer.name: by_peer}
    async with logged_in(ours, peer):
        await ours.call("box_list_directory")  # the first file call probes the host
        for count in (2_000, 20_000):
            fill(local / (source := f"source{count}"), count)
            for verb, side in [("upload", home), ("download", local)]:
                figures = {}
                for number, (name, copy_by) in enumerate(ways.items()):
                    copy = f"{verb}{count}-{number}"
                    figures[name] = await timed(partial(copy_by, verb, source, copy))
                    assert count_files(side / copy) == count, name
                remarks = {}
                if verb == "upload":
                    figures["`scp -r`"] = scp * count / SCP_SAMPLE
                    remarks["`scp -r`"] = f"scaled from {SCP_SAMPLE} files"
                yield Row(f"`{verb}` {count:,} files of 1 KB, 40 ms", figures, remarks=remarks)
                source = f"{verb}{count}-0"
        again = partial(by_ours, "upload", "source2000", "upload2000-0")
        milliseconds = await timed(again, "2,000 unchanged")
        yield Finding("`upload` the same 2,000 files again, 40 ms", f"{milliseconds:,.0f} ms")
        yield Finding("The server's memory after those", f"{ours.megabytes():.0f} MB")
