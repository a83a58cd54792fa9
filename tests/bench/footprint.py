"""What the supervisor takes of a host, under floods and after the client has gone."""

import asyncio
import re

from support.booted import Booted
from support.bundles import login_flags
from support.hosts import sh

from .report import Finding, Row
from .servers import Ours
from .timing import logged_in

FLOODS, LOG = 20, "seq -f 'request %032.0f ok' 900000 >log"  # 40 MB


async def footprint(stage):
    async for row in _measure("", stage.ours(stage.sshd), stage.account, _as_root_here):
        yield row
    machine = stage.keep(Booted(stage.folder()))
    machine.resume()
    account = machine.new_account()
    ours = Ours(stage.bundle(*login_flags(account, machine)))
    async for row in _measure(", 512 MB host", ours, account, machine.root):
        yield row


def _as_root_here(script):
    return sh("bash", "-c", script)


async def _measure(where, ours, account, as_root):
    async def megabytes(field, file):
        return int(re.search(r"\d+", await ours.run(f"grep {field} {file}"))[0]) * 1024 / 1e6

    async with logged_in(ours):
        await ours.run(LOG)
        for _ in range(FLOODS):
            assert "0900000 ok" in await ours.run("cat log")
        peak = await megabytes("VmHWM", "/proc/$PPID/status")
    what = f"The supervisor's peak after {FLOODS} floods of 40 MB{where}"
    yield Row(what, {"ours": peak}, unit="MB")

    await asyncio.sleep(10)
    processes = int(as_root(f"pgrep -c -x -u {account.name} ssh-mcp || true"))
    stored = int(as_root(f"du -sk ~{account.name}/.ssh-mcp").split()[0]) * 1024 / 1e6
    left = f"processes: {processes}, kept output on disk: {stored:.0f} MB"
    yield Finding(f"Left 10 s after the client has gone{where}", left)
