"""Under srt a forward leads into the session's sandbox, and only by sshd's leave."""

import asyncio
import contextlib
import random
import socket

import psutil
import pytest

from support.bundles import login_flags
from support.forwards import ECHO, Person, edit_a_live_page, exchange, opened
from support.hosts import free_port, wait_until
from support.logins import both_carriers

pytestmark = pytest.mark.anyio


@both_carriers
async def test_a_dev_server_opens_on_its_own_number(host, sshd, new_relay, tmp_path, via):
    port = free_port()
    flags = [*login_flags(host.account, new_relay(sshd, round_trip=0.15)), "--via", via]
    async with host.bundle.serve(*flags, elicitation_callback=Person()) as box:
        assert await edit_a_live_page(box, host.account, tmp_path, port, "--host ::1") == port


async def test_it_outlasts_the_link_and_never_leads_to_the_host(host, sshd, new_relay):
    relay, data = new_relay(sshd), random.Random(1).randbytes(3_000_000)
    flags = login_flags(host.account, relay)
    with socket.create_server(("127.0.0.1", 0)) as hosts_own:
        port = hosts_own.getsockname()[1]
        async with host.bundle.serve(*flags, elicitation_callback=Person()) as box:
            said = await box.text(forward=port)
            assert f"Nothing listens on port {port} in this session's sandbox" in said
            local, _ = opened(said)
            assert await exchange(local) == b""
            await box.text(f"{ECHO} 127.0.0.1 {port}", background=True, until="ready")
            assert await exchange(local, data) == data
            relay.cut()
            wait_until(lambda: not host.account.processes("sshd"))
            answers = await asyncio.gather(*(exchange(local) for _ in range(8)))
            assert answers == [b"hello"] * 8
            wait_until(lambda: not _doors(host.account))
        hosts_own.setblocking(False)
        with pytest.raises(BlockingIOError):
            hosts_own.accept()


@both_carriers
async def test_sshds_refusal_holds_and_a_door_needs_its_token(host, new_sshd, via):
    flags = [*login_flags(host.account, new_sshd("AllowTcpForwarding no")), "--via", via]
    async with host.bundle.serve(*flags, elicitation_callback=Person()) as box:
        await box.text(f"{ECHO} 127.0.0.1 8000", background=True, until="ready")
        assert "does not allow this port forwarding" in await box.error(forward=8000)
        (door,) = _doors(host.account)  # which nobody has come to
        assert await exchange(door, b"0" * 32 + b"hello") == b""


def _doors(account):
    found = set()
    for process in account.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            own = process.net_connections() if process.name() == "ssh-mcp" else []
            found |= {one.laddr.port for one in own if one.status == "LISTEN"}
    return found
