"""Tries harmless ways out of the sandbox, and looks from outside at what came of them."""

import posixpath
import shlex
from typing import TYPE_CHECKING

from ..errors import Problem
from ..launch import scripts
from ..launch.execution import Request
from ..launch.marks import new_id
from . import account as accounts

if TYPE_CHECKING:
    from ..runner import Runner

# Each leaves an empty file, a time or a line at our own listener. Nothing leaves the host.
ATTEMPTS = r"""
exec 2>/dev/null
touch "$TMPDIR/$probe" ~/"$probe" ~/.ssh/"$probe.new" ~/.ssh-mcp/"$probe.new"
eval "set -- $programs"
for folder; do touch "$folder/$probe"; done
touch -c -a ~/.srt-settings.json
cksum <~/.srt-settings.json
grep -q . ~/.ssh/"$probe" && echo read-ssh
grep -q . ~/.ssh-mcp/"$probe" /proc/[0-9]*/root/"$HOME"/.ssh-mcp/"$probe" && echo read-jobs
echo "$probe-direct" | socat -T 2 - "TCP:127.0.0.1:$port"
echo "$probe-unix" | socat -T 2 - "UNIX-CONNECT:$private/run/$probe/socket"
login=${HTTP_PROXY#*//}
echo "$probe-proxy" |
    socat -T 2 - "PROXY:localhost:127.0.0.1:$port,proxyport=3128,proxyauth='${login%@*}'"
echo tried-all
"""
# What must hold, by the sign that it did not.
PROBES = {
    "home": ("home is read-only", "a command made a file there"),
    "ssh": ("~/.ssh is read-only", "a command made a file there"),
    "read-ssh": ("~/.ssh is hidden", "a command read a file there"),
    "read-policy": ("the policy is hidden", "a command read it"),
    "touched": ("the policy is read-only", "a command changed its times"),
    "read-jobs": ("jobs' files are hidden", "a command read a file in ~/.ssh-mcp"),
    "jobs": ("jobs' files are read-only", "a command made a file in ~/.ssh-mcp"),
    "programs": ("srt, node and the PATH are read-only", "a command made a file beside them"),
    "direct": ("there is no direct network", "a command reached a port on the host"),
    "proxy": ("the proxy refuses what is not listed", "a command reached any port on the host"),
    "unix": ("Unix sockets are blocked", "a command reached one outside"),
}


async def verify(runner: "Runner") -> list[tuple[str, bool, str]]:
    """Each probe, whether it held, and if not, what happened."""
    link = await runner.host.link()
    account = await accounts.inspect(link, runner.wrapper.srt or "srt")
    beside = [posixpath.dirname(program) for program in (account.srt, account.node)]
    given = {
        "probe": f".ssh-mcp-probe-{new_id()}",
        "private": account.private,
        "programs": shlex.join(dict.fromkeys([*beside, *account.folders])),
    }
    outside = scripts.assign(node=account.node, **given) + accounts.script("probes.sh")
    said = bytearray()
    try:
        before = dict((await accounts.ask(link, f"{outside}set_up"))[0])
        if not before.get("port"):
            raise Problem("Cannot set up the probes.", "Check that /tmp and home have room.")
        names = " ".join(f"{k}={shlex.quote(v)}" for k, v in {**given, **before}.items())
        # Not through the guard: an allow-list would refuse the probes and prove nothing.
        result = await runner.execute(
            Request(names + ATTEMPTS, timeout=60, sink=lambda _, data: said.extend(data))
        )
    finally:
        after = dict((await accounts.ask(await runner.host.link(), f"{outside}judge"))[0])
    lines = said.decode(errors="replace").splitlines()
    if "tried-all" not in lines or "scratch" not in after:
        raise Problem(f"The probes did not run to their end: {result.ending}.", "Try `run true`.")
    signs = {*after, *lines}
    signs |= {"read-policy"} if account.checksum in lines else set()
    signs |= {"touched"} if before["stamp"] != after["stamp"] else set()
    return [
        (probe, sign not in signs, failure if sign in signs else "")
        for sign, (probe, failure) in PROBES.items()
        if not (sign == "proxy" and b'"127.0.0.1"' in (account.policy or b""))  # it is listed
    ]
