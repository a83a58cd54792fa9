import asyncio

import pytest

from support.bundles import job_id
from support.hosts import wait_until


def test_a_built_bundle_gives_the_verdicts(bundle_for):
    bundle = bundle_for("--allow", r"^(echo|top)\b", "--deny", "secret", "--tools", "command")
    assert bundle.verb("run", "echo hi 2>/dev/null").stdout == "hi\n"
    for command, rule in [
        ("echo hi > file", "allow"),
        ("echo secret", "deny"),
        ("echo hi; top", "interactive"),
    ]:
        result = bundle.verb("run", "--dry-run", command)
        assert result.returncode == 126
        assert f"rule {rule}" in result.stdout + result.stderr


@pytest.mark.anyio
async def test_a_read_runs_no_git_hook_and_shows_no_secret(bundle_for, account):
    bundle = bundle_for("--tools", "command,read", "--redact", "secrets")
    account.write("hook", "#!/bin/sh\ntouch ~/ran\n", 0o755)
    account.write("app/.env", "DB_PASSWORD=hunter2\n")
    prepare = "cd app && git init -q && git add . && git config core.fsmonitor ~/hook"
    async with bundle.serve() as served:
        await served.text(prepare)
        look = (
            (await served.call("read", command="cd app && git status -s; cat .env")).content[0].text
        )
        assert "A  .env\nDB_PASSWORD=" in look
        assert "hunter2" not in look
        assert "rule read-only" in (await served.call("read", command="touch ran")).content[0].text
        assert not (account.home / "ran").exists()
        await served.text("cd app && git status")
    assert (account.home / "ran").exists()


@pytest.mark.anyio
async def test_a_secret_stays_masked_and_is_not_overwritten_by_its_mask(bundle_for, account):
    bundle = bundle_for("--tools", "command,read", "--redact", "secrets")
    file = account.write(".env", "DB_PASSWORD=hunter2\n")
    async with bundle.serve() as served:
        seen = (await served.text("cat .env")).splitlines()[-2]
        assert "hunter2" not in await served.text("cut -d= -f2 .env")
        answer = await served.call(command=f"cat > .env <<E\n{seen}\nE")
        assert "rule redact" in answer.content[0].text
    assert file.read_text() == "DB_PASSWORD=hunter2\n"


@pytest.mark.anyio
async def test_a_line_is_judged_whole_when_parallel_calls_type_its_halves(bundle_for, account):
    async with bundle_for("--deny", "canary", "--terminal").serve() as box:
        job = job_id(await box.text("PS1='> ' bash --norc", terminal=True, until="> "))
        first = box.text(job=job, stdin="touch began\ntouch can", until="over")
        waiting = asyncio.create_task(first)
        await asyncio.to_thread(wait_until, (account.home / "began").exists)
        assert "rule deny" in await box.error(job=job, stdin="ary\n")
        await box.text(job=job, stop=True)
        await waiting
    assert not (account.home / "canary").exists()
