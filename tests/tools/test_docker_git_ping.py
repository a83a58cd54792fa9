"""Real git. Docker and ping are stand-in scripts that record their arguments."""

import json
import re

import pytest

from ssh_mcp_server.tools.docker import way_out
from support.hosts import PARTS

pytestmark = pytest.mark.anyio

DOCKER = r"""#!/bin/sh
[ "$1" = inspect ] && exec cat ~/inspect.json
printf '%s\0' "$@" >~/argv
echo out; echo err >&2
case $* in *slow) until [ -e ~/go ]; do sleep 0.05; done; echo late ;; esac
"""
CHECKOUT = """
git config --global user.email me@localhost; git config --global user.name me
git init -qb main upstream; git -C upstream commit -q --allow-empty -m one
git clone -q upstream ./-app; echo new >upstream/file; git -C upstream add file
git -C upstream commit -qm two
printf '#!/bin/sh\ntouch ~/hooked' >./-app/.git/hooks/post-merge; chmod +x ./-app/.git/hooks/*
"""


@pytest.fixture
def argv(account):
    account.write("bin/docker", DOCKER, 0o755)
    account.write("inspect.json", '[{"Privileged": false, "CapAdd": null}, []]')
    return lambda: (account.home / "argv").read_text().split("\0")[:-1]


async def test_docker_arguments_stay_text(new_box, argv):
    box = new_box(tools=("docker",))
    assert await box.docker_logs(container="web", lines=5, since="1h") == "out\nerr\n[exit 0]"
    assert argv() == ["logs", "--tail", "5", "--since", "1h", "web"]
    await box.docker_restart(container="web")
    assert argv() == ["restart", "web"]
    await box.docker_exec(container="web", command="ls  -l /")
    assert argv() == ["exec", "web", "ls", "-l", "/"]
    for command in ("echo 'a' \"$(id)\"; cat >x\nid", "A=1 env", "ulimit -a", "--privileged"):
        await box.docker_exec(container="web", command=command)
        assert [word.strip() for word in argv()] == ["exec", "web", "sh", "-c", command]
    for name in ("-f", "--help", "a b", "a;id", "$(id)", "", "a\nb"):
        assert "not a valid container" in await box.error("docker_restart", container=name)
    assert "not a valid since" in await box.error("docker_logs", container="web", since="-f")


async def test_docker_arguments_stay_text_in_powershell(new_box, new_sshd, argv, account):
    server = new_sshd(f"SetEnv PATH={PARTS}/conda/powershell:{account.home}/bin:/usr/bin:/bin")
    box = new_box(server, tools=("docker",), shell="powershell")
    command = "echo 'a b' $(id) \u2019; `id` | cat"
    await box.docker_exec(container="web", command=command)
    assert argv() == ["exec", "web", "sh", "-c", command]
    assert "double quote" in await box.error("docker_exec", container="web", command='echo "a"')


async def test_the_guard_judges_before_connecting(new_box):
    box = new_box(
        deny=("docker restart db", "^shutdown", "git pull"),
        allow=("^docker (logs|restart) (web|db)$", "^docker exec web (ls|vim)"),
    )
    for verb, arguments, rule in [
        ("docker_restart", {"container": "db"}, "deny"),
        ("docker_logs", {"container": "other"}, "allow"),
        ("docker_exec", {"container": "web", "command": "ls; id"}, "allow"),
        ("docker_exec", {"container": "web", "command": "ls && shutdown now"}, "deny"),
        ("docker_exec", {"container": "web", "command": "rm -rf /"}, "recursive-remove"),
        ("docker_exec", {"container": "web", "command": "vim"}, "interactive"),
        ("git_pull", {"path": "app"}, "deny"),
        ("ping", {"target": "localhost"}, "allow"),
    ]:
        assert f"rule {rule}" in await box.error(verb, **arguments), arguments
    assert not box.runner.connected


async def test_a_container_that_holds_the_host_is_no_way_to_a_shell(new_box, argv, account):
    box = new_box(tools=("docker",))
    for description, said in (
        (json.dumps([{"Privileged": True}, []]), "protected"),
        ("", "Nothing"),
    ):
        account.write("inspect.json", description)
        assert said in await box.error("docker_exec", container="web", command="id")
    assert not (account.home / "argv").exists()


async def test_a_container_cannot_prepare_a_checkout_for_git_pull(new_box, argv, account):
    mount = {"Type": "bind", "Source": f"{account.home}/app/data", "RW": True}
    account.write("inspect.json", json.dumps([{}, [mount]]))
    for root in (None, "app", "app/data/checkout"):
        box = new_box(tools=("docker", "git"), root=root)
        assert "git_pull" in await box.error("docker_exec", container="web", command="id")
    await new_box(tools=("docker", "git"), root="site").docker_exec(container="web", command="id")
    assert argv() == ["exec", "web", "id"]


def test_ways_out_of_a_container():
    def mounting(source, writable):
        return way_out({"Mounts": [{"Type": "bind", "Source": source, "RW": writable}]})

    assert way_out({"PidMode": "host"}) and way_out({"CapAdd": ["CAP_SYS_ADMIN"]})
    assert all(mounting(source, False) for source in ("/", "/var/run/docker.sock", "/run"))
    assert all(mounting(source, True) for source in ("/etc", "/root", "/home/me", "/etc/cron.d"))
    assert not any(mounting(source, True) for source in ("/srv/a", "/home/me/a", "/etc/localtime"))
    assert not mounting("/etc", False)


async def test_a_slow_call_can_be_followed_without_the_command_tool(new_box, argv, account):
    box = new_box(tools=("docker",), answer_within=0.2)
    said = await box.docker_logs(container="slow")
    job = re.search(r'repeat this call with job: "(\w+)"', said)[1]
    assert "no job" in await box.error("docker_restart", container="slow", job=job)
    account.write("go", "")
    while "[exit" not in said:
        said += await box.docker_logs(container="slow", job=job)
    assert "late\n" in said and said.endswith("[exit 0]")


async def test_git_pull_only_fast_forwards(new_box, account, as_user):
    as_user(CHECKOUT)
    box = new_box()
    assert "Fast-forward" in await box.git_pull(path="-app")
    assert (account.home / "-app/file").exists() and (account.home / "hooked").exists()
    as_user("for d in upstream ./-app; do git -C $d commit -q --allow-empty -m $d; done")
    head = as_user("git -C ./-app config pull.rebase true; git -C ./-app rev-parse HEAD")
    assert "Not possible to fast-forward" in await box.git_pull(path="-app")
    assert as_user("git -C ./-app rev-parse HEAD") == head


async def test_git_pull_beside_file_tools_runs_no_hook_and_stays_in_root(new_box, account, as_user):
    as_user(CHECKOUT + "mkdir ./-app/sub")
    box = new_box(tools=("files", "git"), root="-app")
    assert "rule root" in await box.error("git_pull", path="../upstream")
    assert "not the top" in await box.error("git_pull", path="sub")
    assert "Fast-forward" in await box.git_pull()
    assert not (account.home / "hooked").exists()


async def test_ping(new_box, sshd, new_relay, account):
    relay = new_relay(sshd)
    box = new_box(relay)
    assert re.fullmatch(r"box answers: .* ms .* Logging in took \d+ ms\.", await box.ping())
    relay.cut()
    assert "box answers" in await box.ping()
    account.write("bin/ping", '#!/bin/sh\necho "$@"', 0o755)
    assert await box.ping(target="::1") == "-c 3 ::1\n[exit 0]"
    assert "not a valid target" in await box.error("ping", target="-f")
