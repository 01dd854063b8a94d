"""Serving Streamable HTTP at /mcp, and purchases for any HTTP client at /via.

The server checks the Host and Origin headers on whichever address it listens, and limits the size of a request. When it
is told to stop, it first finishes the payments in flight.
"""

import asyncio
import signal
import socket
from collections.abc import Iterable
from typing import Any

from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from x402_trust.http.listening import LOOPBACK_NAMES, WebServer, in_url
from x402_trust.server.app import App
from x402_trust.server.connections import Connections, live_transport, was_sent_in_full
from x402_trust.server.handovers import UNWRITTEN, PendingResult
from x402_trust.server.router import Router

# This is enough for 5,000 URLs of 800 characters each.
MAX_REQUEST_BYTES = 4 * 1024 * 1024
# At shutdown the payments in flight finish first. Then their answers get this long to be written.
_WRITING_SECONDS = 0.25


async def serve(app: App, listener: socket.socket, token: str | None, names: list[str], *, stateless: bool) -> None:
    hosts = [f"{in_url(name)}{port}" for name in (*LOOPBACK_NAMES, *names) for port in ("", ":*")]
    origins = [f"{scheme}://{host}" for host in hosts for scheme in ("http", "https")]
    security = TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=origins)
    mcp = app.server.streamable_http_app(
        transport_security=security,
        max_request_body_size=MAX_REQUEST_BYTES,
        stateless_http=stateless,
    )

    def connections() -> Iterable[Any]:
        return server.server_state.connections

    router = Router(app, _handing_over(mcp, connections), token, security, connections)
    server, loop, signalled = WebServer(router), asyncio.get_running_loop(), asyncio.Event()

    async def stop_when_signalled() -> None:
        await signalled.wait()
        router.stopping = True
        await app.drain()
        await asyncio.sleep(_WRITING_SECONDS)
        server.handle_exit(signal.SIGTERM, None)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(signalled.set))
    app.start()
    stopper = asyncio.create_task(stop_when_signalled())
    try:
        await server.serve([listener])
    finally:
        stopper.cancel()
        await app.aclose()


def _handing_over(mcp: ASGIApp, connections: Connections) -> ASGIApp:
    """Wrap the app so that a paid result counts as handed over only if it was written to a live connection."""

    async def watched(scope: Scope, receive: Receive, send: Send) -> None:
        unwritten: list[PendingResult] = []

        async def send_and_tell(message: Message) -> None:
            if not (unwritten and b'"result":' in message.get("body", b"")):
                return await send(message)
            live = live_transport(connections, scope)
            await send(message)
            if live and await was_sent_in_full(live):
                unwritten.pop().written()
            return None

        await mcp({**scope, UNWRITTEN: unwritten} if scope["type"] == "http" else scope, receive, send_and_tell)

    return watched
