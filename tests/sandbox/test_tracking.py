"""The supervisor records from outside the sandbox, and must give a command nothing by that."""

import pytest

from support.bundles import job_id
from support.tracking import change_id, picture

pytestmark = pytest.mark.anyio

HIDDEN = b"hidden from the sandbox"


async def test_it_keeps_nothing_hidden_and_undoes_from_inside(host):
    for name in ("work/app/.env", "work/app/keys/one", "work/app/deep/x.pem", ".aws/credentials"):
        host.write(name, HIDDEN + name.encode())
    host.write("work/app/a.conf", "old\n")
    outside = host.write("outside/file", "old\n")
    host.write(".aws/open/config", "shown again\n")
    denied = ["~/.aws", "~/work/app/.env", "~/work/app/keys", "~/work/**/*.pem"]
    host.policy(denyRead=denied, allowRead=["~/.aws/open"])
    app = host.home / "work/app"
    before = picture(app)
    async with host.serve("--track", "work/app", "--track", "outside", "--track", ".aws") as box:
        command = "echo new >a.conf; ln -s ~/.aws aws; ln -s .env env; mkdir d; echo 1 >d/made"
        text = await box.text(command, cwd="work/app")
        assert "a.conf (+1 -1), aws (new), d/made (new, +1), env (new)]" in text
        assert (await box.text(undo=change_id(text))).endswith("[undone]")
        assert picture(app) == before

        job = await box.text("until rm work/go 2>&-; do sleep 0.05; done", background=True)
        outside.write_text("new\n")
        host.write("work/app/.env", HIDDEN)
        host.write("work/go", "")
        text = await box.text(job=job_id(job))
        assert "outside/file (+1 -1), work/app/.env (changed); 1 not kept" in text
    flags = ("--track", "work/app", "--track", "outside")
    assert "-old\n+new\n" in host.verb("changes", change_id(text), *flags).stdout
    assert "(it cannot be written)" in host.verb("undo", change_id(text), "--yes", *flags).stderr
    assert outside.read_text() == "new\n"
    kept = [file.read_bytes() for file in host.home.glob(".ssh-mcp/box.changes1/contents/*")]
    assert b"old\n" in kept and b"shown again\n" in kept
    assert not [content for content in kept if HIDDEN in content]


async def test_a_command_cannot_choose_what_is_tracked(host):
    host.write(".aws/credentials", HIDDEN)
    host.write("work/app/a.conf", "old\n")
    host.policy(denyRead=["~/.aws"])
    async with host.serve("--track", "work/app") as box:
        text = await box.text("rm -r work/app; ln -s ~/.aws work/app")
        assert "app (now a link)" in text and "credentials" not in text
        assert "passes a link that a command could replace" in await box.error("touch work/x")
    kept = [file.read_bytes() for file in host.home.glob(".ssh-mcp/box.changes1/contents/*")]
    assert kept == [b"old\n"]
