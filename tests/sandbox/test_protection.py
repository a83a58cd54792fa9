import os
import shutil
from pathlib import Path

import pytest

from support.hosts import NPM_BIN

pytestmark = pytest.mark.anyio
HARMLESS = """cd ~/work # . ~/work/a
alias w='ls ~/work'
export GOPATH=~/work/go CDPATH=~/work
case $PWD in
  ~/work/*) . "$HOME/$THEME" ;;
esac
"""


async def test_a_writable_folder_that_holds_a_way_out_is_refused_by_line(host):
    folders = ["~", ".", "/", "~/work/..", "/home", "~/.ssh", "~/.ssh-mcp/box", "~/.bashrc"]
    folders += ["~/.local", "~/bin", "~/.config", "~/.nvm/versions", "~/.npm-global", "~/link"]
    host.outside("ln -s .ssh link")
    async with host.serve() as box:
        for folder in folders:
            host.policy(allowWrite=["~/work", folder])
            assert f'line 5: allowWrite "{folder}" lets a command' in await box.error("true")


async def test_what_a_login_takes_from_a_writable_folder_is_found(host):
    host.outside("ln -s work/notes shortcut")
    host.write("lib/more.sh", "source $HOME/work/deep.sh\n")
    host.write("lib/d/a.sh", ". ~/work/looped.sh\n")
    lines = {
        "[ -f ~/work/env.sh ] && . ~/work/env.sh": "work/env.sh",
        'if [ -d "$HOME/work/bin" ]; then PATH="$HOME/work/bin:$PATH"; fi': "work/bin",
        'export TOOL="${TOOL:-$HOME/work/tool}"; \\. "$TOOL/init"': "work/tool/init",
        'eval "$(~/work/prompt init)"': "work/prompt",
        "python3 -u ~/work/motd.py": "work/motd.py",
        "export PYTHONPATH=~/work/py": "work/py",
        "path+=(/opt/x ~/work/zbin)": "work/zbin",
        ". ~/lib/more.sh": "work/deep.sh",
        'for f in ~/lib/d/*.sh; do . "$f"; done': "work/looped.sh",
    }
    links = {
        "ln -s work/gitconfig .gitconfig": ".gitconfig",
        "rm .gitconfig; mkdir bin; ln -s ../work/tool bin/tool": "bin/tool",
        "ln -sf ../work/hop bin/tool; ln -s /bin/true work/hop": "bin/tool",
    }
    async with host.serve() as box:
        host.write(".zshrc", HARMLESS)
        assert await box.text("true") == "[exit 0]"
        for line, path in lines.items():
            host.write(".zshrc", f"{line}\n")
            assert f"change {host.home}/{path}, which is used by" in await box.error("true"), line
        host.write(".zshrc", "")
        for command, path in links.items():
            host.outside(command)
            assert f"change {host.home}/{path}," in await box.error("true"), command


async def test_a_denial_that_srt_cannot_hold_is_refused(host):
    host.outside("ln -s notes work/link")
    async with host.serve() as box:
        host.policy(denyWrite=["~/work/.env"])
        assert f"Create {host.home}/work/.env" in await box.error("true")
        host.policy(denyRead=["~/work/link"])
        assert f"Name {host.home}/work/notes instead" in await box.error("true")


async def test_no_policy_shows_the_policy_or_the_jobs(host):
    host.write(".srt-settings.json.old", "allowWrite")
    host.policy(allowRead=["~", "~/.s*", "~/.srt-settings.json", "~/.ssh-mcp", "~/.ssh-mcp/box"])
    async with host.serve() as box:
        said = await box.text(
            "cat ~/.srt-settings.json*; ls ~/.ssh-mcp/box /tmp/ssh-mcp-$UID/sockets/"
        )
    assert said.count("Permission denied") == 4 and "allowWrite" not in said


async def test_keys_that_lie_elsewhere_are_hidden_under_an_old_policy(host):
    secrets = ["keys/id", "more/id", ".config/git/credentials", ".local/share/ssh-mcp/keys/box"]
    secrets += ["data/ssh-mcp/keys/box", "dotfiles/aws"]
    for name in [*secrets, "keys/shown", "keys/later"]:
        host.write(name, f"{name}\n")
    host.write(".profile", "export XDG_DATA_HOME=~/data\n")
    host.outside("""mkdir .ssh/old .aws; ln -s ~/keys/id .ssh/old; ln -s ~/more ~/keys/shown .ssh
        ln -s ~/dotfiles/aws .aws/credentials; ln -s /dev/null .ssh/known_hosts; ln -s ~ .ssh/up""")
    host.policy(denyRead=["~/.aws"], allowRead=["~/.ssh/shown"])
    async with host.serve() as box:
        read = f"cat {' '.join(secrets)} keys/shown keys/later 2>/dev/null"
        assert await box.text(read) == "keys/shown\nkeys/later\n[exit 1]"
        host.outside("ln -s ~/keys/later .ssh")
        assert await box.text(read) == "keys/shown\n[exit 1]"


async def test_a_command_cannot_widen_the_policy_with_a_link(host):
    host.write("private/file", "")
    host.policy(allowWrite=["~/work", "~/work/out"])
    async with host.serve() as box:
        assert await box.text("ln -s ~/private work/out") == "[exit 0]"
        assert "Read-only" in await box.text("touch work/out/leak; ln -sfn ~ work/out")
        assert await box.text("rm work/out") == "[exit 0]"


async def test_settings_of_git_and_editors_stay_read_only(host):
    host.outside("git init -q --template= 'work/a b'; mkdir work/.vscode; echo >work/.mcp.json")
    for name in (".idea/x", "main.c"):
        host.write(f"work/é\t\\[*]'$(touch odd)/{name}", "")
    host.write(os.fsdecode(b"work/\xff/main.c"), "")
    host.write("work/two\nlines/main.c", "")
    host.write(os.fsdecode(b"work/\xff/.idea/x"), "")
    host.write("work/two\nlines/.idea/x", "")
    files = "work/é*/.idea/x 'work/a b/.git/'{hooks/x,config} work/.vscode/x work/.mcp.json"
    attempt = f'for f in {files}; do (: >>"$f") 2>/dev/null && echo "$f"; done; mv work/a* work/b'
    async with host.serve() as box:
        assert (await box.text(attempt)).startswith("[stderr]\nmv:")
        host.policy(allowGitConfig=True, denyWrite=["~/work/.vscode"], denyRead=["~/work/.m*"])
        assert (await box.text(attempt)).startswith("work/a b/.git/config\n[stderr]\nmv:")


def test_a_guarded_folder_swapped_for_a_link_during_the_start_shows_nothing(host):
    host.write("work/.vscode/tasks.json", "")
    swap = "case $* in *.vscode*) cd ~/work; mv .vscode old; ln -s ../.ssh .vscode;; esac"
    bwrap = host.write("lib/bwrap", f'#!/bin/sh\n{swap}\nexec bwrap "$@"\n', 0o755)
    host.policy(more={"bwrapPath": str(bwrap)})
    ran = host.verb("run", "cat work/.vscode/authorized_keys")
    assert (host.home / "work/.vscode").is_symlink()
    assert ran.stdout == "" and "Nothing ran" in ran.stderr


def test_a_guarded_folder_that_srt_did_not_mount_is_noticed(host):
    host.write("work/.vscode/tasks.json", "")
    swap = "(cd ~/work; mv .vscode old; ln -s old .vscode)"
    host.fake_srt(f'#!/bin/sh\n{swap}\nexec {NPM_BIN}/srt "$@"\n')
    assert ".vscode changed while the sandbox was starting" in host.verb("run", "true").stderr


def test_a_writable_tmp_leaves_srts_own_folders_alone(host):
    had_one = os.path.exists("/tmp/claude")
    host.policy(allowWrite=["/tmp"], more={"mandatoryDenySearchDepth": 1})
    private = f"/tmp/ssh-mcp-{host.account.uid}"
    ran = host.verb("run", f"mktemp; touch {private}/run/x; mv {private} {private}x")
    pinned = Path("/tmp/claude").is_dir()
    if not had_one:
        shutil.rmtree("/tmp/claude")
    assert ran.stdout.startswith(private) and pinned
    assert "Read-only" in ran.stderr and "busy" in ran.stderr


def test_a_private_folder_that_another_account_made_is_left_alone(host):
    (host.home / ".srt-settings.json").unlink()  # so that the probes run too
    taken = Path(f"/tmp/ssh-mcp-{host.account.uid}")
    taken.mkdir()
    taken.chmod(0o777)
    old = host.write("work/srt-old/file", "").parent
    os.utime(old, (0, 0))
    for name in ("run", "tmp", "cache"):
        (taken / name).symlink_to(host.home / "work")
    ran = host.verb("run", "mktemp; ls work; chmod 777 $TMPDIR; touch $TMPDIR/../run/a")
    made, *listing = ran.stdout.splitlines()
    assert made.startswith(f"{host.home}/.ssh-mcp-sandbox/tmp/") and "Read-only" in ran.stderr
    assert listing == ["notes", "srt-old"] and len(list(taken.iterdir())) == 3
    assert host.verb("run", f"ls {made}").returncode == 0


async def test_the_folders_that_srt_opens_unasked_are_read_only_unless_listed(host, request):
    folders = [Path("/tmp/claude"), host.home / ".npm/_logs", host.home / ".claude/debug"]
    if not folders[0].exists():
        request.addfinalizer(lambda: shutil.rmtree(folders[0]))
    host.outside(f"mkdir -p {' '.join(map(str, folders))}")
    attempt = f"for f in {' '.join(map(str, folders))}; do [ -w $f ] && echo $f; done; true"
    assert len(host.outside(attempt).split()) == 3
    async with host.serve() as box:
        assert await box.text(attempt) == "[exit 0]"
        host.policy(allowWrite=["~/work", "~/.npm"])
        said = await box.text(attempt)
        assert [str(folder) in said.splitlines() for folder in folders] == [False, True, False]
        host.policy(allowWrite=["~/.npm/_logs/mine"])
        assert f"List {folders[1]} instead" in await box.error("true")


def test_work_can_be_fetched_safely_from_a_repository_that_commands_have_changed(host):
    """git run in that repository obeys them, which is why the manual says to fetch from it."""
    commit = "git -c user.name=a -c user.email=a@a.invalid commit -q --allow-empty -m"
    host.outside(f"git init -q work/a; git clone -q work/a safe; cd work/a; {commit} first")
    canary = f"touch {host.home}/ran"
    steps = f"""cd work/a; {commit} second; cp -r .git .git2; echo ../.git2 > .git/commondir
        for key in core.fsmonitor uploadpack.packObjectsHook core.alternateRefsCommand; do
            git config -f .git2/config $key '{canary}; false'
        done"""
    assert host.verb("run", steps).returncode == 0
    fetched = host.outside("cd safe; git fetch -q ~/work/a HEAD; git log --format=%s FETCH_HEAD")
    assert fetched == "second\nfirst\n" and not (host.home / "ran").exists()
    host.outside("git -C work/a status")
    assert (host.home / "ran").exists()
