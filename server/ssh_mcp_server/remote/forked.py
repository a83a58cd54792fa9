"""Runs a function in a forked child, so that a slow or stuck one holds up no other call."""

import json
import os
import signal
from functools import partial
from typing import Any, Callable

from .loop import Loop, read
from .peer import Peer
from .protocol import Failure, Message
from .spawn import become_child


def answer_with(
    loop: Loop, peer: Peer, request: Message, work: Callable[[], object], seconds: int
) -> None:
    in_child(loop, work, seconds, partial(peer.answer, request), partial(peer.fail, request))


def in_child(
    loop: Loop,
    work: Callable[[], object],
    seconds: int,
    on_value: Callable[[Any], object],
    on_failure: Callable[[Failure], object],
) -> None:
    """The value comes back as JSON."""
    incoming, outgoing = os.pipe()
    said = bytearray()

    def receive() -> None:
        data = read(incoming)
        said.extend(data or b"")
        if data != b"":
            return
        loop.close(incoming)
        if not said.endswith(b"\n"):
            on_failure(Failure("too-slow", f"it did not end within {seconds} s"))
            return
        value, failure = json.loads(said.decode())
        if failure:
            on_failure(Failure(*failure))
        else:
            on_value(value)

    loop.on_readable(incoming, receive)
    try:
        if os.fork() == 0:
            _work_and_exit(work, outgoing, seconds)
    except OSError:
        loop.close(incoming)
        raise
    finally:
        os.close(outgoing)


def _work_and_exit(work: Callable[[], object], outgoing: int, seconds: int) -> None:
    try:
        become_child(outgoing)
        signal.alarm(seconds)
        try:
            reply = [work(), None]
        except Failure as failure:
            reply = [None, failure.args]
        except Exception as error:
            reply = [None, ["error", repr(error)]]
        with open(outgoing, "w") as pipe:
            print(json.dumps(reply), file=pipe)
    finally:
        os._exit(0)
