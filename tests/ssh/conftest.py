import asyncio
import contextlib
import os
import subprocess
from types import SimpleNamespace

import pytest

from ssh_mcp_server.errors import ConnectFailed
from ssh_mcp_server.records.secrets import Secrets
from ssh_mcp_server.settings import SECRETS, layers, variable
from ssh_mcp_server.ssh.host import Host
from support.hosts import Account, wait_until
from support.logins import NOBODY


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The home folder on the client's side."""
    folder = tmp_path / "my home"
    (folder / ".ssh").mkdir(parents=True)
    (folder / ".ssh/config").touch()  # keeps this machine's own ssh config out
    monkeypatch.setenv("HOME", str(folder))
    for name in ("SSH_AUTH_SOCK", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture(scope="package")
def user(tmp_path_factory):
    """An account for tests that leave it as it is, or only add keys."""
    with contextlib.closing(Account(tmp_path_factory.mktemp("user"))) as account:
        yield account


@pytest.fixture
def authorize(user):
    def add(key, options=""):
        with (user.home / ".ssh/authorized_keys").open("a") as file:
            file.write(options + key.with_name(f"{key.name}.pub").read_text())
        return key

    return add


@pytest.fixture
def agent(tmp_path, monkeypatch):
    address = tmp_path / "agent"
    with subprocess.Popen(["ssh-agent", "-D", "-a", address], stdout=subprocess.DEVNULL) as process:
        wait_until(address.exists)
        monkeypatch.setenv("SSH_AUTH_SOCK", str(address))
        yield address
        process.terminate()


@pytest.fixture
def via():
    """`both_carriers` overrides it."""
    return "auto"


@pytest.fixture
async def connect(user, via):
    """`connect(server, **settings)` gives a Host as `user`, by default with its key."""
    made = []

    def make(server=None, on_step=None, jump_hosts=None, **given):
        given.setdefault("via", via)
        if server:
            given = {"host": f"{user.name}@127.0.0.1:{server.port}", "key": user.key} | given
        raw = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in given.items()}
        environ = {variable("box", key): raw.pop(key, None) for key in SECRETS}
        settings = layers.resolve("box", raw)
        made.append(Host(settings, on_step, jump_hosts, secrets=Secrets(settings, environ)))
        return made[-1]

    yield make
    for connection in made:
        connection.hang_up()
    await asyncio.sleep(0.01)


@pytest.fixture
def run():
    async def run(connection, command="echo hi", stdin=b"", caller=NOBODY, **how):
        streams, ended = {1: bytearray(), 2: bytearray()}, asyncio.Event()
        session = await connection.session(caller)
        channel = await session.open(
            command, lambda stream, data: streams[stream].extend(data), ended.set, **how
        )
        channel.send_nowait(stdin)
        channel.send_eof()
        await ended.wait()
        return SimpleNamespace(out=streams[1], err=streams[2], status=channel.exit_status)

    return run


@pytest.fixture
def works(run):
    async def works(connection, caller=NOBODY):
        return (await run(connection, caller=caller)).out == b"hi\n"

    return works


@pytest.fixture
def failure():
    async def failure(connection, step, caller=NOBODY):
        with pytest.raises(ConnectFailed) as caught:
            await connection.session(caller)
        assert caught.value.step == step, caught.value
        assert caught.value.fix
        return str(caught.value)

    return failure
