"""The narrow tools and resources in built bundles, through the official client."""

import base64
import json
import shutil

import pytest
from mcp.shared.exceptions import MCPError

from support.hosts import NODE, NPM_BIN
from support.pictures import SAMPLES

pytestmark = pytest.mark.anyio


async def test_a_bundle_without_the_command_tool(bundle_for, account):
    account.write("site/a b", "text")
    account.write("site/blob", b"\0\1")
    account.write("site/p.gif", SAMPLES["gif"])
    bundle = bundle_for("--tools", "files,docker,git,ping", "--root", "~/site")
    async with bundle.serve() as box:
        hints = {tool.name: tool.annotations for tool in (await box.client.list_tools()).tools}
        reading = {"read_file", "tail_file", "list_directory", "docker_logs", "ping"}
        changing = {"write_file", "edit_file", "upload", "download", "git_pull"}
        changing |= {"docker_restart", "docker_exec"}
        assert {name: (h.read_only_hint, h.destructive_hint) for name, h in hints.items()} == {
            f"box_{verb}": (verb in reading, verb in changing) for verb in reading | changing
        }
        assert (await box.call("read_file", path="p.gif")).content[0].mime_type == "image/gif"
        assert not (await box.call("download", remote_path="blob")).is_error
        assert (bundle.home / "Downloads/ssh-mcp/box/blob").read_bytes() == b"\0\1"

        async def resource(uri):
            return (await box.client.read_resource(uri)).contents[0]

        [top] = (await box.client.list_resources()).resources
        [template] = (await box.client.list_resource_templates()).resource_templates
        assert (top.uri, template.uri_template) == ("ssh://box/~/site", "ssh://box/{+path}")
        assert " a b\n" in (await resource(top.uri)).text
        assert (await resource(f"ssh://box{account.home}/site/a%20b")).text == "text"
        assert base64.b64decode((await resource("ssh://box/~/site/blob")).blob) == b"\0\1"
        for uri, said in (("ssh://box/etc/passwd", "rule root"), ("ssh://b/x", "not a file here")):
            with pytest.raises(MCPError, match=said):
                await resource(uri)


async def test_a_fleet(build, account, sshd, tmp_path):
    login = {"host": f"{account.name}@127.0.0.1:{sshd.port}", "key": str(account.key)}
    rows = "".join(f"{key} = {json.dumps(value)}\n" for key, value in login.items())
    (tmp_path / "hosts.toml").write_text(f"[hosts.web]\n{rows}[hosts.db]\n{rows}deny = ['f$']")
    flags = ["--from", tmp_path / "hosts.toml", "--fleet", "lab", "--tools", "files"]
    account.write("f", "text")
    async with build(*flags, name="lab").serve() as lab:
        assert (await lab.client.read_resource("ssh://web/~/f")).contents[0].text == "text"
        assert "rule deny" in (await lab.call("read_file", host="db", path="f")).content[0].text


async def test_file_tools_stay_inside_srt(new_box, account, request):
    request.addfinalizer(lambda: shutil.rmtree(f"/tmp/ssh-mcp-{account.uid}", ignore_errors=True))
    programs = account.write(".nvm/versions/node/v22.12.0/bin/npm", "").parent
    (programs / "node").symlink_to(NODE)
    (programs / "srt").symlink_to(NPM_BIN / "srt")
    policy = {"filesystem": {"allowWrite": ["~/work"], "denyRead": ["~/private"]}}
    account.write(".srt-settings.json", json.dumps(policy))
    for name in ("work/f", "private/f", "f"):
        account.write(name, "old")
    box = new_box(wrapper="srt")
    await box.edit_file(path="work/f", old_text="old", new_text="new")
    assert (account.home / "work/f").read_text() == "new"
    assert "does not exist" in await box.error("read_file", path="private/f")
    assert "write_file failed" in await box.error("write_file", path="f", content="new")
    assert (account.home / "f").read_text() == "old"
