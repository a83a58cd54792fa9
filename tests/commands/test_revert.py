"""`revert`: a change that locks the account out is taken back, with or without the client."""

import asyncio
import json

import mcp_types as types
import pytest

from support.bundles import job_id
from support.hosts import wait_until

pytestmark = pytest.mark.anyio

LOCK_OUT = "mv .ssh/authorized_keys .ssh/gone"
LET_IN = "mv .ssh/gone .ssh/authorized_keys; echo once >>reverted; echo back"
CONFIRMED = "[A fresh login works, so the revert will not run]"


async def test_a_fresh_login_stops_the_clock(bundle_for, account):
    async with bundle_for().serve() as box:
        assert await box.text("echo a", revert="touch reverted") == f"a\n{CONFIRMED}\n[exit 0]"
        job = job_id(await box.text("read answer", terminal=True, revert="touch reverted"))
        assert (await box.text(job=job, stdin="y\n")).endswith(f"{CONFIRMED}\n[exit 0]")
        assert "Cannot enter" in await box.error("true", cwd="missing", revert="touch ~/reverted")
    # With a clock still running, the supervisor would stay for a minute.
    await asyncio.to_thread(wait_until, lambda: not account.processes(), 30)
    assert not (account.home / "reverted").exists()


async def test_no_clock_waits_for_a_command_that_track_refused(bundle_for, account):
    account.write(".ssh-mcp/box.changes1", "in the way")
    async with bundle_for("--track", "app").serve() as box:
        assert "Nothing ran" in await box.error("touch ran", revert="touch reverted")
    await asyncio.to_thread(wait_until, lambda: not account.processes(), 30)
    assert not (account.home / "reverted").exists()


async def test_reverts_that_overlap_each_tell_their_own_call(bundle_for):
    async with bundle_for().serve() as box:
        texts = await asyncio.gather(*(box.text("true", revert="true") for _ in range(4)))
        assert texts == [f"{CONFIRMED}\n[exit 0]"] * 4
        assert await box.text("true") == "[exit 0]"


async def test_a_lock_out_is_noticed_after_the_command_has_asked_a_question(bundle_for):
    async with bundle_for().serve() as box:
        job = job_id(await box.text(f"read -p 'Proceed? ' answer; {LOCK_OUT}", terminal=True))
        assert "last way in" in await box.text(job=job, stdin="y\n")


async def test_the_warning_is_not_repeated_once_the_revert_has_run(bundle_for, account):
    async with bundle_for().serve() as box:
        assert "The host runs the revert in" in await box.text(LOCK_OUT, revert=LET_IN)
        await asyncio.to_thread(wait_until, (account.home / "reverted").exists, 120)
        while "so the host ran the revert" not in (text := await box.text("true")):
            assert "the revert is due" in text and "WARNING" not in text
        assert "WARNING" not in text and await box.text("true") == "[exit 0]"


async def test_the_revert_runs_once_and_the_call_says_so(bundle_for, account, tmp_path):
    audit = tmp_path / "audit"
    async with bundle_for(
        "--longest-wait", 150, "--audit-log", audit, "--track", "~"
    ).serve() as box:
        text = await box.text(LOCK_OUT, revert=LET_IN, wait=150)
        assert "so the host ran the revert" in text and "its last line: back" in text
        assert "[New logins work again]\n[Change " in text and text.endswith("[exit 0]")
        assert await box.text("cat reverted", reconnect=True) == "once\n[exit 0]"
    lines = [json.loads(line) for line in audit.read_text().splitlines()]
    assert lines[0]["revert"] == LET_IN
    [revert] = [line for line in lines if line["tool"] == "revert"]
    assert revert["exit_code"] == 0 and revert["change"] not in text


async def test_it_needs_no_client_and_the_next_chat_is_told(bundle_for, account):
    bundle = bundle_for()
    async with bundle.serve() as box:
        text = await box.text(LOCK_OUT, revert=LET_IN)
        assert "a new login fails" in text and "The host runs the revert in" in text
    await asyncio.to_thread(wait_until, lambda: not account.processes(), 120)
    async with bundle.serve() as box:
        text = await box.text("cat reverted")
        assert text.startswith("once\n[No fresh login succeeded in time, so the host ran")
    async with bundle.serve() as box:
        assert await box.text("true") == "[exit 0]"


async def test_both_commands_are_judged_and_approved_together(bundle_for, account):
    questions = []

    async def decline(context, params):
        questions.append(params.message)
        await asyncio.sleep(1)
        return types.ElicitResult(action="decline")

    bundle = bundle_for("--deny", "^shred", "--ask", "^rm")
    async with bundle.serve(elicitation_callback=decline) as box:
        assert "Refused by rule deny" in await box.error("touch ran", revert="shred x")
        assert "approval" in await box.error("touch ran", revert="rm ran")
    assert "    touch ran\n" in questions[0] and questions[0].endswith("the host runs:\n    rm ran")
    assert not (account.home / "ran").exists()
