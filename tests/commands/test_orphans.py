"""Supervisors that are signalled, killed or out of reach, and processes that hide from a kill."""

import asyncio
import shutil
import signal

import pytest

from support.bundles import job_id
from support.hosts import wait_until

pytestmark = pytest.mark.anyio


async def until(condition):
    return await asyncio.to_thread(wait_until, condition, 30)


async def test_stray_signals_cost_nothing(bundle_for, account):
    async with bundle_for().serve() as box:
        job = job_id(await box.text("until [ -e go ]; do sleep 0.1; done; exit 3", background=True))
        stray = "kill $PPID; kill -HUP $PPID; kill -INT $PPID; touch go; echo alive"
        assert await box.text(stray) == "alive\n[exit 0]"
        assert await box.text(job=job) == "[exit 3]"
        assert await box.text("kill $$; echo ignored") == "[exit 143]"


async def test_a_signalled_supervisor_does_not_wait_for_a_lost_client(bundle_for, account):
    """As at a shutdown, which would otherwise take 90 seconds longer."""
    bundle = bundle_for()
    async with bundle.serve() as box:
        job = job_id(await box.text("echo a; exec sleep 999", until="a"))
        for process in account.processes():
            process.terminate()
        await until(lambda: not account.processes())
        assert await box.text(job=job) == "[exit 143]"


async def test_reverts_outlast_a_stray_signal_and_one_that_cannot_start_says_so(
    bundle_for, account
):
    """`pkill ssh` both locks the account out and signals the supervisor."""
    bundle = bundle_for()
    account.write("gone/.keep", "")
    async with bundle.serve() as box:
        await box.text("mv .ssh/authorized_keys .ssh/k", revert="mv .ssh/k .ssh/authorized_keys")
        await box.text("rm -r ~/gone; kill $PPID", cwd="gone", revert="true")
    await asyncio.to_thread(wait_until, lambda: not account.processes(), 150)
    async with bundle.serve() as box:
        text = await box.text("true")
    assert text.count("so the host ran the revert") == 2 and "did not start" in text


async def test_a_successor_holds_the_timeouts_of_a_killed_supervisor(bundle_for, account):
    bundle = bundle_for()
    async with bundle.serve() as box:
        stopped = job_id(await box.text("sleep 9001; true", background=True))
        ending = job_id(await box.text("until [ -e go ]; do sleep 0.1; done", background=True))
        timed = job_id(await box.text("sleep 9002; true", background=True, timeout=5))
        text = await box.error("kill -9 $PPID; sleep 9003; true")
        assert "not sent again" in text and not account.processes("sleep 9003")
        await until(lambda: not account.processes("sleep 9002"))
        assert "timed out" in await box.error(job=timed)
    async with bundle.serve() as box:
        assert f"{stopped}  running" in await box.text(job="list")
        assert "exit code are lost" in await box.text(job=stopped, wait=0)
        assert (await box.text(job=stopped, stop=True)).endswith("[stopped]")
        assert not account.processes("sleep 9001")
        account.write("go", "")
        assert "unknown" in await box.error(job=ending)
        assert f"{ending}  lost" in await box.text(job="list")
    await until(lambda: not account.processes())


async def test_a_job_whose_socket_is_missing_for_a_moment_is_not_lost(bundle_for, account):
    bundle = bundle_for()
    async with bundle.serve() as box:
        job = job_id(await box.text("until [ -e go ]; do sleep 0.1; done; exit 3", background=True))
    (earlier,) = account.processes("ssh-mcp")
    async with bundle.serve() as box:
        await box.text("true")
        earlier.send_signal(signal.SIGSTOP)
        shutil.rmtree(f"/tmp/ssh-mcp-{account.uid}")
        call = asyncio.create_task(box.text(job=job))
        await box.text("touch go")  # by its answer, the other request has arrived too
        earlier.send_signal(signal.SIGCONT)
        assert await call == "[exit 3]"


async def test_a_kill_finds_daemons_that_hide_their_environment(bundle_for, account):
    retitled = "setsid -f perl -e '$0 = q(retitled) . q( ) x 9999; sleep 999'"
    async with bundle_for().serve() as box:
        job = job_id(await box.text(f"ssh-agent; {retitled}; sleep 999", background=True))
        await until(lambda: account.processes("retitled ") and account.processes("ssh-agent"))
        spared = await box.text("eval $(ssh-agent) >/dev/null; echo $SSH_AGENT_PID")
        await box.text(job=job, stop=True)
        assert not account.processes("retitled")
        assert [agent.pid for agent in account.processes("ssh-agent")] == [int(spared.split()[0])]


async def test_the_list_asks_other_supervisors_for_their_latest(bundle_for):
    bundle = bundle_for()
    async with bundle.serve() as one, bundle.serve() as other:
        await other.text("true")
        job = job_id(await one.text("sleep 0.5; expr 7000 + 1; sleep 999", background=True))
        await one.text(job=job, until="7001")
        assert "7001" in await other.text(job="list")
