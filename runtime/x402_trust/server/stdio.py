"""Serving on stdin and stdout, until stdin closes or a signal arrives."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

import anyio
from mcp.server.stdio import stdio_server
from pydantic_core import from_json

from x402_trust.server.app import App

_PREFIX_LENGTH = 1024
_WRITING_SECONDS = 1


class _Stdout(anyio.AsyncFile[str]):
    """Standard output, which calls `written` with the request id of each result once all of it has been written.

    It takes the stream for itself. Whatever else writes to file descriptor 1 from then on, such as a signer's native
    library or its child process, writes to stderr.
    """

    def __init__(self, written: Callable[[object], None]) -> None:
        wire = os.dup(sys.stdout.fileno())
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        super().__init__(open(wire, "w", encoding="utf-8", newline="\n", closefd=False))  # noqa: SIM115
        self._written = written
        self.in_use = asyncio.Lock()

    async def write(self, b: Any) -> int:
        async with self.in_use:
            count = await anyio.to_thread.run_sync(self._write, b)
            # Parse only the start of the message. The id is there, and the rest may be megabytes long.
            if "result" in (start := from_json(b[:_PREFIX_LENGTH], allow_partial=True)):
                self._written(start.get("id"))
        return count

    async def flush(self) -> None:
        """Do nothing, because `write` has already flushed."""

    def _write(self, line: str) -> int:
        count = self.wrapped.write(line)
        self.wrapped.flush()
        return count


async def serve(app: App) -> None:
    stdout = _Stdout(app.handovers.written_to_stdout)
    try:
        with redirect_stdout(sys.stderr):
            await _serve(app, stdout)
    except* ConnectionError:
        # The host has gone, and the payments in flight have been saved.
        pass


async def _serve(app: App, stdout: _Stdout) -> None:
    loop = asyncio.get_running_loop()
    async with stdio_server(stdout=stdout) as (incoming, outgoing):
        serving = asyncio.create_task(app.server.run(incoming, outgoing, app.server.create_initialization_options()))
        app.start()
        stop = asyncio.Event()
        serving.add_done_callback(lambda _: stop.set())
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        try:
            await stop.wait()
        finally:
            # This clean-up must also run when the host has died and stdout is broken.
            with anyio.CancelScope(shield=True):
                interrupted = serving.cancel()
                await asyncio.wait([serving])
                # The host may already have read a result whose write has not returned yet. Wait for that write, so that
                # the result's payment is closed.
                with anyio.move_on_after(_WRITING_SECONDS):
                    async with stdout.in_use:
                        pass
                await app.aclose()
            if interrupted:
                # A thread is still blocked reading stdin, and a normal exit would wait for it for ever.
                os._exit(0)
        serving.result()
