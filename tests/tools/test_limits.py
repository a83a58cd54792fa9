"""root, local_dir, deny, ask, redact, sudo, and what a bundle without a free shell protects."""

import json
import os
from pathlib import Path

import pytest

from ssh_mcp_server.files import rules
from ssh_mcp_server.person import Caller
from ssh_mcp_server.results.redact import MASK
from ssh_mcp_server.tools.files import read_resource

pytestmark = pytest.mark.anyio


async def test_root_confines(any_box, account, as_user):
    for name in ("site/a", "site/sub/b", "site-other/c", "secret"):
        account.write(name, name)
    as_user("ln -s ../secret site/file; ln -s .. site/up; ln -s ../new site/new; ln -s site alias")
    box = any_box(built_in_root="~/alias", root="~")
    assert await box.read_file(path="site/sub/../a") == "site/a"
    assert await box.read_file(path="site/up/alias/a") == "site/a"
    for path in ("secret", "site/file", "site/up/secret", "site/../secret", "site-other/c", "/no"):
        assert "rule root" in await box.error("read_file", path=path), path
    for path in ("site/new", "site/up/new/deep", "site/none/../../new", "site/file"):
        assert "rule root" in await box.error("write_file", path=path, content=""), path
    await box.error("write_file", path="site/none/../up/new", content="")
    assert "rule root" in await box.error("list_directory", path="site/up")
    assert not (account.home / "new").exists()


async def test_deny_bites_on_every_spelling(new_box, account, as_user, tmp_path):
    for name in ("private/a", "app/.env", "app/ok", "notes"):
        account.write(name, "x")
    as_user("ln -s app/.env link")
    deny = (r"\.env$", "~/private/", r"^write_file .*/app/", "^cat .*notes")
    box = new_box(deny=deny, audit_log=str(tmp_path / "audit"))
    assert await box.read_file(path="app/ok") == "x"
    for verb, arguments in [
        ("read_file", {"path": "link"}),
        ("tail_file", {"path": "app/../private//a"}),
        ("list_directory", {"path": "private"}),
        ("download", {"remote_path": "notes"}),
        ("write_file", {"path": "app/ok", "content": "SECRET"}),
        ("git_pull", {"path": "private"}),
    ]:
        assert "rule deny" in await box.error(verb, **arguments), verb
    log = (tmp_path / "audit").read_text()
    first, *rest = (line for line in map(json.loads, log.splitlines()) if "verdict" in line)
    assert (first["tool"], first["path"]) == ("read_file", f"{account.home}/app/ok")
    assert [line["rule"] for line in rest] == ["deny"] * 6
    assert "SECRET" not in log


@pytest.mark.parametrize(
    "limit", [{"tools": ("files",)}, {"tools": ("files", "read")}, {"allow": ("^ls",)}]
)
async def test_without_a_free_shell_writing_needs_a_root(new_box, account, local, limit):
    box = new_box(**limit)
    account.write("f", "x")
    account.write(".ssh/id_ed25519", "key")
    (local / "f").write_text("y")
    assert await box.read_file(path="f") == "x"
    assert "needs a root" in await box.error("write_file", path="f", content="")
    assert "needs a root" in await box.error("edit_file", path="f", old_text="x", new_text="")
    assert "needs a root" in await box.error("upload", local_path="f", remote_path="f")
    assert "private key" in await box.error("download", remote_path=".ssh/id_ed25519")


@pytest.mark.parametrize("wrapper", ["none", "nice"])
async def test_no_write_hands_back_a_shell(new_box, account, as_user, local, wrapper):
    account.write("dotfiles/rc", "")
    account.write("deploy", "", 0o755)
    as_user("ln -sf dotfiles/rc .bashrc; ln -s .ssh keys; git init -q --separate-git-dir store app")
    box = new_box(allow=("^./deploy",), root="~", wrapper=wrapper)
    for path in (
        *(".profile", "keys/authorized_keys", "dotfiles/rc", "bin/ls", ".config/fish/config.fish"),
        *(
            "app/.git",
            "x/.GIT/hooks/post-merge",
            "store/config",
            "store/hooks/a",
            "x/HEAD",
            "deploy",
        ),
    ):
        assert "rule protected" in await box.error("write_file", path=path, content=""), path
    (local / ".zshenv").write_text("")
    (local / "tool").touch(0o755)
    assert "rule protected" in await box.error("upload", local_path=".zshenv", remote_path="~")
    await box.upload(local_path="tool", remote_path="app")
    assert not (account.home / "app/tool").stat().st_mode & 0o111
    assert "Created" in await box.write_file(path="app/.env", content="")


def test_which_paths_run_code():
    protected = (
        "/data/me/.anything /root/.vimrc /home/other/bin/ls /etc/cron.d/x /etc/profile.d/x"
        " /private/etc/sudoers /usr/local/bin/git /var/spool/cron/root /srv/a/.g\u200cit/config"
        " /Users/me/Library/LaunchAgents/x /C:/Users/me/AppData/Roaming/x /C:/ProgramData/ssh/x"
        " /C:/Users/me/Documents/PowerShell/x /proc/sys/kernel/core_pattern"
    )
    ordinary = "/etc/nginx/nginx.conf /data/me/app/.env /srv/a/.gitignore /srv/a/bin/x /var/lib/a"
    assert [path for path in protected.split() if not rules.runs_code(path, "/data/me")] == []
    assert [path for path in ordinary.split() if rules.runs_code(path, "/data/me")] == []


async def test_local_dir_confines(new_box, account, local):
    home = local.parents[2]
    (home / ".ssh").mkdir()
    (home / ".ssh/id_ed25519").write_text("key")
    (local / "keys").symlink_to(home / ".ssh")
    (local / "dangling").symlink_to(home / ".zshrc")
    account.write("f", "x")
    box = new_box()
    for path in ("~/.ssh/id_ed25519", "../../../.ssh/id_ed25519", "keys/id_ed25519", "dangling"):
        for verb in ("upload", "download"):
            assert "rule local_dir" in await box.error(verb, local_path=path, remote_path="f")
    assert str(local) in await box.error("upload", local_path="none", remote_path="f")
    assert f"{local}/.bashrc" in await box.download(remote_path=".bashrc")

    wide = new_box(local_dir="${HOME}")
    for path in (".ssh/id_ed25519", ".aws/credentials", ".zshrc", "code/.git/hooks/pre-commit"):
        for verb in ("upload", "download"):
            assert "rule local_dir" in await wide.error(verb, local_path=path, remote_path="f")
    assert f"{home}/code/f" in await wide.download(remote_path="f", local_path="code/")
    assert (home / ".ssh/id_ed25519").read_text() == "key"


class Person(Caller):
    def __init__(self, agrees):
        self.agrees, self.questions = agrees, []

    async def approve(self, question):
        self.questions.append(question)
        return self.agrees


async def test_ask(new_box, account, as_user, local):
    file = account.write("etc/f", "old")
    account.write("bin/docker", "#!/bin/sh\ntouch ~/ran", 0o755)
    as_user("ln -s etc/f link")
    (local / "f").write_text("new")
    box = new_box(
        ask=("^(write_file|edit_file|upload|git_pull) .*/etc", "^reboot", "docker restart")
    )
    for verb, arguments, shown in [
        (
            "write_file",
            {"path": "link", "content": "new"},
            f"file:\n    {file}\n\nThe change, as a diff:\n    - old\n    + new",
        ),
        (
            "edit_file",
            {"path": "link", "old_text": "old", "new_text": "new"},
            "as a diff:\n    - old\n    + new",
        ),
        ("upload", {"local_path": "f", "remote_path": "etc"}, f"{local}/f (3 bytes)"),
        ("git_pull", {"path": "etc"}, f"Folder: {file.parent}"),
        ("docker_restart", {"container": "web"}, "docker restart web"),
        ("docker_exec", {"container": "web", "command": "true; reboot"}, "true; reboot"),
    ]:
        person = Person(agrees=False)
        assert "approval" in await box.error(verb, caller=person, **arguments), verb
        assert len(person.questions) == 1 and shown in person.questions[0]
    assert await box.read_file(path="link") == "old"
    assert not (account.home / "ran").exists()
    await box.write_file(path="link", content="new", caller=Person(agrees=True))
    await box.docker_restart(container="web", caller=Person(agrees=True))
    assert file.read_text() == "new" and (account.home / "ran").exists()
    assert "approval" in await box.error("write_file", path="link", content="again")


async def test_redact(new_box, account, local):
    filler = "".join(f"line {n}\n" for n in range(20_000))
    key = "-----BEGIN PRIVATE KEY-----\n" + "aHVudGVyMg\n" * 3000 + "-----END PRIVATE KEY-----\n"
    content = f"DB_PASSWORD=hunter2\nPORT=1\n{filler}{key}DB_PASSWORD=hunter2\n"
    file, box = account.write("f", content), new_box(redact=("secrets",))
    account.write("plain", filler)
    assert await box.read_file(path="f", end_line=2) == f"DB_PASSWORD={MASK}\nPORT=1\n"
    assert await box.read_file(path="f", start_line=20_010, end_line=20_010) == f"{MASK}\n"
    assert "aHVu" not in (tail := await box.tail_file(path="f")) and tail.endswith(f"={MASK}\n")
    assert "hunter2" not in (await read_resource(box.runner, "~/f", Caller())).text
    (local / "masked").write_text(f"{filler}DB_PASSWORD={MASK}")
    for verb, arguments in [
        ("write_file", {"path": "f", "content": f"DB_PASSWORD={MASK}"}),
        ("edit_file", {"path": "f", "old_text": "PORT=1", "new_text": MASK}),
        ("upload", {"local_path": "masked", "remote_path": "f"}),
        ("download", {"remote_path": "f"}),
    ]:
        assert "rule redact" in await box.error(verb, **arguments), verb
    await box.download(remote_path="plain")
    assert sorted(path.name for path in local.iterdir()) == ["masked", "plain"]
    await box.edit_file(path="f", old_text="PORT=1", new_text="PORT=2")
    assert file.read_text() == content.replace("PORT=1", "PORT=2")


async def test_sudo(new_box, account, local, request):
    sudoers = Path("/etc/sudoers.d", account.name)
    request.addfinalizer(sudoers.unlink)
    sudoers.write_text(f"{account.name} ALL=(ALL) ALL\n")
    file = account.write("site/f", "old\n", 0o600)
    os.chown(file, 0, 0)
    (local / "big").write_bytes(data := os.urandom(1 << 20))
    assert "no argument 'sudo'" in await new_box().error("read_file", path="site/f", sudo=True)

    box = new_box(sudo_password=account.password, root="~/site")
    assert "add sudo: true" in await box.error("read_file", path="f")
    await box.edit_file(path="f", old_text="old", new_text="new", sudo=True)
    assert await box.read_file(path="~/site/f", sudo=True) == "new\n"
    await box.upload(local_path="big", remote_path="f", sudo=True)
    await box.download(local_path="back", remote_path="f", sudo=True)
    assert (local / "back").read_bytes() == file.read_bytes() == data
    assert (file.stat().st_uid, file.stat().st_mode & 0o777) == (0, 0o600)
    assert "rule root" in await box.error("read_file", path="/etc/shadow", sudo=True)
    for limit, rule in [({"deny": ("^sudo ",)}, "deny"), ({"allow": ("^ls",)}, "root")]:
        box = new_box(sudo_password=account.password, **limit)
        assert f"rule {rule}" in await box.error("read_file", path="site/f", sudo=True)
