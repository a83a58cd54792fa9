"""Offers the host keys, the password and the person's answers, until it lets us in."""

import asyncio
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future

import paramiko

from ...threads import in_thread
from .. import config
from ..agent import Declined
from ..credentials import PASSWORD_METHODS
from ..failures import Denied
from ..identities import Keyring
from ..keys import Identity
from ..login import Login
from ..public_keys import key_type
from ..questions import LINK
from .transport import Transport

# These take a key as the first request, and paramiko's habit of asking for the service each time.
FAMILIAR = re.compile(r"SSH-2\.0-(OpenSSH|dropbear)")


class HungUp(Exception):
    """The host hung up (MaxAuthTries) before all credentials had their turn."""


class _Signer(paramiko.PKey):
    """Any identity, in the shape that paramiko takes."""

    def __init__(self, identity: Identity) -> None:
        self._identity = identity

    def get_name(self) -> str:
        return key_type(self._identity.blob)

    def asbytes(self) -> bytes:
        return self._identity.blob

    def sign_ssh_data(self, data: bytes, algorithm: str | None = None) -> paramiko.Message:
        return paramiko.Message(self._identity.sign(data, algorithm or self.get_name()))


class Authentication:
    """Lasts for the whole attempt, which may take several connections."""

    _transport: Transport

    def __init__(self, login: Login, ring: Keyring) -> None:
        self._login, self._ring, self._credentials = login, ring, login.credentials
        self._user = login.target.user
        favourites = login.memory.favourite_keys
        self._untried = sorted(ring.identities, key=lambda key: key.blob not in favourites)
        self._accepted: list[Identity] = []
        self._host_methods: list[str] | None = None
        self._spent: set[str] = set()  # methods that have nothing more to offer
        self._requests = 0  # on this connection
        self._host_said = ""
        self._credentials.unusable_keys = ring.unusable
        if ring.agent_would_pester:
            login.prefer_ssh("ssh asks the agent to sign only with a key that the host takes")

    def on_banner(self, banner: str) -> None:
        self._host_said = banner
        self._credentials.host_said(banner, is_banner=True)
        if LINK.search(banner):
            self._login.questions.host_said(banner)

    def denied(self) -> Denied:
        return self._credentials.denied(self._host_methods or [], self._host_said)

    async def run(self, transport: Transport) -> None:
        self._transport, self._requests = transport, 0
        if self._credentials.summary():  # a new connection starts from nothing
            self._untried[:0], self._accepted, self._host_methods = self._accepted, [], None
            self._credentials.accepted_keys, self._credentials.used_password = [], False
        if self._host_methods is None and not FAMILIAR.match(transport.remote_version):
            await self._offer_nothing()  # as ssh begins
        while not transport.is_authenticated():
            if not transport.is_active():
                if self._has_more_to_offer():
                    raise HungUp
                break
            if not await self._offer_the_next():
                break
        else:
            self._login.memory.favourite_keys = [identity.blob for identity in self._accepted]
            return
        raise self.denied()

    def _usable(self, *methods: str) -> list[str]:
        host = self._host_methods
        allowed = [name for name in self._credentials.methods if name not in self._spent]
        return [name for name in allowed if name in methods and (host is None or name in host)]

    def _has_more_to_offer(self) -> bool:
        credentials = self._credentials
        may_type = self._login.questions.can_ask and not self._login.questions.needed_person
        by_password = self._usable(*PASSWORD_METHODS) and (credentials.has_password or may_type)
        return bool(by_password or (self._untried and self._usable("publickey")))

    async def _offer_the_next(self) -> bool:
        """False when nothing is left."""
        credentials, by_password = self._credentials, self._usable(*PASSWORD_METHODS)
        if self._untried and self._usable("publickey"):
            await self._offer_key(self._untried[0])
            return True
        if self._host_methods is None:
            await self._offer_nothing()
            return True
        if not credentials.summary():
            await self._see_if_ssh_can_do_more()
        if by_password and credentials.has_password:
            await self._offer_answers(by_password[0])
        elif self._ring.locked and self._usable("publickey"):
            self._untried += await self._ring.unlock_next(credentials.passphrase)
        elif "none" not in self._spent and not (credentials.summary() or credentials.tried):
            await self._offer_nothing()
        elif by_password and not (
            credentials.password_rejected and self._login.secrets.from_variable("password")
        ):
            await self._offer_answers(by_password[0])
        else:
            return False
        return True

    async def _see_if_ssh_can_do_more(self) -> None:
        login, target = self._login, self._login.target
        if "gssapi" not in self._spent and "gssapi-with-mic" in (self._host_methods or []):
            self._spent.add("gssapi")
            if target.says("gssapiauthentication", True) and await in_thread(_has_kerberos_ticket):
                login.prefer_ssh("the host takes Kerberos")
        if not self._usable("publickey") or self._credentials.has_password:
            return
        if self._ring.needs_ssh:
            login.prefer_ssh(self._ring.needs_ssh)
        # ssh asks for a passphrase only if the host would take that key, or the Mac's keychain.
        if self._ring.locked and not self._ring.named and login.questions.can_ask:
            login.prefer_ssh("a key needs its passphrase")
        if self._ring.locked and sys.platform == "darwin":
            login.prefer_ssh("the passphrase may be in the keychain")

    async def _offer_nothing(self) -> None:
        """The host lists its methods, or lets us in if the account has no password."""
        self._spent.add("none")
        await self._request(lambda: self._transport.auth_none(self._user))
        if self._host_methods is None and not self._transport.is_authenticated():
            raise self.denied()

    async def _offer_key(self, identity: Identity) -> None:
        signer = _Signer(identity)
        try:
            accepted = await self._request(
                lambda: self._transport.auth_publickey(self._user, signer)
            )
        except Declined as declined:  # which ends the connection
            self._credentials.unusable_keys.append(declined)
            self._untried.remove(identity)
            return
        if accepted:
            self._accepted.append(identity)
            self._credentials.accepted_keys.append(identity.label)
        elif self._requests == 1 and "publickey" not in (self._host_methods or ["publickey"]):
            return  # keys come only after the password
        else:
            self._credentials.rejected_keys.append(identity.label)
        self._untried.remove(identity)

    async def _offer_answers(self, method: str) -> None:
        if method == "keyboard-interactive":
            accepted = await self._converse()
        elif password := await self._credentials.password():
            accepted = await self._request(
                lambda: self._transport.auth_password(self._user, password, fallback=False)
            )
        else:
            accepted = False
        if not self._credentials.settle(accepted):
            self._spent.add(method)

    async def _converse(self) -> bool:
        loop = asyncio.get_running_loop()
        asked: list[Future[list[str]]] = []

        def handler(title: str, instructions: str, prompts: list[tuple[str, bool]]) -> list[str]:
            answering = self._answer(f"{title} {instructions}".strip(), prompts)
            asked.append(asyncio.run_coroutine_threadsafe(answering, loop))
            return asked[-1].result()

        if self._credentials.summary():  # a second factor may be a push that comes with no words
            self._login.questions.host_said("")
        try:
            return await self._request(
                lambda: self._transport.auth_interactive(self._user, handler)
            )
        finally:
            for answer in asked:
                answer.cancel()

    async def _answer(self, preamble: str, prompts: list[tuple[str, bool]]) -> list[str]:
        answers = []
        self._login.questions.host_answered()
        self._credentials.host_said(preamble, is_banner=False)
        if preamble and not prompts:
            self._host_said = preamble
            self._login.questions.host_said(preamble)
        for prompt, echo in prompts[:16]:
            if (answer := await self._credentials.answer(prompt, echo, preamble)) is None:
                raise self.denied()
            answers.append(answer)
        return answers

    async def _request(self, send: Callable[[], object]) -> bool:
        """Whether the host accepted this step."""
        transport = self._transport
        self._requests += 1
        try:
            await in_thread(send)
            return True
        except (paramiko.SSHException, OSError, EOFError) as error:
            if "Unable to agree on a pubkey algorithm" in str(error):
                raise Declined("The host takes no RSA key.", "Use an Ed25519 key.") from None
            if not transport.is_active():
                await in_thread(transport.join)
                self._after_a_hang_up()
            return False
        finally:
            self._login.questions.host_answered()
            self._host_methods = transport.methods or self._host_methods

    def _after_a_hang_up(self) -> None:
        transport = self._transport
        self._host_said = transport.farewell or self._host_said
        if self._requests > 1 and not FAMILIAR.match(transport.remote_version):
            self._login.prefer_ssh("the host hangs up at paramiko's second request")
            self._credentials.withdraw()
            raise HungUp
        if not (transport.farewell or self._credentials.answer_rejected):
            raise self._credentials.no_verdict("hung up during the login", self._host_said)


def _has_kerberos_ticket() -> bool:
    """Without klist to ask, and on Windows, only ssh can tell."""
    if sys.platform == "win32" or not (klist := shutil.which("klist")):
        return True
    asked = subprocess.run([klist, "-s"], stdin=subprocess.DEVNULL, env=config.child_environment())
    return asked.returncode == 0
