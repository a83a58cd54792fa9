"""The way to a host: its jump hosts in order, each as the ssh config describes it."""

import re
from collections.abc import Hashable
from dataclasses import dataclass

from ..errors import BadInput
from ..settings import Settings, from_form
from ..settings.values import Hop
from . import config
from .config import Target

MAX_HOPS = 16
# What people wrote before there was ProxyJump.
JUMP_AS_COMMAND = re.compile(r"ssh(?:\.exe)? (?:-W %h:%p (\S+)|(\S+) -W %h:%p)")


@dataclass(frozen=True)
class Stop:
    """A jump host or the host itself."""

    target: Target
    key: str | None
    proxy_command: str | None = None  # with its tokens left in

    @property
    def identity(self) -> Hashable:
        """Equal for stops that one login can serve."""
        target = self.target
        proxy = self.proxy_command and target.expand(self.proxy_command)
        return (target.alias, target.label, target.config, tuple(target.overrides), self.key, proxy)


def plan(settings: Settings) -> list[Stop]:
    """The jump hosts, then the host. As in ssh, only the first has a route of its own. Blocks."""
    if not settings.host:
        fix = f"Set {settings.named('host')}." if from_form() else "Give --host, or run `setup`."
        raise BadInput("No host is set.", fix)
    file = settings.ssh_config
    target = config.resolve(settings.host, file, settings.user, settings.port, settings.ssh_options)
    key, hops, command = settings.key, settings.jump, settings.proxy_command
    stops: list[Stop] = []
    while len(stops) <= MAX_HOPS:
        if not (hops or command):
            hops, command = _configured_hops(target), target.proxy_command
        if not hops or hops[0].host == "none":
            return [Stop(target, key, None if command == "none" else command), *stops]
        for hop in reversed(hops):
            stops.insert(0, Stop(target, key))
            target, key = config.resolve(hop.host, file, options=hop.options), hop.key
        hops, command = (), None
    raise BadInput(
        f"The route to {settings.host} loops or has over {MAX_HOPS} jump hosts.",
        "In the ssh config, give the first jump host `ProxyJump none`.",
    )


def _configured_hops(target: Target) -> tuple[Hop, ...]:
    words = [word for word in (target.proxy_command or "").split() if word != "-q"]
    found = JUMP_AS_COMMAND.fullmatch(" ".join(words))
    jump = found[1] or found[2] if found else target.jump
    return tuple(Hop(target.expand(hop)) for hop in jump.split(",")) if jump else ()
