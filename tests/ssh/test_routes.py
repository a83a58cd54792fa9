import asyncio
import socket
import threading
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest

from ssh_mcp_server.errors import LinkLost
from ssh_mcp_server.records import state
from ssh_mcp_server.ssh import config, jump_hosts, questions
from support.hosts import free_port, wait_until
from support.logins import NOBODY, OPENSSH_10, Device, both_carriers

pytestmark = pytest.mark.anyio


@pytest.fixture
def impostor(cleanup):
    """`impostor(data)` is a server that says `data` and then nothing."""

    def start(data, hang_up=True):
        listener = cleanup(socket.create_server(("127.0.0.1", 0)))

        def serve():
            with listener.accept()[0] as peer:
                peer.sendall(data)
                while peer.recv(4096) and not hang_up:
                    pass

        threading.Thread(target=serve, daemon=True).start()
        return SimpleNamespace(port=listener.getsockname()[1])

    return start


@pytest.mark.parametrize(("via", "has_ssh"), [("auto", True), ("auto", False), ("ssh", True)])
async def test_an_alias_behind_two_jump_hosts(
    connect, works, sshd, dropbear, new_sshd, user, account, home, monkeypatch, has_ssh
):
    if not has_ssh:
        monkeypatch.setattr(config, "find_ssh", lambda: None)
    inner, steps = new_sshd(), []
    (home / ".ssh/config").write_text(
        f"""
        Host kali
          Port {inner.port}
          ProxyJump second
        Host second
          Port {dropbear.port}
          User {account.name}
          IdentityFile {account.key}
          ProxyJump first
        Host first
          Port {sshd.port}
        Host * !second
          User {user.name}
          IdentityFile {user.key.parent}/%r.key
        Host *
          HostName 127.0.0.1
        """
    )
    connection = connect(host="kali", on_step=lambda step, detail: steps.append(step))
    assert await works(connection)
    assert steps == ["settings", "route", "host key", "login"]
    assert len(connection.take_notices()) == 3


@both_carriers
async def test_hops_have_their_own_keys_and_carry_bulk(connect, run, sshd, account):
    hop = {"host": f"{account.name}@127.0.0.1:{sshd.port}", "key": str(account.key)}
    connection, data = connect(sshd, jump=[hop, hop]), bytes(range(256)) * 20_000
    assert (await run(connection, "cat", data)).out == data
    connection.hang_up()
    wait_until(lambda: not account.processes("sshd"))


@both_carriers
async def test_a_jump_host_never_gets_the_password(connect, failure, sshd, new_sshd, user):
    jump = new_sshd()
    hop = f"{user.name}@127.0.0.1:{jump.port}"
    connection = connect(sshd, key=None, password=user.password, jump=hop)
    assert f"the jump host {hop}" in await failure(connection, "login")
    assert "password" not in jump.log.read_text()


@both_carriers
async def test_a_jump_hosts_key_is_checked(connect, failure, sshd, dropbear, user):
    state.folder().mkdir(parents=True)
    wrong = user.key.with_suffix(".key.pub").read_text()
    (state.folder() / "known_hosts").write_text(f"[127.0.0.1]:{dropbear.port} {wrong}")
    connection = connect(sshd, jump=f"{user.name}@127.0.0.1:{dropbear.port}")
    assert "has changed" in await failure(connection, "host key")


@both_carriers
async def test_a_jump_host_that_is_down_is_named(connect, failure, sshd, new_sshd, user):
    (down := new_sshd()).close()
    connection = connect(sshd, jump=f"{user.name}@127.0.0.1:{down.port}")
    assert "The jump host is not available. Cannot reach" in await failure(connection, "route")


async def test_a_jump_host_that_does_not_forward(connect, failure, sshd, new_sshd, user):
    hop = f"{user.name}@127.0.0.1:{new_sshd('AllowTcpForwarding no').port}"
    assert "AllowTcpForwarding" in await failure(connect(sshd, jump=hop), "route")


@both_carriers
async def test_a_host_that_hangs_up_behind_a_jump(connect, failure, sshd, impostor, user):
    connection = connect(impostor(b""), jump=f"{user.name}@127.0.0.1:{sshd.port}")
    assert "No SSH handshake" in await failure(connection, "route")


@both_carriers
async def test_one_login_to_a_jump_host_carries_a_fleet(
    connect, works, sshd, new_sshd, user, cleanup
):
    bastion, shared = new_sshd("MaxStartups 2"), cleanup(jump_hosts.JumpHosts())
    hop = f"{user.name}@127.0.0.1:{bastion.port}"
    fleet = [connect(sshd, jump=hop, jump_hosts=shared) for _ in range(8)]
    assert all(await asyncio.gather(*map(works, fleet)))
    for connection in fleet[1:]:
        connection.hang_up()
    [jump] = shared
    jump.settings = replace(jump.settings, idle_timeout=0)
    assert jump.busy
    assert await works(fleet[0]) and bastion.logins() == 1
    fleet[0].hang_up()
    await asyncio.to_thread(wait_until, lambda: not psutil.Process(bastion.process.pid).children())


async def test_a_shared_jump_host_is_offered_each_host_s_key(
    connect, works, failure, sshd, user, account, cleanup
):
    route = {"jump": f"{user.name}@127.0.0.1:{sshd.port}", "jump_hosts": jump_hosts.JumpHosts()}
    cleanup(route["jump_hosts"])
    assert "jump host" in await failure(connect(sshd, key=account.key, **route), "login")
    assert await works(connect(sshd, **route))


@both_carriers
@pytest.mark.parametrize("folder", ["/usr/bin", OPENSSH_10])
async def test_a_gateway_s_user_name_stays_text(connect, cleanup, home, monkeypatch, folder):
    monkeypatch.setenv("PATH", f"{folder}:/usr/bin:/bin")
    name, device, seen = "a%h:b#c/d%", cleanup(Device()), []
    device.check_auth_none = lambda username: seen.append(username) or 0
    proxy = f"""sh -c 'echo "$0" > "{home}/name"; exec socat - TCP:%h:%p' %r"""
    await connect(host=f"127.0.0.1:{device.port}", user=name, proxy_command=proxy).session(NOBODY)
    assert seen == [name] and (home / "name").read_text() == f"{name}\n"


async def test_a_route_that_loops(connect, failure, home):
    (home / ".ssh/config").write_text("Host a\n ProxyJump b\nHost b\n ProxyJump a\n")
    assert "loops" in await failure(connect(host="a"), "settings")


async def test_a_proxy_command_gets_no_secret_and_is_started_again(
    connect, works, sshd, monkeypatch
):
    monkeypatch.setenv("MCP_BOX_SUDO_PASSWORD", "secret")
    connection = connect(sshd, proxy_command="socat - TCP:%h:%p")
    for _ in range(2):
        assert await works(connection)
        [proxy] = [child for child in psutil.Process().children() if child.name() == "socat"]
        assert "MCP_BOX_SUDO_PASSWORD" not in proxy.environ()
        session = await connection.session(NOBODY)  # after the kill, this could be a new login
        proxy.kill()
        with pytest.raises(LinkLost, match="proxy command ended"):
            await session.ping()


@both_carriers
async def test_a_failing_proxy_command_is_quoted(connect, failure, sshd):
    connection = connect(sshd, proxy_command="ls /none/%r", host="a b@x")
    assert "/none/a b" in await failure(connection, "route")


async def test_ipv6(connect, works, failure, new_sshd, user, home):
    port = free_port()
    new_sshd(f"ListenAddress [::1]:{port}")
    assert await works(connect(host=f"{user.name}@[::1]:{port}", key=user.key))
    (home / ".ssh/config").write_text("AddressFamily inet")
    assert "does not resolve" in await failure(connect(host=f"[::1]:{port}"), "route")


async def test_dead_ends_are_named(connect, failure, impostor, monkeypatch):
    assert "No host" in await failure(connect(), "settings")
    assert "refused" in await failure(connect(SimpleNamespace(port=free_port())), "route")
    assert "does not resolve" in await failure(connect(host="a..b"), "route")
    for data, words in [
        (b"HTTP/1.1 400 Bad Request\r\n", 'It said "HTTP/1.1 400'),
        (b"SSH-1.5-old\n", "Incompatible version"),
        (b"hello\r\nSSH-2.0-x\r\n" + b"\xff" * 4 + b"\4" * 40, "No SSH handshake"),
        (b"SSH-2.0-x\r\n\0\0\0\x0c\x0a\x34" + bytes(10), "Expecting packet"),
    ]:
        assert words in await failure(connect(impostor(data)), "route")
    monkeypatch.setattr(questions, "DEADLINE", 1)
    assert "did not answer in time" in await failure(connect(impostor(b"", hang_up=False)), "route")
