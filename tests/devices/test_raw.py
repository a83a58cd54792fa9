"""shell = "raw", for forced commands and for devices that take one command a login."""

import contextlib
import socket
import threading

import paramiko
import pytest

from support.bundles import login_flags

pytestmark = pytest.mark.anyio


class OneCommandDevice:
    """Answers the first channel of each login. It will `refuse`, `ignore` or `drop` a second."""

    def __init__(self, manner):
        self.manner, self.ran, self.transports = manner, [], []
        self.closing = threading.Event()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        key = paramiko.ECDSAKey.generate()
        with contextlib.suppress(OSError):
            while True:
                transport = paramiko.Transport(self.listener.accept()[0])
                self.transports.append(transport)
                transport.add_server_key(key)
                transport.start_server(threading.Event(), Login(self, transport))

    def close(self):
        self.closing.set()
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        for transport in self.transports:
            transport.close()


class Login(paramiko.ServerInterface):
    def __init__(self, device, transport):
        self.device, self.transport, self.channels = device, transport, 0

    def get_allowed_auths(self, username):
        return "publickey"

    def check_auth_publickey(self, username, key):
        return paramiko.AUTH_SUCCESSFUL

    def check_channel_request(self, kind, chanid):
        self.channels += 1
        if self.channels == 1:
            return paramiko.OPEN_SUCCEEDED
        if self.device.manner == "ignore":
            self.device.closing.wait()
        elif self.device.manner == "drop":
            self.transport.sock.shutdown(socket.SHUT_RDWR)
        return paramiko.OPEN_FAILED_RESOURCE_SHORTAGE

    def check_channel_exec_request(self, channel, command):
        def answer():
            channel.sendall(b"did " + command)
            channel.send_exit_status(0)
            channel.close()

        if command == b"terminal only":
            return False
        self.device.ran.append(command.decode())
        threading.Timer(0.05, answer).start()
        return True


@pytest.mark.parametrize("manner", ["refuse", "ignore", "drop"])
async def test_a_device_that_allows_one_channel_a_login(build, account, cleanup, manner):
    device = cleanup(OneCommandDevice(manner))
    async with build(*login_flags(account, device), "--shell", "raw").serve() as box:
        for command in "abc":
            assert await box.text(command) == f"did {command}\n[exit 0]"
        assert "Set shell to cli" in await box.error("terminal only")
    assert device.ran == ["a", "b", "c"] and len(device.transports) == 4


async def test_a_forced_command(build, account, new_sshd):
    forced = 'echo ran >>log; printf "got %s" "$SSH_ORIGINAL_COMMAND"; exit 3'
    bundle = build(*login_flags(account, new_sshd(f"ForceCommand {forced}")))
    async with bundle.serve("--shell", "raw") as box:
        assert await box.text("show run | inc 'x") == "got show run | inc 'x\n[exit 3]"
        assert "no argument 'cwd'" in await box.error("show", cwd="/")
    async with bundle.serve() as box:
        assert "set shell to raw" in await box.error("show")
    assert (account.home / "log").read_text() == "ran\nran\n"


async def test_a_host_that_never_answers(build, account, new_sshd):
    async with build(*login_flags(account, new_sshd("ForceCommand sleep 99"))).serve() as box:
        assert "set shell to raw" in await box.error("show")
