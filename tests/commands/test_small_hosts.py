"""Hosts without Python, and the jobs that 0.1.0 left behind."""

import asyncio
import base64
import contextlib
import hashlib
import os
import random
import re
import shlex
import shutil
import subprocess
import zlib
from pathlib import Path

import pytest

from ssh_mcp_server.jobs import script
from ssh_mcp_server.jobs.request import Request
from ssh_mcp_server.jobs.script.channels import Script
from ssh_mcp_server.jobs.script.texts import Texts
from ssh_mcp_server.remote.marks import Mark, MarkReader
from ssh_mcp_server.remote.protocol import COLUMNS, ROWS
from ssh_mcp_server.settings import Settings, variable
from support.bundles import job_id, login_flags
from support.hosts import Dropbear, sh, wait_until

pytestmark = pytest.mark.anyio

# All that our scripts may count on: programs that macOS, FreeBSD and OpenWrt have.
PORTABLE = "awk cat cksum dd df env find grep head ls mkdir ps rm rmdir sed sleep tail touch tr wc"
STORED = Path(__file__).parent / "stored_jobs"


def installed(names):
    return {name: shutil.which(name) for name in names.split()}


def busybox():
    program = shutil.which("busybox")
    return dict.fromkeys(sh(program, "--list").split(), program)


def uutils():
    program = shutil.which("coreutils")
    theirs = sh(program, "--help").replace(",", " ").split()
    return dash() | {name: program for name in PORTABLE.split() if name in theirs}


def dash():
    return installed(f"{PORTABLE} setsid seq sudo nice id") | {"sh": shutil.which("dash")}


def bash_as_sh():
    return installed(PORTABLE) | {"sh": shutil.which("bash")}


def confine(account, programs):
    """Gives the account a login shell whose PATH holds only `programs`, and so no Python."""
    folder = account.write("only/.keep", "").parent
    for name, target in programs.items():
        (folder / name).symlink_to(target)
    login = f"#!/bin/sh\nexport PATH={folder}\n"
    login += f'[ "$1" = -l ] && set -- && . ~/.profile\nexec {folder}/sh "$@"\n'
    account.write(".profile", "")
    sh("usermod", "-s", account.write("login", login, 0o755), account.name)


@pytest.fixture
def small(account):
    confine(account, dash())
    return account


@pytest.fixture
def small_dropbear(account, cleanup, tmp_path_factory):
    confine(account, busybox())
    shells = Path("/etc/shells")  # Dropbear admits only listed shells
    with shells.open("a") as listing:
        listing.write(f"{account.home}/login\n")
    yield cleanup(Dropbear(tmp_path_factory.mktemp("dropbear")))
    shells.write_text(shells.read_text().replace(f"{account.home}/login\n", ""))


@contextlib.contextmanager
def small_disk(account, size):
    folder = account.write(".ssh-mcp/.keep", "").parent
    sh("mount", "-t", "tmpfs", "-o", f"size={size},uid={account.uid}", "tmpfs", folder)
    try:
        yield folder
    finally:
        sh("umount", "-l", folder)


def folders(account):
    return sorted(path.name for path in account.home.glob(".ssh-mcp/box/*"))


async def exercise(box, account):
    odd = "-\0x%s\\0 é\x1e\n\n"
    assert await box.text('command -v bash; echo "é\'" >/dev/stdout; cat >&2', stdin=odd) == (
        await box.text("echo \"é'\"; printf -- '-\\000x%%s\\\\0 é\\036\\n\\n' >&2")
    )
    assert await box.text("wc -c | tr -d ' '; exit 7", stdin=odd * 90_000) == "1170000\n[exit 7]"
    assert await box.text("# " + "x" * 100_000 + "\necho long") == "long\n[exit 0]"
    assert await box.text("kill -INT $$; echo ignored") == "[exit 130]"
    assert await box.text("kill 0; sleep 5") == "[exit 143]"
    flood = await box.text("awk 'BEGIN { for (n = 1; n <= 1200000; n++) print n }'", timeout=60)
    assert flood.startswith("1\n2\n") and flood.endswith("\n1200000\n[exit 0]")
    texts = await asyncio.gather(*(box.text(f"echo {n}") for n in range(14)))
    assert texts == [f"{n}\n[exit 0]" for n in range(14)]
    await asyncio.to_thread(wait_until, lambda: not folders(account))

    killed = await box.error("(env -i sleep 9001 &); sleep 9002 & sleep 9003", timeout=1)
    assert "timed out" in killed and not account.processes("sleep 900")
    job = job_id(await box.text("echo a; sleep 2; echo b; exit 2", background=True))
    assert (await box.text(job=job)).endswith("b\n[exit 2]")
    job = job_id(await box.text("echo a; sleep 9004", wait=0.5))
    assert re.search(f"{job}  running, .* 60 min  echo a; sleep 9004", await box.text(job="list"))
    assert (await box.text(job=job, stop=True)).endswith("[stopped]")
    assert not account.processes("sleep 900")


async def test_busybox_and_dropbear(build, account, small_dropbear):
    async with build(*login_flags(account, small_dropbear)).serve() as box:
        await exercise(box, account)
    assert small_dropbear.log.read_text().count("auth succeeded") == 1


@pytest.mark.parametrize("programs", [bash_as_sh, uutils])
async def test_other_shells_and_tools(bundle_for, account, programs):
    confine(account, programs())
    async with bundle_for().serve() as box:
        await exercise(box, account)


def test_the_run_verb_passes_on_what_work_left_behind_prints(bundle_for, small):
    done = bundle_for().verb("run", "(sleep 3; echo late) & echo now; exit 3")
    assert (done.returncode, done.stdout) == (3, "now\nlate\n")


async def test_the_login_the_wrapper_and_what_is_refused(bundle_for, small):
    async with bundle_for("--wrapper", "nice -n 5", "--encoding", "latin-1").serve() as box:
        assert await box.text("nice; pwd", cwd="/etc") == "5\n/etc\n[exit 0]"
        assert await box.text("printf é | wc -c; cat", stdin="é") == "1\né\n[exit 0]"
        assert "iso8859-1 lacks" in await box.error("echo €")
        assert "Cannot enter the folder /nope" in await box.error("true", cwd="/nope")
        small.write("tools/hello", "#!/bin/sh\necho hi", 0o755)
        small.write(".profile", "PATH=~/tools:$PATH")
        assert await box.text("hello") == "hi\n[exit 0]"

        left = await box.text("(sleep 3; echo FAILED) & echo first")
        assert left.startswith("first\n") and "goes on" in left
        job = left.split('"')[1]
        assert await box.text(job=job) == "FAILED\n[exit 0]"
        assert "find or line does not work here" in await box.error(job=job, find="x")
        assert "until does not work here" in await box.error("touch ran", until="x")
        assert "There is no job" in await box.error(job="0123456789ab")
    assert not (small.home / "ran").exists()


async def test_terminals_on_the_ssh_channel(build, account, small_dropbear, new_relay):
    relay = new_relay(small_dropbear)
    async with build(*login_flags(account, relay), "--wrapper", "env A=1").serve() as box:
        asked = await box.text(
            """printf "é!%s'? " $A; read a; echo "got $a"; exit 3""", terminal=True
        )
        assert asked.startswith("é!1'?") and "may be waiting" in asked
        assert await box.text(job=job_id(asked), stdin="yes\n") == "got yes\n[exit 3]"
        assert "Cannot enter" in await box.error("sh", terminal=True, cwd="/nope")
        assert "timed out" in await box.error("sleep 9009", terminal=True, timeout=0.5, until="x")

        started = await box.text("sh", terminal=True, cwd="/etc", stdin="b=kept; stty size\n")
        job = job_id(started)
        assert f"{ROWS} {COLUMNS}" in started
        assert f"{job}  running (terminal)" in await box.text(job="list")
        slow = await box.text(job=job, stdin="sleep 2; echo $b $PWD done\n", until=r"\w+ done")
        assert "kept /etc done" in slow and "until matched" in slow
        runaway = await box.text(job=job, stdin="printf '%060d\\n' 0\n", until="(0+)+x")
        assert "took too long" in runaway
        await box.text(job=job, stdin="nohup sleep 9010 &\n")
        assert (await box.text(job=job, stop=True)).endswith("[stopped]")
        assert not account.processes("sleep 90")
        assert small_dropbear.log.read_text().count("auth succeeded") == 1

        job = job_id(await box.text("sh", terminal=True))
        relay.cut()
        assert "a terminal ends with it" in await box.error(job=job, wait=5)


async def test_a_missing_home(build, small, new_sshd):
    async with build(*login_flags(small, new_sshd("SetEnv HOME=/nope"))).serve() as box:
        in_root = "/\n[It started in /, because the home folder /nope cannot be entered]\n[exit 0]"
        assert await box.text("pwd") == await box.text("pwd", terminal=True) == in_root
        assert await box.text("pwd", cwd="/etc") == "/etc\n[exit 0]"
        assert "Cannot enter the folder etc" in await box.error("pwd", cwd="etc")


async def test_a_line_that_a_terminal_would_cut_is_not_typed(bundle_for, small):
    async with bundle_for().serve() as box:
        assert "would cut" in await box.error("cat >g", terminal=True, stdin="x" * 6000 + "\n")
        job = job_id(await box.text("cat >f", terminal=True, wait=0))
        assert "would cut" in await box.error(job=job, stdin="x" * 6000 + "\n")
        await box.text(job=job, stdin="x" * 3000, wait=0)
        assert "would cut" in await box.error(job=job, stdin="x" * 3000 + "\n")
        ended = await box.text(job=job, stdin="x" * 1095 + "\n\x04", until="never")
        assert ended.endswith("[exit 0]")
    assert (small.home / "f").read_text() == "x" * 4095 + "\n" and not (small.home / "g").exists()


async def test_a_command_that_removes_its_own_files(bundle_for, small):
    async with bundle_for().serve() as box:
        text = await box.text("echo a; rm -r ~/.ssh-mcp; echo b; exit 5")
        assert "files were removed" in text and text.endswith("[exit 5]")
        assert await box.text("echo c") == "c\n[exit 0]"
    await asyncio.to_thread(wait_until, lambda: not small.processes("_l"))


async def test_a_job_whose_clock_cannot_run_is_stopped(bundle_for, small):
    async with bundle_for().serve() as box:
        await box.text("true")
        (small.home / "only/sleep").unlink()
        text = await box.text("tail -f /dev/null")
    assert "to keep its timeout" in text and text.endswith("[stopped]")


def test_the_run_verb_leaves_nothing_when_its_reader_goes(bundle_for, small):
    bundle = bundle_for()
    argv = [*bundle.argv, "run", "seq 100000000"]
    with subprocess.Popen(argv, env=bundle.env, stdout=subprocess.PIPE) as running:
        assert running.stdout.readline() == b"1\n"
    wait_until(lambda: not small.processes("_l") and not small.processes("seq"))


async def test_only_our_own_kinds_of_file_are_removed(bundle_for, small):
    ours = [f"0123456789ab/{name}" for name in ("about", "notes", "1.0", "2.70")]
    theirs = ["report", "photos/notes", "ba9876543210/1.jpg"]
    paths = [small.write(f".ssh-mcp/box/{name}", "") for name in ours + theirs]
    jobs, linked = small.home / ".ssh-mcp/box", small.write("linked/notes", "")
    (jobs / "aaaaaaaaaaaa").symlink_to(linked.parent)
    sh("touch", "-h", "-d", "9 days ago", *jobs.iterdir())
    async with bundle_for().serve() as box:
        await box.text("true")
        assert [path.exists() for path in paths] == [False] * 4 + [True] * 3 and linked.exists()

        old = small.write(f".ssh-mcp/box/{ours[0]}", "")
        sh("touch", "-d", "9 days ago", old.parent)
        os.chown(jobs, 0, 0)
        jobs.chmod(0o777)
        assert await box.text(job="list") == "No jobs." and old.exists()
        assert await box.text("echo a") == "a\n[exit 0]"
        assert "needs room" in await box.error("true", background=True)


async def test_the_run_verb_survives_a_cut_with_all_of_its_output(build, small, sshd, new_relay):
    """It prints far more than its files hold, so it has to wait for the reader."""
    relay = new_relay(sshd)
    command = "echo ran >>log; seq 1000; until [ -e go ]; do sleep 0.1; done; seq 2000000; exit 3"
    bundle = build(*login_flags(small, relay))
    running = asyncio.create_task(asyncio.to_thread(bundle.verb, "run", command))
    await asyncio.to_thread(wait_until, (small.home / "log").exists)
    relay.cut()
    small.write("go", "")
    done = await running
    expected = sh("seq", "1000") + sh("seq", "2000000")
    assert (done.returncode, done.stdout == expected) == (3, True), done.stderr
    assert (small.home / "log").read_text() == "ran\n" and not folders(small)


async def test_sudo(bundle_for, small):
    rule = Path("/etc/sudoers.d", small.name)
    rule.write_text(f"{small.name} ALL=(ALL) ALL\n")
    try:
        async with bundle_for().serve(
            env={variable("box", "sudo_password"): small.password}
        ) as box:
            assert await box.text("id -u; cat", stdin="in", sudo=True) == "0\nin\n[exit 0]"
            assert "use sudo: true" in await box.text("sudo true")
            assert "timed out" in await box.error("sleep 9005", sudo=True, timeout=1)
            assert "sleep 9005" not in sh("ps", "-e", "-o", "args").splitlines()
    finally:
        rule.unlink()


async def test_files_of_any_size_under_a_wrapper(bundle_for, small, tmp_path):
    data = random.Random(1).randbytes(9 << 20)
    small.write("big", data)
    for name, target in installed("stat readlink sha256sum mktemp").items():
        (small.home / "only" / name).symlink_to(target)
    flags = ["--tools", "files", "--wrapper", "nice", "--local-dir", tmp_path / "in"]
    async with bundle_for(*flags).serve() as box:
        result = await box.call("download", remote_path="big", local_path="big")
        assert not result.is_error, result.content[0].text
    assert hashlib.sha1((tmp_path / "in/big").read_bytes()).digest() == hashlib.sha1(data).digest()


async def test_more_slow_calls_than_channels(build, small, new_sshd):
    server = new_sshd("MaxSessions 2")
    meet = "touch at{0}; until [ $(ls at* | wc -l) = 5 ]; do sleep 0.2; done; echo {0}"
    async with build(*login_flags(small, server)).serve() as box:
        await box.text("true")
        texts = await asyncio.gather(*(box.text(meet.format(n)) for n in range(5)))
    assert texts == [f"{n}\n[exit 0]" for n in range(5)] and server.logins() == 1


async def test_the_last_disk_space_is_left_to_the_command(bundle_for, small):
    work = "seq 2000000; seq 600000 >~/.ssh-mcp/conf && echo FINAL"
    async with bundle_for().serve() as box:
        with small_disk(small, "6m") as disk:
            assert (await box.text(work)).endswith("2000000\nFINAL\n[exit 0]")
            (disk / "conf").unlink()
            job = job_id(await box.text(f"sleep 1; {work}", background=True))
            assert (await box.text(job=job)).endswith("2000000\nFINAL\n[exit 0]")
            full = await box.text("cat /dev/zero >~/.ssh-mcp/all")
            assert "No space left" in full
            assert "needs room" in await box.error("true", background=True)
            job = job_id(await box.text("echo a; sleep 9006", wait=1))
            assert f"{job}  running" in await box.text(job="list")
            assert await box.text(job=job, stop=True) == "[stopped]"


async def test_a_command_that_fills_the_disk_keeps_its_exit_code(bundle_for, small):
    async with bundle_for().serve() as box:
        with small_disk(small, "20m"):
            text = await box.text("cat /dev/zero >~/.ssh-mcp/all; exit 4")
    assert "disk was full" in text and text.endswith("[exit 4]")


def test_the_run_verb_fails_if_a_full_disk_cost_it_output(bundle_for, small):
    command = "cd .ssh-mcp; cat /dev/zero >all; seq 50000; rm all"  # more than a pipe holds
    with small_disk(small, "20m"):
        done = bundle_for().verb("run", command)
    assert done.returncode == 255 and "disk was full" in done.stderr


async def test_a_timeout_on_a_host_that_is_out_of_processes(bundle_for, small):
    login = small.home / "login"
    login.write_text(login.read_text().replace("export", "ulimit -p 40; export"))
    crowd = "echo a; while :; do sleep 9011 & done"
    async with bundle_for().serve() as box:
        text = await box.error(f"({crowd}) 2>/dev/null; exec sleep 9011", timeout=1)
    assert text == "a\n[timed out and was killed]" and not small.processes("sleep 9011")


async def test_a_lost_link_a_restart_and_a_cancel(build, small, sshd, new_relay):
    relay = new_relay(sshd)
    bundle = build(*login_flags(small, relay))
    async with bundle.serve() as box:
        command = "echo a; echo ran >>log; until [ -e go ]; do sleep 0.1; done; echo b; exit 3"
        call = asyncio.create_task(box.text(command))
        await asyncio.to_thread(wait_until, (small.home / "log").exists)
        relay.cut()
        small.write("go", "")
        assert await call == "a\nb\n[exit 3]"

        call = asyncio.create_task(box.text("sleep 9007"))
        await asyncio.to_thread(wait_until, lambda: small.processes("sleep 9007"))
        call.cancel()
        await asyncio.to_thread(wait_until, lambda: not small.processes("sleep 9007"))
        job = job_id(await box.text("echo a; sleep 9008", timeout=3, wait=0.1))
    await asyncio.to_thread(wait_until, lambda: not small.processes("sleep 9008"))
    async with bundle.serve() as box:
        assert await box.error(job=job) == "a\n[timed out and was killed]"
        job = job_id(await box.text("echo mine; sleep 9012", background=True))
    async with bundle.serve() as box:
        assert "1 job from earlier is running" in await box.text("true")
    async with bundle.serve("--deny", "x") as box:
        assert "rule job" in await box.error(job=job)
        assert await box.text(job=job, stop=True) == "[stopped]"
    assert (small.home / "log").read_text() == "ran\n"


async def test_a_restart_is_told_with_the_jobs_that_it_ended(build, small, new_sshd, new_relay):
    """The host's boot id is a file of ours."""
    boot = small.write("boot", "first\n")
    bind = f'mount --bind {boot} /proc/sys/kernel/random/boot_id && exec "$@"'
    relay = new_relay(new_sshd(prefix=["unshare", "-m", "sh", "-c", bind, "sh"]))
    async with build(*login_flags(small, relay)).serve() as box:
        job = job_id(await box.text("sleep 9013", background=True))
        boot.write_text("second\n")
        relay.cut()
        told = await box.error(job=job)
        assert "The host restarted while the job ran" in told
        assert re.search(r"The host restarted \d.* ago", told)


async def test_a_picture_comes_whole(bundle_for, small):
    def chunk(kind, data):
        return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    chance, size = random.Random(5), (500).to_bytes(4)
    rows = zlib.compress(b"".join(b"\0" + chance.randbytes(500) for _ in range(500)))
    picture = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", size + size + b"\x08\0\0\0\0")
    picture += chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    small.write("noise.png", picture)
    async with bundle_for().serve() as box:
        content = (await box.call(command="cat noise.png")).content
    assert [base64.b64decode(part.data) for part in content if part.type == "image"] == [picture]


async def test_a_command_held_up_behind_a_lost_link_runs_once(build, small, sshd, new_relay):
    """The first attempt waits in a login file, and goes on after the second has run."""
    relay = new_relay(sshd)
    async with build(*login_flags(small, relay)).serve() as box:
        await box.text("true")
        hold = "mkdir ~/held 2>/dev/null && until [ -e ~/go ]; do sleep 0.1; done"
        small.write(".profile", hold)
        call = asyncio.create_task(box.text("echo ran >>log"))
        await asyncio.to_thread(wait_until, (small.home / "held").exists)
        relay.cut()
        assert await call == "[exit 0]"
        small.write("go", "")
    await asyncio.to_thread(wait_until, lambda: not small.processes("_l"))
    assert (small.home / "log").read_text() == "ran\n"


async def test_jobs_that_0_1_0_stored(bundle_for, account):
    """This host has Python. One job is given a live process, as the oldest of many."""
    for path in STORED.glob("*/*"):
        account.write(f".ssh-mcp/box/{path.parent.name}/{path.name}", path.read_bytes())
    jobs = {(path / "about").read_text().splitlines()[2]: path.name for path in STORED.iterdir()}
    ended, stopped, running = (jobs[title] for title in sorted(jobs))
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    birth = Path("/proc/self/stat").read_text().rpartition(") ")[2].split()[19]
    async with bundle_for().serve() as box:
        listing = await box.text(job="list")
        for row in (f"{ended}  exit 3", f"{stopped}  killed by stop", f"{running}  lost"):
            assert row in listing
        assert await box.text(job=ended) == "out\n[stderr]\nerr\n[exit 3]"
        assert await box.text(job=stopped) == "two\n[stopped]"

        account.write(f".ssh-mcp/box/{running}/about", f"{os.getpid()}\n{boot} {birth}\nslow\n")
        for number in range(110):
            account.write(f".ssh-mcp/box/{number:012}/about", "1\n\nnewer\n")
        listing = await box.text(job="list")
        assert f"{running}  running  slow" in listing and len(listing.splitlines()) == 101
        assert (await box.text(job=running, wait=0)).startswith("zero\n[still running")


def test_the_scripts_pass_shellcheck():
    sh("shellcheck", *Path(script.__file__).parent.glob("*.sh"))


@pytest.mark.quick
@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_any_text_reaches_a_terminal_unchanged(shell):
    chance, texts = random.Random(3), Texts(Settings("box"))
    for _ in range(10):
        text = "".join(chance.choices("a0 \n\t'\"\\$`%!#*~é", k=40))
        line = texts.for_terminal(Request(f"printf %s {shlex.quote(text)}"), "id", os.defpath)
        assert sh(shell, "-c", line) == f"\x1eid command\n{text}"


@pytest.mark.quick
def test_marks_are_found_however_the_stream_is_cut():
    chance = random.Random(7)
    for _ in range(300):
        parts = chance.choices([b"a", b"\n", b"\x1e", b"\x1eta", b"\x1etag end 3\n"], k=12)
        data, reader, pieces = b"".join(parts), MarkReader("tag"), []
        while data:
            cut = chance.randint(1, 6)
            pieces += reader.feed(data[:cut])
            data = data[cut:]
        output = b"".join(piece for piece in pieces if isinstance(piece, bytes)) + reader.flush()
        assert output == b"".join(part for part in parts if len(part) < 5)
        assert pieces.count(Mark("end", "3")) == parts.count(b"\x1etag end 3\n")


@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
def test_output_is_kept_and_noise_dropped_whichever_stream_arrives_first(order):
    kept = []
    script = Script(lambda stream, piece: isinstance(piece, bytes) and kept.append((stream, piece)))
    for stream in order:
        script.read(stream, f"Welcome\n\x1e{script.tag} hello\noutput".encode())
    assert kept == [(stream, b"output") for stream in order]
