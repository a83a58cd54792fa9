"""Runs one command by the tool's own path, with its streams and exit code."""

import asyncio
import errno
import os
import re
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from ..bundle import Bundle
from ..errors import Problem, Refused
from ..jobs.request import Request
from ..person import Terminal
from ..records import logs
from ..results.result import Result
from ..runner import MAX_STDIN, Runner
from ..settings.layers import Raw

BAD_USAGE, REFUSED, TIMED_OUT, FAILED, READER_GONE = 2, 126, 124, 255, 141
IN_THE_BACKGROUND = re.compile(r"(?<![&|<>])&(?=\s|$|\))|\b(nohup|setsid)\b")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("command", nargs="+", help="in quotes, if it has options")
    parser.add_argument("--dry-run", action="store_true", help="give the verdict; do not connect")
    parser.add_argument("--stdin", action="store_true", help="pass this stdin on, up to 16 MiB")
    parser.add_argument("--read", action="store_true", help="only if it changes nothing")
    parser.add_argument("--sudo", action="store_true", help="as root, with the sudo password")


def main(bundle: Bundle, flags: Raw, args: Namespace) -> int:
    # In `run mysql db --host x`, is that our host or the command's?
    if args.command[1:] and args.argv[-len(args.command) :] != args.command:
        print(f"{bundle.name}: Put the whole command in quotes.", file=sys.stderr)
        return BAD_USAGE
    settings = bundle.resolve(flags)
    logs.start(settings)
    runner = Runner(settings)
    # A bundle that offers only the read tool changes nothing through this verb either.
    read_only = args.read or ("read" in settings.tools and "command" not in settings.tools)
    stdin = sys.stdin.buffer.read(MAX_STDIN + 1) if args.stdin else b""
    request = runner.request(
        " ".join(args.command), stdin=stdin, sudo=args.sudo, read_only=read_only
    )
    try:
        if not args.dry_run:
            return asyncio.run(_run(runner, request))
        reason = runner.judge(request).reason
    except Problem as problem:
        print(f"{bundle.name}: {problem}", file=sys.stderr)
        return REFUSED if isinstance(problem, Refused) else FAILED
    print(f"allowed once you approve, because {reason}" if reason else "allowed")
    return 0


async def _run(runner: Runner, request: Request) -> int:
    errors = bytearray()
    write_errors: list[OSError] = []

    def pass_on(stream: int, data: bytes) -> None:
        if stream == 2:
            errors[:] = data[-1:]
        file = sys.stdout.buffer if stream == 1 else sys.stderr.buffer
        try:
            file.write(data)
            file.flush()
        except OSError as error:
            write_errors.append(error)
            os.dup2(os.open(os.devnull, os.O_WRONLY), file.fileno())  # for what it still holds
            running.cancel()

    async def run() -> Result:
        tool = "read" if request.read_only else "command"
        async with runner.call(tool, request.command, Terminal()) as call:
            return await call.run(replace(request, sink=pass_on))

    running = asyncio.create_task(run())
    try:
        result = await running
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
    finally:
        await runner.close()
    # A closed pipe gives EINVAL on Windows.
    if write_errors and write_errors[0].errno in (errno.EPIPE, errno.EINVAL):
        return READER_GONE
    if write_errors:
        raise Problem(
            f"The output cannot be written here: {write_errors[0].strerror}.", "It is incomplete."
        )
    remarks = [*result.notes, *([result.ending] if result.is_error else [])]
    if runner.wrapper.srt and IN_THE_BACKGROUND.search(request.command):
        remarks.append("Under srt, work that is left in the background ends with this run.")
    if remarks and errors and not errors.endswith(b"\n"):
        print(file=sys.stderr)
    for line in remarks:
        print(f"{runner.settings.name}: {line}", file=sys.stderr)
    if result.timed_out:
        return TIMED_OUT
    return FAILED if result.is_error else result.exit_code or 0
