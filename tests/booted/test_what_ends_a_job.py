"""Jobs that the host itself ends: at a logout, at a shutdown, and for lack of memory."""

import asyncio

import pytest

from support.booted import BOOTS_WITHIN
from support.bundles import job_id, login_flags
from support.hosts import wait_until

pytestmark = pytest.mark.anyio

WORK = "echo begun; until [ -e go ]; do sleep 0.5; done; exit 3"


@pytest.fixture
def bundle(build, booted, admin):
    return build(*login_flags(admin, booted))


def kill_at_logout(booted):
    booted.root("""
        printf 'KillUserProcesses=yes\\nUserStopDelaySec=0\\n' >>/etc/systemd/logind.conf
        systemctl restart systemd-logind""")


async def until_root_sees(booted, test):
    script = f"if {test}; then echo yes; fi"
    await asyncio.to_thread(wait_until, lambda: booted.root(script), 80)


@pytest.mark.parametrize("has_manager", [True, False])
async def test_a_job_that_logind_will_kill_says_so_and_then_why(bundle, booted, admin, has_manager):
    kill_at_logout(booted)
    if not has_manager:
        booted.root("systemctl mask user@.service")
    async with bundle.serve() as box:
        assert await box.text("echo quick") == "quick\n[exit 0]"
        text = await box.text(WORK, until="begun")
        assert ("enable-linger" if has_manager else "KillExcludeUsers") in text
    await until_root_sees(booted, f"! pgrep -u {admin.name}")
    async with bundle.serve() as box:
        assert "logind ended the login" in await box.error(job=job_id(text))


async def test_the_fix_keeps_a_job_that_already_runs(bundle, booted, admin):
    kill_at_logout(booted)
    async with bundle.serve() as box:
        job = job_id(await box.text(WORK, until="begun"))
        booted.root(f"loginctl enable-linger {admin.name}")
        assert "logind" not in await box.text("sleep 999", background=True)
    await until_root_sees(booted, "! systemctl list-units --no-legend 'session-*' | grep -q .")
    async with bundle.serve() as box:
        await box.text("touch go")
        assert (await box.text(job=job)).endswith("[exit 3]")


async def test_a_kill_for_memory_is_told_from_any_other(bundle, booted):
    kill_at_logout(booted)  # in a scope of our own, systemd would by default stop all the rest too
    # Without a limit, the emulated machine would thrash for minutes before the kill.
    booted.root("""
        mkdir /etc/systemd/system/user-.slice.d
        printf '[Slice]\\nMemoryMax=100M\\n' >/etc/systemd/system/user-.slice.d/limit.conf
        systemctl daemon-reload""")
    async with bundle.serve() as box:
        job = job_id(await box.text(WORK, until="begun"))
        text = await box.text("tail /dev/zero")
        assert "killed a process for lack of memory" in text and text.endswith("[exit 137]")
        assert "did not kill it for lack of memory" in await box.text("kill -9 $$")
        await box.text("touch go")
        assert await box.text(job=job) == "[exit 3]"


async def test_a_shutdown_is_not_delayed_and_is_named(bundle, booted, admin):
    boot = booted.boot_id()
    booted.root("mkdir -p /var/log/journal; journalctl --flush")
    async with bundle.serve() as box:
        job = job_id(await box.text(WORK, until="begun"))
        caught = "trap 'echo bye; exit 0' TERM HUP; echo begun; sleep 999 & wait"
        catcher = job_id(await box.text(caught, until="begun"))
        await box.text("bash", terminal=True)
        booted.root("systemd-run --on-active=1 --timer-property=AccuracySec=1ms systemctl reboot")
        log = booted.folder / "console.log"
        await asyncio.to_thread(wait_until, lambda: "Restarting" in log.read_text(), BOOTS_WITHIN)
    assert booted.boot_id() != boot
    await asyncio.to_thread(booted.wait_for_sshd)
    assert "timed out. Killing" not in booted.root("journalctl -b -1 -o cat")
    async with bundle.serve() as box:
        assert "The host restarted while the job ran" in await box.error(job=job)
        assert "bye\n[It ended as the host shut down]" in await box.text(job=catcher)
