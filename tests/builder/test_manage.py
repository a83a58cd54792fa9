"""--list, --upgrade and --uninstall, and the space that installed bundles take."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import tomllib
import zipfile
from pathlib import Path

import platformdirs
import pytest

from ssh_mcp_server import __version__
from support.building import ROOT, about, run_builder
from support.bundles import BARE_PYTHON, login_flags
from support.hosts import sh

# What the real 0.1.0 installed: each client's file, and the bundle.json of the copy that it names.
RELEASED = json.loads((ROOT / "tests/stored/0.1.0/installed.json").read_text())
LONG_NAME = "web-01-production-eu-west-example-com"


class Machine:
    """A home folder of its own, which shares only the builder's downloads."""

    def __init__(self, home):
        self.home = home
        self.env = {"HOME": str(home), "PATH": "/usr/bin:/bin", "XDG_CACHE_HOME": f"{home}/.cache"}
        self.bundles = home / ".local/share/ssh-mcp/bundles"
        self.runtime = home / ".cache/ssh-mcp-runtime"
        self.runtime.mkdir(mode=0o700, parents=True)
        downloads = platformdirs.user_cache_path("ssh-mcp-build", ensure_exists=True)
        (home / ".cache/ssh-mcp-build").symlink_to(downloads)

    def builder(self, *args, cwd="", status=0):
        done = run_builder(*args, cwd=self.home / cwd, env=self.env)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done.stdout + done.stderr

    def install(self, *args):
        return self.builder(*args, "--host", "alias", "--platform", "here", "--install", "cursor")

    def servers(self, file=".cursor/mcp.json"):
        parse = tomllib.loads if file.endswith(".toml") else json.loads
        return next(iter(parse((self.home / file).read_text()).values()), {})

    def write_servers(self, **servers):
        (self.home / ".cursor/mcp.json").write_text(json.dumps({"mcpServers": servers}))

    def save_answers(self, name, **settings):
        (file := self.bundles.parent / f"answers/{name}.json").parent.mkdir(exist_ok=True)
        file.write_text(json.dumps({"format": 1, "settings": settings}))

    def argv(self, name, file=".cursor/mcp.json"):
        entry = self.servers(file)[name]
        return [entry["command"], *entry["args"]]

    def in_force(self, *entry):
        return " ".join(sh(*self.argv(*entry), "config", env=self.env).split())

    def unpacked(self):
        return [path for path in self.runtime.glob("layers/*") if path.is_dir()]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def released(machine):
    for item in RELEASED:
        file = machine.home / item["file"]
        digest = hashlib.sha256(bytes(file)).hexdigest()[:8]
        folder = machine.bundles / f"{item['client']}-{digest}"
        folder.mkdir(parents=True)
        with zipfile.ZipFile(folder / f"{item['bundle.json']['name']}.pyz", "w") as archive:
            archive.writestr("bundle.json", json.dumps(item["bundle.json"]))
        file.parent.mkdir(parents=True, exist_ok=True)
        text = item["text"].replace("FOLDER", str(folder))
        file.write_text(text.replace("/usr/bin/python3", BARE_PYTHON[0]))
    return machine


def test_what_the_first_release_installed_is_listed(released):
    shown = released.builder("--list", cwd="project")
    assert shown.count("kali  kali@192.0.2.7:2222  version 0.1.0") == 2
    assert "--wrapper srt --deny '\\breboot\\b' --deny halt --permit mkfs" in shown
    assert re.search(r"Hosts:   \w+, \w+\n", shown)
    assert f"lab  2 hosts  version 0.1.0\n  Clients: vscode ({released.home}/project/" in shown
    assert shown.count("OLD:") == 4 and "BROKEN" not in shown


def test_an_upgrade_loses_no_setting(released):
    released.builder("--upgrade")  # outside the project, whose file 0.1.0 did not record
    for item in RELEASED:
        old = item["bundle.json"]
        [entry] = released.servers(item["file"]).values()
        new = about(entry["args"][2])
        assert (new["settings"], new["fleet"]) == (old["settings"], old["fleet"])
        assert new["version"] == __version__
    assert '["\\\\breboot\\\\b", "halt"]' in released.in_force("kali", ".claude.json")
    assert "[db1]" in released.in_force("lab", "project/.vscode/mcp.json")
    [shortened] = released.servers()
    assert len(shortened) < 30 and "timeout 90" in released.in_force(shortened)
    assert "OLD" not in released.builder("--list")


def test_a_bundle_that_cannot_be_upgraded_is_left_and_the_rest_go_on(released):
    file = released.home / ".claude.json"
    file.write_text(file.read_text().replace("--deny=halt", "--deny=\\bhalt"))
    [copy] = released.bundles.glob("claude-code-*/kali.pyz")
    before = file.read_bytes(), copy.read_bytes()
    shown = released.builder("--upgrade", "kali", status=1)
    assert "kali in claude-code is unchanged: --deny holds a control character" in shown
    assert "Upgraded kali in codex" in shown and (file.read_bytes(), copy.read_bytes()) == before


def test_uninstall_reaches_every_client(released):
    assert "These are: kali, lab" in released.builder("--uninstall", "kali", "typo", status=1)
    released.builder("--uninstall", "kali", "lab", LONG_NAME, cwd="project")
    assert [released.servers(item["file"]) for item in RELEASED] == [{}] * 4
    assert not list(released.bundles.rglob("*.pyz"))
    assert "No bundle is installed" in released.builder("--list")


def test_a_projects_entry_is_found_from_anywhere(machine):
    machine.install("box")
    copy = machine.argv("box")
    sh(*copy, "install", "codex", "--config", machine.home / "any.toml", env=machine.env)
    assert f"Clients: codex ({machine.home}/any.toml), cursor" in machine.builder("--list")
    machine.builder("--uninstall", "box")
    assert machine.servers("any.toml") == machine.servers() == {}
    assert not list(machine.bundles.glob("*/*")) and not machine.unpacked()


def test_what_is_broken_is_marked_and_an_upgrade_mends_it(machine):
    machine.install("box", "gone")
    Path(machine.argv("gone")[-1]).unlink()
    shutil.rmtree(machine.bundles / "layers")
    shutil.rmtree(machine.runtime)
    started = subprocess.run(machine.argv("box"), env=machine.env, input=b"", capture_output=True)
    assert b"Run: ssh-mcp-build --upgrade box" in started.stderr
    shown = machine.builder("--list")
    assert "libraries are missing" in shown and "gone.pyz is missing or damaged" in shown
    file = machine.home / ".cursor/mcp.json"
    file.write_text(file.read_text().replace(machine.argv("box")[0], "/gone/python"))
    assert "/gone/python, is gone" in machine.builder("--list", "box")
    machine.builder("--upgrade", "box")
    assert "host alias" in machine.in_force("box")
    machine.builder("--uninstall", "gone")
    assert "BROKEN" not in machine.builder("--list")


def test_a_cut_library_and_an_unreadable_config_are_named(machine):
    machine.install("box")
    argv = machine.argv("box")
    cut = next(machine.bundles.glob("layers/server-*.zip"))
    os.truncate(cut, 1000)
    shutil.rmtree(machine.runtime)
    started = subprocess.run(argv, env=machine.env, input="", capture_output=True, text=True)
    assert f"{cut} is missing or damaged" in started.stderr
    assert "libraries are missing or damaged" in machine.builder("--list")
    machine.builder("--upgrade")
    assert "host alias" in machine.in_force("box")
    (machine.home / ".cursor/mcp.json").write_text("{{")
    assert "mcp.json cannot be read. Repair" in machine.builder("--list")


def test_limits_that_can_no_longer_be_read_are_not_dropped_unasked(machine):
    machine.install("prod", "--tools", "read", "--out", "first")
    os.truncate(machine.argv("prod")[-1], 100)
    again = ["prod", "--host", "alias", "--platform", "here", "--install", "cursor"]
    assert "its limits are not known" in machine.builder(*again, status=1)
    machine.builder(*again, "--replace")
    assert "BROKEN" not in machine.builder("--list")


def test_ten_bundles_take_little_more_space_than_one(machine):
    def size():
        return sum(path.stat().st_size for path in machine.bundles.rglob("*"))

    machine.install("first")
    one = size()
    machine.install(*"abcdefghi")
    assert size() < 1.1 * one and len(machine.unpacked()) == 5


def test_code_is_cleared_only_when_no_running_bundle_holds_it(machine):
    machine.install("box")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(machine.argv("box"), env=machine.env, **pipes) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        server.stdin.flush()
        assert server.stdout.readline()
        machine.builder("--uninstall", "box")
        assert len(machine.unpacked()) == 5
    machine.builder("--upgrade")
    assert not machine.unpacked()


def test_a_new_versions_first_start_clears_code_unused_for_a_month(machine):
    machine.builder("box", "--platform", "here")
    old, recent, foreign = f"server-{'0' * 16}", f"server-{'1' * 16}", "photos"
    for name, used in ((old, (0, 0)), (recent, None), (foreign, (0, 0))):
        marker = machine.runtime / "layers" / name / "in-use"
        marker.parent.mkdir(parents=True)
        marker.touch()
        os.utime(marker, used)
    sh(*BARE_PYTHON, machine.home / "dist/box.pyz", "--version", env=machine.env)
    assert {old, recent, foreign} - {path.name for path in machine.unpacked()} == {old}


def test_only_files_that_we_make_are_cleared(machine):
    foreign = ["layers/photos.zip", "other/config.json", "cursor-mine/box.pyz"]
    files = [machine.bundles / name for name in foreign]
    files += [machine.runtime / name for name in ("layers/a.tmp/b", "layers/a.cleared/b", "a/b")]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
        os.utime(file.parent, (0, 0))
    machine.install("box")
    machine.builder("--uninstall", "box")
    assert all(file.exists() for file in files)


@pytest.mark.parametrize("folder", [".local/share/ssh-mcp", ".cache/ssh-mcp-runtime"])
def test_another_users_link_to_a_folder_of_ours_is_refused(machine, folder):
    link, mine = machine.home / folder, machine.home / "mine"
    shutil.rmtree(link, ignore_errors=True)
    link.parent.mkdir(parents=True, exist_ok=True)
    mine.mkdir(mode=0o700)
    link.symlink_to(mine)
    os.lchown(link, 12345, -1)
    assert "nother user can write to" in machine.builder("--upgrade", status=1)
    assert not os.listdir(mine)


def test_an_upgrade_changes_one_setting_everywhere(machine):
    machine.install("box", "--deny", "rm", "--cwd", "/srv")
    machine.builder("box", "install", "codex", "--timeout", "5", "--host", "me@b:2", "--deny", "dd")
    codex = ("box", ".codex/config.toml")
    shown = machine.builder("--list")
    assert "Other:   --cwd /srv --timeout 5\n  Differs: me@b:2 --deny dd --timeout 5\n" in shown
    assert "box stands for several hosts" in machine.builder("box", "config", status=1)

    shown = machine.builder("--upgrade", "box", "--timeout", "600", "--user", "you", "--cwd", "")
    assert shown.count("Restart") == 1
    for part in ("timeout 600", "user you", "cwd -", 'deny ["rm"'):
        assert part in machine.in_force("box") and part in machine.in_force(*codex)
    for part in ("host b ", "port 2 ", '"dd"]', "longest_wait 3600"):
        assert part in machine.in_force(*codex)
    assert about(machine.home / "dist/box.pyz")["settings"]["timeout"] == 600

    refused = machine.builder("--upgrade", "box", "--deny", "halt", status=1)
    assert refused.count("--deny rm would be lost") == 3 and "halt" not in machine.in_force("box")
    machine.builder("--upgrade", "box", "--deny", "halt", "--replace")
    assert 'deny ["halt"]' in machine.in_force(*codex)


def test_an_entry_loses_neither_its_host_nor_its_version_unasked(machine):
    machine.install("db")
    hostless = ("db", "--timeout", "600", "--platform", "here", "--install", "cursor")
    for out in ("dist", "elsewhere"):
        assert "host alias would be lost" in machine.builder(*hostless, "--out", out, status=1)
    copy = machine.argv("db")[-1]
    later = about(copy) | {"version": "99.0.0"}
    with zipfile.ZipFile(copy, "w") as archive:
        archive.writestr("bundle.json", json.dumps(later))
    assert "99.0.0 would go back" in machine.builder(*hostless, "--host", "alias", status=1)
    assert "Upgrade the builder first" in machine.builder("--upgrade", status=1)


def test_the_builder_runs_verbs_and_checks_every_bundle(machine, account, sshd):
    flags = [*login_flags(account, sshd), "--platform", "here"]
    shown = machine.builder("web", "db", *flags, "--install", "cursor", "--install", "gemini")
    assert shown.count("Restart") == 1 and "ssh-mcp-build web check" in shown
    shutil.rmtree(machine.home / "dist")
    assert machine.builder("web", "run", "whoami; exit 3", status=3).startswith(account.name)
    assert "--follow" in machine.builder("web", "log", "--help")
    machine.builder("--upgrade", "db", "--user", "nobody")
    db, web, advice = machine.builder("check", status=1).splitlines()
    assert db.startswith(f"FAIL db   nobody@127.0.0.1:{sshd.port}  login: ")
    assert web == f"ok   web  {account.name}@127.0.0.1:{sshd.port}" and "db check" in advice
    assert machine.builder("check", "web") == f"{web}\n"
    (machine.bundles.parent / "keys").mkdir()
    (machine.bundles.parent / "keys/one").touch()
    assert "the host still trusts it" in machine.builder("--uninstall", "web")


def test_another_host_and_what_stays_on_it_are_named(machine):
    machine.install("web")
    assert "reaches" not in machine.install("web")
    assert "It reached alias, and now reaches ann@alias." in machine.install("web", "--user", "ann")
    said = machine.builder("--uninstall", "web")
    assert "copies of tracked files" in said and "Any jobs of web go on running" in said


def test_clients_that_keep_other_settings_are_named(machine):
    first = machine.install("prod", "--install", "codex", "--install", "gemini")
    assert "Note:" not in first and "password" not in first
    left = "prod is still installed with other settings in"
    assert f"{left} codex, gemini. " in machine.install("prod", "--deny", "rm")
    assert "prod keeps different settings" in machine.builder("--upgrade", "prod")
    by_verb = sh(*BARE_PYTHON, machine.home / "dist/prod.pyz", "install", "codex", env=machine.env)
    assert f"{left} gemini. " in by_verb
    assert "Note:" not in machine.install("prod", "--deny", "rm", "--install", "gemini")
    pyz = machine.home / "dist/prod.pyz"
    sh(*BARE_PYTHON, pyz, "install", "codex", "--deny", "dd", env=machine.env)
    assert "prod keeps different settings" in machine.builder("--upgrade", "prod")


def test_a_host_that_setup_noted_does_not_stand_in_for_the_whole_address(machine):
    here = ("--platform", "here", "--install", "cursor")
    machine.builder("db", "--host", "admin@db:2222", *here)
    machine.save_answers("db", host="db")  # all that setup saves when the rest is built in
    refused = machine.builder("db", "--timeout", "600", "--out", "other", *here, status=1)
    assert "host db would be lost" in refused and "port 2222" in machine.in_force("db")


def test_an_upgrade_reckons_with_what_setup_saved(machine):
    machine.builder("db", "--platform", "here", "--install", "cursor")
    machine.save_answers("db", host="db", jump="gate", host_key="SHA256:" + "A" * 43)
    machine.builder("--upgrade", "db", "--proxy-command", "nc %h %p")
    assert "BROKEN" not in machine.builder("--list")
    assert "--host-key SHA256:" in machine.builder("--upgrade", "db", "--host", "b", status=1)
    machine.save_answers("db", host="db", user="admin")
    assert "old host: --user" in machine.builder("--upgrade", "db", "--host", "b", status=1)
    machine.builder("--upgrade", "db", "--host", "admin@b")


def test_entries_that_share_a_copy_keep_their_limits(machine):
    machine.install("box", "--ask", "dd")
    entry = machine.servers()["box"]
    machine.write_servers(renamed=entry)
    looser = ("box", "--host", "alias", "--platform", "here", "--install", "cursor")
    assert "--ask dd would be lost" in machine.builder(*looser, "--out", "other", status=1)

    machine.builder("--upgrade", "box", "--ask", "", "--replace")
    machine.write_servers(box=entry, careful=entry | {"args": [*entry["args"], "--deny=rm"]})
    assert "would add files" in machine.builder(
        "--upgrade", "box", "--tools", "command,files", status=1
    )
    assert "files" not in machine.in_force("careful")


def test_one_mistyped_entry_does_not_stop_the_check_of_the_others(machine):
    machine.install("bad", "good", "--proxy-command", "false")
    servers = machine.servers()
    servers["bad"]["args"].append("--timeout")
    machine.write_servers(**servers)
    bad, good, _ = machine.builder("check", status=1).splitlines()
    assert bad.startswith("FAIL bad ") and "--timeout" in bad and "route: " in good


def test_an_upgrade_says_what_it_does_not_do(machine):
    machine.install("box")
    assert "do not go with" in machine.builder("--upgrade", "box", "--add-pattern", "*", status=1)
    shutil.copy(machine.home / "dist/box.pyz", machine.home / "dist/saved.pyz")
    machine.builder("--upgrade", "box", "--deny", "rm")
    assert "saved.pyz is unchanged" in machine.builder("--upgrade", "saved", status=1)
    assert about(machine.home / "dist/box.pyz")["settings"]["deny"] == ["rm"]
    shutil.rmtree(machine.home / "dist")
    assert "Commands ignore it" in machine.builder("--upgrade", "box", "--root", "/srv")
