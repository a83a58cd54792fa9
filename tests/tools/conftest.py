import contextlib
from pathlib import Path

import pytest

from ssh_mcp_server.errors import Problem
from ssh_mcp_server.person import Caller
from ssh_mcp_server.runner import Runner
from ssh_mcp_server.settings import Settings
from ssh_mcp_server.tools.single import tools_of
from support.bundles import FIRST_CONNECTION
from support.hosts import Sshd, sh

UUTILS = Path("/usr/lib/cargo/bin/coreutils")
NARROW = ("files", "docker", "git", "ping")


class Box:
    """A host's tools, called in this process: `await box.read_file(path=...)` gives the text."""

    def __init__(self, settings):
        self.runner = Runner(settings)
        self.tools = tools_of(self.runner)

    async def reply(self, verb, caller=None, **arguments):
        tool = self.tools[verb]
        return await tool.handler(self.runner, tool.definition.check(arguments), caller or Caller())

    async def error(self, verb, **arguments):
        with pytest.raises(Problem) as caught:
            await self.reply(verb, **arguments)
        return str(caught.value)

    def __getattr__(self, verb):
        async def call(**arguments):
            reply = await self.reply(verb, **arguments)
            assert not reply.is_error, reply.text
            return FIRST_CONNECTION.sub("", reply.text)

        return call


@pytest.fixture
def local(tmp_path, monkeypatch):
    """The default transfer folder, in an empty home."""
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_DOWNLOAD_DIR", "SSH_AUTH_SOCK"):
        monkeypatch.delenv(name, raising=False)
    folder = tmp_path / "me/Downloads/ssh-mcp/box"
    folder.mkdir(parents=True)
    return folder


@pytest.fixture
async def new_box(account, sshd, local, monkeypatch):
    boxes = []

    def make(server=sshd, sudo_password="", **settings):
        monkeypatch.setenv("MCP_BOX_SUDO_PASSWORD", sudo_password)
        login = {"host": "127.0.0.1", "user": account.name, "key": str(account.key)}
        settings = {"tools": ("command", *NARROW), "tool_name": "box", **login, **settings}
        boxes.append(Box(Settings("box", port=server.port, **settings)))
        return boxes[-1]

    yield make
    for box in boxes:
        await box.runner.close()


@pytest.fixture(scope="session")
def sftp_only(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sshd")
    with contextlib.closing(Sshd(folder, "ForceCommand internal-sftp")) as server:
        yield server


@pytest.fixture(params=["commands", "sftp", "busybox", "uutils"])
def way(request):
    """Each way of reaching files."""
    return request.param


@pytest.fixture
def any_box(way, new_box, account, sshd, sftp_only):
    """`any_box(**settings)`, once for each way."""
    wrapper = "none"
    if way == "busybox":
        applets = account.write(".busybox/.keep", "").parent
        sh("busybox", "--install", "-s", applets)
        login = f'#!/bin/sh\n[ "$1" = -l ] && set --\nPATH={applets} exec {applets}/sh "$@"\n'
        sh("usermod", "-s", account.write(".busybox/login-shell", login, 0o755), account.name)
        wrapper = "env"  # so that there is neither Python nor SFTP
    elif way == "uutils":
        assert UUTILS.is_dir()
        shells = account.write(".shells/.keep", "").parent
        (shells / "sh").symlink_to("/bin/bash")  # as on macOS and Fedora
        wrapper = f"env PATH={shells}:{UUTILS}:/usr/bin:/bin"
    server = sftp_only if way == "sftp" else sshd
    return lambda **settings: new_box(server, wrapper=wrapper, **settings)


@pytest.fixture
def as_user(account):
    return lambda line: sh("runuser", "-u", account.name, "--", "sh", "-ec", line, cwd=account.home)
