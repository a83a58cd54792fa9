"""Hosts with few tools, or with no shell of ours at all."""

import asyncio
import shutil
from pathlib import Path

import pytest

from support.bundles import job_id, login_flags
from support.hosts import sh

pytestmark = pytest.mark.anyio

# All that our scripts may count on: POSIX programs that macOS and FreeBSD have.
PORTABLE = "awk cat cksum dd env find grep head ls mkdir ps rm sed sleep tail touch tr wc"


def confine(account, programs):
    """Gives the account a login shell whose PATH holds only `programs`."""
    folder = account.write("only/.keep", "").parent
    for name, target in programs.items():
        (folder / name).symlink_to(target)
    login = f'#!/bin/sh\n[ "$1" = -l ] && set --\nPATH={folder} exec {folder}/sh "$@"\n'
    sh("usermod", "-s", account.write("login", login, 0o755), account.name)


async def exercise(box, account):
    assert await box.text('command -v bash; echo "é\'"; cat >&2', stdin="\0x\n") == (
        "é'\n[stderr]\n\0x\n[exit 0]"
    )
    assert await box.text("# " + "x" * 100_000 + "\necho long") == "long\n[exit 0]"
    flood = await box.text("awk 'BEGIN { for (n = 1; n <= 900000; n++) print n }'")
    assert flood.startswith("1\n2\n") and flood.endswith("\n900000\n[exit 0]")
    killed = await box.error("(env -i sleep 9001 &); sleep 9002 & sleep 9003", timeout=1)
    assert "timed out" in killed and not account.processes("sleep 900")
    job = job_id(await box.text("echo a; sleep 0.5; echo b; exit 2", background=True))
    assert await box.text(job=job) == "a\nb\n[exit 2]"
    job = job_id(await box.text("echo a; sleep 9004"))
    assert f"{job}  running" in await box.text(job="list")
    assert (await box.text(job=job, stop=True)).endswith("[stopped]")
    texts = await asyncio.gather(*(box.text(f"echo {n}") for n in range(12)))
    assert texts == [f"{n}\n[exit 0]" for n in range(12)]


async def test_busybox_and_dropbear_without_bash(build, account, dropbear, cleanup):
    busybox = shutil.which("busybox")
    confine(account, dict.fromkeys(sh(busybox, "--list").split(), busybox))
    shells = Path("/etc/shells")  # Dropbear admits only listed shells
    with shells.open("a") as listing:
        listing.write(f"{account.home}/login\n")
    try:
        async with build(*login_flags(account, dropbear), "--answer-within", 4).serve() as box:
            await exercise(box, account)
    finally:
        shells.write_text(shells.read_text().replace(f"{account.home}/login\n", ""))


async def test_bash_as_sh_with_only_portable_programs(bundle_for, account):
    programs = {name: shutil.which(name) for name in PORTABLE.split()}
    confine(account, programs | {"sh": shutil.which("bash")})
    async with bundle_for("--answer-within", 4).serve() as box:
        await exercise(box, account)


async def test_a_forced_command(build, account, new_sshd):
    forced = 'echo ran >>log; printf "got %s" "$SSH_ORIGINAL_COMMAND"; exit 3'
    bundle = build(*login_flags(account, new_sshd(f"ForceCommand {forced}")))
    async with bundle.serve("--shell", "raw") as box:
        assert await box.text("show run | inc 'x") == "got show run | inc 'x\n[exit 3]"
        assert "no argument 'cwd'" in await box.error("show", cwd="/")
    async with bundle.serve() as box:
        assert "set shell to raw" in await box.error("show")
        await asyncio.sleep(0.5)
    assert (account.home / "log").read_text() == "ran\nran\n"


async def test_a_host_that_never_answers(build, account, new_sshd):
    async with build(*login_flags(account, new_sshd("ForceCommand sleep 99"))).serve() as box:
        assert "set shell to raw" in await box.error("show")
