"""Asking the person before a command, and not locking them out after one."""

import asyncio
import json

import mcp_types as types
import pytest

from support.bundles import job_id, login_flags

pytestmark = pytest.mark.anyio


class Person:
    def __init__(self, *actions):
        self.actions, self.questions = list(actions), []

    async def __call__(self, context, params):
        self.questions.append(params.message)
        action = self.actions.pop(0)
        return types.ElicitResult(action=action, content={} if action == "accept" else None)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_an_approval_holds_for_one_call(bundle_for, account, tmp_path, mode):
    person, audit = Person("accept", "decline", "cancel"), tmp_path / "audit"
    bundle = bundle_for("--ask", "^tee", "--audit-log", audit)
    async with bundle.serve(mode=mode, elicitation_callback=person) as box:
        assert "/^tee/" in (await box.client.list_tools()).tools[0].description
        assert await box.text("echo free") == "free\n[exit 0]"
        arguments = {"command": "cd . && tee -a ran", "cwd": "~", "stdin": "given\n"}
        assert (await box.text(**arguments)).endswith("[exit 0]")
        for _ in range(2):
            assert "Nothing ran" in await box.error(**arguments)
    assert (account.home / "ran").read_text() == "given\n"
    for part in (
        "127.0.0.1",
        "cd . && tee -a ran",
        "given",
        "Folder: ~",
        "Runs as: the login's account\n",
    ):
        assert part in person.questions[0]
    ends = [line for line in map(json.loads, audit.read_text().splitlines()) if "verdict" in line]
    assert [line.get("approval") for line in ends] == [None, "approved", "declined", "declined"]


def test_with_nobody_to_ask_nothing_runs(bundle_for, account):
    assert bundle_for("--ask", "^touch").verb("run", "touch ran").returncode == 126
    assert not (account.home / "ran").exists()


async def test_the_read_tool_reaches_only_its_own_jobs(bundle_for, account):
    async with bundle_for("--tools", "command,read").serve() as box:
        other = job_id(await box.text("sleep 9001", background=True))
        assert (await box.call("read", job=other, stop=True)).is_error
        assert account.processes("sleep 9001")
        own = job_id((await box.call("read", command="tail -f .profile", wait=0.3)).content[0].text)
        assert (await box.call("read", job=own, stop=True)).content[0].text == "[stopped]"


async def test_the_last_way_in_is_named_and_kept(build, account, new_sshd):
    sshd = new_sshd()
    async with build(*login_flags(account, sshd), "--idle-timeout", 0.5).serve() as box:
        assert await box.text("echo >>.ssh/authorized_keys") == "[exit 0]"
        text = await box.text("mv .ssh/authorized_keys .ssh/gone")
        assert "last way in" in text and text.endswith("[exit 0]")
        await asyncio.sleep(2.5)
        assert "the session was kept" in await box.error("true", reconnect=True)
        assert await box.text("mv .ssh/gone .ssh/authorized_keys") == (
            "[New logins work again]\n[exit 0]"
        )


async def test_a_file_tool_can_lock_out_too(bundle_for):
    async with bundle_for("--tools", "command,files").serve() as box:
        result = await box.call("write_file", path=".ssh/authorized_keys", content="# none\n")
        assert "last way in" in result.content[0].text


async def test_a_job_that_is_never_polled_still_has_its_end_recorded(bundle_for, tmp_path):
    audit = tmp_path / "audit"
    async with bundle_for("--audit-log", audit).serve() as box:
        await box.text("sleep 0.6; exit 5", background=True)
        for _ in range(100):
            if "job end" in audit.read_text():
                break
            await asyncio.sleep(0.1)
    last = json.loads(audit.read_text().splitlines()[-1])
    assert (last["event"], last["exit_code"]) == ("job end", 5)
