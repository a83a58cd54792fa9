"""What a supervisor takes of its host's memory and disk, and what it may delete there."""

import asyncio
import contextlib
import os
import random
import re
import shutil
import sys
import time
from pathlib import Path

import pytest

from ssh_mcp_server.remote.stream import Stream
from support.bundles import job_id
from support.hosts import sh, wait_until

pytestmark = pytest.mark.anyio

MIB = 1 << 20


def kept(text):
    return re.search(r'job: "(\w+)"', text)[1]


async def until(condition):
    await asyncio.to_thread(wait_until, condition, 30)


def make_old(*paths):
    for path in paths:
        os.utime(path, (time.time() - 8 * 86400,) * 2, follow_symlinks=False)


def memory(process, field):
    return (
        int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
        << 10
    )


@contextlib.contextmanager
def small_disk(account, size):
    folder = account.write(".ssh-mcp/.keep", "").parent
    sh("mount", "-t", "tmpfs", "-o", f"size={size},uid={account.uid},mode=700", "none", folder)
    try:
        yield folder
    finally:
        sh("umount", "-l", folder)


async def test_only_our_own_files_in_our_own_folders_are_deleted(bundle_for, account):
    names = ["documents/0123abcd_1", "documents/0123abcd", ".ssh-mcp/box.2/notes.txt"]
    names += [".ssh-mcp/box/id_ed25519", ".ssh-mcp/box/photos/one"]
    precious = [account.write(name, "precious") for name in names]
    link = account.home / ".ssh-mcp/box/0123456789ab"
    link.symlink_to(account.home / "documents")
    names = ["box.2/0123abcd_2", "box.2/0123abcd_3.kept", "box/ba9876543210/about"]
    expired = [account.write(f".ssh-mcp/{name}", "") for name in names]
    make_old(*precious, *expired, *(path.parent for path in precious + expired), link)
    taken = Path(f"/tmp/ssh-mcp-{account.uid}")  # by another account
    taken.mkdir()
    (taken / "sockets").symlink_to(account.home / "documents")
    bundle = bundle_for()
    try:
        async with bundle.serve() as box:
            job = job_id(await box.text("sleep 999", background=True))
            await until(lambda: not any(path.exists() for path in expired))
        async with bundle.serve() as box:
            assert await box.text(job=job, stop=True) == "[stopped]"
        assert all(path.exists() for path in precious)
        assert len(list((account.home / "documents").iterdir())) == 2
        assert len(list(taken.parent.glob(f"{taken.name}.*/sockets"))) == 1
    finally:
        for folder in taken.parent.glob(f"{taken.name}.*"):
            shutil.rmtree(folder)
        shutil.rmtree(taken)


async def test_nothing_is_stored_in_another_accounts_folder(bundle_for, account):
    theirs = account.home / ".ssh-mcp"
    theirs.mkdir()
    theirs.chmod(0o777)
    async with bundle_for().serve() as box:
        job = job_id(await box.text("echo secret", background=True, wait=30))
        assert "1:secret" in await box.text(job=job, find="secret")
    assert not list(theirs.iterdir())


async def test_floods_stay_within_a_twentieth_of_a_small_hosts_memory(bundle_for, account):
    account.write(".bashrc", "ulimit -v 300000\n")
    budget = 300_000 * 1024 // 20
    bundle = bundle_for()
    async with bundle.serve() as box:
        await box.text("seq 3000000 >log")
        (supervisor,) = account.processes("ssh-mcp")
        at_rest = memory(supervisor, "VmRSS")
        for _ in range(5):
            text = await box.text("cat log")
            assert "\n2999999\n3000000\n" in text
        await asyncio.gather(*(box.text("cat log; cat log >&2") for _ in range(3)))
        job = kept(await box.text("cat log"))
        assert memory(supervisor, "VmHWM") - at_rest < budget
        assert "too many to keep" in await box.text(job=job, find="^1500000$")
        await box.text("sleep 999", background=True)
    await until(lambda: memory(supervisor, "VmRSS") - at_rest < 5 * MIB)
    async with bundle.serve() as box:
        assert "2999999:2999999" in await box.text(job=job, find="^2999999$")
        assert job not in await box.text(job="list")


async def test_kept_output_holds_no_supervisor_after_the_client_has_gone(bundle_for, account):
    async with bundle_for().serve() as box:
        job = kept(await box.text("seq 100000"))
        assert not (account.home / ".ssh-mcp").exists()
    await until(lambda: not account.processes())
    assert (account.home / f".ssh-mcp/box.2/{job}.kept").stat().st_mode & 0o777 == 0o600


async def test_stored_jobs_take_a_twentieth_of_the_disk_at_most(bundle_for, account):
    with small_disk(account, "20m") as folder:
        async with bundle_for().serve() as box:
            jobs = [
                job_id(await box.text("seq 30000; exit 3", background=True, wait=30))
                for _ in range(15)
            ]
            assert "15000:15000" in await box.text(job=jobs[-1], find="^15000$")
            assert "too many to keep" in await box.text(job=jobs[0], find="^15000$")
            assert (await box.text(job="list")).count("  exit 3") == 15
        assert shutil.disk_usage(folder).used < 1.1 * MIB


async def test_storing_goes_on_when_a_full_disk_is_freed(bundle_for, account):
    bundle = bundle_for()
    with small_disk(account, "1m") as folder:
        (folder / "full").write_bytes(bytes(MIB))
        async with bundle.serve() as box:
            ended = job_id(await box.text("echo done; exit 4", background=True, wait=30))
            silent = job_id(await box.text("sleep 999", background=True))
        (folder / "full").unlink()
        await until(lambda: all((folder / "box.2" / job).exists() for job in (ended, silent)))
        async with bundle.serve() as box:
            assert await box.text(job=ended) == "done\n[exit 4]"


async def test_an_internal_error_reaches_the_model(bundle_for):
    """With no descriptors, it cannot look at what a command leaves behind."""
    async with bundle_for().serve() as box:
        text = await box.text("prlimit --pid $PPID --nofile=3:; sleep 999 &", wait=3)
        assert "supervisor on the host failed" in text and "Too many open files" in text


async def test_a_flood_that_finds_no_memory_keeps_its_ends(bundle_for, account):
    account.write(".bashrc", "export MALLOC_ARENA_MAX=1\n")  # or glibc has 64 MB in reserve
    async with bundle_for().serve() as box:
        await box.text("true")
        (supervisor,) = account.processes("ssh-mcp")
        await box.text(f"prlimit --pid $PPID --as={memory(supervisor, 'VmSize') + 8 * MIB}")
        for _ in range(3):
            text = await box.text("seq 3000000; exit 3")
            assert text.startswith("1\n2\n") and "\n2999999\n3000000\n" in text
            assert text.endswith("[exit 3]")


@pytest.mark.quick
def test_output_that_was_read_is_counted_though_it_finds_no_memory():
    script = """if True:
        import re, resource
        from ssh_mcp_server.remote.stream import Stream
        stream, data = Stream(), b"%65535d\\n" * 300 % tuple(range(300))
        size = int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        resource.setrlimit(resource.RLIMIT_AS, (size + (4 << 20), -1))
        stream.add(data)
        first, last = stream.read(0, stream.size)
        print(first.offset, stream.size, last.line, int(last.data))"""
    assert sh(sys.executable, "-c", script, timeout=20) == f"0 {300 << 16} 300 299\n"


@pytest.mark.quick
def test_a_callback_that_always_fails_is_given_up():
    """In a process of its own, since the supervisor's loop reaps every child."""
    script = """if True:
        import os
        from ssh_mcp_server.remote.loop import Loop
        errors, rang = [], []
        loop, (reading, writing) = Loop(errors.append), os.pipe()
        os.write(writing, b"never read")
        loop.on_readable(reading, lambda: 1 / 0)
        loop.every(0.001, lambda: rang.append(1))
        while len(rang) < 150:
            loop.step()
        print(len(errors))"""
    assert sh(sys.executable, "-c", script, timeout=20) == "100\n"


@pytest.mark.quick
@pytest.mark.parametrize("block", [1, 7, 1000])
def test_whatever_a_stream_holds_is_at_its_right_offset(monkeypatch, block):
    monkeypatch.setattr("ssh_mcp_server.remote.stream.BLOCK", block)
    chance = random.Random(1)
    for _ in range(300):
        stream, whole = Stream(), b""
        for _ in range(8):
            if chance.random() < 0.3:
                stream.shrink(min(chance.randint(1, 40), stream.keep))
            data = bytes(chance.choices(b"abcdef\n", k=chance.randrange(30)))
            stream.add(data)
            whole += data
            keep = chance.randint(0, min(stream.keep, 50))
            start, end = stream.gap(keep)
            head, tail = (b"".join(stream.parts(*ends)) for ends in ((0, start), (end, len(whole))))
            assert whole.startswith(head) and whole.endswith(tail)
            assert len(head) + len(tail) == min(len(whole), 2 * keep)
            stored = Stream.of_ends(stream.size, stream.newlines, stream.checksum, head, tail)
            for one, most in (stream, stream.keep), (stored, keep):
                middle = chance.randint(0, len(whole))
                pieces = one.read(0, middle) + one.read(middle, len(whole))
                assert one.held == sum(len(p.data) for p in pieces) == min(len(whole), 2 * most)
                for offset, line, held in pieces:
                    assert whole.startswith(held, offset)
                    assert line == 1 + whole.count(b"\n", 0, offset)
