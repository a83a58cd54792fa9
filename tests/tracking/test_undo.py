"""An undo puts back exactly what was there, or says what it could not, under every limit."""

import asyncio
import os
import random
import shutil
from pathlib import Path

import mcp_types as types
import pytest

from support.bundles import job_id
from support.hosts import PARTS
from support.tracking import change_id, picture

pytestmark = pytest.mark.anyio

SAMPLE = Path(__file__).parents[1] / "stored/0.3.0/box.changes1"
SECRET = "sk-live-4f9a8b7c6d5e4f3a2b1c"
STEPS = [
    "echo $RANDOM >>{0}",
    "rm -rf {0}",
    "rm -rf {0}; mkdir {0}; echo inner >{0}/a",
    "rm -rf {0}; ln -s {1} {0}",
    "mv -T {0} {1}",
    "ln -f {0} {1}",
    "chmod 500 {0}",
    "chmod 2750 {0}",
    "sed -i 1d {0}",
    "head -c 300 /dev/urandom >{0}",
]
NAMES = ["a", "b", "a/a", "b/a", "a/b", "a.b", "'é \"x'", "$'\\xff'"]


async def test_any_change_is_undone_and_redone_on_the_oldest_python(project):
    project.account.write(".bashrc", f"PATH={PARTS}/python3.6/bin:$PATH; export LC_ALL=C\n")
    chance, undone = random.Random(26), 0
    async with project.serve() as box:
        for _ in range(25):
            steps = [chance.choice(STEPS).format(*chance.sample(NAMES, 2)) for _ in range(5)]
            before = picture(project.folder)
            text = await box.text("; ".join(steps), cwd="app")
            after = picture(project.folder)
            assert ("[Change" in text) == (after != before), steps
            if after != before:
                text = await box.text(undo=change_id(text))
                assert text.endswith("[undone]") and picture(project.folder) == before, steps
                await box.text(undo=change_id(text))
                assert picture(project.folder) == after, steps
                undone += 1
    assert undone > 15


async def test_it_refuses_whole_and_destroys_nothing_that_it_has_not_kept(project):
    app = project.folder
    os.truncate(project.write("big", ""), 5_000_000)
    async with project.serve() as box:
        change = change_id(await box.text("echo 4 >>a.conf; mkdir d; touch d/e", cwd="app"))
        for later in ("d/e", "d/later"):
            project.write(later, "the owner's")
            expected = picture(app)
            text = await box.error(undo=change)
            assert f"changed since {change}: '{app}/{later}'" in text and picture(app) == expected
            project.write("d/e", "")
        (app / "d/later").unlink()
        assert "still needs its reload" in await box.text(undo=change)
        assert (await box.text(undo=change)).startswith(f"{change} was already undone.")
        listed = (await box.text(undo="list")).splitlines()
        assert listed[0].endswith(f"undo {change}") and listed[2].startswith(change)

        text = await box.text("mv big moved; rm a.conf", cwd="app")
        assert "2 not kept" in text
        text = await box.text(undo=change_id(text))
        assert f"{app}/big (its old content was not kept: too big)" in text
        assert f"{app}/moved (its new content would be lost: too big)" in text
        assert sorted(os.listdir(app)) == ["a.conf", "moved"] and text.endswith("[partly undone]")

        project.write("d/inner", "")
        text = await box.text("chmod 0 d", cwd="app")  # what is in it has not gone
        assert text.endswith("app/d (mode 0)]\n[exit 0]")
        assert (await box.text(undo=change_id(text))).endswith("[undone]")


@pytest.mark.parametrize("tag", ["", "NOPASSWD:"])
async def test_what_root_changed_is_undone_as_root(project, grant_sudo, tag):
    grant_sudo(tag)
    for name, mode in (("roots", 0o644), ("shadow", 0o600)):
        os.chown(project.write(name, "old\n", mode), 0, 0)
    before = picture(project.folder)
    env = {} if tag else {"MCP_BOX_SUDO_PASSWORD": project.account.password}
    async with project.serve("--wrapper", "nice", env=env) as box:
        script = "echo new >roots; chown 1:1 roots a.conf; chmod 620 shadow"
        change = change_id(await box.text(f"sudo sh -c '{script}'", cwd="app"))
        assert (await box.text(undo=change)).startswith(f"Undid {change} as root.")
        assert picture(project.folder) == before
        text = await box.text("echo new | sudo tee -a app/shadow >/dev/null")
        assert "shadow (changed); 1 not kept" in text
        assert "was not kept: unreadable" in await box.error(undo=change_id(text))
    async with project.serve("--deny", "^sudo write_file", env=env) as box:
        change = change_id(await box.text("sudo chmod 444 app/roots"))
        assert "Refused by rule deny" in await box.error(undo=change)


async def test_every_limit_holds(project):
    questions = []

    async def decline(context, params):
        questions.append(params.message)
        await asyncio.sleep(1)
        return types.ElicitResult(action="decline")

    env = project.write(".env", f"A=1\nAPI_KEY={SECRET}\n")
    project.write("private/key", "hidden\n")
    limits = ("--redact", "secrets", "--deny", "private/", "--ask", "a.conf")
    async with project.serve(*limits, elicitation_callback=decline) as box:
        secret = change_id(await box.text("sed -i s/4f9a/0000/ app/.env"))
        assert SECRET not in await box.text(undo=secret) and SECRET in env.read_text()
        denied = change_id(await box.text("rm app/priv*/key"))
        assert "Refused by rule deny" in await box.error(undo=denied)
        asked = change_id(await box.text("rm app/a.c*"))
        assert "approval" in await box.error(undo=asked)
        assert f"Put back:\n    {project.folder}/a.conf" in questions[0]
    diff = project.verb("changes", secret, *limits).stdout
    assert "-API_KEY=[redacted" in diff and "+API_KEY=[redacted" in diff and "sk-live" not in diff
    assert "hidden" not in project.verb("changes", denied, *limits).stdout
    for flags, rule in [
        (("--root", "elsewhere"), "root"),
        (("--tools", "read"), "tools"),
        (("--deny", "a.conf"), "deny"),
        (("--allow", "^ls"), "track"),
    ]:
        assert f"Refused by rule {rule}" in project.verb("undo", asked, *flags).stderr
    assert "-hidden" in project.verb("changes", denied, "--ask", "changes").stdout
    assert "Refused by rule track" in project.verb("changes", denied, "--wrapper", "nice").stderr
    assert project.verb("changes", "--wrapper", "nice").stdout.startswith("Not shown: 4 made")
    assert not (project.folder / "a.conf").exists()
    assert project.verb("undo", asked, "--root", "app").returncode == 0


async def test_a_stored_change_is_shown_and_undone(project):
    """The sample's paths and owner are replaced by this account's."""
    for file in SAMPLE.glob("*/*"):
        data = file.read_bytes()
        if file.parent.name == "changes":
            facts = project.folder.stat()
            data = data.replace(b"/srv/app", bytes(project.folder))
            data = data.replace(b"[1000, 1000]", b"[%d, %d]" % (facts.st_uid, facts.st_gid))
        project.account.write(project.store / file.relative_to(SAMPLE), data)
    shutil.rmtree(project.folder)
    project.write("a.conf", "one\n2\nthree\n", 0o600)
    [change] = os.listdir(SAMPLE / "changes")
    assert " one\n-two\n+2\n" in project.verb("changes", change).stdout
    assert project.verb("undo", change).stdout.startswith(f"Undid {change}.")
    assert (project.folder / "a.conf").read_text() == "one\ntwo\nthree\n"
    assert os.readlink(project.folder / "d/link") == "../a.conf"


async def test_without_sudo_it_does_what_the_account_can(project):
    os.chown(project.folder / "a.conf", 0, 0)
    locked = project.write("locked/file", "old\n")
    for path in (locked, locked.parent):
        os.chown(path, 0, 0)
    async with project.serve() as box:
        text = await box.text(undo=change_id(await box.text("sed -i 1d app/a.conf")))
        assert f"except for {project.folder}/a.conf (Operation not permitted)." in text
        assert (project.folder / "a.conf").read_text() == "one\ntwo\nthree\n"
        job = job_id(await box.text("until rm go 2>&-; do sleep 0.05; done", background=True))
        locked.write_text("new\n")
        project.account.write("go", "")
        change = change_id(await box.text(job=job))
    text = project.verb("undo", change, "--yes").stderr
    assert "file (it cannot be written)" in text and "MCP_BOX_SUDO_PASSWORD" in text


@pytest.mark.parametrize(
    ("command", "copy"),
    [
        ("gzip big", "big.gz"),
        ("gzip -k big; : >big", "big.gz"),
        ("mv .git old", "old/HEAD"),
        ("mv .git old; mkdir .git", "old/HEAD"),
    ],
)
async def test_a_new_file_stays_if_it_may_hold_what_was_not_kept(project, command, copy):
    os.truncate(project.write("big", ""), 5_000_000)
    project.write(".git/HEAD", "main\n")
    async with project.serve() as box:
        text = await box.text(undo=change_id(await box.text(f"{command}; rm a.conf", cwd="app")))
        assert (project.folder / copy).exists() and (project.folder / "a.conf").exists()
        assert f"{copy} (it may hold what was not kept)" in text
        assert text.endswith("[partly undone]")


async def test_a_growing_log_keeps_no_new_file(project):
    os.truncate(project.write("log", ""), 5_000_000)
    async with project.serve() as box:
        await box.text(undo=change_id(await box.text("echo >>log; touch new", cwd="app")))
    assert not (project.folder / "new").exists()


async def test_no_mode_is_put_back_through_a_new_hard_link(project):
    project.write("private", "same\n", 0o600)
    project.write("public", "same\n")
    before = picture(project.folder)
    async with project.serve() as box:
        await box.text(undo=change_id(await box.text("ln -f private public", cwd="app")))
    assert picture(project.folder) == before


async def test_a_refusal_names_the_changes_in_the_way(project):
    async with project.serve() as box:
        commands = ["echo 1 >>a.conf", "echo 2 >>a.conf", "touch other", "echo 3 >>a.conf"]
        first, second, _, last = [change_id(await box.text(c, cwd="app")) for c in commands]
        assert f"First undo {last}, then {second}, or" in await box.error(undo=first)
        project.write("a.conf", "the owner's")
        assert "No recorded change did that" in await box.error(undo=last)


async def test_it_refuses_whole_if_a_files_folder_has_gone(project):
    project.write("d/file", "")
    async with project.serve() as box:
        change = change_id(await box.text("rm d/file a.conf", cwd="app"))
        await box.text("mv d e; ln -s e d", cwd="app")
        assert f"changed since {change}: '{project.folder}/d'" in await box.error(undo=change)
    assert not (project.folder / "a.conf").exists()


async def test_what_a_job_changed_before_a_call_did_is_undone_after_the_call(project):
    before = picture(project.folder)
    async with project.serve() as box:
        command = "echo job >app/a.conf; echo done; sleep 999"
        job = job_id(await box.text(command, until="done"))
        calls = [change_id(await box.text(f"echo {n} >>app/a.conf")) for n in range(2)]
        text = await box.text(job=job, stop=True)
        assert "a.conf (+1 -3)" in text
    for change in [*reversed(calls), change_id(text)]:
        assert project.verb("undo", change, "--yes").returncode == 0
    assert picture(project.folder) == before
