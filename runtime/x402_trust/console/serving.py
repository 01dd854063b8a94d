"""Runs the console on its own port: by itself for `x402-trust console`, or beside an MCP server."""

import asyncio
import socket
import sys

from x402_trust.console.access import Access
from x402_trust.console.app import Console, CurrentCore
from x402_trust.errors import SettingsError
from x402_trust.http.listening import LOOPBACK_NAMES, WebServer, listen, origin_of
from x402_trust.settings import Settings

_RETRY_SECONDS = 2


async def serve(
    core: CurrentCore,
    access: Access,
    listener: socket.socket,
    host: str,
    url: str | None,
    *,
    is_in_a_server: bool = False,
) -> None:
    """Serve until this is cancelled. `host` is the name or the address that `listener` was given."""
    server = WebServer(Console(core, access, [*LOOPBACK_NAMES, host], url, is_in_a_server=is_in_a_server))
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        await serving


async def serve_beside_a_server(core: CurrentCore, settings: Settings, host: str) -> None:
    """Of several servers, the first to start gets the port. The others keep trying, in case that one ends."""
    has_said = False
    while True:
        try:
            listener = listen(host, settings.console_port, "It will be served here when that port is free.")
            break
        except SettingsError as error:
            if not has_said:
                _say(f"not serving the console. {error}")
            has_said = True
            await asyncio.sleep(_RETRY_SECONDS)
    _say(f"the console is at {settings.console_url or origin_of(listener)}")
    await serve(core, Access(settings.console_password), listener, host, settings.console_url, is_in_a_server=True)


def _say(news: str) -> None:
    print(f"x402-trust-mcp: {news}", file=sys.stderr, flush=True)
