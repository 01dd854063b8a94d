"""Finds out whether an HTTP caller has received what we wrote. ASGI's `send` does not say, so we ask the socket."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any

from starlette.types import Scope

# Returns uvicorn's open connections.
Connections = Callable[[], Iterable[Any]]


def live_transport(connections: Connections, scope: Scope) -> asyncio.Transport | None:
    live = (each.transport for each in connections() if each.client == scope["client"])
    return next((transport for transport in live if not transport.is_closing()), None)


async def was_sent_in_full(transport: asyncio.Transport) -> bool:
    try:
        # If the caller has closed the connection, it answers our write with a reset, and `getpeername` then fails.
        with transport.get_extra_info("socket").dup() as connection:
            while transport.get_write_buffer_size():
                await asyncio.sleep(0.01)
            connection.getpeername()
    except OSError:
        return False
    return True
