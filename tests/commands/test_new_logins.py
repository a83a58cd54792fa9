"""A host that has worked gets a moment to take logins again, also without `wait`."""

import socket
import threading

import pytest

from support.bundles import login_flags


@pytest.mark.anyio
async def test_a_new_login_that_is_cut_is_made_again(build, account, sshd, new_relay):
    relay = new_relay(sshd)

    def hang_up_once():
        link, _ = dying.accept()
        relay.target_port = sshd.port
        link.close()

    with socket.create_server(("127.0.0.1", 0)) as dying:
        async with build(*login_flags(account, relay)).serve() as box:
            await box.text("true")
            threading.Thread(target=hang_up_once, daemon=True).start()
            relay.target_port = dying.getsockname()[1]
            assert await box.text("echo once >>ran; cat ran", reconnect=True) == "once\n[exit 0]"
    assert relay.target_port == sshd.port
