"""A built bundle's log, while its server is at work and after it was killed."""

import asyncio
import contextlib
import re
import subprocess

import psutil
import pytest
from mcp.shared.exceptions import MCPError

from ssh_mcp_server.records.audit import Audit
from ssh_mcp_server.settings import Settings
from support.hosts import wait_until

pytestmark = pytest.mark.anyio


async def test_following_shows_a_script_and_a_jobs_end_unasked(bundle_for, account, tmp_path):
    bundle = bundle_for("--audit-log", tmp_path / "audit")
    shown = tmp_path / "shown"

    async def shows(pattern):
        await asyncio.to_thread(wait_until, lambda: re.search(pattern, shown.read_text()), 30)

    with shown.open("w") as file:
        follower = subprocess.Popen([*bundle.argv, "log", "-f"], env=bundle.env, stdout=file)
    try:
        async with bundle.serve() as box:
            script = "until [ -e gate ]; do sleep .1; done\nexit 4\n"
            await box.text("bash", stdin=script, background=True)
            await shows(r"left running .* bash .*\n    < until \[ -e gate")
            account.write("gate", "")
            await shows("exit 4 .* bash")
    finally:
        follower.kill()
        follower.wait()


async def test_a_call_outlives_its_killed_server_in_the_log(bundle_for, account, tmp_path):
    bundle = bundle_for("--audit-log", tmp_path / "audit")
    async with bundle.serve() as box:
        call = asyncio.create_task(box.call(command=">began; until [ -e gate ]; do sleep .1; done"))
        await asyncio.to_thread(wait_until, (account.home / "began").exists, 30)
        [server] = [p for p in psutil.Process().children() if str(bundle.pyz) in p.cmdline()]
        server.kill()
        with contextlib.suppress(MCPError):
            await call
    assert re.search(r"unknown, server gone .* >began", bundle.verb("log").stdout)


def test_another_file_can_be_read_but_not_written(build, tmp_path):
    bundle = build("--host", "alias", "--audit-log", tmp_path / "audit")
    rotated = ("--audit-log", tmp_path / "audit.1")
    assert "audit.1 does not exist yet" in bundle.verb("log", *rotated).stderr
    assert "built to record every call" in bundle.verb("run", "--dry-run", *rotated, "id").stderr


async def test_the_script_of_a_refused_call_is_recorded(bundle_for, tmp_path):
    bundle = bundle_for("--audit-log", tmp_path / "audit", "--deny", "touch")
    async with bundle.serve() as box:
        await box.error("bash", stdin="touch x\n")
    assert re.search(r"refused \(deny\) .* bash .*\n    < touch x", bundle.verb("log").stdout)


def test_a_calls_revert_is_shown(build, tmp_path):
    audit = Audit(Settings("box", audit_log=str(tmp_path / "audit")))
    with audit.call("command", "ufw enable") as entry:
        entry["revert"] = "ufw disable"
    shown = build().verb("log", "--audit-log", tmp_path / "audit").stdout
    assert "ufw enable\n    revert: ufw disable\n" in shown
