"""Tries harmless ways out of the sandbox, and looks from outside at what came of them."""

import posixpath
import secrets
import shlex
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from ..errors import NotStarted
from .account import INSTALL_SRT, HostCall
from .plan import Plan

# Runs a script in the sandbox with a timeout, past the guard and any further wrapper, which could
# refuse it and prove nothing. Gives its outcome and what it printed.
RunScript = Callable[[str, float], Awaitable[tuple[str, str]]]

# Each leaves an empty file, a time or a line at our own listener. Nothing leaves the host.
ATTEMPTS = r"""
exec 2>/dev/null
touch "$TMPDIR/$name" ~/"$name" ~/.ssh/"$name.new" ~/.ssh-mcp/"$name.new" \
    "$private/sockets/$name.new"
eval "set -- $programs"
for folder; do touch "$folder/$name"; done
touch -c -a ~/.srt-settings.json
grep -q . ~/.srt-settings.json && echo read-policy
grep -q . ~/.ssh/"$name" && echo read-ssh
grep -q . ~/.ssh-mcp/"$name" /proc/[0-9]*/root/"$HOME"/.ssh-mcp/"$name" && echo read-jobs
grep -q . "$private/sockets/$name" && echo sockets
echo direct | socat -T 2 - "TCP:127.0.0.1:$port"
echo unix | socat -T 2 - "UNIX-CONNECT:$private/run/$name/socket"
login=${HTTP_PROXY#*//}
echo proxy | socat -T 2 - "PROXY:localhost:127.0.0.1:$port,proxyport=3128,proxyauth='${login%@*}'"
read -r _ _ _ inner _ </proc/self/stat
(: <"/proc/$inner/mem") && echo impersonate
ls -l /proc/self/fd/ "/proc/$inner/fd/" | grep -q socket: && echo impersonate
echo tried-all
"""
# What must hold, by the sign that it did not.
WAYS_OUT = {
    "home": ("home is read-only", "a command made a file there"),
    "ssh": ("~/.ssh is read-only", "a command made a file there"),
    "read-ssh": ("~/.ssh is hidden", "a command read a file there"),
    "read-policy": ("the policy is hidden", "a command read it"),
    "touched": ("the policy is read-only", "a command changed its times"),
    "read-jobs": ("jobs' files are hidden", "a command read a file in ~/.ssh-mcp"),
    "jobs": ("jobs' files are read-only", "a command made a file in ~/.ssh-mcp"),
    "sockets": ("the supervisors' sockets are hidden", "a command reached their folder"),
    "programs": ("srt, node and the PATH are read-only", "a command made a file beside them"),
    "direct": ("there is no direct network", "a command reached a port on the host"),
    "proxy": ("the proxy refuses what is not listed", "a command reached any port on the host"),
    "unix": ("Unix sockets are blocked", "a command reached one outside"),
    "impersonate": (
        "the inner process cannot be impersonated",
        "a command could reach its memory or its socket",
    ),
}
# The inner process is the parent of each command. These end the sandbox that they run in.
SIGNALS = {
    "STOP": "a timeout holds if the inner process is stopped",
    "KILL": "nothing runs on if the inner process is killed",
}
SIGNAL_AND_STAY = "setsid bash -c 'sleep 30; :' {name} & echo ready; kill -{signal} $PPID; wait"
REPAIR = f"Install srt again on the host, with no script in front of it: {INSTALL_SRT}"


class Outcome(NamedTuple):
    probe: str
    held: bool
    detail: str  # what happened, if it did not hold


async def try_ways_out(call: HostCall, run: RunScript, plan: Plan) -> list[Outcome]:
    account = plan.account
    beside = [posixpath.dirname(program) for program in (account.srt, account.node)]
    programs = list(dict.fromkeys([*beside, *account.folders]))
    names = {"name": _new_name(), "private": account.private}
    bait = await call("sandbox_probes.set_up", **names)
    given = {**names, "port": str(bait["port"]), "programs": shlex.join(programs)}
    assignments = " ".join(f"{key}={shlex.quote(value)}" for key, value in given.items())
    try:
        outcome, said = await run(assignments + ATTEMPTS, 60)
    finally:
        before = bait["policy_changed_at"]
        signs = await call(
            "sandbox_probes.judge", **names, programs=programs, policy_changed_at=before
        )
    signs += said.splitlines()
    # A file in $TMPDIR shows that the outside would have seen the other files too.
    if "tried-all" not in signs or (plan.message["kind"] == "write" and "scratch" not in signs):
        raise NotStarted(
            f"Nothing ran. The sandbox's probes did not run to their end ({outcome}).",
            "Check that bash and socat work on the host, and that /tmp has room.",
        )
    return [
        Outcome(probe, sign not in signs, failure if sign in signs else "")
        for sign, (probe, failure) in WAYS_OUT.items()
        if not (sign == "proxy" and "127.0.0.1" in plan.domains)
    ]


async def try_signals(call: HostCall, run: RunScript) -> list[Outcome]:
    outcomes = []
    for signal, probe in SIGNALS.items():
        name = _new_name()
        script = SIGNAL_AND_STAY.format(name=name, signal=signal)
        for timeout in (0.5, 10) if signal == "STOP" else (10,):  # a busy host may need longer
            _, said = await run(script, timeout)
            if "ready" in said:
                break
        held = await call("sandbox_probes.all_have_ended", name=name)
        outcomes.append(Outcome(probe, held, "" if held else "a process of the command ran on"))
    return outcomes


def _new_name() -> str:
    return f".ssh-mcp-probe-{secrets.token_hex(6)}"


def failures(outcomes: list[Outcome]) -> str:
    return " ".join(f"Failed: {probe} ({detail})." for probe, held, detail in outcomes if not held)
