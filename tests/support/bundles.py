"""Builds bundles and uses them as users do: on a bare Python, through the official client."""

import contextlib
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import platformdirs
import pytest
from mcp import Client, StdioServerParameters

from ssh_mcp_build import cli
from ssh_mcp_server.settings import variable

BUILDER = Path(sys.executable).with_name("ssh-mcp-build")
FIRST_CONNECTION = re.compile(r"(?m)^\[First connection to .*\n")
BARE_PYTHON = [os.path.realpath(sys.executable), "-I", "-S"]
# Read before any test changes HOME, or each of its builds would download every library again.
DOWNLOADS = str(platformdirs.user_cache_path())


def login_flags(account, server):
    return ["--host", f"{account.name}@127.0.0.1:{server.port}", "--key", str(account.key)]


def job_id(text):
    return re.search(r'job: "(\w+)"', text.splitlines()[-1])[1]


class Built:
    """A built .pyz with a home folder of its own. Bundles share `cache`, as on one machine."""

    def __init__(self, folder, cache, *flags, name="box", via=None):
        self.name = name
        self.home = Path(folder, "home")
        self.home.mkdir(exist_ok=True)
        self.env = {"HOME": str(self.home), "PATH": "/usr/bin:/bin", "XDG_CACHE_HOME": str(cache)}
        if via:
            self.env[variable(name, "via")] = via
        naming = [] if "--fleet" in flags else [name]
        # In this process, because starting the builder takes four times as long as a build.
        with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()):
            patch.setenv("XDG_CACHE_HOME", DOWNLOADS)
            words = [*naming, "--platform", "here", "--out", str(folder), *flags]
            assert not cli.app(words, standalone_mode=False)
        self.pyz = Path(folder, f"{name}.pyz")
        self.argv = [*BARE_PYTHON, str(self.pyz)]

    def verb(self, *args, env=None, input=""):
        return subprocess.run(
            [*self.argv, *map(str, args)],
            env=self.env | (env or {}),
            input=input,
            capture_output=True,
            text=isinstance(input, str),
        )

    @contextlib.asynccontextmanager
    async def serve(self, *flags, env=None, **options):
        server = StdioServerParameters(
            command=self.argv[0], args=[*self.argv[1:], *flags], env=self.env | (env or {})
        )
        failure = None
        async with Client(server, **options) as client:
            try:
                yield Served(client, self.name)
            except Exception as error:  # the client would bury it in two exception groups
                failure = error
        if failure:
            raise failure


class Served:
    def __init__(self, client, name):
        self.client = client
        self.name = name

    async def call(self, verb=None, /, **arguments):
        return await self.client.call_tool(f"{self.name}_{verb}" if verb else self.name, arguments)

    async def text(self, command=None, **arguments):
        """The text of a call that must not be an error."""
        result = await self.call(**({"command": command} if command else {}), **arguments)
        assert not result.is_error, result.content[0].text
        return FIRST_CONNECTION.sub("", result.content[0].text)

    async def error(self, command=None, **arguments):
        result = await self.call(**({"command": command} if command else {}), **arguments)
        assert result.is_error, result.content[0].text
        return FIRST_CONNECTION.sub("", result.content[0].text)
