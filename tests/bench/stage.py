"""One sshd and one account, and each contender set up to reach them."""

import contextlib
import multiprocessing
import signal
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import tomlkit

from support.bundles import Built, login_flags
from support.hosts import Account, Sshd
from support.relay import Relay

from .servers import PEERS, Ours

_ONE_BUILD = threading.Lock()  # a build borrows this process's stdout and environment


def _relay(pipe, *options):
    pipe.send(Relay(*options).port)
    signal.pause()


class Stage(contextlib.ExitStack):
    def __init__(self, cache):
        super().__init__()
        self.cache = cache  # where bundles unpack their code

    def __enter__(self):
        self.root = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.account = self.keep(Account(self.root))
        self.sshd = self.new_sshd()
        return self

    def keep(self, thing):
        return self.enter_context(contextlib.closing(thing))

    def new_sshd(self, *config):
        return self.keep(Sshd(self.folder(), *config))

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self.root))

    def link(self, milliseconds, bits_per_second=None, to=None):
        """The relay has a process of its own, so that the client's work does not delay it."""
        to = to or self.sshd
        if not milliseconds:
            return to
        ours, theirs = multiprocessing.Pipe()
        options = (theirs, to.port, milliseconds / 1000, bits_per_second)
        process = multiprocessing.get_context("spawn").Process(target=_relay, args=options)
        process.start()
        self.callback(process.kill)
        return SimpleNamespace(port=ours.recv())

    def build(self, link, *flags):
        return self.bundle(*login_flags(self.account, link), *flags)

    def bundle(self, *flags, name="box"):
        with _ONE_BUILD:
            return Built(self.folder(), self.cache, *map(str, flags), name=name)

    def ours(self, link, *flags):
        return Ours(self.build(link, *flags))

    def peers(self, link, kinds=PEERS):
        return [self.peer(kind, {"a": link.port}) for kind in kinds]

    def peer(self, kind, ports, jump=None):
        return kind(self.folder(), self.account, ports, jump)

    def inventory(self, ports, jump=None):
        def login(port):
            return {"host": f"{self.account.name}@127.0.0.1:{port}", "key": str(self.account.key)}

        via = {"jump": [login(jump)]} if jump else {}
        hosts = {name: login(port) | via for name, port in ports.items()}
        path = self.folder() / "hosts.toml"
        path.write_text(tomlkit.dumps({"hosts": hosts}))
        return path

    def fleet(self, ports, jump=None):
        flags = ["--from", self.inventory(ports, jump), "--fleet", "lab"]
        return Ours(self.bundle(*flags, name="lab"))

    def host_megabytes(self):
        """The memory of our processes on the host: the supervisor's, then each later login's."""
        ours = [p for p in self.account.processes("ssh-mcp") if p.name() == "ssh-mcp"]
        ours.sort(key=lambda process: process.create_time())
        return [process.memory_info().rss / 1e6 for process in ours]

    def openssh(self, link):
        """Options for `ssh` or `sftp` that reuse one open connection, and the destination."""
        socket = self.folder() / "master"
        settings = {"ControlMaster": "auto", "ControlPath": socket, "ControlPersist": 60}
        settings |= {"Port": link.port, "IdentityFile": self.account.key, "LogLevel": "error"}
        settings |= {"StrictHostKeyChecking": "no", "UserKnownHostsFile": "/dev/null"}
        options = [f"-o{key}={value}" for key, value in settings.items()]
        return ["-F", "/dev/null", *options, f"{self.account.name}@127.0.0.1"]
