"""Runs one of our own short scripts on a POSIX host, outside any wrapper."""

import asyncio
import contextlib

from ..errors import ChannelRefused, LinkLost, NotStarted
from . import scripts
from .link import Link
from .marks import Mark, MarkReader, new_id

ANSWERS_WITHIN = 28
MAX_REPLY = 256 << 20


async def ask(link: Link, name: str, script: str) -> list[bytes | Mark]:
    """What `script` wrote to stdout. It has the functions of common.sh. Never pass a user's
    command here."""
    mark_id = new_id()
    reader = MarkReader(mark_id)
    pieces: list[bytes | Mark] = []
    size = 0
    finished = asyncio.Event()

    def on_data(stream: int, data: bytes) -> None:
        nonlocal size
        size += len(data)
        pieces.extend(reader.feed(data) if stream == 1 else ())
        if size > MAX_REPLY or Mark("done") in pieces[-2:]:
            finished.set()

    deadline = asyncio.get_running_loop().time() + ANSWERS_WITHIN
    try:
        async with asyncio.timeout_at(deadline):
            channel = await link.channel()
    except TimeoutError:
        raise ChannelRefused("The host gives us no channel.", "Check its MaxSessions.") from None
    try:
        channel.start(scripts.EXEC_REQUEST, on_data, finished.set)
        # The client picks the moment at which it ends (ssh/turns.py).
        framed = f"exec 2>/dev/null\nmark hello\n(\n{script}\n) </dev/null\nmark done\nread -r _"
        channel.send_nowait(scripts.program(mark_id, name, framed))
        link.open_ahead()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await finished.wait()
    finally:
        link.release(channel)
    if Mark("done") in pieces:
        return pieces[pieces.index(Mark("hello")) + 1 : pieces.index(Mark("done"))]
    if link.session.alive:
        raise no_posix_shell()
    raise LinkLost("The connection was lost.", "Try again.")


def no_posix_shell() -> NotStarted:
    return NotStarted(
        "The host did not answer as a POSIX shell.",
        "For a router or a forced command set shell to raw; for Windows, to powershell.",
    )


def marks(pieces: list[bytes | Mark]) -> list[Mark]:
    return [piece for piece in pieces if isinstance(piece, Mark)]
