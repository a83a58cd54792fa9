"""The ways to a host: TCP, a proxy command, or a tunnel through a jump host."""

import errno
import socket
import sys

from ...errors import ChannelRefused, ConnectFailed, LinkLost, Unreachable
from ...threads import in_thread
from .. import config, process
from ..config import Target
from ..route import Stop
from ..session import Session, Stream

SECONDS_PER_ADDRESS = 8


async def connect(stop: Stop, through: Session | None) -> Stream:
    if through:
        return await _tunnel(stop.target, through)
    if stop.proxy_command:
        return _proxy(stop.target, stop.proxy_command)
    return await in_thread(_dial, stop.target)


def _dial(target: Target) -> socket.socket:
    cannot = f"Cannot reach {target.host} on port {target.port}"
    try:
        sock = _first_to_answer(target)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    except (socket.gaierror, UnicodeError):
        raise Unreachable(  # a name from mDNS or DHCP comes back with its host
            "route",
            f"The name {target.host} does not resolve.",
            "Check its spelling, your VPN, or that the ssh config on this machine has this alias.",
        ) from None
    except ConnectionRefusedError:
        fix = "Check the port, and that an SSH server runs there."
        raise Unreachable("route", f"{cannot}: the connection was refused.", fix) from None
    except OSError as error:
        fix = "Check that the host is on, and the address, VPN and firewall."
        if sys.platform == "darwin" and error.errno == errno.EHOSTUNREACH:
            fix += " Allow this app under System Settings > Privacy & Security > Local Network."
        raise Unreachable("route", f"{cannot}: {error.strerror or error}.", fix) from None
    return sock


def _first_to_answer(target: Target) -> socket.socket:
    families = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}
    family = families.get(target.option("addressfamily") or "", socket.AF_UNSPEC)
    source = (bind, 0) if (bind := target.option("bindaddress")) else None
    host = target.host
    if family:
        host = str(socket.getaddrinfo(host, None, family)[0][4][0])
    seconds = target.number("connecttimeout", 0) or SECONDS_PER_ADDRESS
    return socket.create_connection((host, target.port), seconds, source)


async def _tunnel(target: Target, through: Session) -> Stream:
    try:
        return await through.tunnel(target.host, target.port)
    except (ChannelRefused, LinkLost) as problem:
        prohibited = "prohibited" in problem.cause
        raise (ConnectFailed if prohibited else Unreachable)(
            "route",
            f"The jump host cannot reach {target.host} on port {target.port}. {problem.cause}",
            "Check the address as the jump host sees it, and AllowTcpForwarding there.",
        ) from None


def _proxy(target: Target, command: str) -> Stream:
    line = target.expand(command, process.quote)
    try:
        child = process.spawn(
            line if sys.platform == "win32" else f"exec {line}", config.child_environment()
        )
    except OSError as error:
        cause = f"The proxy command cannot start: {error.strerror}."
        raise ConnectFailed("route", cause, "Correct the proxy command.") from None
    return process.ProcessStream(child)
