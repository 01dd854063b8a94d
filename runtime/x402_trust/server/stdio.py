"""Serving on stdin and stdout, until stdin closes or a signal arrives."""

import asyncio
import os
import signal

import anyio
from mcp.server.stdio import stdio_server

from x402_trust.server.app import App


async def serve(app: App) -> None:
    loop = asyncio.get_running_loop()
    async with stdio_server() as (incoming, outgoing):
        serving = asyncio.create_task(app.server.run(incoming, outgoing, app.server.create_initialization_options()))
        stop = asyncio.Event()
        serving.add_done_callback(lambda _: stop.set())
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        try:
            await stop.wait()
        finally:
            # Also when the host has died and stdout has broken.
            with anyio.CancelScope(shield=True):
                serving.cancel()
                await asyncio.wait([serving])
                await app.aclose()
            if serving.cancelled():
                # A thread is still blocked on stdin, and an orderly exit would wait for it for ever.
                os._exit(0)
        serving.result()
