"""A write changes a file's content and nothing else, and loses nobody's changes."""

import asyncio
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from ssh_mcp_server.errors import Problem
from ssh_mcp_server.files import over_shell
from ssh_mcp_server.files.store import stem
from support.hosts import sh

pytestmark = pytest.mark.anyio


def metadata(path):
    facts = path.stat()
    attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}  # ACLs too
    return facts.st_ino, facts.st_mode, facts.st_uid, facts.st_gid, facts.st_nlink, attributes


def leftovers(folder):
    return [path.name for path in folder.rglob(".ssh-mcp-*")]


@pytest.fixture
def mount(request):
    def mount(*arguments):
        sh("mount", *arguments)
        request.addfinalizer(lambda: sh("umount", "-l", arguments[-1]))

    return mount


async def test_acl_attributes_and_links_stay(any_box, account, as_user, local):
    file = account.write("d/f", "one\n", 0o600)
    as_user("setfacl -m u:nobody:rw,u:daemon:- d/f; setfacl -dm u:bin:rwx d; ln d/f twin")
    as_user("setfattr -n user.note -v kept d/f; cat </dev/null >d/by-cat")
    before, box = metadata(file), any_box()
    (local / "f").write_text("four\n")
    with file.open("a", buffering=1) as logger:
        await box.write_file(path="d/f", content="two\n")
        await box.edit_file(path="d/f", old_text="two", new_text="three")
        await box.upload(local_path="f", remote_path="d/f")
        logger.write("logged\n")
    assert (account.home / "twin").read_text() == "four\nlogged\n"
    assert metadata(file) == before
    await box.write_file(path="d/new", content="")
    assert metadata(file.with_name("new"))[1:] == metadata(file.with_name("by-cat"))[1:]
    assert not leftovers(account.home)


@pytest.mark.parametrize("content", ["", "x", "longer than it was"])
async def test_a_download_keeps_the_local_acl_and_links(new_box, account, local, content):
    file = local / "f"
    file.write_text("old")
    file.chmod(0o600)
    sh("setfacl", "-m", "u:nobody:rw", file)
    os.link(file, local / "twin")
    before = metadata(file)
    account.write("f", content)
    await new_box().download(remote_path="f")
    assert (local / "twin").read_text() == content
    assert metadata(file) == before
    assert not leftovers(local)


async def test_a_download_that_fills_the_local_disk_loses_nothing(new_box, account, local, mount):
    mount("-t", "tmpfs", "-o", "size=64k", "tmpfs", local)
    (local / "f").write_text("old")
    account.write("f", "x" * 40_000)
    error = await new_box().error("download", remote_path="f")
    assert (local / "f").read_text() == "old"
    (kept,) = leftovers(local)
    assert kept in error and (local / kept).read_text() == "x" * 40_000


async def test_what_cat_can_write_can_be_written(any_box, account, mount):
    home, box = account.home, any_box()
    os.chown(account.write("shared", "old", 0o660), 0, -1)
    account.write("closed/f", "old").parent.chmod(0o555)
    account.write("drop", "old", 0o200)
    mount("--bind", account.write("source", "old"), account.write("bound", ""))
    (home / "disk").mkdir()
    mount("-t", "tmpfs", "-o", "size=64k", "tmpfs", home / "disk")
    account.write("disk/full", "old" + "\n" * 65_533)
    for name in ("shared", "closed/f", "bound", "disk/full", "drop"):
        before = metadata(home / name)
        await box.write_file(path=name, content="new")
        if name != "drop":
            await box.edit_file(path=name, old_text="new", new_text="newer")
        assert (home / name).read_text() == ("new" if name == "drop" else "newer")
        assert metadata(home / name) == before
    assert not leftovers(home)


async def test_a_running_program_is_replaced(new_box, account, local):
    program = account.write("sleep", Path("/bin/sleep").read_bytes(), 0o750)
    shutil.copy("/bin/true", local / "sleep")
    with subprocess.Popen([program, "60"]) as running:
        try:
            await new_box().upload(local_path="sleep", remote_path="sleep")
        finally:
            running.kill()
    assert program.read_bytes() == Path("/bin/true").read_bytes()
    assert (program.stat().st_mode & 0o777, program.stat().st_uid) == (0o750, account.uid)


async def test_two_clients_lose_no_edit(any_box, account):
    file = account.write("f", "".join(f"<{n}>\n" for n in range(40)))

    async def edit(box, n):
        try:
            await box.edit_file(path="f", old_text=f"<{n}>", new_text=f"[{n}]")
        except Problem as problem:
            assert re.search("kept changing|not in the file", str(problem))
            return f"<{n}>\n"
        return f"[{n}]\n"

    boxes = any_box(), any_box()
    told = await asyncio.gather(*(edit(boxes[n % 2], n) for n in range(40)))
    assert file.read_text() == "".join(told)
    assert file.read_text().count("[") > 30


async def test_an_edit_waits_for_the_lock_and_then_starts_over(any_box, account):
    file = account.write("f", "a b")
    lock, box = account.write(f"{stem(str(file))}.lock", ""), any_box()
    await box.read_file(path="f")
    editing = asyncio.create_task(box.edit_file(path="f", old_text="a", new_text="A"))
    await asyncio.wait([editing], timeout=0.5)
    assert file.read_text() == "a b"
    file.write_text("a B")
    lock.unlink()
    await editing
    assert file.read_text() == "A B"


async def test_a_crashed_write_is_named_and_blocks_nothing(new_box, account, monkeypatch):
    monkeypatch.setattr(over_shell, "LOCK_PATIENCE", 0)
    name = stem(str(account.write("f", "ol")))
    lock, backup = account.write(f"{name}.lock", ""), account.write(f"{name}.old.123456", "old")
    assert f"its backup is {backup}" in await new_box().write_file(path="f", content="new")
    assert backup.exists() and not lock.exists()


async def test_a_write_that_cannot_be_undone_says_where_the_old_content_is(new_box, account):
    account.write("f", "old")
    # A disk that fills up at the moment when the file has been emptied.
    cat = '#!/bin/sh\n[ /dev/stdout -ef ~/f ] && exit 1\nexec /bin/cat "$@"'
    box = new_box(wrapper=f"env PATH={account.write('tools/cat', cat, 0o755).parent}:/bin")
    said = await box.error("write_file", path="f", content="new")
    backup = Path(re.search(r"old content is in (\S+)\. ", said)[1])
    assert (backup.read_text(), backup.stat().st_mode & 0o777) == ("old", 0o600)
    assert "unchanged" not in said


async def test_so_does_one_by_sftp(new_box, sftp_only, new_relay, account, local):
    relay = new_relay(sftp_only, bits_per_second=20e6)
    file = account.write("f", "old")
    (local / "f").write_bytes(bytes(12 << 20))
    uploading = asyncio.create_task(new_box(relay).error("upload", local_path="f", remote_path="f"))
    while file.stat().st_size < 100:
        await asyncio.sleep(0.02)
    account.write(".ssh/authorized_keys", "")  # no new login can undo it
    relay.cut()
    assert Path(re.search(r"old content is in (\S+)", await uploading)[1]).read_text() == "old"


@pytest.mark.parametrize(
    ("program", "new", "expected"),
    [
        ("sha256sum", "longer", "longer\nlogged\n"),  # while the old content is being checked
        ("cat", "longer", "longer\nlogged\n"),  # while the new content is being written
        ("cat", "x", "logged\nx\n"),
    ],
)
async def test_a_line_appended_during_an_edit_is_kept(new_box, account, program, new, expected):
    file = account.write("f", "old\n")
    moment = "[ /dev/stdout -ef ~/f ]" if program == "cat" else "[ -s /dev/stdin ]"
    script = f"#!/bin/sh\n{moment} && mkdir ~/once 2>/dev/null && echo logged >>~/f\n"
    spy = account.write(f"tools/{program}", f'{script}exec /bin/{program} "$@"', 0o755)
    box = new_box(wrapper=f"env PATH={spy.parent}:/bin")
    said = await box.edit_file(path="f", old_text="old", new_text=new)
    assert file.read_text() == expected
    assert ("at the file's start" in said) == expected.startswith("logged")


async def test_a_refused_new_file_is_called_by_its_own_name(any_box, account):
    (account.home / "roots").mkdir(0o755)
    said = await any_box().error("write_file", path="roots/f", content="x")
    assert said.startswith("write_file failed on roots/f: Permission denied.")


async def test_a_new_file_leaves_its_folders_mode(any_box, account):
    (folder := account.write("private/old", "").parent).chmod(0o700)
    await any_box().write_file(path="private/new", content="x")
    assert folder.stat().st_mode & 0o777 == 0o700
