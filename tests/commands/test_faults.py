"""Links that drop, go silent or idle. No command may run twice."""

import asyncio

import psutil
import pytest

from support.bundles import job_id, login_flags
from support.hosts import wait_until

pytestmark = pytest.mark.anyio


@pytest.fixture
def relay(new_relay, sshd):
    return new_relay(sshd)


@pytest.fixture
def bundle(build, account, relay):
    return build(*login_flags(account, relay))


AWAIT_GO = "touch begun; until [ -e go ]; do sleep 0.1; done"


async def until(condition, seconds=15):
    await asyncio.to_thread(wait_until, condition, seconds)


@pytest.mark.parametrize("fault", ["cut", "silence"])
async def test_the_next_call_works(bundle, relay, fault):
    async with bundle.serve() as box:
        await box.text("echo 1 >>ran")
        getattr(relay, fault)()
        assert await box.text("echo 2 >>ran; cat ran") == "1\n2\n[exit 0]"


async def test_lost_links_leave_no_descriptors_behind(bundle, relay):
    async with bundle.serve() as box:
        await box.text("true")
        (server,) = [one for one in psutil.Process().children() if str(bundle.pyz) in one.cmdline()]
        before = server.num_fds()
        for _ in range(5):
            relay.cut()
            assert await box.text("echo up") == "up\n[exit 0]"
        await until(lambda: server.num_fds() <= before)


async def test_the_next_call_works_after_a_restart(build, account, new_sshd):
    sshd = new_sshd()
    async with build(*login_flags(account, sshd)).serve() as box:
        await box.text("echo 1 >>ran")
        sshd.restart()
        assert await box.text("echo 2 >>ran; cat ran") == "1\n2\n[exit 0]"


@pytest.mark.parametrize("direction", ["up", "down"])
async def test_a_command_runs_once_whether_or_not_it_arrived(bundle, relay, account, direction):
    async with bundle.serve() as box:
        await box.text("true")
        relay.silence([direction])
        assert await box.text("echo once >>ran; echo out; exit 3") == "out\n[exit 3]"
    assert (account.home / "ran").read_text() == "once\n"
    await until(lambda: not account.processes("ssh-mcp"))


async def test_a_command_is_not_sent_again_when_its_supervisor_has_gone(bundle, account):
    async with bundle.serve() as box:
        text = await box.error("echo once >>ran; kill -9 $PPID")
        assert "outcome is unknown" in text and "not sent again" in text
        assert await box.text("cat ran") == "once\n[exit 0]"


async def test_a_closed_channel_costs_nothing(build, account, new_sshd):
    sshd = new_sshd("MaxSessions 1", "ChannelTimeout session:*=2s")
    async with build(*login_flags(account, sshd)).serve() as box:
        assert await box.text("echo a; sleep 4.5; echo b") == "a\nb\n[exit 0]"
        assert await box.text("echo next") == "next\n[exit 0]"


async def test_a_channel_that_is_cut_before_the_greeting_is_opened_again(bundle, account):
    account.write(".bashrc", "[ -e cut ] || { touch cut; kill -9 $$; }\n")
    async with bundle.serve() as box:
        assert await box.text("ls cut") == "cut\n[exit 0]"


async def test_a_host_that_stays_away_leaves_a_job_to_ask_for(build, account, new_sshd):
    sshd = new_sshd()
    async with build(*login_flags(account, sshd), "--answer-within", 5).serve() as box:
        call = asyncio.create_task(box.error(f"echo a; {AWAIT_GO}; echo b; exit 4"))
        await until((account.home / "begun").exists)
        sshd.close()
        text = await call
        assert "unknown for now" in text
        account.write("go", "")
        sshd.start()
        assert await box.text(job=job_id(text)) == "a\nb\n[exit 4]"


async def test_a_killed_servers_command_is_listed_for_the_next(bundle, account):
    async with bundle.serve() as box:
        call = asyncio.create_task(box.call(command=f"{AWAIT_GO}; echo done"))
        await until((account.home / "begun").exists)
        (server,) = [p for p in psutil.Process().children() if str(bundle.pyz) in p.cmdline()]
        server.kill()
        await asyncio.gather(call, return_exceptions=True)
    account.write("go", "")
    async with bundle.serve() as box:
        job, _, title = (await box.text(job="list")).splitlines()[0].split("  ")
        assert title.startswith("touch begun") and await box.text(job=job) == "done\n[exit 0]"


async def test_emptying_tmp_does_not_cut_a_job_off(bundle, relay, account):
    async with bundle.serve() as box:
        work = f"rm -r /tmp/ssh-mcp-{account.uid}; touch begun; sleep 1; echo end"
        call = asyncio.create_task(box.text(work))
        await until((account.home / "begun").exists)
        relay.cut()
        assert await call == "end\n[exit 0]"


async def test_a_cancel_on_a_silent_link_is_delivered_later(bundle, relay, account):
    async with bundle.serve() as box:
        call = asyncio.create_task(box.call(command="sleep 0.5; touch begun; sleep 9001"))
        await until((account.home / "begun").exists)
        relay.silence()
        call.cancel()
        await until(lambda: not account.processes("sleep 9001"), 30)


@pytest.mark.parametrize("fault", ["cut", "silence"])
async def test_a_dropped_link_is_invisible(bundle, relay, account, fault):
    work = "echo x >>ran; echo so far; touch begun; until [ -e finish ]; do sleep 0.1; done"
    async with bundle.serve() as box:
        call = asyncio.create_task(box.text(f"{work}; echo end; exit 6"))
        await until((account.home / "begun").exists)
        getattr(relay, fault)()
        account.write("finish", "")
        assert await call == "so far\nend\n[exit 6]"
    assert (account.home / "ran").read_text() == "x\n"


@pytest.mark.parametrize("fault", ["cut", "silence"])
async def test_the_host_holds_the_timeout(bundle, relay, account, fault):
    async with bundle.serve() as box:
        call = asyncio.create_task(box.call(command="yes 9001 & sleep 9002", timeout=3))
        await until(lambda: account.processes("9002"))
        getattr(relay, fault)()
        await until(lambda: not account.processes("900"))
        assert (await call).is_error


async def test_half_of_stdin_runs_nothing(build, account, new_relay, sshd):
    relay = new_relay(sshd, bits_per_second=8e6)
    async with build(*login_flags(account, relay)).serve() as box:
        await box.text("true")
        call = asyncio.create_task(box.text("wc -c | tee -a ran", stdin="x" * 2_000_000))
        await asyncio.sleep(0.7)
        relay.cut()
        assert await call == "2000000\n[exit 0]"
    assert (account.home / "ran").read_text() == "2000000\n"


async def test_an_idle_session_closes_and_reconnect_logs_in_afresh(build, account, new_sshd):
    sshd = new_sshd()
    async with build(*login_flags(account, sshd), "--idle-timeout", 1).serve() as box:
        assert await box.text("sleep 2.5; echo kept") == "kept\n[exit 0]"
        await until(lambda: not account.processes())
        slow = asyncio.create_task(box.text("touch begun; sleep 2; echo undisturbed"))
        await until((account.home / "begun").exists)
        assert sshd.logins() == 2
        await box.text("true", reconnect=True)
        assert sshd.logins() == 3
        assert await slow == "undisturbed\n[exit 0]"
