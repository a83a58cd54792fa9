"""One sshd and one account, and each contender set up to reach them."""

import asyncio
import contextlib
import multiprocessing
import signal
import statistics
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from support.bundles import Built, login_flags
from support.hosts import NODE, NPM_BIN, Account, Sshd
from support.relay import Relay

from .client import Server

PEERS = ("ssh-mcp", "mcp-ssh-manager")
PACE = 0.25  # seconds between paced calls


def _relay(pipe, *options):
    pipe.send(Relay(*options).port)
    signal.pause()


class Stage(contextlib.ExitStack):
    def __enter__(self):
        self.root = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.account = self.enter_context(contextlib.closing(Account(self.root)))
        self.sshd = self.enter_context(contextlib.closing(Sshd(self.folder())))
        self.cache = self.folder()
        return self

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self.root))

    def link(self, milliseconds, bits_per_second=None):
        """The relay has a process of its own, so that the client's work does not delay it."""
        if not milliseconds:
            return self.sshd
        ours, theirs = multiprocessing.Pipe()
        options = (theirs, self.sshd.port, milliseconds / 1000, bits_per_second)
        process = multiprocessing.get_context("spawn").Process(target=_relay, args=options)
        process.start()
        self.callback(process.kill)
        return SimpleNamespace(port=ours.recv())

    def build(self, link, *flags, **options):
        flags = [*login_flags(self.account, link), *map(str, flags)]
        return Built(self.folder(), self.cache, *flags, **options)

    def ours(self, link, *flags):
        return self.serve(self.build(link, *flags))

    def serve(self, built):
        return Server(built.argv, built.env, lambda command: (built.name, {"command": command}))

    def peer(self, name, link):
        home = self.folder()
        env = {"HOME": str(home), "PATH": f"{NODE.parent}:/usr/bin:/bin"}
        login = {"host": "127.0.0.1", "port": link.port, "user": self.account.name}
        if name == "ssh-mcp":
            flags = [f"--{key}={value}" for key, value in login.items()]
            flags += [f"--key={self.account.key}", "--group=dev", "--disableApproval"]
            return Server([NPM_BIN / name, *flags], env, lambda c: ("run-command", {"command": c}))
        lines = [f"SSH_SERVER_A_{key.upper()}={value}\n" for key, value in login.items()]
        (home / "env").write_text("".join(lines) + f"SSH_SERVER_A_KEYPATH={self.account.key}\n")
        env["SSH_ENV_PATH"] = str(home / "env")
        return Server(
            [NPM_BIN / name], env, lambda c: ("ssh_execute", {"server": "a", "command": c})
        )

    def contenders(self, link):
        return {"ours": self.ours(link)} | {name: self.peer(name, link) for name in PEERS}

    def openssh(self, link):
        """Options for `ssh` or `sftp` that reuse one open connection, and the destination."""
        socket = self.folder() / "master"
        settings = {"ControlMaster": "auto", "ControlPath": socket, "ControlPersist": 60}
        settings |= {"Port": link.port, "IdentityFile": self.account.key, "LogLevel": "error"}
        settings |= {"StrictHostKeyChecking": "no", "UserKnownHostsFile": "/dev/null"}
        options = [f"-o{key}={value}" for key, value in settings.items()]
        return ["-F", "/dev/null", *options, f"{self.account.name}@127.0.0.1"]


async def program(*argv, input=b"", env=None):
    process = await asyncio.create_subprocess_exec(
        *map(str, argv), stdin=-1, stdout=-1, stderr=asyncio.subprocess.DEVNULL, env=env
    )
    output, _ = await process.communicate(input)
    assert process.returncode == 0, argv
    return output.decode()


async def timed(action, expect=""):
    """Milliseconds. A wrong answer is never timed."""
    began = time.perf_counter()
    answer = await action()
    assert expect in answer, answer[-500:]
    return (time.perf_counter() - began) * 1000


async def median(action, expect="", times=15, pause=0.0):
    samples = []
    for _ in range(times):
        await asyncio.sleep(pause)
        samples.append(await timed(action, expect))
    return statistics.median(samples)
