"""A sandbox has a loopback of its own. This says which ports are served on it, and by whom."""

import re
from typing import TYPE_CHECKING, Dict, List, Set, Tuple

from .. import processes

if TYPE_CHECKING:
    from .policy import Policy

LOOPBACK = ("localhost", "127.0.0.1")
PROXY_PORTS = (1080, 3128)  # srt has these inside
# With one of these, only srt's proxy can tell whether a connection is allowed.
FINER_RULES = """askRead askWrite denyRead denyWrite deniedResolvedAddresses refuseOpaqueTunnels
    httpProxyPort socksProxyPort"""
LISTENING = re.compile(rb":(\w{4}) \w+:0000 0A ")  # in /proc/net/tcp

Address = Tuple[str, int]


def routes(policy: "Policy") -> Tuple[List[Address], List[str]]:
    """The host's ports to relay, and the names that mean the sandbox's own loopback. A name that
    is allowed in a way that cannot be relayed goes to srt's proxy instead."""
    denied = set(policy.domains("deniedDomains"))
    has_finer_rules = any(policy.get(f"network.{key}") for key in FINER_RULES.split())
    relays: Dict[int, Address] = {}
    own_names = [*LOOPBACK, "::1"]
    for domain in policy.domains("allowedDomains"):
        host, _, text = domain.partition(":")
        denials = {rule for name in (*LOOPBACK, "[::1]", "*") for rule in (name, f"{name}:{text}")}
        if host not in LOOPBACK or denials & denied:
            continue
        port = int(text) if re.fullmatch("[1-9][0-9]{0,4}", text) else 0
        if 1024 <= port < 65536 and port not in PROXY_PORTS and not has_finer_rules:
            relays.setdefault(port, (host, port))
        elif host in own_names:
            own_names.remove(host)
    return list(relays.values()), own_names


def listening(pid: int) -> Set[int]:
    """The ports that are open on this process's network."""
    tables = processes.read(pid, "net/tcp") + processes.read(pid, "net/tcp6")
    return {int(port, 16) for port in LISTENING.findall(tables)}
