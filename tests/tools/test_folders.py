"""Whole folders, up and down, in each way of reaching a host's files."""

import asyncio
import os
import random
import stat
import tarfile
import threading
from pathlib import Path

import pytest

from ssh_mcp_server.files import sftp_copy, transfer_job
from ssh_mcp_server.files.folders import plan
from ssh_mcp_server.files.folders.local import LocalTree
from ssh_mcp_server.files.folders.tree import LARGEST_BATCHED, TOP, Entry
from ssh_mcp_server.files.store import stem
from ssh_mcp_server.person import Caller
from support.bundles import job_id
from support.hosts import sh, wait_until

pytestmark = pytest.mark.anyio
LONG_AGO = 1_500_000_000
ODD_NAMES = ["-rf", "a b", "it's", "new\nline", "back\\slash", "*", "é甲", "$(x)", "n" * 200]


def fill(top, files, links=()):
    """A name that ends with a slash is a folder."""
    for name, content in files.items():
        path = top / name
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if not name.endswith("/"):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    for name, target in dict(links).items():
        (top / name).symlink_to(target)
    for path in [top, *top.rglob("*")]:
        os.utime(path, (LONG_AGO, LONG_AGO), follow_symlinks=False)
    return top


def on_host(account, name, files, links=()):
    top = fill(account.home / name, files, links)
    sh("chown", "-hR", f"{account.name}:", top)
    return top


def picture(top, modes=0o777):
    def about(path):
        if path.is_symlink():
            return os.readlink(path)
        facts = path.stat()
        if path.is_dir():
            return stat.S_IMODE(facts.st_mode), facts.st_mtime
        return facts.st_mode & modes, facts.st_mtime, path.read_bytes()

    return {str(path.relative_to(top)): about(path) for path in [top, *top.rglob("*")]}


def names(top):
    return sorted(str(path.relative_to(top)) for path in top.rglob("*"))


async def test_there_and_back_and_only_what_differs(any_box, way, account, local):
    files = {f"odd/{name}": name for name in ODD_NAMES} | {"empty/": "", "zero": "", "a/b/c": "1"}
    files |= {"big": os.urandom(LARGEST_BATCHED + 1), "run": "#!/bin/sh", "twin": "a", "TWIN": "bb"}
    links = {"a/up": "../run", "to-b": "a/b", "through": "to-b/c", "a/top": ".."}
    source, there = fill(local / "app", files, links), account.home / "new/app"
    (source / "run").chmod(0o755)
    (source / "a/b").chmod(0o700)
    (source / "zero").chmod(0o600)
    box = any_box()
    said = await box.upload(local_path="app", remote_path="new/app")
    assert said.endswith(f"to the folder {there}. Files: 19 new, 0 replaced, 0 unchanged.")
    assert picture(there) == picture(source)
    assert {path.lstat().st_uid for path in there.rglob("*")} == {account.home.stat().st_uid}

    os.link(there / "a/b/c", there / "hard")
    assert "20 new" in await box.download(remote_path="new/app/", local_path="back")
    (there / "hard").rename(account.home / "hard")
    (local / "back/hard").unlink()
    os.utime(local / "back", (LONG_AGO, LONG_AGO))
    assert picture(local / "back") == picture(source, modes=0o666)

    # Only SFTP has to go by the time.
    (source / "a/b/c").write_text("2")
    os.utime(source / "a/b/c", (LONG_AGO, LONG_AGO + (way == "sftp")))
    (source / "odd/new\nline").unlink()
    (source / "to-b").unlink()
    (source / "to-b").symlink_to("a/b/")
    (there / "a/b/c").chmod(0o640)
    said = await box.upload(local_path="app", remote_path="new/app")
    assert "0 new, 2 replaced, 16 unchanged" in said
    assert (account.home / "hard").read_text() == "2"
    assert picture(there)["a/b/c"] == (0o640, LONG_AGO + (way == "sftp"), b"2")
    assert (there / "odd/new\nline").exists()
    assert "0 new" in await box.download(remote_path="new/app", local_path="back")
    assert (local / "back/through").read_text() == "2"
    assert os.readlink(local / "back/to-b") == "a/b/"
    assert not [*account.home.rglob(".ssh-mcp-*"), *local.rglob(".ssh-mcp-*")]


async def test_a_download_spares_what_was_edited_here_since(any_box, account, local):
    there = on_host(account, "app", {"ours": "old", "theirs": "old"})
    box = any_box()
    await box.download(remote_path="app")
    (local / "app/ours").write_text("our work")
    (there / "theirs").write_text("their work")
    said = await box.download(remote_path="app")
    assert "\nReplaced: theirs\nLeft out (the local file is newer" in said and "): ours" in said
    assert (local / "app/ours").read_text() == "our work"
    assert (local / "app/theirs").read_text() == "their work"
    await box.download(remote_path="app/ours", local_path="app")
    assert (local / "app/ours").read_text() == "old"


async def test_nothing_leads_outside(any_box, account, local, tmp_path):
    links = {"absolute": "/etc", "up": "../x", "d/self": "..", "d/sly": "self/..", "loop": "loop"}
    links |= {"via": "taken/f", "dangling": "gone"}
    files = {"d/f": "1", "taken/f": "1", "file": "1", "folder/f": "1", "unreadable": "1"}
    there = on_host(account, "app", files | {"closed/f": "1"}, links)
    os.mkfifo(there / "pipe")
    (there / "unreadable").chmod(0)
    (there / "closed").chmod(0)
    outside = fill(tmp_path / "outside", {"kept": "old"})
    here = fill(local / "app", {"folder": "x"}, {"taken": outside, "file": outside / "kept"})
    box = any_box()
    said = await box.download(remote_path="app")
    assert names(here) == ["closed", "d", "d/f", "d/self", "file", "folder", "taken"]
    assert names(outside) == ["kept"]
    assert (outside / "kept").read_text() == "old"
    for words in [
        "(a link that does not lead to a copied entry): absolute, d/sly, dangling, loop, up, via",
        "(a link is in its place): file, taken",
        "(a file is in its place): folder",
        "(a device, pipe or socket): pipe",
        "(Permission denied): unreadable",
    ]:
        assert words in said
    assert "closed" in said.partition("Not listed, so not copied:")[2].partition("\n")[0]

    fill(local / "up", {"up/f": "x", "dangling": "x", "fine": "x"})
    said = await box.upload(local_path="up", remote_path="app")
    assert (
        "1 new, 0 replaced, 0 unchanged.\nLeft out (a link is in its place): dangling, up" in said
    )
    assert "is a file" in await box.error("upload", local_path="up", remote_path="app/fine")
    assert "not a folder" in await box.error("download", remote_path="app", local_path="up/fine")


class Person(Caller):
    def __init__(self, agrees):
        self.agrees, self.questions = agrees, []

    async def approve(self, question):
        self.questions.append(question)
        return self.agrees


async def test_deny_ask_redact_and_local_dir_hold_for_each_entry(new_box, account, local):
    secret = "password = hunter2hunter2\n"
    files = {"ok": "1", "sub/.ENV": "1", "vault/f": "1", "prod/a": "1", "prod/b": "1"}
    files |= {".git/config": "1", "small": secret, "big": "a\n" * (LARGEST_BATCHED // 2) + secret}
    on_host(account, "app", files, {"alias": "sub/.ENV"})
    box = new_box(deny=(r"\.env$", "~/(app|up)/vault/"), ask=("prod",), redact=("hunter2",))
    assert "rule" not in await box.error("download", remote_path="app", caller=Person(False))
    assert names(local) == []
    said = await box.download(remote_path="app", caller=(person := Person(True)))
    [question] = person.questions
    assert question.endswith("These need approval:\n    prod")
    assert names(local / "app") == ["ok", "prod", "prod/a", "prod/b", "sub"]
    assert "(rule deny): sub/.ENV, vault\n" in said
    assert "(rule redact): small, big\n" in said

    masked = await box.read_file(path="app/small")
    fill(local / "up", {"ok": "1", ".env": "1", "vault/f": "1", ".ssh/id": "1", "m": masked})
    await box.upload(local_path="up", remote_path="up")
    assert names(account.home / "up") == ["ok"]
    person = Person(False)
    await new_box(ask=("changes",)).error("upload", local_path="up", remote_path="b", caller=person)
    assert len(person.questions) == 1
    assert not (account.home / "b").exists()


async def test_a_folder_gives_no_shell(any_box, account, local, as_user):
    there = on_host(account, "site", {"tool": "old", "bare/HEAD": "", "etc/ssh_host_rsa_key": "k"})
    (there / "tool").chmod(0o755)
    as_user("ln -s site/dotfiles/rc .zshrc")
    files = ["tool", "bare/config", "new/HEAD", ".profile", ".husky/hook", "dotfiles/rc", "run"]
    fill(local / "up", dict.fromkeys(files, "new"), {"link": "run"})
    (local / "up/run").chmod(0o755)
    box = any_box(root="~/site", allow=("^ls",))
    assert "1 new, 0 replaced" in await box.upload(local_path="up", remote_path=".")
    assert [name for name in names(there) if "/" not in name and (there / name).is_file()] == [
        "run",
        "tool",
    ]
    assert not (there / "run").stat().st_mode & 0o111
    for folder in (".git", "bare/sub"):
        assert "rule protected" in await box.error("upload", local_path="up", remote_path=folder)
    assert "0 new" in await box.upload(local_path="up/bare", remote_path="bare")
    assert "rule root" in await box.error("upload", local_path="up", remote_path="..")
    assert "rule root" in await box.error("download", remote_path="..")
    said = await box.download(remote_path="~/site")
    assert said.endswith("(rule protected): etc/ssh_host_rsa_key")


async def test_as_root(new_box, account, local, request):
    sudoers = Path("/etc/sudoers.d", account.name)
    request.addfinalizer(sudoers.unlink)
    sudoers.write_text(f"{account.name} ALL=(ALL) ALL\n")
    there = fill(account.home / "site", {"old": "old"})
    there.chmod(0o700)
    fill(local / "up", {"old": "new", "d/f": "1"})
    (local / "up/d/f").chmod(0o6777)
    box = new_box(sudo_password=account.password)
    assert "add sudo: true" in await box.error("upload", local_path="up", remote_path="site")
    await box.upload(local_path="up", remote_path="site", sudo=True)
    facts = (there / "d/f").stat()
    assert (facts.st_uid, stat.S_IMODE(facts.st_mode) & 0o7002) == (0, 0)
    assert "2 new" in await box.download(remote_path="site", sudo=True)
    assert (local / "site/old").read_text() == "new"


@pytest.mark.parametrize("verb", ["upload", "download"])
async def test_it_goes_on_after_a_cut_link(any_box, way, verb, account, local, new_relay, new_box):
    files = {f"d{n % 3}/{n}": os.urandom(1 << 20) for n in range(18)}
    here, there = local / "app", account.home / "app"
    fill(here, files) if verb == "upload" else on_host(account, "app", files)
    source, copy = (here, there) if verb == "upload" else (there, here)
    settings = any_box().runner.settings
    relay = new_relay(settings, bits_per_second=200e6)
    box = new_box(relay, wrapper=settings.wrapper)
    moving = asyncio.create_task(getattr(box, verb)(local_path="app", remote_path="app"))
    while not any(copy.glob("d0/[0-9]*")) and not moving.done():
        await asyncio.sleep(0.01)
    relay.cut()
    assert "18 new" in await moving
    assert picture(copy) == picture(source)


async def test_many_replaced_files_take_several_commands(new_box, account, local):
    files = [f"{'é' * 60}/{'ü' * 60}{number}" for number in range(40)]
    there = on_host(account, "app", dict.fromkeys(files, "old"))
    fill(local / "app", dict.fromkeys(files, "new"))
    box = new_box()
    assert "40 replaced" in await box.upload(local_path="app", remote_path="app")
    assert {picture(there)[file] for file in files[::3]} == {(0o644, LONG_AGO, b"new")}
    (there / files[0]).write_text("locked")
    (there / files[0]).chmod(0o444)
    said = await box.error("upload", local_path="app", remote_path="app")
    assert "Permission denied" in said
    assert "ü0" in said


async def test_names_that_the_destination_takes_for_one(new_box, account, local, monkeypatch):
    """The local end is made to ignore case, as on a Mac."""
    plain_path = LocalTree.path
    monkeypatch.setattr(LocalTree, "path", lambda self, inner: plain_path(self, inner.lower()))
    on_host(account, "app", {"F": "1", "f": "2", "D/x": "1", "d/y": "2", "l/z": "3"}, {"L": "D"})
    box = new_box()
    for _ in range(2):
        said = await box.download(remote_path="app")
        assert names(local / "app") == ["d", "d/x", "f", "l", "l/z"]
        assert (local / "app/f").read_text() == "1"
        assert "(the destination takes it for F): f" in said


async def test_names_from_a_host_that_lies(new_box, account, local):
    rows = [".", "./..", "./../out", "./d/../../out", "./d", "./d/..", "./d/../x"]
    lines = "".join(f"echo '41ed 0 0 1 {row}//'\n" for row in rows)
    on_host(account, "app", {"f": ""})
    box = new_box(wrapper=with_program(account, "find", lines))
    assert "not a name inside the folder" in await box.download(remote_path="app")
    assert names(local.parent) == ["box", "box/app", "box/app/d"]


@pytest.mark.quick
def test_names_for_windows():
    def fault(name):
        return plan.fault_of(Entry(name, stat.S_IFREG, 0, 0), windows=True)

    for name in ["C:", "a:b", "..\\x", "nul", "d/COM1.txt", "a.", "a ", "GIT~1", "a|b", "CONIN$"]:
        assert fault(name), name
    for name in ["console", ".env", "a b/c.d", "é"]:
        assert not fault(name), name


@pytest.mark.quick
def test_an_accepted_link_stays_inside(tmp_path):
    chance, accepted = random.Random(25), 0
    for attempt in range(150):
        top = fill(tmp_path / str(attempt), {"a/b/": ""})
        entries = {path: Entry(path, stat.S_IFDIR, 0, 0) for path in (TOP, "a", "a/b")}
        for path in ("x", "a/x", "a/b/y"):
            parts = chance.choices(
                ["..", "..", ".", "a", "b", "x", "y", ""], k=chance.randint(1, 3)
            )
            entries[path] = Entry(path, stat.S_IFLNK, 0, 0, link="/".join(parts) or "/")
            (top / path).symlink_to(entries[path].link)
        for path in ("x", "a/x", "a/b/y"):
            if plan.leads_to_one_of(entries[path], entries):
                accepted += 1
                assert (top / path).resolve(strict=True).is_relative_to(top)
    assert accepted > 30


async def test_many_batches_on_dropbear(new_box, dropbear, account, local):
    files = {f"d{number % 7}/{number}": os.urandom(number * 10) for number in range(1700)}
    source, box, steps = fill(local / "app", files), new_box(dropbear), []

    class Watcher(Caller):
        async def progress(self, done, total, message):
            steps.append((done, total))

    await box.upload(local_path="app", remote_path="app", caller=Watcher())
    assert steps[-1] == (sum(map(len, files.values())),) * 2
    await box.download(remote_path="app", local_path="back")
    assert picture(local / "back") == picture(source)


async def test_what_has_a_locks_name_but_is_none_stays(any_box, account):
    file = account.write("f", "old")
    impostor = account.write(f"{stem(str(file))}.lock", "someone's text")
    await any_box().write_file(path="f", content="new")
    assert (file.read_text(), impostor.read_text()) == ("new", "someone's text")


async def test_a_host_that_cannot_look_gets_nothing(new_box, account, local):
    there = on_host(account, "app", {"../outside/": ""}, {"d": "../outside"})
    fill(local / "app", {"d/f": "1"})
    box = new_box(wrapper=with_program(account, "stat", "exit 1"))
    for verb in ("upload", "download"):
        assert "needs a stat" in await box.error(verb, local_path="app", remote_path="app")
    assert not (there / "d/f").exists()


def with_program(account, name, script):
    """A wrapper under which the host runs that script in place of a program."""
    folder = account.write(f"programs/{name}", f"#!/bin/sh\n{script}\n", 0o755).parent
    return f"env PATH={folder}:/usr/bin:/bin"


async def stopped_upload(box, source, is_busy, go_on):
    paths = {"local_path": source, "remote_path": "app"}
    job = job_id(await box.upload(**paths))
    await asyncio.to_thread(wait_until, is_busy, 60)
    said = await box.upload(**paths, job=job, stop=True)
    go_on()
    while "still running" in said:
        said = await box.upload(**paths, job=job)
    return said


@pytest.mark.parametrize(
    ("source", "count", "size"), [("app", 3, LARGEST_BATCHED + 1), ("app", 150, 3), ("app/0", 1, 3)]
)
async def test_a_stop_that_comes_during_a_rewrite(
    new_box, account, local, monkeypatch, source, count, size
):
    """That write is finished, and no further one begins."""
    monkeypatch.setattr(transfer_job, "TIDY_WITHIN", 0)
    files = [str(number) for number in range(count)]
    there = on_host(account, "app", dict.fromkeys(files, "old"))
    fill(local / "app", dict.fromkeys(files, "n" * size))
    slow_flush = with_program(account, "dd", ": >~/busy; until [ -e ~/go ]; do sleep 0.05; done")
    box = new_box(wrapper=slow_flush, answer_within=0.1)
    busy, go = account.home / "busy", account.home / "go"
    said = await stopped_upload(box, source, busy.exists, go.touch)
    assert ("[stopped]" if count > 1 else "Uploaded 3 bytes") in said
    contents = {path.read_text() for path in there.iterdir()}
    assert contents == {"n" * size, *["old"] * (count > 1)}


async def test_a_stop_that_comes_at_the_end_of_a_write_by_sftp(
    new_box, sftp_only, account, local, monkeypatch
):
    busy, go, undo = threading.Event(), threading.Event(), sftp_copy.Write.undo

    def slow_undo(*arguments):
        busy.set()
        go.wait(60)
        undo(*arguments)

    monkeypatch.setattr(sftp_copy.Write, "undo", slow_undo)
    monkeypatch.setattr(transfer_job, "TIDY_WITHIN", 0)
    fill(local / "app", {"a": "1", "b": "2"})
    box = new_box(sftp_only, answer_within=0.1)
    assert await stopped_upload(box, "app", busy.is_set, go.set) == "[stopped]"
    assert names(account.home / "app") == ["a"]


async def test_a_file_with_holes(new_box, account, local):
    """The tar of macOS and FreeBSD leaves them out by default."""
    there = on_host(account, "app", {"a": "start", "b": os.urandom(1 << 20)})
    os.truncate(there / "a", 1 << 19)
    as_on_bsd = with_program(account, "tar", 'exec /bin/tar --format=posix --sparse "$@"')
    await new_box(wrapper=as_on_bsd).download(remote_path="app")
    assert (local / "app/a").read_bytes().rstrip(b"\0") == b"start"


async def test_files_that_are_shorter_than_they_claim(any_box, local):
    """tar fills them up with zeros, as it does after a read error."""
    folder = Path("/sys/class/net/lo/statistics")
    await any_box().download(remote_path=str(folder))
    assert (local / "statistics/collisions").read_bytes() == (folder / "collisions").read_bytes()


@pytest.mark.parametrize("size", [-512, 2**80])
async def test_an_archive_from_a_host_that_lies(new_box, account, local, size):
    header = tarfile.TarInfo("./f")
    sound = header.tobuf(tarfile.GNU_FORMAT)
    header.size = size
    account.write("archive", sound + header.tobuf(tarfile.GNU_FORMAT))
    on_host(account, "app", {"f": "1", "g": "2", "h": "3"})
    box = new_box(wrapper=with_program(account, "tar", "cat ~/archive"))
    assert "3 new" in await box.download(remote_path="app")
    assert (local / "app/f").read_text() == "1"


@pytest.mark.quick
async def test_a_file_that_vanishes_takes_no_others_along(tmp_path, monkeypatch):
    fill(tmp_path, {"kept": ""})
    with monkeypatch.context() as patch:
        patch.setattr(os, "listdir", lambda path: ["gone", "kept"])
        entries = await LocalTree(tmp_path, lambda path: False).walk()
    assert [entry.path for entry in entries] == [TOP, "kept"]
