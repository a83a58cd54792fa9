import asyncio
import gc
import threading
import time
from types import SimpleNamespace

import psutil
import pytest

from ssh_mcp_server.errors import ConnectFailed, LinkLost
from ssh_mcp_server.ssh import health

pytestmark = pytest.mark.anyio


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr(health, "TICK", 0.05)


async def start(session, command):
    """Gives the channel, and a future for whether the session was alive when it ended."""
    channel, ended = await session.open_channel(), asyncio.get_running_loop().create_future()
    channel.start(command, lambda *_: None, lambda: ended.set_result(session.alive))
    return channel, ended


@pytest.mark.parametrize("fault", ["cut", "silence"])
@pytest.mark.parametrize("jumps", [0, 1])
async def test_a_loss_ends_all_that_waits(
    connect, works, sshd, new_relay, user, hurried, fault, jumps
):
    relay = new_relay(sshd)
    hop = f"{user.name}@127.0.0.1:{relay.port}"
    connection = connect(sshd, jump=hop) if jumps else connect(relay)
    session = await connection.session()
    channel, ended = await start(session, "sleep 20")
    getattr(relay, fault)()
    waits = [session.open_channel(), session.ping(), channel.send(bytes(8 << 20))]
    outcomes = await asyncio.gather(*waits, return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [LinkLost] * 3
    assert await ended is False and channel.exit_status is None
    assert await works(connection)


async def test_silence_is_noticed_with_nothing_to_send(connect, sshd, new_relay, hurried):
    relay = new_relay(sshd)
    session = await connect(relay).session()
    _, ended = await start(session, "sleep 20")
    await session.ping()
    relay.silence()
    assert await ended is False


async def test_a_quiet_command_and_a_stall_on_our_side_are_no_loss(connect, sshd, hurried):
    session = await connect(sshd).session()
    _, ended = await start(session, "sleep 2.5")
    pinging = asyncio.create_task(session.ping())
    await asyncio.sleep(0)
    time.sleep(1)
    await pinging
    assert await ended is True


async def test_a_slow_upload_is_no_loss(connect, sshd, new_relay, hurried):
    session = await connect(new_relay(sshd, bits_per_second=8e6)).session()
    channel, ended = await start(session, "sleep 2")  # reads nothing, so the host grants no window
    channel.send_nowait(bytes(2 << 20))
    assert await ended is True


async def test_after_sleep_a_dead_session_is_not_handed_out(
    connect, sshd, new_relay, hurried, monkeypatch
):
    relay = new_relay(sshd)
    connection = connect(relay)
    before = await connection.session()
    relay.silence()
    monkeypatch.setattr(health, "time", SimpleNamespace(time=lambda: time.time() + 3600))
    assert (await connection.session()).alive and not before.alive


async def test_a_host_that_is_restarting_is_waited_for(connect, works, new_sshd):
    server = new_sshd()
    connection = connect(server)
    _, ended = await start(await connection.session(), "sleep 20")
    server.close()
    await ended
    asyncio.get_running_loop().call_later(0.3, server.start)
    assert await works(connection)


async def test_forget_leaves_the_old_session_open(connect, sshd):
    connection = connect(sshd)
    old = await connection.session()
    connection.forget()
    assert await connection.session() is not old
    assert await old.ping() > 0
    old.close()


async def test_closing_while_connecting(connect, works, sshd, new_relay):
    connection = connect(new_relay(sshd, round_trip=0.05))
    waiting = asyncio.create_task(connection.session())
    await asyncio.sleep(0.06)
    connection.close()
    with pytest.raises(ConnectFailed):
        await waiting
    assert await works(connection)


async def test_logins_leave_no_thread_or_descriptor(connect, works, sshd):
    connection = connect(sshd)
    gc.collect()
    threads, descriptors = threading.active_count(), psutil.Process().num_fds()
    for _ in range(10):
        assert await works(connection)
        connection.close()
    await asyncio.sleep(0.05)
    assert threading.active_count() <= threads
    assert psutil.Process().num_fds() <= descriptors
