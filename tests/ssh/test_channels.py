import asyncio
import contextlib
import hashlib
import io
import random
import threading

import paramiko
import pytest

from ssh_mcp_server.errors import ChannelRefused, LinkLost
from ssh_mcp_server.remote.protocol import COLUMNS, ROWS
from ssh_mcp_server.ssh.via_ssh import session as ssh_session
from support.hosts import wait_until
from support.logins import NOBODY, Device, both_carriers

pytestmark = [pytest.mark.anyio, both_carriers]


@pytest.fixture(params=["sshd", "dropbear"])
def server(request):
    return request.getfixturevalue(request.param)


def ignore(*_):
    pass


async def test_streams_and_status(connect, run, server):
    connection = connect(server)
    result = await run(connection, "cat; echo err >&2; exit 3", b"in")
    assert (result.out, result.err, result.status) == (b"in", b"err\n", 3)
    assert (await run(connection, "exit 255")).status == 255
    assert (await run(connection, "kill -TERM $$")).status is None
    assert await (await connection.session(NOBODY)).ping() > 0


async def test_bulk_data_arrives_whole_both_ways(connect, run, server):
    data = random.Random(1).randbytes(5 << 20)
    assert (await run(connect(server), "cat", data)).out == data


async def test_callers_share_one_login_and_survive_a_cancel(connect, works, new_sshd):
    server = new_sshd()
    connection = connect(server)
    calls = [asyncio.create_task(works(connection)) for _ in range(8)]
    await asyncio.sleep(0)
    calls[0].cancel()
    assert all(await asyncio.gather(*calls[1:]))
    assert server.logins() == 1


async def test_a_full_session_refuses_and_a_cancelled_open_frees_its_slot(connect, works, new_sshd):
    server = new_sshd("MaxSessions 1")
    connection = connect(server)
    for _ in range(10):
        assert await works(connection)
    session = await connection.session(NOBODY)
    opening = asyncio.create_task(session.open("cat", ignore, ignore))
    await asyncio.sleep(0)
    opening.cancel()
    channel = None
    while not channel:  # until the host has freed the slot
        with contextlib.suppress(ChannelRefused):
            channel = await session.open("cat", ignore, ignore)
    with pytest.raises(ChannelRefused):
        await session.open("cat", ignore, ignore)
    assert session.alive and server.logins() == 1


async def test_a_refused_command_ends_the_channel(connect, cleanup):
    device, ended, said = cleanup(Device()), asyncio.Event(), []
    device.check_channel_request = lambda kind, number: 0
    session = await connect(device).session(NOBODY)
    channel = await session.open("true", lambda stream, data: said.append(data), ended.set)
    await ended.wait()
    assert channel.exec_refused and channel.closed and session.alive and not said
    with pytest.raises(LinkLost):
        await channel.send(b"x")


async def test_a_host_that_never_answers_a_request_for_a_channel(connect, cleanup, via):
    device, late = cleanup(Device()), threading.Event()
    device.check_channel_request = lambda kind, number: late.wait(1) or 1
    session = await connect(device).session(NOBODY)
    with pytest.raises(ChannelRefused, match="did not answer" if via == "paramiko" else "refused"):
        await session.open("true", ignore, ignore, within=0.1)


async def test_data_goes_out_before_our_close_and_no_end_is_reported(connect, run, sshd, via):
    connection, ends = connect(sshd), []
    session = await connection.session(NOBODY)
    channel = await session.open(f"cat > part; mv part {via}", ignore, lambda: ends.append(1))
    channel.send_nowait(b"words")
    channel.close()
    connection.hang_up()
    result = await run(connection, f"until [ -e {via} ]; do sleep 0.02; done; cat {via}")
    assert (result.out, ends) == (b"words", [])


async def test_a_failing_reader_ends_only_its_channel(connect, works, sshd):
    connection, ended = connect(sshd), asyncio.Event()
    session = await connection.session(NOBODY)
    await session.open("yes", lambda *_: 1 / 0, ended.set)
    await ended.wait()
    assert await works(connection) and session.alive


async def test_a_transfer_amid_short_commands_survives_rekeys(connect, run, works, new_sshd):
    server = new_sshd("LogLevel DEBUG1", "RekeyLimit 1M", "KexAlgorithms ecdh-sha2-nistp256")
    connection, data = connect(server), random.Random(2).randbytes(8 << 20)
    transfer = asyncio.create_task(run(connection, "tee >(md5sum >&2)", data))
    while not transfer.done():
        assert await works(connection)
    assert transfer.result().out == data
    assert transfer.result().err.split()[0].decode() == hashlib.md5(data).hexdigest()
    assert server.log.read_text().count("Accepted publickey") == 1
    assert server.log.read_text().count("SSH2_MSG_NEWKEYS received") > 3


async def test_a_terminal(connect, run, sshd):
    command = "stty size; echo $TERM; read line; echo got $line"
    result = await run(connect(sshd), command, b"~.\n", terminal=True)
    for expected in (f"{ROWS} {COLUMNS}", "xterm", "got ~."):
        assert expected.encode() in result.out
    assert (result.err, result.status) == (b"", 0)


async def test_the_config_s_variables_arrive(connect, run, new_sshd, home, monkeypatch):
    monkeypatch.setenv("LC_SENT", "1")
    monkeypatch.setenv("MCP_BOX_SUDO_PASSWORD", "secret")
    (home / ".ssh/config").write_text('SendEnv LC_* MCP_*\nSetEnv A="b c" D=e=f\n')
    command = 'echo "$LC_SENT,$A,$D,$MCP_BOX_SUDO_PASSWORD"'
    assert (await run(connect(new_sshd("AcceptEnv *")), command)).out == b"1,b c,e=f,\n"


async def test_sftp(connect, sshd, new_sshd):
    data = random.Random(3).randbytes(5 << 20)
    with await (await connect(sshd).session(NOBODY)).sftp() as client:
        await asyncio.to_thread(client.putfo, io.BytesIO(data), "blob")
        await asyncio.to_thread(client.getfo, "blob", back := io.BytesIO())
    assert back.getvalue() == data
    session = await connect(new_sshd("ForceCommand echo no files here")).session(NOBODY)
    assert await session.sftp() is None and session.alive


async def test_with_no_masters_as_on_windows(connect, run, sshd, new_sshd, user, monkeypatch):
    monkeypatch.setattr(ssh_session, "HAS_MASTERS", False)
    jump = {"host": f"{user.name}@127.0.0.1:{sshd.port}", "key": str(user.key)}
    connection = connect(
        new_sshd(f"Banner {__file__}"), key=None, password=user.password, jump=[jump]
    )
    for status in (3, 255):
        result = await run(connection, f"cat; echo err >&2; exit {status}", b"in")
        assert (result.out, result.err, result.status) == (b"in", b"err\n", status)
    assert await (await connection.session(NOBODY)).ping() > 0


async def test_a_link_that_ends_as_a_request_goes_out_hangs_nothing(
    connect, sshd, new_relay, monkeypatch
):
    relay, ended = new_relay(sshd), asyncio.Event()
    session = await connect(relay, via="paramiko").session(NOBODY)
    usual = paramiko.Channel._event_pending

    def at_the_worst_moment(channel):
        relay.cut()
        wait_until(lambda: channel.closed)
        usual(channel)

    monkeypatch.setattr(paramiko.Channel, "_event_pending", at_the_worst_moment)
    async with asyncio.timeout(60):
        await session.open("true", lambda stream, data: None, ended.set)
        await ended.wait()
