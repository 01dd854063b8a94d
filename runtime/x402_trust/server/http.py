"""Serving Streamable HTTP at /mcp, and purchases for any HTTP client at /via.

The server checks the Host and Origin headers on whichever address it listens, and limits the size of a request. When it
is told to stop, it first finishes the payments in flight.
"""

import asyncio
import signal
import socket
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from x402_trust.errors import SettingsError
from x402_trust.server.app import App
from x402_trust.server.connections import Connections, live_transport, was_sent_in_full
from x402_trust.server.handovers import UNWRITTEN, PendingResult
from x402_trust.server.router import Router

# This is enough for 5,000 URLs of 800 characters each.
MAX_REQUEST_BYTES = 4 * 1024 * 1024
# At shutdown the payments in flight finish first. Then their answers are written, and other requests get a moment.
_WRITING_SECONDS = 0.25
_GRACE_SECONDS = 1
_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")


def listen(host: str, port: int) -> socket.socket:
    host = host.strip("[]")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SettingsError(
            "invalid_settings", f"Cannot listen on port {port}: {error.strerror}.", "Check --host and --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{_in_url(host)}:{port}/mcp"


async def serve(app: App, listener: socket.socket, token: str | None, names: list[str], *, stateless: bool) -> None:
    hosts = [f"{_in_url(name)}{port}" for name in (*_LOOPBACK_NAMES, *names) for port in ("", ":*")]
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
    config = uvicorn.Config(
        router,
        log_config=None,
        log_level="critical",
        access_log=False,
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server, loop, signalled = _Server(config), asyncio.get_running_loop(), asyncio.Event()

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


class _Server(uvicorn.Server):
    def capture_signals(self) -> Any:
        """Keep uvicorn from handling signals. It would end the open calls, even those that have already paid."""
        return nullcontext()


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


def _in_url(host: str) -> str:
    return f"[{host}]" if host.count(":") > 1 and not host.startswith("[") else host
