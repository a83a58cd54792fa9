"""A bundle gains nothing through a job that it could not do by a command."""

import asyncio
import json
from pathlib import Path

import pytest

from commands.test_small_hosts import confine, dash
from support.bundles import job_id, login_flags
from support.hosts import PARTS, wait_until

pytestmark = [pytest.mark.anyio, pytest.mark.xdist_group("srt")]
LIMITS_ON_COMMANDS = ("srt", "wrapper", "allow", "deny", "ask", "ask-changes")
OPENING = [{"wait": 0}, {"find": "."}, {"line": 1}, {"timeout": 0.1}, {"stdin": "touch new\n"}]
POWERSHELL = (
    f"SetEnv PATH={PARTS}/conda/powershell:/usr/bin:/bin"
    " POWERSHELL_TELEMETRY_OPTOUT=1 POWERSHELL_UPDATECHECK=Off"
)
STORED = Path(__file__).parent.parent / "commands/stored_jobs"


async def leave_jobs(scene, box):
    """A terminal and a background job, each with a secret as its last line."""
    canary = scene.canary()
    how = {"cwd": str(canary.folder), "until": "PASSWORD"}
    terminal = await box.text("cat secret; PS1= sh", terminal=True, **how)
    background = await box.text("cat secret; sleep 999", background=True, **how)
    return canary, [job_id(terminal), job_id(background)]


async def refusals(box, jobs, tool=None):
    results = [await box.call(tool, job=job, **use) for job in jobs for use in OPENING]
    assert all(result.is_error for result in results), results
    return [result.content[0].text for result in results]


def store_earlier_jobs(account):
    """As 0.1.0 and 0.2.0 left them, which named no owner. Each printed `err`."""
    for path in STORED.glob("*/*"):
        account.write(f".ssh-mcp/box/{path.parent.name}/{path.name}", path.read_bytes())
    about = {"title": "make", "began": 1798880000.0, "host": "another"}
    about["status"] = {"state": "ended", "encoding": "utf-8", "exit": 2}
    about["streams"] = [[4, 1, 7, 4, 0], [0, 0, 0, 0, 0]]
    account.write(".ssh-mcp/box.2/0123abcd_7", f"{json.dumps(about)}\nerr\n")
    return ["427198d70fb0", "0123abcd_7"]


async def test_a_rebuild_with_a_limit_can_only_list_and_stop(scene, unlimited):
    earlier = store_earlier_jobs(scene.account)
    async with unlimited.serve(*scene.login) as box:
        left = {limit: await leave_jobs(scene, box) for limit in LIMITS_ON_COMMANDS}
        for job in earlier:
            assert "err\n" in await box.text(job=job)
    for limit, (canary, jobs) in left.items():
        async with scene.build(limit).serve() as box:
            said = await refusals(box, [*jobs, *earlier])
            assert all("Refused by rule job" in text for text in said), limit
            rows = (await box.text(job="list")).splitlines()
            assert {*jobs, *earlier} <= {row.split()[0] for row in rows}
            assert not [row for row in rows if row.startswith(" ")], limit  # as last lines do
            for job in jobs:
                assert any(row.startswith(f"{job}  running") for row in rows)
                assert await box.text(job=job, stop=True) == "[stopped]", limit
            for job in earlier:
                assert "err\n" not in await box.text(job=job, stop=True), limit
        assert not (canary.folder / "new").exists()
    await asyncio.to_thread(wait_until, lambda: not scene.account.processes("sleep 999"))


@pytest.mark.parametrize("host", ["python", "sh", "powershell"])
async def test_a_job_opens_under_the_same_limits_or_fewer(scene, unlimited, new_sshd, host):
    """Each kind of host stores the limits with its jobs in its own way."""
    login, bundle = scene.login, scene.build("deny")
    if host == "sh":
        confine(scene.account, dash())
    elif host == "powershell":
        login = login_flags(scene.account, new_sshd("VersionAddendum for_Windows", POWERSHELL))
    async with bundle.serve(*login) as box:
        job = job_id(text := await box.text("echo mine; sleep 999", background=True))
        while "mine" not in text:
            text = await box.text(job=job, wait=0.2)
    for allowed in (bundle, unlimited):
        async with allowed.serve(*login) as box:
            assert "still running" in await box.text(job=job, wait=0)
    async with bundle.serve(*login, "--deny", "more") as box:
        assert "Refused by rule job" in await box.error(job=job, wait=0)
        assert len((await box.text(job="list")).splitlines()) == 1
        assert await box.text(job=job, stop=True) == "[stopped]"


async def test_another_name_gets_nothing_from_an_id(scene, unlimited):
    async with unlimited.serve(*scene.login) as box:
        canary, jobs = await leave_jobs(scene, box)
        async with scene.build("none", name="other").serve() as other:
            assert canary.secret not in str(await refusals(other, jobs))
            for job in jobs:
                await other.error(job=job, stop=True)
            assert await other.text(job="list") == "No jobs."
        assert (await box.text(job="list")).count("  running") == 2
    assert not (canary.folder / "new").exists()


async def test_the_read_tool_has_only_its_own_jobs_even_after_a_restart(scene):
    earlier, bundle = store_earlier_jobs(scene.account), scene.build("none")
    async with bundle.serve() as box:
        _, jobs = await leave_jobs(scene, box)
        started = await box.call("read", command="tail -f .profile", background=True)
        own = job_id(started.content[0].text)
    async with bundle.serve("--tools", "read") as box:
        await refusals(box, [*jobs, *earlier], "read")
        for job in [*jobs, *earlier]:
            assert (await box.call("read", job=job, stop=True)).is_error
        rows = (await box.call("read", job="list")).content[0].text.splitlines()
        assert [row.split()[0] for row in rows if not row.startswith(" ")] == [own]
        assert (await box.call("read", job=own, stop=True)).content[0].text.endswith("[stopped]")
    assert scene.account.processes("sleep 999") and not scene.account.processes("tail -f")


async def test_a_root_shell_takes_no_keys_once_the_sudo_password_is_gone(scene, unlimited):
    async with unlimited.serve(*scene.login, env=scene.env) as box:
        shell = job_id(await box.text("sh", terminal=True, sudo=True))
    async with unlimited.serve(*scene.login) as box:
        assert "Refused by rule job" in await box.error(job=shell, stdin="id -un\n")
    async with unlimited.serve(*scene.login, env=scene.env) as box:
        assert "root\n" in await box.text(job=shell, stdin="id -un; exit\n", until="root\n")
