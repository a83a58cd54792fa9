"""Which session carries a forward, and what a tunnel tells of a refusal."""

import socket

import pytest

from ssh_mcp_server.errors import ConnectFailed, Refused
from ssh_mcp_server.forwards.link import Link
from ssh_mcp_server.forwards.targets import NotServed, OnTheHost
from ssh_mcp_server.ssh.via_ssh import session as ssh_session
from support.hosts import free_port
from support.logins import NOBODY, Person

pytestmark = pytest.mark.anyio


async def test_a_login_that_needed_the_person_is_shared(connect, new_sshd, user):
    sshd = new_sshd()
    host = connect(sshd, key=None)
    session = await host.session(Person(user.password))
    assert await Link(host, may_log_in=True).prepare(NOBODY) is session
    assert sshd.log.read_text().count("Accepted") == 1


async def test_a_login_that_lands_on_another_machine_is_not_used(connect, new_sshd, new_relay):
    renamed = ["unshare", "--uts", "sh", "-c", 'hostname node2 && exec "$@"', "sh"]
    first = new_sshd()
    second = new_sshd(f"HostKey {first.host_key}", prefix=renamed)
    relay = new_relay(first)
    host = connect(relay)
    session = await host.session(NOBODY)
    assert await Link(host, may_log_in=True).prepare(NOBODY) is not session
    relay.target_port = second.port
    assert await Link(host, may_log_in=True).prepare(NOBODY) is session
    assert second.logins() == 1


async def test_visitors_do_not_repeat_a_refused_login(connect, new_sshd):
    link = Link(connect(new_sshd("DenyUsers *")), may_log_in=True)
    with pytest.raises(ConnectFailed) as first:
        await link.prepare(NOBODY)
    with pytest.raises(ConnectFailed, match="A call logs in again") as second:
        await link.prepare(NOBODY)
    assert second.value.cause == first.value.cause


async def test_with_no_masters_as_on_windows(connect, sshd, new_sshd, cleanup, monkeypatch):
    monkeypatch.setattr(ssh_session, "HAS_MASTERS", False)
    server = cleanup(socket.create_server(("::1", 0), family=socket.AF_INET6))
    port, link = server.getsockname()[1], Link(connect(sshd, via="ssh"), may_log_in=False)
    tunnel = cleanup(await OnTheHost(link, port).connect(NOBODY))
    cleanup(server.accept()[0]).sendall(b"hello")
    assert tunnel.recv(5) == b"hello"
    with pytest.raises(NotServed, match=r"loopback\.$"):
        await OnTheHost(link, free_port()).connect(NOBODY)
    strict = connect(new_sshd("AllowTcpForwarding no"), via="ssh")
    with pytest.raises(Refused):
        await OnTheHost(Link(strict, may_log_in=False), port).connect(NOBODY)
