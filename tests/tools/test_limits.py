"""root, local_dir, deny, and what a bundle without a free shell protects."""

import json

import pytest

from ssh_mcp_server.files import rules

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
    first, *rest = map(json.loads, log.splitlines())
    assert (first["tool"], first["path"]) == ("read_file", f"{account.home}/app/ok")
    assert [line["rule"] for line in rest] == ["deny"] * 6
    assert "SECRET" not in log


@pytest.mark.parametrize("limit", [{"tools": ("files",)}, {"allow": ("^ls",)}])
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
