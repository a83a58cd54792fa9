"""Writes a safe srt policy on the host, and verifies it."""

import asyncio
import contextlib
import shlex
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from ..bundle import Bundle
from ..person import Terminal
from ..records import logs
from ..remote.sandbox.paths import POLICY
from ..runner import Call, Runner
from ..sandbox.backend import Sandboxed
from ..settings import layers, wrapper
from ..settings.layers import Raw

LISTS = ("allow_write", "allow_domain")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--deny-read",
        action="append",
        default=[],
        metavar="PATH",
        help="hide a file, a folder or a pattern such as '~/work/**/.env'; may be repeated",
    )


def main(bundle: Bundle, flags: Raw, args: Namespace) -> int:
    # These flags may go beyond the bundle's own lists: whoever runs this could edit the policy.
    asked = layers.read({key: flags.get(key) for key in LISTS})
    settings = bundle.resolve({**flags, **dict.fromkeys(LISTS)})
    logs.start(settings)
    folders, domains = ([*getattr(settings, key), *asked.get(key, ())] for key in LISTS)
    srt = wrapper.parse(settings.wrapper).srt
    runner = Runner(replace(settings, wrapper=shlex.quote(srt or "srt")))

    async def set_up() -> bool:
        subject = shlex.join([*folders, *domains, *args.deny_read])
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(runner.close)
            call = await stack.enter_async_context(runner.call("sandbox", subject, Terminal()))
            return await _set_up(call, folders, domains, args.deny_read)

    held = asyncio.run(set_up())
    if held and not srt:
        print("This bundle does not use the sandbox yet: build it again with --wrapper srt.")
    return 0 if held else 1


async def _set_up(call: Call, folders: list[str], domains: list[str], hidden: list[str]) -> bool:
    backend = await call.connect()
    assert isinstance(backend, Sandboxed)
    for notice in call.runner.host.take_notices():
        print(notice)
    done = await backend.extend_policy(folders, domains, hidden, call.caller)
    print(f"Found {' and '.join(done['programs'])}.")
    if done["backup"]:
        print(f"Kept the old policy as {done['backup']}.")
    print(f"Wrote {POLICY}." if done["is_changed"] else f"{POLICY} needs no change.")
    print("Writable:", ", ".join([*done["writable"], "$TMPDIR"]))
    print("Network:", ", ".join(done["domains"]) or "none")
    print("Hidden:", ", ".join(["keys and credentials", *done["hidden"]]))

    outcomes = await backend.verify(call.caller)
    for probe, failure in outcomes:
        print(f"FAIL  {probe}: {failure}" if failure else f"ok    {probe}")
    return not any(failure for _, failure in outcomes)
