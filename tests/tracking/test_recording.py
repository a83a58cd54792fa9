"""What a call changes in a tracked folder is recorded, by whatever means, and nothing else is."""

import asyncio
import contextlib
import os
import shutil

import mcp_types as types
import psutil
import pytest

from support.bundles import job_id
from support.hosts import wait_until
from support.tracking import change_id

pytestmark = pytest.mark.anyio

WAIT_FOR_GO = "until [ -e go ]; do sleep 0.05; done"


async def test_the_result_names_the_files_and_the_person_gets_the_diff(project, tmp_path):
    app, audit = project.folder, tmp_path / "audit"
    project.write("gone", "x\ny\n")
    async with project.serve("--audit-log", audit) as box:
        assert await box.text("cat app/gone") == "x\ny\n[exit 0]"
        assert not project.store.exists()  # a known read costs nothing
        assert await box.text("touch app/a.conf elsewhere") == "[exit 0]"
        project.write("by-the-owner", "between calls\n")
        text = await box.text(
            "sed -i s/two/2/ a.conf; rm gone; mkdir d; echo hi >d/new; chmod 600 a.conf", cwd="app"
        )
        first = change_id(text)
        files = "a.conf (+1 -1, mode 600), d/new (new, +1), gone (removed, -2)"
        assert text == f"[Change {first}: in {app}: {files}]\n[exit 0]"
        text = await box.text("printf x >'app/odd\n[exit 0]'; mkdir app/.git; touch app/.git/HEAD")
        assert r".git (new), odd\n[exit 0] (new, +1)" in text and "HEAD" not in text

    listing = project.verb("changes").stdout
    assert listing.startswith(first) and "sed -i s/two/2/" in listing and files in listing
    owner = "owner {0.st_uid}:{0.st_gid}".format(app.stat())
    assert (
        project.verb("changes", first)
        .stdout.split("\n", 1)[1]
        .startswith(
            f"--- {app}/a.conf\tfile, mode 644, {owner}\n"
            f"+++ {app}/a.conf\tfile, mode 600, {owner}\n"
            "@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n--- /dev/null\n"
        )
    )
    assert f"change {first}]" in project.verb("log", "--audit-log", audit).stdout
    assert "There is no change" in project.verb("changes", "../../x").stderr
    assert "ok   track     app: 7 entries" in project.verb("check").stdout


async def test_file_tools_and_uploads_make_one_change_each(project, tmp_path):
    (tmp_path / "big").write_bytes(os.urandom(3_000_000))  # this takes several commands
    (tmp_path / "tree").mkdir()
    for name in "ab":
        (tmp_path / "tree" / name).write_text("x\n")
    flags = ("--tools", "command,files", "--local-dir", tmp_path, "--result", "json")
    async with project.serve(*flags) as box:
        for verb, arguments, told in [
            ("edit_file", {"path": "app/a.conf", "old_text": "one", "new_text": "1"}, "(+1 -1)"),
            ("write_file", {"path": "app/b", "content": "b\n"}, "app/b (new, +1)"),
            ("upload", {"local_path": "tree", "remote_path": "app/tree"}, "b (new, +1)"),
            ("upload", {"local_path": "big", "remote_path": "app/in/big"}, "in/big (new)"),
        ]:
            text = (await box.call(verb, **arguments)).content[0].text
            assert text.endswith(f"{told}]") and text.count("[Change") == 1, text
        data = (await box.call(undo=change_id(text))).structured_content
        assert data["exit_code"] == 0 and not (project.folder / "in").exists()
        assert data["change"] == change_id(data["notes"][-1])
        assert "change" not in (await box.call(command="touch x")).structured_content


async def test_each_call_to_a_terminal_has_its_own_change(project):
    async with project.serve() as box:
        job = job_id(await box.text("sh", terminal=True))
        text = await box.text(job=job, stdin="echo typed >>app/a.conf\n")
        assert "a.conf (+1 -0)]" in text
        assert "b (new)]" in await box.text("touch app/b")  # an idle terminal overlaps nothing
        project.write("by-the-owner", "")
        text = await box.text(job=job, stdin="touch app/c; exit\n")
        assert "by-the-owner (new); it spans time between calls" in text
        assert "app/c (new)]" in text and "b (new)" not in text


async def test_a_job_outlives_its_client_and_overlaps_another_supervisors_call(project):
    async with project.serve() as box:
        job = job_id(await box.text(f"{WAIT_FOR_GO}; echo late >app/late", background=True))
    async with project.serve() as box:
        assert f"may include the work of job {job}" in await box.text("touch app/now")
        project.account.write("go", "")
        text = await box.text(job=job)
        assert "late (new, +1)" in text and "may include the work of job" in text
        assert "Change" not in await box.text(job=job)
        texts = await asyncio.gather(*(box.text(f"touch app/p{n}") for n in range(4)))
        assert all(f"p{n} (new)" in text for n, text in enumerate(texts))
        text = await box.error("touch app/killed; sleep 99", timeout=3)
        assert "killed (new)]" in text and "timed out" in text
        text = await box.text("mkdir 1 2; touch 1/{1..9} 2/1", cwd="app")
        assert f"in {project.folder}: 1/1 (new), " in text and "1/8 (new), and 2 more]" in text
        assert "lingers (new)]" in await box.text("touch app/lingers; sleep 99 &")
    assert not list((project.store / "spans").iterdir())


async def test_a_servers_change_takes_no_calls_work_and_is_not_undone_unseen(project):
    questions = []

    async def decline(context, params):
        questions.append(params.message)
        await asyncio.sleep(1)
        return types.ElicitResult(action="decline")

    async with project.serve(elicitation_callback=decline) as box:
        job = job_id(await box.text("touch app/pid; sleep 999", background=True))
        await box.text("echo 4 >>a.conf; echo 1 >b", cwd="app")
        project.write("b", "1\n2\n")
        thesis = project.write("thesis.md", "by hand\n")
        text = await box.text(job=job, stop=True)
        assert "app: b (+1 -0), pid (new), thesis.md (new, +1);" in text
        assert "may hold anyone's work" in text
        assert "approval" in await box.error(undo=change_id(text))
    assert str(thesis) in questions[0] and "anyone's work" in questions[0] and thesis.exists()


async def test_a_folder_that_does_not_exist_yet_is_tracked_from_its_start(project):
    shutil.rmtree(project.folder)
    said = project.verb("check")
    assert said.returncode == 0 and "app does not exist yet" in said.stdout
    async with project.serve() as box:
        text = await box.text("mkdir app; echo 1 >app/a")
        assert text == f"[Change {change_id(text)}: {project.folder}/a (new, +1)]\n[exit 0]"
        await box.text(undo=change_id(text))
    assert not project.folder.exists()


async def test_a_killed_supervisors_change_is_not_lost(project):
    async with project.serve() as box:
        await box.text(f"rm app/a.conf; {WAIT_FOR_GO}", background=True)
    await asyncio.to_thread(wait_until, lambda: not (project.folder / "a.conf").exists())
    for process in project.account.processes("ssh-mcp"):  # the job itself goes on
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    await asyncio.to_thread(wait_until, lambda: not project.account.processes("ssh-mcp"))
    listing = project.verb("changes").stdout
    assert "a.conf (removed, -3); its job's end was not seen" in listing
    assert project.verb("undo", listing[:8], "--yes").returncode == 0
    assert (project.folder / "a.conf").read_text() == "one\ntwo\nthree\n"


async def test_a_scan_that_fails_is_told_and_made_up_for(project):
    async with project.serve() as box:
        text = await box.text("rm app/a.conf; chmod 0 .ssh-mcp/box.changes1/changes")
        assert "WARNING: what this changed may not be recorded" in text
    (project.store / "changes").chmod(0o700)
    assert "a.conf (removed, -3); its job's end was not seen" in project.verb("changes").stdout


async def test_what_cannot_be_tracked_is_refused_by_name(project):
    for number in range(51):  # sparse, so they cost no room
        os.truncate(project.write(f"{number}.bin", ""), 4_000_000)
    said = project.verb("check")
    assert said.returncode == 1 and "204 MB in 52 files, and the most is 200 MB" in said.stdout
    assert "is not a folder" in project.verb("check", "--track", "app/a.conf").stdout
    assert "track needs a POSIX shell" in project.verb("check", "--shell", "raw").stdout
    config = project.verb("config", "--track", "/etc").stdout
    assert [line for line in config.splitlines() if "app" in line and "/etc" in line], config

    shutil.rmtree(project.store)
    project.account.write(".ssh-mcp/box.changes1", "in the way")
    said = project.verb("run", "touch ran")
    assert "Nothing ran. Changes cannot be recorded" in said.stderr
    assert not (project.account.home / "ran").exists()


async def test_a_host_without_python_refuses_it(project):
    only = project.account.write("only/.keep", "").parent
    for name in ("sh", "cat", "ls", "touch"):
        (only / name).symlink_to(f"/bin/{name}")
    project.account.write(".bashrc", f"PATH={only}\n")
    said = project.verb("run", "touch app/x")
    assert "track does not work here" in said.stderr and not (project.folder / "x").exists()


async def test_only_a_bundle_with_track_offers_undo_and_never_to_read(project, bundle_for):
    async with project.serve("--tools", "command,read") as box:
        tools = (await box.client.list_tools()).tools
        assert ["undo" in tool.input_schema["properties"] for tool in tools] == [True, False]
    async with bundle_for().serve() as box:
        assert "no argument 'undo'" in await box.error(undo="12345678")
