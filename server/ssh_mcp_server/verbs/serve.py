"""Serves MCP on stdio until the client goes."""

import contextlib
import gc
import os
import sys
from argparse import Namespace

from ..bundle import Bundle
from ..errors import Problem
from ..serve.opening import Opening
from ..serve.stdio import Stdio, on_stop_signal
from ..settings import Settings, from_form
from ..settings.layers import Raw


def main(bundle: Bundle, flags: Raw, args: Namespace) -> int:
    if from_form():
        with contextlib.suppress(OSError):  # or a relative path would lead into the extension
            os.chdir(os.path.expanduser("~"))
    opening = Opening(bundle, flags)
    settings: Settings | Problem | None
    try:
        # Read now, so that a later `setup` cannot change the host that the model was told of.
        settings = bundle.resolve(flags) if bundle.fleet is None else None
    except Problem as problem:
        settings = _for_the_model(problem)
    if sys.stdin.isatty():
        print("Waiting for an MCP client. To try a command, add: run 'uname -a'", file=sys.stderr)
    stdio = Stdio()
    on_stop_signal(sys.exit)
    if opening.replay(stdio):
        try:
            _serve(bundle, flags, settings, stdio, opening)
        except Problem:
            opening.forget()  # so that the next start fails where the client shows it
            raise
    return 0


def _for_the_model(problem: Problem) -> Problem:
    """A form's user would see only that the server has gone. Other clients show the reason."""
    if not from_form():
        raise problem
    return problem


def _serve(
    bundle: Bundle, flags: Raw, settings: Settings | Problem | None, stdio: Stdio, opening: Opening
) -> None:
    """All that an unused server never loads."""
    gc.disable()  # until the SDK is in: the collector finds nothing in modules, and costs 80 ms
    import asyncio
    import logging

    from ..records import logs
    from ..runner import Runner
    from ..serve import lifetime
    from ..tools.base import Toolset
    from ..tools.single import SingleHost

    gc.freeze()
    gc.enable()
    toolset: Toolset
    try:
        if isinstance(settings, Problem):
            raise settings
        if settings:
            toolset = SingleHost(Runner(settings))
        else:
            from ..tools.fleet import Fleet

            toolset = Fleet(bundle.roster(flags))
    except Problem as problem:
        from ..tools.unusable import Unusable

        toolset = Unusable(bundle.name, _for_the_model(problem))
    logs.start(toolset.settings)
    logging.getLogger(__name__).info("Serving %s", bundle.name)
    asyncio.run(lifetime.serve(toolset, stdio, opening))
