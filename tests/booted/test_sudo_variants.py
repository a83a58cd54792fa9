"""Hosts whose sudo, /proc or programs differ in ways that take a whole machine to set up."""

import pytest

from support.bundles import job_id, login_flags

pytestmark = pytest.mark.anyio


@pytest.fixture
def serve(booted, admin, build):
    bundle = build(*login_flags(admin, booted), "--answer-within", 600)
    return lambda password=admin.password: bundle.serve(env={"MCP_BOX_SUDO_PASSWORD": password})


async def test_doas(booted, serve):
    async with serve() as box:
        assert await box.text("doas id -u") == "0\n[exit 0]"
        assert await box.text("doas id -u | doas tee /root/id; doas id -u") == "0\n0\n[exit 0]"
        text = await box.text("doas id -un", terminal=True, until="never")
        assert text.endswith("password: (typed for you)\nroot\n[exit 0]")
    booted.root(
        "sed -i '1a auth optional pam_exec.so expose_authtok /bin/dd status=none "
        "oflag=append conv=notrunc of=/tried' /etc/pam.d/doas"
    )
    async with serve("not-this-one") as box:
        assert "not tried again" in await box.text("doas id; doas id")
        assert "not tried again" in await box.text("doas id")
    assert booted.root("cat /tried").count("not-this-one") == 1


async def test_sudos_that_start_together_on_a_slow_host(booted, serve):
    booted.root("echo 'Defaults timestamp_timeout=0' >/etc/sudoers.d/always-ask")
    async with serve() as box:
        for _ in range(4):
            assert await box.text("sudo id -u | sudo cat | sudo cat") == "0\n[exit 0]"
            text = await box.text("sudo id -un | sudo tr r R", terminal=True, until="never")
            assert "Root" in text and text.endswith("[exit 0]")


async def test_a_sudo_that_proc_hides_fails_at_once(booted, serve):
    booted.root("mount -o remount,hidepid=2 /proc")
    async with serve() as box:
        text = await box.text("sudo id -u")
        assert "sudo: true" in text and "hidepid" in text and text.endswith("[exit 1]")
        assert await box.text("id -u", sudo=True) == "0\n[exit 0]"
        assert "waiting for a password" in await box.text("sudo id -u", terminal=True)


async def test_32_bit_programs_on_a_64_bit_kernel(serve):
    busybox = "/opt/i386/bin/busybox"
    async with serve() as box:
        assert "[waiting for input" in await box.text(f"{busybox} cat", terminal=True)
        assert "a connection" in await box.text(f"{busybox} nc -l -p 5000", terminal=True)
        shell = job_id(await box.text(f"{busybox} sh", terminal=True))
        text = await box.text(job=shell, stdin="sleep 2; echo $((6 * 7))\n")
        assert "42\n" in text and "[waiting for input" in text
