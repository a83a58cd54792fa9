import asyncio
from pathlib import Path

import psutil
import pytest

from support.hosts import wait_until

pytestmark = pytest.mark.anyio


@pytest.fixture
def grant(account):
    rule = Path("/etc/sudoers.d", account.name)
    yield lambda tag="": rule.write_text(f"{account.name} ALL=(ALL) {tag} ALL\n")
    rule.unlink(missing_ok=True)


def running(marker):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", marker]]


async def test_without_a_password_the_call_says_what_to_do(bundle_for, grant):
    grant()
    async with bundle_for().serve() as box:
        assert "MCP_BOX_SUDO_PASSWORD" in await box.text("sudo id")
        assert "no argument 'sudo'" in await box.error("id", sudo=True)


@pytest.mark.parametrize("tag", ["", "NOPASSWD:"])
async def test_the_password_reaches_only_sudo(bundle_for, account, grant, tag):
    grant(tag)
    env = {"MCP_BOX_SUDO_PASSWORD": account.password}
    async with bundle_for("--wrapper", "nice -n 5", "--deny", "^rmdir").serve(env=env) as box:
        text = await box.text("id -u; nice; pwd; cat", sudo=True, stdin="given\n", cwd="~")
        assert text.startswith(f"0\n5\n{account.home}\ngiven\n") and text.endswith("[exit 0]")
        assert "deny" in await box.error("rmdir nothing", sudo=True)
        assert "Cannot enter" in await box.error("true", sudo=True, cwd="/etc/sudoers.none")
        daemon = f"setsid -f sleep {account.uid}; sleep 99"
        call = asyncio.create_task(box.error(daemon, sudo=True, timeout=2))
        (sleeper,) = await asyncio.to_thread(wait_until, lambda: running(str(account.uid)))
        for process in [sleeper, *account.processes("_l")]:
            for part in ("cmdline", "environ"):
                seen = Path(f"/proc/{process.pid}/{part}")
                assert not seen.exists() or account.password.encode() not in seen.read_bytes()
        assert "timed out" in await call
        assert not running(str(account.uid))


async def test_a_timeout_kills_what_sudo_started(bundle_for, account, grant):
    grant("NOPASSWD:")
    async with bundle_for().serve() as box:
        stubborn = f"sudo sh -c \"trap '' TERM; sleep {account.uid}; :\""
        assert "timed out" in await box.error(stubborn, timeout=1)
        assert not running(str(account.uid))


async def test_a_background_job_does_not_hide_a_wrong_password(bundle_for, grant):
    grant()
    async with bundle_for().serve(env={"MCP_BOX_SUDO_PASSWORD": "not-this-one"}) as box:
        assert "did not accept" in await box.error("true", sudo=True, background=True)


async def test_a_wrong_password_is_tried_once(bundle_for, account, grant):
    grant()
    async with bundle_for().serve(env={"MCP_BOX_SUDO_PASSWORD": "not-this-one"}) as box:
        first = await box.error("touch ran", sudo=True)
        second = await box.error("touch ran", sudo=True)
    assert "did not accept the password" in first and "1 incorrect password attempt" in first
    assert "did not accept the password" in second and "incorrect" not in second
    assert not (account.home / "ran").exists()
