"""The supervisor as a guest on the host: its environment, its processes and its Pythons."""

import ast
import asyncio
import random
import socket
import stat
from pathlib import Path

import psutil
import pytest

from ssh_mcp_server.jobs.posix import bare
from ssh_mcp_server.remote import protocol
from support.bundles import job_id, login_flags
from support.hosts import PARTS, sh, wait_until

pytestmark = pytest.mark.anyio

INTERACTIVE = "case $- in *i*) ;; *) return;; esac\n"
TOOLS = "export PATH=$HOME/tools:$PATH JAVA_HOME=/opt/java LANG=C.UTF-8\n"


@pytest.mark.parametrize("wrapper", ["none", "nice"])
@pytest.mark.parametrize(
    "more",
    ["", "read answer", '[ -z "$TMUX" ] && exec tmux', "exec zsh", "(sleep 0.3; echo late) &"],
)
async def test_commands_get_what_a_person_gets(bundle_for, account, more, wrapper):
    account.write("tools/mine", "#!/bin/sh\necho mine\n", 0o755)
    account.write(".zshrc", "")
    function = "" if "zsh" in more else "module() { echo loaded; }; export -f module\n"
    account.write(".bashrc", INTERACTIVE + TOOLS + function + more)
    async with bundle_for("--wrapper", wrapper).serve() as box:
        text = await box.text("mine; echo $JAVA_HOME $LANG $TMUX$PS1$LC_CTYPE")
        assert text == "mine\n/opt/java C.UTF-8\n[exit 0]"
        assert not function or await box.text("module") == "loaded\n[exit 0]"


@pytest.mark.quick
def test_the_host_gets_the_same_code_on_the_same_lines():
    def code(source):
        tree = ast.parse(source)
        for node in ast.walk(tree):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                node.value.value = ""
        return ast.dump(tree), [getattr(node, "lineno", 0) for node in ast.walk(tree)]

    sources = {file: file.read_text() for file in Path(protocol.__file__).parent.rglob("*.py")}
    assert len(sources) > 50
    assert not [file for file, source in sources.items() if code(source) != code(bare(source))]
    assert bare('"""a\nb"""\n# c\nx = "#"  # d\n') == '""\n\n\nx = "#"\n'


async def test_zshrc_counts_too(build, new_account, sshd):
    account = new_account("/usr/bin/zsh")
    account.write(".zshrc", TOOLS)
    async with build(*login_flags(account, sshd)).serve() as box:
        assert await box.text("echo $JAVA_HOME") == "/opt/java\n[exit 0]"


async def test_a_login_that_always_replaces_the_shell_or_reads(bundle_for, account):
    account.write(".profile", TOOLS + ". ~/.bashrc\n")
    account.write(".bashrc", "read answer\n" + INTERACTIVE + "exec tmux\n")
    async with bundle_for().serve() as box:
        assert await box.text("echo $JAVA_HOME") == "/opt/java\n[exit 0]"


async def test_a_job_runs_on_when_the_login_files_change(build, account, new_sshd):
    sshd = new_sshd("MaxSessions 1")
    async with build(*login_flags(account, sshd)).serve() as box:
        job = job_id(await box.text("until [ -e go ]; do sleep 0.1; done", background=True))
        account.write(".profile", TOOLS)
        assert await box.text("echo $JAVA_HOME; touch go") == "/opt/java\n[exit 0]"
        assert await box.text(job=job) == "[exit 0]"
    assert sshd.logins() == 1


async def test_a_host_that_runs_nothing_says_why(bundle_for, account):
    bundle = bundle_for()
    keys = account.home / ".ssh/authorized_keys"
    key = keys.read_text()

    async def refusal():
        async with bundle.serve() as box:
            return await box.error("touch ran")

    account.write(".bashrc", "exec zsh\n")
    assert "starts another shell" in await refusal()
    account.write(".bashrc", "")
    keys.write_text(f'command="echo Please login as the user \\"ubuntu\\" rather than root" {key}')
    assert "Set user to ubuntu" in await refusal()
    keys.write_text(key)
    sh("chage", "-d", "0", account.name)
    assert "password has expired" in await refusal()
    assert sorted(path.name for path in account.home.glob("[!.]*")) == []


@pytest.mark.parametrize("wrapper", ["none", "timeout 60"])
async def test_we_are_out_of_the_way(bundle_for, account, wrapper):
    async with bundle_for("--wrapper", wrapper).serve() as box:
        search = "pgrep -u $(id -u) -f 'no-such-servic[e]|no-such-service|python' || echo none"
        assert await box.text(search) == "none\n[exit 0]"
        assert await box.text("pgrep -u $(id -u) 'python|dd'") == "[exit 1]"
        before = len(account.processes())
        await box.text("exec sleep 999", background=True)
        assert len(account.processes()) - before == len(wrapper.split())


async def test_orphans_are_adopted_and_reaped(bundle_for, account):
    async with bundle_for().serve() as box:
        await box.text("(sleep 9001 >/dev/null 2>&1 &)")
        (supervisor,) = account.processes("ssh-mcp")
        (orphan,) = supervisor.children()
        orphan.kill()
        await asyncio.to_thread(wait_until, lambda: not supervisor.children())
        assert psutil.Process(supervisor.pid).memory_info().rss < 20 << 20


@pytest.mark.parametrize("version", ["3.6", "3.14"])
async def test_the_oldest_and_the_newest_python(bundle_for, account, version):
    account.write(".bashrc", f"PATH={PARTS}/python{version}/bin:$PATH\n")
    async with bundle_for().serve() as box:
        assert f"python{version}" in await box.text("readlink /proc/$PPID/exe")
        assert await box.text("echo é; cat; echo $LC_CTYPE", stdin="日\n") == "é\n日\n\n[exit 0]"
        assert "timed out" in await box.error("sleep 9", timeout=0.2)
        job = job_id(await box.text("seq 99999; cat >/dev/null; sleep 999", until="99999"))
        assert "500:500" in await box.text(job=job, find="^500$")
        await box.text(job=job, stop=True)
        assert (await box.text(job=job, line=-1, reconnect=True)).startswith("99999\n")
        job = job_id(await box.text("cat", terminal=True))
        assert (await box.text(job=job, stdin="é\n")).startswith("é\n[waiting for input")
        assert "running (terminal)" in await box.text(job="list")


async def test_bad_requests_on_its_private_socket_do_no_harm(bundle_for, account):
    chance = random.Random(1)
    values = [None, -1, 10**30, "x", "../x", [], [None], {}, True, 0.5, "\ud800"]
    fields = ["job", "seconds", "offsets", "most", "find", "line", "stop", "whole", "unconfirmed"]
    async with bundle_for().serve() as box:
        job = job_id(await box.text("until [ -e go ]; do sleep 0.1; done", background=True))
        (path,) = Path(f"/tmp/ssh-mcp-{account.uid}/sockets").iterdir()
        assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700
        for number in range(300):
            request = {name: chance.choice(values) for name in chance.sample(fields, 6)}
            request |= {"kind": chance.choice(["run", "wait", "search", "list", "x"]), "id": number}
            frame = bytearray(protocol.encode(request, b"body"))
            if number % 2:
                frame[chance.randrange(len(frame))] = chance.randrange(256)
            with socket.socket(socket.AF_UNIX) as connection:
                connection.connect(str(path))
                connection.sendall(frame)
        again = {"kind": "run", "id": 1, "job": job, "shell": "sh", "command": "touch twice"}
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(path))
            connection.sendall(protocol.encode({**again, "folders": [], "seconds": 1, "most": 9}))
            assert b"sent before" in connection.recv(4096)
        await box.text("touch go")
        assert await box.text(job=job) == "[exit 0]"
    assert not (account.home / "twice").exists()
