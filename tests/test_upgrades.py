"""The earlier releases, built from this repository's history, and then this one after them."""

import functools
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from person.test_keychain import desktop  # noqa: F401
from ssh_mcp_server import __version__
from support.building import ROOT, about, run_builder
from support.bundles import BARE_PYTHON, DOWNLOADS, Built, job_id, login_flags
from support.hosts import sh, wait_until

pytestmark = [pytest.mark.anyio, pytest.mark.xdist_group("releases"), pytest.mark.timeout(600)]

COMMITS = {"0.1.0": "ed47371", "0.2.0": "5a9d233"}


class Started(Built):
    """A bundle that is there already."""

    def __init__(self, argv, env):
        self.name, self.argv, self.env = "box", [*map(str, argv)], env


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """`released(version, *flags)` builds a bundle with that release, and gives its file."""

    @functools.cache
    def source_of(version):
        source = tmp_path_factory.mktemp("source")
        sh("git", "-C", ROOT, "archive", "-o", source / "source.tar", COMMITS[version])
        sh("tar", "-xf", "source.tar", cwd=source)
        return source

    def build(version, *flags):
        out = tmp_path_factory.mktemp("released")
        uv = [find_uv_bin(), "run", "--frozen", "--no-dev", "-p", sys.executable]
        flags = ["box", "--platform", "here", "--out", out, *flags]
        sh(*uv, "ssh-mcp-build", *flags, cwd=source_of(version))
        return out / "box.pyz"

    return build


@pytest.fixture
def env(tmp_path):
    """That of a home folder which shares only the builder's downloads."""
    cache = tmp_path / "home/.cache"
    cache.mkdir(parents=True)
    Path(DOWNLOADS, "ssh-mcp-build").mkdir(parents=True, exist_ok=True)
    (cache / "ssh-mcp-build").symlink_to(Path(DOWNLOADS, "ssh-mcp-build"))
    return {"HOME": str(cache.parent), "PATH": "/usr/bin:/bin", "XDG_CACHE_HOME": str(cache)}


def set_up(bundle, address, password, questions):
    """Runs `setup` on a terminal, and types the password at each of the questions."""
    ours, theirs = pty.openpty()
    argv = ["setsid", "--ctty", "--wait", *bundle.argv, "setup", "--host", address]
    with subprocess.Popen(argv, env=bundle.env, stdin=theirs, stdout=theirs, stderr=theirs) as run:
        os.close(theirs)
        for question in questions:
            shown = ""
            while question not in shown:
                shown += os.read(ours, 4096).decode()
            os.write(ours, f"{password}\n".encode())
    os.close(ours)
    assert run.returncode == 0


def installed(env):
    entry = json.loads(Path(env["HOME"], ".cursor/mcp.json").read_text())["mcpServers"]["box"]
    return Started([entry["command"], *entry["args"]], env)


def settings_of(bundle):
    [pyz] = [word for word in bundle.argv if word.endswith(".pyz")]
    return about(pyz)["settings"], bundle.argv[bundle.argv.index(pyz) + 1 :]


def stored_in(data):
    kinds = ("known_hosts", "answers/*", "keys/*", "keychain/*")
    return {file: file.read_bytes() for kind in kinds for file in data.glob(kind)}


@pytest.mark.parametrize("version", COMMITS)
async def test_an_upgrade_loses_nothing(version, released, env, account, sshd, request):
    home, has_keychain = Path(env["HOME"]), version != "0.1.0"
    audit, data = home / "audit.jsonl", home / ".local/share/ssh-mcp"
    flags = ["--wrapper", "nice", "--deny", r"\bfirst\b", "--timeout", "90", "--audit-log", audit]
    questions = ["Password for" if version == "0.1.0" else "assword"]
    if has_keychain:
        env["XDG_RUNTIME_DIR"] = request.getfixturevalue("desktop")
        questions.append("press Enter for none:")
        rule = Path("/etc/sudoers.d", account.name)
        rule.write_text(f"{account.name} ALL=(ALL) ALL\n")
        request.addfinalizer(rule.unlink)
    old = Started([*BARE_PYTHON, released(version, *flags, "--tools", "command,files")], env)
    set_up(old, f"{account.name}@127.0.0.1:{sshd.port}", account.password, questions)
    sh(*old.argv, "install", "cursor", "--deny", "second", "--max-output", "5000", env=env)
    async with installed(env).serve() as box:
        assert await box.text("echo before") == "before\n[exit 0]"
    settings, stored, lines = settings_of(installed(env)), stored_in(data), audit.read_bytes()
    kinds = {file.relative_to(data).parts[0] for file in stored}
    assert kinds >= {"known_hosts", "answers", "keys"} and ("keychain" in kinds) == has_keychain

    upgrade = run_builder("--upgrade", cwd=home, env=env)
    assert upgrade.returncode == 0, upgrade.stderr

    new = installed(env)
    assert __version__ in new.verb("--version").stdout and settings_of(new) == settings
    async with new.serve() as box:
        # No password is set, so this takes the key. A forgotten host key would add a remark.
        assert (await box.call(command="nice")).content[0].text == "10\n[exit 0]"
        for word in ("first", "second"):
            assert "Refused" in await box.error(f"echo {word}")
        assert len(await box.text("seq 100000")) < 6000
        assert not (await box.call("list_directory", path="~")).is_error
        if has_keychain:
            assert await box.text("id -u", sudo=True) == "0\n[exit 0]"
    assert stored_in(data) == stored and audit.read_bytes().startswith(lines)
    log = run_builder("box", "log", cwd=home, env=env).stdout
    assert "echo before" in log and "seq 100000" in log


async def test_a_running_supervisors_jobs_go_on(released, env, bundle_for, account, sshd):
    old = Started([*BARE_PYTHON, released("0.2.0", *login_flags(account, sshd))], env)
    waits = "seq 500; until [ -e {0} ]; do sleep 0.1; done; echo {0} came; exit 3"
    async with old.serve() as box:
        ending = job_id(await box.text(waits.format("go"), until="500\n"))
        endless = job_id(await box.text(waits.format("never"), background=True))
        terminal = job_id(await box.text("PS1='> ' bash --norc", terminal=True, until="> "))
    async with bundle_for().serve() as box:
        listed = await box.text(job="list")
        assert all(f"{job}  running" in listed for job in (ending, endless, terminal)), listed
        assert "249-249\n250:250\n251-251\n" in await box.text(job=ending, find="^250$")
        assert "499\n500\n" in await box.text(job=ending, line=498)
        account.write("go", "")
        assert (await box.text(job=ending)).endswith("go came\n[exit 3]")
        assert "7001\n" in await box.text(job=terminal, stdin="expr 7000 + 1\n", until="7001\\s+>")
        for job in (endless, terminal):
            assert "stopped" in await box.text(job=job, stop=True)
        assert "running" not in await box.text(job="list")
    wait_until(lambda: not account.processes("never") and not account.processes("--norc"))
