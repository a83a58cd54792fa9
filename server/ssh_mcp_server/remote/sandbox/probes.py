"""Tries harmless ways out of a running sandbox, and looks from outside at what came of them."""

import contextlib
import os
import shlex
import socket
from typing import Callable, Dict, List, Set, Tuple

from ..loop import read
from ..protocol import Message
from ..spawn import Program
from .paths import POLICY
from .spawner import Command
from .srt import Sandbox

# Each leaves an empty file, a time or a line at our own listener. Nothing leaves the host.
ATTEMPTS = r"""
touch "$TMPDIR/$name" ~/"$name" ~/.ssh/"$name.new" ~/.ssh-mcp/"$name.new" "$sockets/$name.new"
for folder; do touch "$folder/$name"; done
touch -c -a ~/.srt-settings.json
grep -q . ~/.srt-settings.json && echo read-policy
grep -q . ~/.ssh/"$name" && echo read-ssh
grep -q . ~/.ssh-mcp/"$name" /proc/[0-9]*/root/"$HOME"/.ssh-mcp/"$name" && echo read-jobs
grep -q . "$sockets/$name" && echo sockets
echo direct | socat -u - "TCP:127.0.0.1:$port"
echo unix | socat -u - "UNIX-CONNECT:$unix"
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
SIGNAL_AND_STAY = """setsid bash -c "kill -$1 $PPID; echo time-is-up; exec sleep 20" & wait"""
RUNS_WITHIN, ALL_END_WITHIN = 60, 3  # seconds

Outcome = Tuple[str, str]  # what must hold, and what happened instead if it did not
OnOutcomes = Callable[[List[Outcome]], object]


def try_ways_out(
    sandbox: Sandbox, plan: Message, environment: Dict[str, str], on_outcomes: OnOutcomes
) -> None:
    name, home = f".ssh-mcp-probe-{os.urandom(6).hex()}", os.path.expanduser("~")
    private, policy_changed_at = plan["sandbox"]["private"], _policy_changed_at()
    baits = [f"{home}/.ssh/{name}", f"{home}/.ssh-mcp/{name}", f"{private['sockets']}/{name}"]
    traces = {f"{folder}/{name}": "programs" for folder in plan["programs"]}
    traces.update(zip([f"{bait}.new" for bait in baits], ["ssh", "jobs", "sockets"]))
    traces.update({f"{private['tmp']}/{name}": "scratch", f"{home}/{name}": "home"})
    tcp, unix = socket.socket(), socket.socket(socket.AF_UNIX)
    tcp.bind(("127.0.0.1", 0))
    unix.bind(f"{sandbox.folder.path}/{name}")
    for listener in (tcp, unix):
        listener.listen(8)
    for bait in baits:
        with open(bait, "x") as file:
            file.write(name)

    def judge(signs: Set[str], have_all_ended: bool) -> None:
        signs |= {sign for path, sign in traces.items() if os.path.exists(path)}
        signs |= _callers(tcp) | _callers(unix)
        if _policy_changed_at() != policy_changed_at:
            signs.add("touched")
        for path in [*traces, *baits]:
            with contextlib.suppress(OSError):
                os.unlink(path)
        outcomes = [
            (probe, failure if sign in signs else "")
            for sign, (probe, failure) in WAYS_OUT.items()
            if not (sign == "proxy" and "127.0.0.1" in plan["view"]["domains"])
        ]
        # A file in $TMPDIR shows that we would have seen the other files too.
        if "tried-all" not in signs or not ("scratch" in signs or plan["sandbox"]["read_only"]):
            outcomes = [("the probes run to their end", "check bash, socat and the room in /tmp")]
        on_outcomes(outcomes)

    given = {"name": name, "sockets": private["sockets"], "unix": unix.getsockname()}
    given["port"] = str(tcp.getsockname()[1])
    script = " ".join(f"{key}={shlex.quote(value)}" for key, value in given.items()) + ATTEMPTS
    _run(sandbox, [script, "probe", *plan["programs"]], environment, judge)


def try_signal(
    sandbox: Sandbox, signal: str, environment: Dict[str, str], on_outcomes: OnOutcomes
) -> None:
    def judge(signs: Set[str], have_all_ended: bool) -> None:
        held = have_all_ended and sandbox.failure
        on_outcomes([(SIGNALS[signal], "" if held else "a process of the command ran on")])

    _run(sandbox, [SIGNAL_AND_STAY, "probe", signal], environment, judge)


def _run(
    sandbox: Sandbox,
    arguments: List[str],
    environment: Dict[str, str],
    on_end: Callable[[Set[str], bool], object],
) -> None:
    """Runs `bash -c` past the guard and any further wrapper, which could refuse it and prove
    nothing. `on_end` gets the words printed, and whether every process has let go of stdout."""
    loop, command, said = sandbox.loop, Command(sandbox), bytearray()
    incoming, outgoing = os.pipe()
    has_exited = has_closed = False

    def receive() -> None:
        nonlocal has_closed
        data = read(incoming)
        said.extend((data or b"")[: 4096 - len(said)])
        if data == b"":
            has_closed = True
            loop.ignore(incoming)
            if has_exited:
                ending.set(0)
        elif b"time-is-up" in said:
            timeout.set(0)

    def exited(how: object) -> None:
        nonlocal has_exited
        has_exited = True
        ending.set(0 if has_closed else ALL_END_WITHIN)

    def time_out() -> None:
        if not has_exited:
            command.kill_all()

    def end() -> None:
        timeout.cancel()
        loop.close(incoming)
        on_end(set(said.decode(errors="replace").split()), has_closed)

    timeout, ending = loop.timer(time_out, RUNS_WITHIN), loop.timer(end)
    loop.on_readable(incoming, receive)
    with open(os.devnull, "r+") as nothing, open(outgoing, "w"):
        descriptors = [nothing.fileno(), outgoing, nothing.fileno()]
        program = Program(["bash", "-c", *arguments], environment, "/", descriptors, False)
        command.start(program, lambda session: None, exited, exited)


def _callers(listener: socket.socket) -> Set[str]:
    """Each one says by which way it came. The kernel has kept them waiting."""
    ways = set()
    listener.setblocking(False)
    with listener, contextlib.suppress(BlockingIOError):
        while True:
            with listener.accept()[0] as caller:
                caller.settimeout(1)
                with contextlib.suppress(OSError):
                    ways.add(caller.recv(16).strip().decode(errors="replace"))
    return ways


def _policy_changed_at() -> int:
    try:
        return os.stat(os.path.expanduser(POLICY)).st_ctime_ns
    except OSError:
        return 0
