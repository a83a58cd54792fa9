"""Behaviour that OpenSSH and Dropbear cannot be configured to show."""

import asyncio

import paramiko
import pytest

from ssh_mcp_server.errors import ConnectFailed
from ssh_mcp_server.records import state
from support.logins import NOBODY, Device, both_carriers

pytestmark = [pytest.mark.anyio, both_carriers]


async def test_a_host_that_needs_no_credentials(connect, cleanup):
    assert await (await connect(cleanup(Device())).session(NOBODY)).ping() > 0


@pytest.mark.parametrize(
    "prompt",
    [
        "Mot de passe : ",
        "Password for root@code-server:",
        "Password for ci@artifactory:",
        "otp-admin's password:",
    ],
)
async def test_the_password_answers_its_prompt(connect, cleanup, prompt):
    device = cleanup(Device(prompt))
    await connect(device, password="secret").session(NOBODY)
    assert device.answers == ["secret"]


async def test_the_password_is_not_given_as_a_code(connect, failure, cleanup):
    device = cleanup(Device("Verification code: "))
    assert "Verification code" in await failure(connect(device, password="secret"), "login")
    assert device.answers == []


async def test_showing_a_key_is_not_owning_it(connect, cleanup):
    device = cleanup(Device("Password: "))
    device.key.sign_ssh_data = paramiko.ECDSAKey.generate().sign_ssh_data
    with pytest.raises(ConnectFailed, match=r"(?i)signature"):
        await connect(device, password="secret").session(NOBODY)
    assert not (state.folder() / "known_hosts").exists() and not device.answers


async def test_password_is_listed_but_only_the_prompt_works(connect, cleanup):
    device = cleanup(Device("Password: "))
    device.get_allowed_auths = lambda username: "password,keyboard-interactive"
    await connect(device, password="secret").session(NOBODY)
    assert device.answers == ["secret"]


async def test_an_absurd_count_of_extensions_does_not_stall_us(connect, cleanup):
    class Boastful(paramiko.Transport):
        def _send_message(self, message):
            if message.asbytes()[0] == paramiko.common.MSG_EXT_INFO:
                message = paramiko.Message(b"\x07\xff\xff\xff\xff")
            super()._send_message(message)

    device = cleanup(Device())
    device.transport_class = Boastful
    [outcome] = await asyncio.gather(connect(device).session(NOBODY), return_exceptions=True)
    is_refused = isinstance(outcome, ConnectFailed) and "in time" not in outcome.cause
    assert is_refused or outcome.alive  # ssh passes over the message


async def test_a_device_that_allows_one_service_request(connect, cleanup):
    class Strict(paramiko.Transport):
        accepted = False

        def _send_message(self, message):
            if message.asbytes()[0] == paramiko.common.MSG_SERVICE_ACCEPT:
                if self.accepted:
                    raise EOFError
                self.accepted = True
            super()._send_message(message)

    device = cleanup(Device("Password: "))
    device.transport_class = Strict
    await connect(device, password="secret").session(NOBODY)
    assert device.answers == ["secret"]
