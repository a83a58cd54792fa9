"""A restart of a real machine, with systemd taking sshd and the jobs down in its own order."""

import re

import pytest

from support.bundles import job_id, login_flags

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("via", ["paramiko", "ssh"])
async def test_a_reboot_is_one_call(build, booted, admin, via):
    before = booted.boot_id()
    env = {"MCP_BOX_SUDO_PASSWORD": admin.password, "MCP_BOX_VIA": via}
    async with build(*login_flags(admin, booted), "--longest-wait", 600).serve(env=env) as box:
        job = job_id(await box.text("echo working; sleep 9001", background=True, until="working"))
        text = await box.text("sudo reboot", wait=600)
        assert re.search(rf"The host restarted \d+ \w+ ago. These jobs are over: {job} ", text), (
            text
        )
        now = await box.text("cat /proc/sys/kernel/random/boot_id")
        assert now == f"{booted.boot_id()}\n[exit 0]" and before not in now
        assert "The host restarted while the job ran" in await box.error(job=job)


async def test_a_command_waits_for_a_host_that_someone_else_restarts(build, booted, admin):
    async with build(*login_flags(admin, booted), "--longest-wait", 600).serve() as box:
        await box.text("true")
        booted.root("systemctl stop ssh 'session-*.scope'; systemd-run --on-active=1 reboot")
        text = await box.text("echo once >>ran; cat ran", wait=600)
        assert re.fullmatch(r"once\n\[The host restarted \d+ \w+ ago\]\n\[exit 0\]", text), text
