"""Links that drop, go silent or idle. No command may run twice."""

import asyncio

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


async def until(condition, seconds=15):
    await asyncio.to_thread(wait_until, condition, seconds)


@pytest.mark.parametrize("fault", ["cut", "silence"])
async def test_the_next_call_works(bundle, relay, fault):
    async with bundle.serve() as box:
        await box.text("echo 1 >>ran")
        getattr(relay, fault)()
        assert await box.text("echo 2 >>ran; cat ran") == "1\n2\n[exit 0]"


async def test_the_next_call_works_after_a_restart(build, account, new_sshd):
    sshd = new_sshd()
    async with build(*login_flags(account, sshd)).serve() as box:
        await box.text("echo 1 >>ran")
        sshd.restart()
        assert await box.text("echo 2 >>ran; cat ran") == "1\n2\n[exit 0]"


async def test_a_command_that_started_unheard_is_not_sent_again(bundle, relay, account):
    async with bundle.serve() as box:
        await box.text("true")
        await asyncio.sleep(0.5)
        relay.silence(["down"])
        text = await box.error("echo once >>ran; until [ -e finish ]; do sleep 0.1; done; exit 3")
        assert "outcome is unknown" in text
        await until(lambda: list(account.home.glob(".ssh-mcp/box/*/2.0")))
        assert await box.text("touch finish; cat ran") == "once\n[exit 0]"
        assert (await box.text(job=job_id(text))).endswith("[exit 3]")


async def test_a_cancel_on_a_silent_link_is_delivered_later(bundle, relay, account):
    async with bundle.serve() as box:
        call = asyncio.create_task(box.call(command="sleep 0.5; touch begun; sleep 9001"))
        await until((account.home / "begun").exists)
        relay.silence()
        call.cancel()
        await until(lambda: not account.processes("sleep 9001"), 30)


@pytest.mark.parametrize("fault", ["cut", "silence"])
async def test_a_command_outlives_its_link_and_can_be_found_again(bundle, relay, account, fault):
    work = "set -e; echo so far; sleep 0.3; touch begun; until [ -e finish ]; do echo more;"
    async with bundle.serve() as box:
        call = asyncio.create_task(box.error(f"{work} sleep 0.1; done; echo end; exit 6"))
        await until((account.home / "begun").exists)
        getattr(relay, fault)()
        text = await call
        assert text.startswith("so far\n") and "outcome is unknown" in text
        following = asyncio.create_task(box.text(job=job_id(text)))
        await until(lambda: list(account.home.glob(".ssh-mcp/box/*/2.0")))
        account.write("finish", "")
        text = await following
        assert "end\n" in text and "may be missing" in text and text.endswith("[exit 6]")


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
        call = asyncio.create_task(box.text("wc -c | tee -a ran", stdin="x" * 2_000_000))
        await until(lambda: account.processes("head -c"))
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
