"""Where a forward leads. Each connection is one that sshd forwards, so its rules always hold."""

import contextlib

from ..errors import ChannelRefused, Problem, Refused
from ..person import Caller
from ..sandbox.backend import Sandboxed
from ..ssh.session import Stream, close_later
from ..threads import in_thread
from .link import Link
from .pumps import send_all


def forbidden() -> Refused:
    return Refused(
        "forward",
        "Refused by rule forward: the host's SSH server does not allow this port forwarding.",
        "Do not try another way. Its admin can look at AllowTcpForwarding, PermitOpen and the key's"
        " options in authorized_keys.",
    )


class NotServed(Problem):
    """A later connection may find a server."""


class OnTheHost:
    def __init__(self, link: Link, port: int) -> None:
        self.link, self.port = link, port
        # A server may listen on one family alone, and PermitOpen compares names as text.
        self._addresses = ["127.0.0.1", "::1", "localhost"]

    def __str__(self) -> str:
        return f"the host's port {self.port}"

    async def connect(self, caller: Caller) -> Stream:
        reasons = []
        for address in list(self._addresses):
            try:
                tunnel = await self.link.tunnel(address, self.port, caller)
            except ChannelRefused as refusal:
                reasons.append(refusal.cause)
            else:
                self._addresses.sort(key=lambda other: other != address)
                return tunnel
        if all("prohibited" in reason for reason in reasons):
            raise forbidden()
        # The user's own ControlMaster keeps the reason to itself.
        is_sure = any("connect failed" in reason for reason in reasons)
        doubt = "" if is_sure else ", or its SSH server forbids port forwarding"
        raise NotServed(f"Nothing listens on port {self.port} of the host's loopback{doubt}.")


class InTheSandbox:
    def __init__(self, link: Link, port: int, driver: Sandboxed) -> None:
        self.link, self.port, self._driver = link, port, driver

    def __str__(self) -> str:
        return f"port {self.port} of the host's sandbox"

    async def connect(self, caller: Caller) -> Stream:
        await self.link.prepare(caller)  # first, since a door is open only for a while
        door = await self._driver.door_to(self.port, caller)
        try:
            tunnel = await self.link.tunnel("127.0.0.1", door["port"], caller)
        except ChannelRefused as refusal:
            if "connect failed" in refusal.cause:
                cause = "The host's SSH server cannot reach the way into the sandbox."
                raise NotServed(cause, "A firewall there may block its loopback.") from None
            raise forbidden() from None
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(close_later, tunnel)
            with contextlib.suppress(OSError, EOFError):  # then its first read ends it
                await in_thread(send_all, tunnel, door["token"].encode())
            if not door["is_served"]:
                raise NotServed(f"Nothing listens on port {self.port} in this session's sandbox.")
            on_failure.pop_all()
        return tunnel


Target = OnTheHost | InTheSandbox  # `connect` raises NotServed or Refused, or as a login does
