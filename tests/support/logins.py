"""Stand-ins for a login's other parties: the person, and hosts that OpenSSH cannot imitate."""

import socket
import threading
from pathlib import Path

import paramiko
import pytest

from ssh_mcp_server.person import Caller

from .hosts import PARTS, sh

OPENSSH_10 = PARTS / "openssh10/bin"
NOBODY = Caller()
both_carriers = pytest.mark.parametrize("via", ["paramiko", "ssh"])


def public(key):
    return " ".join(Path(f"{key}.pub").read_text().split()[:2])


def fingerprint(key):
    return sh("ssh-keygen", "-lf", f"{key}.pub").split()[1]


class Person(Caller):
    """Gives the answers in order, then none. An answer may be an async function."""

    def __init__(self, *answers):
        self.answers, self.asked, self.shown = list(answers), [], []
        self.has_seen = threading.Event()

    async def ask(self, question, *, echo=False):
        self.asked.append(question)
        answer = self.answers.pop(0) if self.answers else None
        return await answer() if callable(answer) else answer

    async def show(self, text):
        self.shown.append(text)
        self.has_seen.set()


class Device(paramiko.ServerInterface):
    """Lets anyone in, after one keyboard-interactive prompt if it is given one."""

    transport_class = paramiko.Transport

    def __init__(self, prompt=None, key=None):
        self.key = key or paramiko.ECDSAKey.generate()
        self.prompt = prompt
        self.answers, self.transports = [], []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        while True:
            try:
                peer, _ = self.listener.accept()
            except OSError:
                return
            transport = self.transport_class(peer)
            self.transports.append(transport)
            self.prepare(transport)
            transport.start_server(threading.Event(), self)

    def prepare(self, transport):
        transport.add_server_key(self.key)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        for transport in self.transports:
            transport.close()

    def get_allowed_auths(self, username):
        return "keyboard-interactive"

    def check_auth_none(self, username):
        return paramiko.AUTH_FAILED if self.prompt else paramiko.AUTH_SUCCESSFUL

    def check_auth_interactive(self, username, submethods):
        return paramiko.InteractiveQuery("", "", (self.prompt, False))

    def check_auth_interactive_response(self, responses):
        self.answers += responses
        return paramiko.AUTH_SUCCESSFUL
