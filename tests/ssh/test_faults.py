import asyncio
import contextlib
import gc
import secrets
import tempfile
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import paramiko
import psutil
import pytest

from ssh_mcp_server.errors import ConnectFailed, LinkLost
from ssh_mcp_server.ssh.via_paramiko import health
from ssh_mcp_server.ssh.via_ssh import login as ssh_login
from support.hosts import wait_until
from support.logins import NOBODY, both_carriers

pytestmark = pytest.mark.anyio


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr(health, "TICK", 0.1)
    monkeypatch.setattr(ssh_login, "SECONDS_BETWEEN_PINGS", 1)


def ignore(*_):
    pass


async def start(session, command):
    """Gives the channel, and a future for whether the session was alive when it ended."""
    ended = asyncio.get_running_loop().create_future()
    channel = await session.open(command, ignore, lambda: ended.set_result(session.alive))
    return channel, ended


@both_carriers
@pytest.mark.parametrize("fault", ["cut", "silence"])
@pytest.mark.parametrize("jumps", [0, 1])
async def test_a_loss_ends_all_that_waits(
    connect, works, sshd, new_relay, user, hurried, fault, jumps
):
    relay = new_relay(sshd)
    hop = f"{user.name}@127.0.0.1:{relay.port}"
    connection = connect(sshd, jump=hop) if jumps else connect(relay)
    session = await connection.session(NOBODY)
    channel, ended = await start(session, "sleep 20")
    await session.ping()
    getattr(relay, fault)()
    waits = [session.open("true", ignore, ignore), session.ping(), channel.send(bytes(8 << 20))]
    outcomes = await asyncio.gather(*waits, return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [LinkLost] * 3
    assert await ended is False and channel.exit_status is None
    assert await works(connection)


async def test_silence_is_noticed_with_nothing_to_send(connect, sshd, new_relay, hurried):
    relay = new_relay(sshd)
    session = await connect(relay).session(NOBODY)
    _, ended = await start(session, "sleep 20")
    await session.ping()
    relay.silence()
    assert await ended is False


async def test_a_quiet_command_and_a_stall_on_our_side_are_no_loss(connect, sshd, hurried):
    session = await connect(sshd).session(NOBODY)
    _, ended = await start(session, "sleep 3.5")
    pinging = asyncio.create_task(session.ping())
    await asyncio.sleep(0)
    time.sleep(1.5)
    await pinging
    assert await ended is True


@pytest.fixture
def slow_sshd(new_sshd, tmp_path):
    """PAM takes longer to open a session than a hurried link may be silent."""
    program = tmp_path / f"sshd-{secrets.token_hex(4)}"  # its name is that of its PAM service
    program.symlink_to("/usr/sbin/sshd")
    service = Path("/etc/pam.d", program.name)
    service.write_text(
        "auth required pam_permit.so\naccount required pam_permit.so\n"
        "session required pam_exec.so type=open_session /bin/sleep 4\n"
    )
    yield new_sshd(program=program)
    service.unlink()


async def test_a_session_that_opens_slowly_is_no_loss(connect, works, slow_sshd, hurried):
    assert await works(connect(slow_sshd, via="paramiko"))


async def test_ssh_learns_that_a_session_opens_slowly(connect, works, slow_sshd, hurried):
    connection = connect(slow_sshd, via="ssh")
    with contextlib.suppress(LinkLost):  # a call logs in again by itself
        await works(connection)
    assert await works(connection)


async def test_a_slow_upload_is_no_loss(connect, sshd, new_relay, hurried):
    session = await connect(new_relay(sshd, bits_per_second=6e6)).session(NOBODY)
    channel, ended = await start(session, "sleep 3")  # reads nothing, so the host grants no window
    channel.send_nowait(bytes(2 << 20))
    assert await ended is True


async def test_after_sleep_a_dead_session_is_not_handed_out(
    connect, sshd, new_relay, hurried, monkeypatch
):
    relay = new_relay(sshd)
    connection = connect(relay)
    before = await connection.session(NOBODY)
    relay.silence()
    monkeypatch.setattr(health, "time", SimpleNamespace(time=lambda: time.time() + 3600))
    assert (await connection.session(NOBODY)).alive and not before.alive


async def test_calls_under_way_keep_the_old_session(connect, sshd):
    connection = connect(sshd)
    old = await connection.session(NOBODY)
    with connection.in_use():
        connection.disconnect()
        assert await connection.session(NOBODY) is not old
        assert await old.ping() > 0
    await asyncio.to_thread(wait_until, lambda: not old.alive)


@both_carriers
async def test_closing_while_connecting(connect, works, sshd, new_relay):
    connection = connect(new_relay(sshd, round_trip=0.05))
    waiting = asyncio.create_task(connection.session(NOBODY))
    await asyncio.sleep(0.06)
    connection.hang_up()
    with pytest.raises(ConnectFailed):
        await waiting
    assert await works(connection)


@both_carriers
async def test_logins_leave_nothing_behind(connect, works, sshd, tmp_path, monkeypatch):
    (deep := tmp_path / ("too long for a socket " * 4)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    folders = []
    connection = connect(sshd)
    gc.collect()
    threads, descriptors = threading.active_count(), psutil.Process().num_fds()
    for _ in range(10):
        assert await works(connection)
        folders.append(getattr(await connection.session(NOBODY), "folder", tmp_path / "none"))
        connection.hang_up()
    await asyncio.to_thread(wait_until, lambda: threading.active_count() <= threads + 1)
    gc.collect()
    assert psutil.Process().num_fds() <= descriptors
    assert not any(folder.exists() for folder in folders)
    assert not [child for child in psutil.Process().children() if child.name() == "ssh"]


@both_carriers
async def test_a_new_login_is_tried_beside_the_old_session(connect, works, new_sshd, account):
    server = new_sshd()
    connection = connect(host=f"{account.name}@127.0.0.1:{server.port}", key=account.key)
    session = await connection.session(NOBODY)
    assert await connection.try_new_login() is None and server.logins() == 2
    account.write(".ssh/authorized_keys", "", 0o600)
    assert "does not accept the key" in str(await connection.try_new_login())
    assert await works(connection) and await connection.session(NOBODY) is session


async def test_nothing_follows_a_channel_s_close(connect, works, sshd):
    connection = connect(sshd)
    session = await connection.session(NOBODY)
    with session.transport.open_session() as channel:
        late = paramiko.common.cMSG_CHANNEL_EOF + channel.remote_chanid.to_bytes(4)
    await session.ping()
    session.transport.packetizer.send_message(paramiko.Message(late))
    await session.ping()
    assert await works(connection) and session.alive
