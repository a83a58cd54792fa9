"""Commands that take another path: srt, the system's ssh, a host without Python, PowerShell."""

import json
import shutil
from functools import partial

from support.hosts import NODE, NPM_BIN, PARTS, sh

from .commands import ANSWER, echo
from .report import Row
from .timing import in_turns, logged_in, median, timed


async def sandbox(stage):
    folder = stage.account.write(".nvm/versions/node/v22.12.0/bin/npm", "").parent
    (folder / "node").symlink_to(NODE)
    (folder / "srt").symlink_to(NPM_BIN / "srt")
    policy = {"filesystem": {"allowWrite": ["~/work"], "denyRead": [], "denyWrite": []}}
    policy["network"] = {"allowedDomains": [], "deniedDomains": []}
    stage.account.write(".srt-settings.json", json.dumps(policy))
    stage.account.write("work/notes", "")
    sandboxed, plain = stage.ours(stage.sshd, "--wrapper", "srt"), stage.ours(stage.sshd)
    async with logged_in(plain), sandboxed:
        first = await timed(echo(sandboxed), ANSWER)
        inside, outside = await in_turns([echo(sandboxed), echo(plain)], ANSWER, 101, pause=0)
    figures = {"ours": inside, "no sandbox": outside}
    yield Row("`echo` under srt, loopback, back to back", figures)
    yield Row("The first command under srt, loopback", {"ours": first})


async def ssh_carrier(stage):
    for delay, place, times in [(0, "loopback", 101), (40, "40 ms", 11)]:
        link = stage.link(delay)
        carriers = [stage.ours(link, "--via", via) for via in ("ssh", "paramiko")]
        async with logged_in(*carriers):
            ssh, paramiko = await in_turns([*map(echo, carriers)], ANSWER, times, pause=0)
        figures = {"ours": ssh, "through paramiko": paramiko}
        yield Row(f"`echo` through the system's `ssh`, {place}", figures)


async def without_python(stage):
    """The login shell's PATH holds busybox and nothing else."""
    busybox, folder = shutil.which("busybox"), stage.account.write("only/.keep", "").parent
    for name in sh(busybox, "--list").split():
        (folder / name).symlink_to(busybox)
    login = f'#!/bin/sh\nexport PATH={folder}\n[ "$1" = -l ] && shift\nexec {folder}/sh "$@"\n'
    sh("usermod", "-s", stage.account.write("login", login, 0o755), stage.account.name)
    link = stage.link(150)
    async with logged_in(stage.ours(link)) as (server,):
        assert all(process.name() != "ssh-mcp" for process in stage.account.processes())
        figures = {"ours": await median(echo(server), ANSWER, 7, 0.4)}
    yield Row("`echo` on a host without Python, 150 ms", figures)


async def powershell(stage):
    """PowerShell's own time is the same over both links, so the difference is the network's."""
    path = f"PATH={PARTS}/conda/powershell:/usr/bin:/bin"
    sshd = stage.new_sshd(
        "VersionAddendum for_Windows",
        f"SetEnv {path} POWERSHELL_TELEMETRY_OPTOUT=1 POWERSHELL_UPDATECHECK=Off",
    )
    async with stage.ours(sshd) as near, stage.ours(stage.link(150, to=sshd)) as far:
        calls = [partial(server.run, "7000 + 1") for server in (near, far)]
        await in_turns(calls, "7001", 1)
        loopback, distant = await in_turns(calls, "7001", 7, pause=0.7)
    yield Row("A PowerShell 7 command, loopback", {"ours": loopback})
    yield Row("What a 150 ms link adds to it", {"ours": distant - loopback})
