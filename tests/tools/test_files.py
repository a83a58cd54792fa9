"""The file tools give the same results by SFTP and by GNU, busybox and uutils commands."""

import asyncio
import contextlib
import os
import random
import re
import stat
import time

import pytest

from ssh_mcp_server.errors import LinkLost, Problem
from ssh_mcp_server.person import Caller
from support.hosts import sh
from support.pictures import png

pytestmark = pytest.mark.anyio

PNG = png(500, 400)
ODD_NAMES = ["-rf", "a b", "$(touch x)`id`", 'it\'s "x" \\n*', "naïve ✓", "two\nlines\n", "~x"]


def leftovers(folder):
    return [path.name for path in folder.rglob(".ssh-mcp-*")]


async def test_reading(any_box, account, as_user):
    box = any_box(max_output=1000)
    numbers = "".join(f"line {n}\n" for n in range(1, 100_001))
    for name, content in {"n": numbers, "empty": "", "p.png": PNG, "bin": b"\0\1" * 9}.items():
        account.write(f"d/{name}", content)
    account.write("d/wide", "\ufeffé\r\nb\r\n".encode("utf-16-le"))
    account.write("d/secret", "x", 0)
    as_user("mkfifo d/pipe; ln -s loop d/loop")

    assert await box.read_file(path="d/n", start_line=99_999) == "line 99999\nline 100000\n"
    assert await box.read_file(path="~/d/n", start_line=2, end_line=3) == "line 2\nline 3\n"
    shown, _, note = (await box.read_file(path=f"{account.home}/d/n")).rpartition("\n")
    following = int(re.search(r"start_line: (\d+)", note)[1])
    assert numbers.startswith(f"{shown}\nline {following}\n")
    assert await box.tail_file(path="d/n", lines=2) == "line 99999\nline 100000\n"
    assert await box.read_file(path="d/wide") == "é\r\nb\r\n"
    assert await box.tail_file(path="d/wide", lines=1) == "b\r\n"
    assert await box.read_file(path="d/empty") == "[empty]"
    assert await box.read_file(path="/proc/sys/kernel/ostype") == "Linux\n"
    for path in ("/proc/mounts", "/proc/thread-self/mounts"):
        assert " /proc proc " in await box.read_file(path=path)
    assert "lo:" in await box.tail_file(path="/proc/net/dev")
    assert "wildcard" in await box.error("read_file", path="d/bad\ufffd")
    assert (await box.reply("read_file", path="d/p.png")).image == ("image/png", PNG)
    for content, said in {PNG[:-99]: "cut short", png(999, 999): "Shrink it"}.items():
        account.write("d/p.png", content)
        reply = await box.reply("read_file", path="d/p.png")
        assert said in reply.text and not reply.image
    account.write("d/p.png", "GIF89a; is text")
    assert await box.read_file(path="d/p.png") == "GIF89a; is text"
    for path, said in {
        "d/bin": "not text",
        "d/none": "does not exist",
        "d/none/../n": "does not exist",
        "d": "is a folder",
        "d/pipe": "device, pipe",
        "/dev/zero": "device, pipe",
        "d/secret": "Permission denied",
        "d/loop": "Too many levels",
        "a\0b": "NUL",
    }.items():
        assert said in await box.error("read_file", path=path), path


async def test_names_stay_text(any_box, way, account):
    box = any_box(cwd="~/d")
    for name in ODD_NAMES:
        await box.write_file(path=name, content=name)
        assert await box.read_file(path=name) == name
    assert sorted(os.listdir(account.home / "d")) == sorted(ODD_NAMES)
    name = b"latin" if way == "uutils" else b"latin\xe9"  # its ls crashes on that
    os.symlink("a b", os.fsencode(account.home / "d") + b"/" + name)
    listing = await box.list_directory()
    assert re.search(r"(?m)^-rw.* 3 .* -rf$", listing)
    assert re.search(r"(?m)^l.* latin.* -> a b$", listing)
    assert way == "busybox" or re.search(r"(?m)^-rw.* naïve ✓$", listing)
    assert (
        len(re.findall(r"(?m)^[-l]r", listing)) == len(ODD_NAMES) + 1 and "\nlines" not in listing
    )
    assert "is a file" in await box.error("list_directory", path="a b")


async def test_writes_keep_mode_links_and_line_endings(any_box, account, as_user):
    box = any_box()
    script = account.write("real/run", "\ufeffone\r\ntwo\r\n", 0o2750)
    script.chmod(0o2750)
    as_user("ln -s real/run link; ln -s real/later dangling")

    await box.write_file(path="link", content="a\nb\n")
    assert script.read_bytes() == b"\xef\xbb\xbfa\r\nb\r\n"
    assert "line 1" in await box.edit_file(path="link", old_text="a\nb", new_text="c\nd\ne")
    assert script.read_bytes() == b"\xef\xbb\xbfc\r\nd\r\ne\r\n"
    await box.write_file(path="link", content="a\n", exact=True)
    assert script.read_bytes() == b"a\n"
    assert stat.S_IMODE(script.stat().st_mode) == 0o2750
    await box.write_file(path="dangling", content="")
    assert (account.home / "real/later").stat().st_mode == stat.S_IFREG | 0o644
    assert (account.home / "link").is_symlink() and (account.home / "dangling").is_symlink()

    account.write("many", "a b c d")
    await asyncio.gather(
        *(box.edit_file(path="many", old_text=c, new_text=c.upper()) for c in "abcd")
    )
    assert (account.home / "many").read_text() == "A B C D"


async def test_a_write_that_fails_leaves_the_old_file(any_box, account, request):
    box, disk = any_box(), account.home / "disk"
    disk.mkdir()
    sh("mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", disk)
    request.addfinalizer(lambda: sh("umount", "-l", disk))
    account.write("disk/full", "old")
    account.write("disk/read-only", "old", 0o444)
    for name, content, said in [
        ("full", "x" * 1_000_000, "full|No space"),
        ("read-only", "x", "Permission denied"),
    ]:
        assert re.search(said, await box.error("write_file", path=f"disk/{name}", content=content))
        assert (disk / name).read_text() == "old"
    assert "write_file failed" in await box.error("write_file", path="/usr/new/x", content="")
    assert "names a folder" in await box.error("write_file", path="new/", content="")
    assert not leftovers(disk)


async def test_transfers(any_box, account, local):
    box, data = any_box(), random.Random(2).randbytes((8 << 20) + 12_345)
    (local / "a.bin").write_bytes(data)
    (local / "a.bin").chmod(0o700)
    steps = []

    class Watcher(Caller):
        async def progress(self, done, total, message):
            steps.append((done, total))

    await box.upload(local_path="a.bin", remote_path="new/", caller=Watcher())
    assert (account.home / "new/a.bin").read_bytes() == data
    assert stat.S_IMODE((account.home / "new/a.bin").stat().st_mode) == 0o700
    assert steps[-1] == (len(data), len(data))
    await box.download(remote_path="new/a.bin", local_path="back/")
    assert (local / "back/a.bin").read_bytes() == data
    assert stat.S_IMODE((local / "back/a.bin").stat().st_mode) == 0o600
    account.write("a.bin", "x", 0)
    assert "Permission denied" in await box.error("download", remote_path="a.bin")
    assert (local / "a.bin").read_bytes() == data
    assert not leftovers(local)


@pytest.mark.parametrize("way", ["commands", "sftp"])
async def test_a_cut_or_stopped_transfer_leaves_the_file_whole(
    new_box, new_relay, sshd, sftp_only, account, local, way
):
    relay = new_relay(sftp_only if way == "sftp" else sshd, bits_per_second=40e6)
    box, new = new_box(relay, answer_within=0.1), b"n" * (12 << 20)
    (local / "big").write_bytes(new)
    account.write("big", new)
    account.write("old", "old")

    async def interrupted(verb, old, cut, **paths):
        old.write_text("old")
        job = re.search(r'job: "(\w+)"', await getattr(box, verb)(**paths))[1]
        while sum(file.stat().st_size for file in [old, *old.parent.glob(".ssh-mcp-*")]) < 100:
            await asyncio.sleep(0.02)
        relay.cut() if cut else None
        stop = not cut
        while "still" in (said := await getattr(box, verb)(**paths, job=job, stop=stop)):
            stop = False
        return said

    for verb, old, paths in [
        ("upload", account.home / "old", {"local_path": "big", "remote_path": "old"}),
        ("download", local / "old", {"local_path": "old", "remote_path": "big"}),
    ]:
        expected = b"old"
        with contextlib.suppress(LinkLost):
            await interrupted(verb, old, True, **paths)
            expected = new  # it went on over a new link
        assert old.read_bytes() == expected
        assert not leftovers(old.parent)
        assert await interrupted(verb, old, False, **paths) == "[stopped]"
        assert old.read_text() == "old"
        assert not leftovers(old.parent)


async def test_a_long_transfer_is_followed_to_its_end(new_box, new_relay, sshd, account, local):
    box = new_box(new_relay(sshd, bits_per_second=20e6), answer_within=0.1)
    account.write("big", b"n" * (1 << 20))
    job = re.search(r'job: "(\w+)"', said := await box.download(remote_path="big"))[1]
    while "still running" in said:
        said = await box.download(remote_path="big", job=job)
    assert said == f"Downloaded 1,048,576 bytes to {local}/big."
    assert "no transfer" in await box.error("download", remote_path="big", job=job)


async def test_a_big_folder_comes_in_pages(any_box, account, as_user):
    as_user("mkdir d; cd d; seq -w 2500 | xargs touch")
    box = any_box()
    assert "go on with start_line" in await box.list_directory(path="d")
    rows = (await box.list_directory(path="d", start_line=2499)).splitlines()
    assert [row.split()[-1] for row in rows] == ["2499", "2500"]


@pytest.mark.parametrize("kind", ["dropbear", "chatter", "no subsystem", "one channel"])
async def test_other_servers(new_box, new_sshd, dropbear, account, kind):
    server = dropbear
    if kind == "chatter":  # it spoils SFTP
        account.write(".bashrc", "echo Welcome")
    elif kind != "dropbear":
        server = new_sshd("MaxSessions 1")
    if kind == "no subsystem":
        config = server.folder / "sshd_config"
        config.write_text(config.read_text().replace("Subsystem", "#"))
        server.restart()
    box = new_box(server)
    await box.write_file(path="f", content="text")
    assert (await box.reply("", command="cat f")).text == "text\n[exit 0]"
    assert await asyncio.gather(*(box.read_file(path="f") for _ in range(4))) == ["text"] * 4


@pytest.mark.parametrize("way", ["commands", "sftp"])
async def test_a_dead_session_is_replaced_and_an_idle_one_closes(
    new_box, new_relay, sshd, sftp_only, way
):
    relay = new_relay(sftp_only if way == "sftp" else sshd)
    box = new_box(relay, idle_timeout=0.3)
    await box.write_file(path="f", content="text")
    for _ in range(5):
        relay.cut()
        assert await box.read_file(path="f") == "text"
    async with asyncio.timeout(60):
        while box.runner.connected:
            await asyncio.sleep(0.05)


async def test_a_wrapper_that_drops_input_or_adds_output(new_box, account):
    account.write("f", "old")
    noisy = account.write("noisy", '#!/bin/sh\necho before\n"$@" </dev/null\necho after', 0o755)
    box = new_box(wrapper=str(noisy))
    assert "did not pass on" in await box.error("write_file", path="f", content="new")
    assert await box.read_file(path="f") == "old"


async def test_windows_paths(new_box, new_sshd, account, request, local):
    """Linux's SFTP server in a tree that is laid out as Windows shows its drives."""
    top = f"/run/{account.name}"
    request.addfinalizer(lambda: sh("rm", "-r", top))
    sh("mkdir", "-p", f"{top}/C:/Users/me", f"{top}/C:/site", f"{top}/C:/other")
    sh("ln", "-s", "/C:/other", f"{top}/C:/site/out")
    sh("chown", "-R", account.name, f"{top}/C:")
    server = new_sshd(f"ChrootDirectory {top}", "ForceCommand internal-sftp -d /C:/Users/me")
    box = new_box(server, shell="powershell", root="C:\\site", deny=(r"C:\\site\\web\.config",))

    assert (
        await box.write_file(path="C:\\site\\a\\b", content="1")
        == "Created C:\\site\\a\\b (1 bytes)."
    )
    await box.edit_file(path="/C:/site/a/b", old_text="1", new_text="2")
    assert await box.read_file(path="a\\b") == "2"
    assert os.listdir(f"{top}/C:/site/a") == ["b"]
    await box.download(remote_path="a\\b")
    assert os.listdir(local) == ["b"]
    for path in ("..\\other\\x", "out\\x", "D:\\site\\x", "~\\x"):
        assert "rule root" in await box.error("write_file", path=path, content=""), path
    for path in ("WEB~1.CON", "web.config.", "web.config::$DATA", "\\\\server\\share", "nul"):
        assert "another name" in await box.error("read_file", path=path), path
    assert "rule deny" in await box.error("read_file", path="Web.Config")


async def test_a_backslash_is_part_of_a_posix_name(any_box, account, local):
    account.write("my\\x2dapp.mount", "unit")
    await any_box().download(remote_path="my\\x2dapp.mount")
    assert os.listdir(local) == ["my\\x2dapp.mount"]


async def test_a_folder_that_cannot_be_searched_is_not_empty(any_box, account):
    account.write("d/f", "x").parent.chmod(0o400)
    (account.home / "empty").mkdir()
    box = any_box()
    assert "search" in await box.error("list_directory", path="d")
    assert await box.list_directory(path="empty") == "[empty]"


@pytest.mark.parametrize("way", ["commands", "sftp"])
async def test_encodings(any_box, account):
    file = account.write("f", "名字=甲\n".encode("gbk"))
    for verb in ("read_file", "tail_file"):
        assert "bytes that are not utf-8" in await getattr(any_box(), verb)(path="f")
    account.write("honest", "\ufffd")
    assert await any_box().read_file(path="honest") == "\ufffd"
    box = any_box(encoding="gbk")
    assert await box.read_file(path="f") == await box.tail_file(path="f") == "名字=甲\n"
    await box.edit_file(path="f", old_text="甲", new_text="乙")
    assert "gbk has no '😀'" in await box.error("write_file", path="f", content="😀")
    assert file.read_bytes() == "名字=乙\n".encode("gbk")
    await box.write_file(path="new", content="丙")
    assert (account.home / "new").read_bytes() == "丙".encode("gbk")


async def test_a_download_is_whole_or_fails_when_its_link_is_cut(
    new_box, new_relay, sshd, account, local
):
    """It is longer than what the host keeps of a command's output."""
    relay, data = new_relay(sshd), random.Random(3).randbytes(1 << 20) * 60
    account.write("big", data)
    downloading = asyncio.create_task(new_box(relay).download(remote_path="big"))
    while not any(path.stat().st_size for path in local.iterdir()):
        await asyncio.sleep(0.005)
    relay.cut()
    time.sleep(1)  # the host may read on while this process cannot log in again
    with contextlib.suppress(Problem):
        await downloading
    assert [path.read_bytes() == data for path in local.iterdir()] in ([], [True])


async def test_sftp_with_one_channel(new_box, new_sshd, account):
    box = new_box(new_sshd("MaxSessions 1", "ForceCommand internal-sftp"), shell="raw")
    account.write("f", "text")
    assert await asyncio.gather(*(box.read_file(path="f") for _ in range(6))) == ["text"] * 6


async def test_a_host_that_lacks_a_program_is_reached_by_sftp(new_box, account):
    account.write("bin/head", "#!/bin/sh\nexit 1", 0o755)
    account.write("f", "text")
    assert await new_box().read_file(path="f") == "text"
    assert "need head -c" in await new_box(wrapper="nice").error("read_file", path="f")


async def test_a_small_read_is_one_command(new_box, account):
    counter = account.write("count", '#!/bin/sh\necho >>~/runs; exec "$@"', 0o755)
    account.write("site/f", "text")
    box = new_box(wrapper=str(counter), root="site", deny=("secret",))
    await box.list_directory()
    (account.home / "runs").write_text("")
    assert await box.read_file(path="f") == await box.tail_file(path="f") == "text"
    await box.list_directory()
    assert (account.home / "runs").read_text() == "\n" * 3
