"""What the MCP server and the console both need in order to listen for HTTP."""

import socket
from contextlib import nullcontext
from typing import Any

import uvicorn

from x402_trust.errors import SettingsError

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")
# At shutdown, a request that is still open gets this long.
_GRACE_SECONDS = 1


def listen(host: str, port: int, hint: str) -> socket.socket:
    host = host.strip("[]")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SettingsError("invalid_settings", f"Cannot listen on port {port}: {error.strerror}.", hint) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def origin_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{in_url(host)}:{port}"


def in_url(host: str) -> str:
    return f"[{host}]" if host.count(":") > 1 and not host.startswith("[") else host


class WebServer(uvicorn.Server):
    """A server that logs nothing, because a request's URL may hold a secret."""

    def __init__(self, app: Any) -> None:
        quiet: dict[str, Any] = {"log_config": None, "log_level": "critical", "access_log": False}
        super().__init__(
            uvicorn.Config(app, **quiet, ws="none", proxy_headers=False, timeout_graceful_shutdown=_GRACE_SECONDS)
        )

    def capture_signals(self) -> Any:
        """Keep uvicorn from handling signals. It would end the open calls, even those that have already paid."""
        return nullcontext()
