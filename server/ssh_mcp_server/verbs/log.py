"""Shows the audit log as a table, and can follow it."""

import heapq
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from ..bundle import Bundle
from ..errors import BadInput
from ..records import state
from ..records.history import Call, History, Line, Reader
from ..settings.layers import Raw, read

BRIEF = 100  # characters of a command, and of its input, without --full
FOLLOW_EVERY = 0.2  # seconds


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-f", "--follow", action="store_true", help="Show new calls as they come.")
    parser.add_argument("--full", action="store_true", help="Show whole commands and their input.")
    parser.add_argument(
        "-n",
        "--last",
        type=int,
        default=50,
        metavar="N",
        help="Default: 50 calls. 0: all.",
    )


def main(bundle: Bundle, flags: Raw, args: Namespace) -> int:
    # Here the flag names a file to read, so it may differ from the built-in log.
    given = read(flags).get("audit_log")
    spec = str(flags.get("host") or "") if bundle.fleet else ""
    flags = {**flags, "audit_log": None, **({"host": None} if spec else {})}
    hosts = bundle.resolve_all(flags)
    named = {given or settings.audit_log for settings in [bundle.resolve_own(flags), *hosts]}
    readers = [Reader(path) for path in {state.local_path(name) for name in named if name}]
    if not readers:
        raise BadInput(
            "This bundle has no audit log.",
            "Build or install it with --audit-log FILE. If you did so when you installed it,"
            " give the same flag here.",
        )
    chosen = _chosen(bundle, flags, spec, readers) if spec else None

    def new_lines() -> Iterator[Line]:
        lines = heapq.merge(*(reader.new_lines() for reader in readers), key=lambda line: line.time)
        return (line for line in lines if chosen is None or line.name in chosen)

    history = History(max(args.last, 0))
    for line in new_lines():
        history.add(line)
    width = max(map(len, ["NAME", *(call.first.name for call in history.calls.values())]))
    print(_columns("TIME", "NAME".ljust(width), "TOOL", "RESULT", "TOOK", "COMMAND"))
    for call in history.calls.values():
        print(_row(call, width, args.full))
    sys.stdout.flush()
    for remark in _remarks(history, readers):
        print(remark, file=sys.stderr)
    while args.follow:
        time.sleep(FOLLOW_EVERY)
        for line in new_lines():
            print(_row(history.add(line), width, args.full), flush=True)
    return 0


def _chosen(bundle: Bundle, flags: Raw, spec: str, readers: list[Reader]) -> set[str]:
    try:
        return {member.name for member in bundle.roster(flags).select(spec)}
    except BadInput:  # the log also knows hosts that have left the fleet
        logged = {line.name for reader in readers for line in Reader(reader.path).new_lines()}
        if not (named := {name.strip() for name in spec.split(",")}) <= logged:
            raise
        return named


def _remarks(history: History, readers: list[Reader]) -> Iterator[str]:
    if history.earlier:
        yield f"Earlier calls not shown: {history.earlier:,}. --last 0 shows them all."
    if any(call.last.event == "start" for call in history.calls.values()):
        yield "A call with no end may have run, and may still be running on the host."
    for reader in readers:
        if not reader.path.exists():
            yield f"{reader.path} does not exist yet."
        if reader.unreadable:
            yield f"Damaged or unknown lines in {reader.path}: {reader.unreadable:,}."


def _columns(when: str, name: str, tool: str, result: str, took: str, command: str) -> str:
    return f"{when:<19}  {name}  {tool:<14}  {result:<21}  {took:>7}  {command}"


def _row(call: Call, width: int, full: bool) -> str:
    first = call.first
    command = first.command or call.last.command
    rows = [
        _columns(
            f"{first.time.astimezone():%Y-%m-%d %H:%M:%S}",
            first.name.ljust(width),
            first.tool,
            call.result,
            _duration(call.last.duration_ms),
            (command if full else _brief(command)) + _details(call),
        )
    ]
    if revert := first.revert:
        rows.append(f"    revert: {revert if full else _brief(revert)}")
    if stdin := first.stdin or call.last.stdin:  # the person's line is recorded once it is echoed
        lines = stdin.removesuffix("\n").split("\n") if full else [_brief(stdin)]
        rows += [f"    < {line}" for line in lines]
    return "\n".join(map(_printable, rows))


def _details(call: Call) -> str:
    first, last = call.first, call.last
    details = [
        first.by and "by you",
        first.sudo and "as root",
        first.terminal and "on a terminal",
        first.cwd and f"in {first.cwd}",
        first.approval,
        last.question and f"question {last.question}",
        last.address,
        last.local_path and f"local {last.local_path}",
        first.stdin_bytes and f"{first.stdin_bytes:,} bytes of input",
        first.clipped and "clipped in the log",
        last.job != first.command and last.job and f"job {last.job}",
        last.change and f"change {last.change}",
    ]
    shown = [detail for detail in details if isinstance(detail, str) and detail]
    return f"  [{'; '.join(shown)}]" if shown else ""


def _brief(text: str) -> str:
    return text if len(text) <= BRIEF else f"{text[:BRIEF]}... ({len(text):,} characters)"


def _duration(milliseconds: int | None) -> str:
    if milliseconds is None:
        return "-"
    return f"{milliseconds} ms" if milliseconds < 10_000 else f"{milliseconds // 1000} s"


def _printable(text: str) -> str:
    """The model wrote this text. It must not move the cursor, or pass for a row of its own."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
