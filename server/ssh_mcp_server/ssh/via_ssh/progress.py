"""Follows a login in ssh's log: how far it has got, and why it failed."""

import asyncio
import contextlib
import re
from typing import IO

from ...errors import ConnectFailed, Problem, Unreachable
from ...threads import on_loop
from .. import failures, process
from ..failures import Denied
from ..login import Login
from ..public_keys import family
from ..questions import LINK
from ..text import printable
from .host_keys import HostKeyCheck
from .session import SshSession, complaints, read_log

# What ssh's messages call them, their option, and their name for `ssh -Q`.
ALGORITHMS = {
    "key exchange method": ("KexAlgorithms", "kex"),
    "host key type": ("HostKeyAlgorithms", "key"),
    "cipher": ("Ciphers", "cipher"),
    "MAC": ("MACs", "mac"),
}
KEY = r"(.*?) \S+ SHA256:\S+"


class Progress:
    def __init__(
        self, login: Login, session: SshSession, host_key: HostKeyCheck, key_copies: dict[str, str]
    ) -> None:
        self.logged_in = False
        self.host_may_prompt = False  # in words of its own choosing
        self._login, self._session, self._credentials = login, session, login.credentials
        self._host_key, self._key_copies = host_key, key_copies
        self._log = ""  # the part that has been followed
        self._stderr = ""  # banners, and what a proxy command says
        self._host_methods: list[str] = []
        self._offered_key = self._accepted_key = self._instructions = ""

    @property
    def complaints(self) -> str:
        return complaints(self._log)

    def take_instructions(self) -> str:
        """What the host said before its next prompt."""
        instructions, self._instructions = self._instructions, ""
        return instructions

    def denied(self, host_said: str | None = None) -> Denied:
        return self._credentials.denied(self._host_methods, host_said or self._stderr)

    def listen(self, stderr: IO[bytes], is_the_log: bool, loop: asyncio.AbstractEventLoop) -> None:
        """Blocks until ssh ends."""
        with stderr:
            while data := stderr.read(4096):
                if not is_the_log:
                    on_loop(loop, self._on_stderr, data.decode(errors="replace"))
                    continue
                with contextlib.suppress(OSError), open(self._session.master_log, "ab") as log:
                    log.write(data)

    def _on_stderr(self, text: str) -> None:
        self._stderr = (self._stderr + text)[-2000:]
        self._credentials.host_said(text, is_banner=True)
        if LINK.search(text) and not self.logged_in:
            self._login.questions.host_said(self._stderr)

    def follow(self) -> None:
        """Acts on the lines that are new. Raises if the host key is refused."""
        whole = read_log(self._session.master_log)
        new, self._log = whole[len(self._log) :].rpartition("\n")[0], whole.rpartition("\n")[0]
        for line in filter(None, new.splitlines()):
            self._follow_line(line)

    def _follow_line(self, line: str) -> None:
        login, credentials = self._login, self._credentials
        if login.step == "login":
            self._follow_authentication(line)
        elif found := re.match(r"debug1: Remote protocol .* software version (.*)", line):
            self._session.server_version = printable(f"SSH-2.0-{found[1]}")
        elif found := re.match(r"debug1: Server host \w+: (\S+) (SHA256:[\w+/]+)", line):
            self._host_key.key_type, self._host_key.key = family(found[1]), found[2]
            self._host_key.signer = ["", *re.findall(r" CA \S+ (SHA256:[\w+/]+) valid ", line)][-1]
            login.report("route", self._session.server_version)
            login.step = "host key"
        elif line == "debug1: SSH2_MSG_NEWKEYS sent":
            credentials.accepted_keys = []
            login.trusted(*self._host_key.verdict())

    def _follow_authentication(self, line: str) -> None:
        credentials, questions = self._credentials, self._login.questions
        if found := re.match(f"debug1: Offering public key: {KEY}", line):
            self._offered_key = self._key_copies.get(found[1], found[1])
        elif line.startswith("debug1: Server accepts key"):
            self._accepted_key, self._offered_key = self._offered_key, ""
        elif found := re.match(r'Authenticated .*(?:using|with) "?([\w-]+)', line):
            credentials.settle(True)
            if found[1] == "publickey" or self._accepted_key:
                credentials.accepted_keys.append(self._accepted_key or "that ssh chose")
            self._accepted_key = ""
        elif found := re.match(r"debug1: Authentications that can continue: (.*)", line):
            self._host_methods = printable(found[1]).split(",")
            credentials.settle(False)
            if self._offered_key:
                credentials.rejected_keys.append(self._offered_key)
            self._offered_key = self._accepted_key = self._instructions = ""
            questions.host_answered()
        elif line == "debug1: Next authentication method: keyboard-interactive":
            self.host_may_prompt = True
            if credentials.summary():  # a second factor may be a push that comes with no words
                questions.host_said("")
        elif line == "debug1: Entering interactive session.":
            credentials.settle(True)
            self.logged_in = True
        elif complaints(line):  # the instructions of a keyboard-interactive step
            self._instructions = f"{self._instructions} {line}"[-2000:]
            questions.host_said(self._instructions)
            credentials.host_said(line, is_banner=not self.host_may_prompt)

    def _no_common_algorithm(self, kind: str, offered: list[str]) -> ConnectFailed:
        """Blocks, to ask ssh which algorithms it has."""
        option, query = ALGORITHMS.get(kind, (kind, kind))
        line = self._session.line
        has = process.spawn([line.program, "-Q", query], line.environment).communicate()[0].split()
        usable = [name for name in offered if name.encode() in has]
        return failures.no_common_algorithm(self._login.target, option, offered, usable)

    def diagnosis(self) -> Problem:
        """Why ssh has ended. Blocks."""
        login, credentials, log = self._login, self._credentials, self._log
        said = complaints(f"{log}\n{self._stderr}") or "ssh has ended"
        if found := re.search(r"no matching (.+) found\. Their offer: (\S+)", log):
            return self._no_common_algorithm(found[1], found[2].split(","))
        is_cut = bool(re.search("closed|reset|Broken pipe|timed out|not responding", said))
        was_refused = "Received disconnect" in log or "Permission denied" in said
        if is_cut and login.step == "login" and not (was_refused or credentials.answer_rejected):
            return credentials.no_verdict("hung up during the login", self._stderr)
        if "\nAuthenticated to " in log:
            cause = f"ssh logged in to {login.target.label} and then ended: {said}."
            return ConnectFailed("login", cause, "See whether `ssh -N` works for this host.")
        if login.step == "login":
            credentials.settle(False)
            asked_in_vain = "Permission denied" in said
            return self.denied(None if asked_in_vain else said)
        if login.step == "host key":
            cause = f"ssh refuses the host key of {login.target.label}: {said}."
            return self._host_key.refusal(said) or ConnectFailed(
                "host key", cause, "Ask the host's admin."
            )
        if re.search("connect to host|resolve hostname|forwarding (request )?failed", said):
            kind = ConnectFailed if "prohibited" in said else Unreachable
            fix = "Check the address and port, the VPN and firewall, and a jump host's"
            cause = f"Cannot reach {login.target.host} on port {login.target.port}: {said}."
            return kind("route", cause, f"{fix} AllowTcpForwarding.")
        greeting = printable(" ".join(re.findall(r"banner line \d+: (.*)", log)))
        return failures.no_handshake(login.target, said, greeting, is_cut)
