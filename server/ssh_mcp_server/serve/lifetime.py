"""A server's life once the SDK is needed: serve, and end cleanly."""

import asyncio

from ..tools.base import Toolset
from . import app
from .opening import Opening
from .stdio import Stdio, on_stop_signal
from .transport import Transport

CLOSE_WITHIN = 3  # seconds


async def serve(toolset: Toolset, stdio: Stdio, opening: Opening) -> None:
    async def close() -> None:
        closing = asyncio.gather(toolset.close(), return_exceptions=True)
        await asyncio.wait([closing], timeout=CLOSE_WITHIN)

    transport = Transport(stdio, opening, close)
    loop = asyncio.get_running_loop()
    on_stop_signal(lambda: loop.call_soon_threadsafe(transport.end))
    await app.run(toolset, transport)
