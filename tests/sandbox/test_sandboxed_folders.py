"""A folder's transfer can do no more than a command in the sandbox."""

import pytest

pytestmark = pytest.mark.anyio


async def test_folders_go_through_the_sandbox(host, tmp_path):
    (tmp_path / "in/app/d").mkdir(parents=True)
    (file := tmp_path / "in/app/d/f").write_text("old")
    host.write("work/app/hidden/key", "secret")
    host.write("work/token", "secret")
    host.policy(denyRead=["~/work/app/hidden", "~/work/token"])
    async with host.serve("--tools", "command,files", "--local-dir", f"{tmp_path}/in") as box:

        async def said(verb, **arguments):
            return (await box.call(verb, **arguments)).content[0].text

        assert "1 new" in await said("upload", local_path="app", remote_path="work/app")
        file.write_text("new")
        assert "1 replaced" in await said("upload", local_path="app", remote_path="work/app")
        refused = await said("upload", local_path="app", remote_path="elsewhere")
        assert ": ./elsewhere: Cannot mkdir: Read-only file system. The srt sandbox" in refused
        assert "srt sandbox may be" in await said("read_file", path="work/app/hidden/key")
        assert "is hidden by the srt sandbox" in await said("read_file", path="work/token")
        await said("download", local_path="back", remote_path="work/app")
    assert not (host.home / "elsewhere").exists()
    assert (tmp_path / "in/back/d/f").read_text() == "new"
    assert not (tmp_path / "in/back/hidden/key").exists()
