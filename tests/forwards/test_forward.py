"""`forward`, through a built bundle."""

import asyncio
import json
import random
import socket
import subprocess

import pytest
import tomlkit

from support.bundles import login_flags
from support.forwards import ECHO, Person, edit_a_live_page, exchange, opened
from support.hosts import PARTS, free_port, sh, wait_until
from support.logins import both_carriers

pytestmark = pytest.mark.anyio
DATA = random.Random(1).randbytes(6_000_000)


@pytest.fixture
def person():
    return Person()


@pytest.fixture(scope="module")
def bundle(build):
    return build()


@pytest.fixture
def serve(bundle, account, person):
    return lambda server, *flags: bundle.serve(
        *login_flags(account, server), *map(str, flags), elicitation_callback=person
    )


@pytest.fixture
def echo(account):
    """The port of a server that the account runs by itself."""
    port = free_port()
    command = f"exec {ECHO} 127.0.0.1 {port}"
    options = {"user": account.uid, "env": {"PATH": "/usr/bin:/bin"}, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, shell=True, cwd="/", **options) as server:
        server.stdout.readline()
        yield port
        server.kill()


def is_closed(port):
    with socket.socket() as visitor:
        return bool(visitor.connect_ex(("127.0.0.1", port)))


@both_carriers
async def test_a_dev_server_on_ipv6_alone(serve, sshd, account, tmp_path, via):
    async with serve(sshd, "--via", via) as box:
        await edit_a_live_page(box, account, tmp_path, free_port(), "--host ::1")


@both_carriers
async def test_from_the_question_to_the_stop(
    serve, new_sshd, new_relay, account, person, echo, tmp_path, via
):
    sshd, log = new_sshd(), tmp_path / "audit"
    relay = new_relay(sshd)
    async with serve(relay, "--via", via, "--audit-log", log) as box:
        person.agrees = False
        assert "approval" in await box.error("touch ran", forward=echo)
        assert not (account.home / "ran").exists()
        assert f"port {echo}" in person.asked[0] and "in your browser" in person.asked[0]

        person.agrees = True
        local, job = opened(await box.text(forward=echo))
        assert opened(await box.text(forward=echo)) == (local, job) and len(person.asked) == 2
        assert await exchange(local, DATA) == DATA
        assert await exchange(local, address="::1") == b"hello"
        assert await asyncio.gather(*(exchange(local) for _ in range(12))) == [b"hello"] * 12
        assert sshd.logins() == 2  # one of them is the forward's own
        assert f"forward {echo} as http://localhost:{local}" in await box.text(job="list")

        relay.cut()
        wait_until(lambda: not account.processes("sshd"))
        assert await exchange(local) == b"hello"

        with socket.create_connection(("127.0.0.1", local), 30) as held:
            assert await exchange(local) == b"hello"
            assert "stopped" in await box.text(job=job, stop=True)
            assert held.recv(1) == b"" and is_closed(local)
        wait_until(lambda: len(account.processes("sshd")) == 1)
        local, _ = opened(await box.text(forward=echo))
        assert len(person.asked) == 3
    assert is_closed(local)
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    ours = [line for line in lines if line["tool"] == "forward"]
    assert {line["command"] for line in ours} == {str(echo)}
    approvals = [line.get("approval") for line in ours if line["event"] == "end"]
    assert approvals == ["declined", "approved", None, "approved"]
    assert [line["job"] for line in ours if line["event"] == "job end"] == [job]


async def test_other_accounts_and_a_server_that_comes_later(serve, sshd):
    port = free_port()
    async with serve(sshd) as box:
        said = await box.text(forward=port)
        assert f"Nothing listens on port {port} of the host's loopback." in said
        local, job = opened(said)
        assert local != port  # the host is this machine, where its server needs the number
        assert await exchange(local) == b""
        await box.text(f"{ECHO} 127.0.0.1 {port}", background=True, until="ready")
        for way in ("127.0.0.1", "::1", "::ffff:127.0.0.1"):
            assert await exchange(local, address=way) == b"hello"
            visit = ["nc", "-N", way, str(local)]
            seen = subprocess.run(visit, user="nobody", input=b"hello", capture_output=True)
            assert seen.stdout == b""
        said = await box.text(job=job, wait=0)
        assert said.count("Nothing listens") == 1 and said.count("user's own account") == 3
        for _ in range(5):
            assert await exchange(local) == b"hello"
            socket.create_connection(("127.0.0.1", local)).close()  # as a browser drops a spare
        assert "turned away" not in await box.text(job=job, wait=0)


@both_carriers
async def test_sshds_rules_hold(serve, new_sshd, account, echo, via):
    other = free_port()
    async with serve(new_sshd(f"PermitOpen localhost:{echo}"), "--via", via) as box:
        said = await box.error("touch ran", forward=other)
        assert "does not allow this port forwarding" in said
        assert not (account.home / "ran").exists() and await box.text(job="list") == "No jobs."
        assert await exchange(opened(await box.text(forward=echo))[0]) == b"hello"


async def test_what_is_refused_before_any_question(serve, sshd, person):
    async with serve(sshd, "--tools", "command,read", "--deny", "^forward 22$|^halt") as box:
        tool = next(tool for tool in (await box.client.list_tools()).tools if tool.name == "box")
        assert "forward" in tool.input_schema["properties"]
        for arguments, expected in [
            ({"forward": 65536}, "from 1 to 65535"),
            ({"forward": -1}, "from 1 to 65535"),
            ({"forward": "80"}, "integer"),
            ({"forward": 22}, "deny"),
            ({"forward": 80, "command": "halting"}, "deny"),
            ({"forward": 80, "until": "x"}, "until does not apply"),
            ({"forward": 80, "job": "list"}, "forward does not apply"),
        ]:
            assert expected in await box.error(**arguments), arguments
        assert "no argument 'forward'" in (await box.call("read", forward=80)).content[0].text
        assert await box.text("true", forward=0) == "[exit 0]"  # as a client that fills in all
    for limit in (["--allow", "^true"], ["--wrapper", "nice"]):
        async with serve(sshd, *limit) as box:
            assert "no argument 'forward'" in await box.error(forward=80)
    assert not person.asked


async def test_dropbear_and_a_host_with_no_shell(serve, dropbear, echo):
    async with serve(dropbear, "--shell", "raw") as box:
        assert await exchange(opened(await box.text(forward=echo))[0], DATA) == DATA


async def test_a_host_without_python(serve, sshd, account, echo):
    folder = account.write("only/.keep", "").parent
    for name in sh("busybox", "--list").split():
        (folder / name).symlink_to("/bin/busybox")
    login = f'#!/bin/sh\nexport PATH={folder}\n[ "$1" = -l ] && shift\nexec {folder}/sh "$@"\n'
    sh("usermod", "-s", account.write("login", login, 0o755), account.name)
    async with serve(sshd) as box:
        said = await box.text("which python3 || echo none", forward=echo)
        assert said.startswith("none\n") and await exchange(opened(said)[0]) == b"hello"


async def test_a_windows_host(serve, new_sshd, echo):
    path = f"SetEnv PATH={PARTS}/conda/powershell:/usr/bin:/bin"
    quiet = "POWERSHELL_TELEMETRY_OPTOUT=1 POWERSHELL_UPDATECHECK=Off"
    async with serve(new_sshd("VersionAddendum for_Windows", f"{path} {quiet}")) as box:
        said = await box.text("7000 + 1", forward=echo)
        assert said.startswith("7001") and await exchange(opened(said)[0]) == b"hello"


async def test_a_fleet_forwards_from_one_host(build, new_sshd, account, person, echo, tmp_path):
    sshd, inventory = new_sshd(), tmp_path / "hosts.toml"
    login = {"host": f"{account.name}@127.0.0.1:{sshd.port}", "key": str(account.key)}
    inventory.write_text(tomlkit.dumps({"hosts": {"a": login, "b": login}}))
    fleet = build("--from", inventory, "--fleet", "lab", "--tools", "command,hosts", name="lab")
    async with fleet.serve(elicitation_callback=person) as lab:
        assert "takes one host" in await lab.error(host="*", forward=echo)
        local, _ = opened(await lab.text(host="a", forward=echo))
        assert await exchange(local, DATA) == DATA and sshd.logins() == 1
        removed = await lab.call("hosts", action="remove", host="a")
        assert not removed.is_error, removed
        wait_until(lambda: is_closed(local))


async def test_local_forward_points_to_forward(serve, sshd):
    async with serve(sshd, "--ssh-options", "LocalForward=8000 localhost:8000") as box:
        assert "The command tool's forward opens" in await box.text("true")


async def test_the_default_tool_stays_small(serve, sshd):
    async with serve(sshd) as box:
        (tool,) = (await box.client.list_tools()).tools
        assert len(tool.model_dump_json(by_alias=True, exclude_none=True)) < 1900
