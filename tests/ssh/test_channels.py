import asyncio
import hashlib
import random

import pytest

from ssh_mcp_server.errors import ChannelRefused, LinkLost
from ssh_mcp_server.ssh import engine
from support.hosts import wait_until

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["sshd", "dropbear"])
def server(request):
    return request.getfixturevalue(request.param)


def ignore(*_):
    pass


async def test_streams_and_status(connect, run, server):
    connection = connect(server)
    result = await run(connection, "cat; echo err >&2; exit 3", b"in")
    assert (result.out, result.err, result.status) == (b"in", b"err\n", 3)
    assert (await run(connection, "kill -TERM $$")).status == 143
    assert await (await connection.session()).ping() > 0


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


async def test_a_full_session_refuses_and_a_cancelled_open_frees_its_slot(connect, new_sshd):
    session = await connect(new_sshd("MaxSessions 1")).session()
    opening = asyncio.create_task(session.open_channel())
    await asyncio.sleep(0)
    opening.cancel()
    for _ in range(3):
        await session.ping()
    await session.open_channel()
    with pytest.raises(ChannelRefused):
        await session.open_channel()


async def test_a_refused_request_ends_the_channel(connect, works, sshd):
    connection = connect(sshd)
    channel, ended = await (await connection.session()).open_channel(), asyncio.Event()
    channel.start_subsystem("no-such", ignore, ended.set)
    channel.send_nowait(b"sent before the refusal")
    await ended.wait()
    assert channel.exec_refused and channel.closed
    with pytest.raises(LinkLost):
        await channel.send(b"x")
    assert await works(connection)


async def test_data_goes_out_before_our_close_and_no_end_is_reported(connect, run, sshd):
    connection, ends = connect(sshd), []
    channel = await (await connection.session()).open_channel()
    channel.start("cat > last.part; mv last.part last", ignore, lambda: ends.append(1))
    channel.send_nowait(b"words")
    channel.close()
    result = await run(connection, "until [ -e last ]; do sleep 0.02; done; cat last")
    assert (result.out, ends) == (b"words", [])


async def test_a_failing_reader_ends_only_its_channel(connect, works, sshd):
    connection, ended = connect(sshd), asyncio.Event()
    session = await connection.session()
    (await session.open_channel()).start("yes", lambda *_: 1 / 0, ended.set)
    await ended.wait()
    assert await works(connection) and session.alive


@pytest.mark.parametrize("asker", ["host", "client"])
async def test_rekeying_under_load(connect, run, new_sshd, monkeypatch, asker):
    server = new_sshd("LogLevel DEBUG1", *["RekeyLimit 16K"] * (asker == "host"))
    if asker == "client":
        monkeypatch.setattr(engine.Packetizer, "REKEY_BYTES", 16_000)
    connection, data = connect(server), random.Random(2).randbytes(40_000)
    for _ in range(5):
        results = await asyncio.gather(*(run(connection, "tee >(md5sum >&2)", data) for _ in "abc"))
        for result in results:
            assert result.out == data
            assert result.err.split()[0].decode() == hashlib.md5(data).hexdigest()
    assert server.log.read_text().count("Accepted publickey") == 1
    assert server.log.read_text().count("SSH2_MSG_NEWKEYS received") > 4


async def test_input_follows_the_exec_request_without_a_reply(connect, sshd, new_relay, user):
    relay = new_relay(sshd)
    channel = await (await connect(relay).session()).open_channel()
    relay.silence(["down"])
    channel.start("head -n 1 > ahead.part; mv ahead.part ahead", ignore, ignore)
    await channel.send(b"line\n")
    wait_until((user.home / "ahead").exists)
    assert (user.home / "ahead").read_text() == "line\n"
