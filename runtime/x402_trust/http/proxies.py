"""Chooses the proxy for a URL by the standard library's rules, except that loopback never goes through a proxy."""

import math
import os
import time
from dataclasses import dataclass, field
from urllib.request import getproxies, proxy_bypass_environment  # type: ignore[attr-defined]

import httpx

from x402_trust.base.loopback import is_loopback
from x402_trust.base.text import plain


@dataclass(frozen=True)
class Proxy:
    url: str = field(repr=False)
    # Where the proxy is configured: the name of an environment variable, or "the system's settings".
    source: str

    @property
    def scheme(self) -> str:
        return self.url.partition("://")[0].lower()

    def __str__(self) -> str:
        """Describes the proxy without its credentials, even if its URL is malformed."""
        return f"the proxy {plain(self.url.rpartition('@')[2].split('://')[-1], 100)} (from {self.source})"


class Proxies:
    """The proxy settings are slow to read, and may change while we run. So we read them once a second at most."""

    def __init__(self) -> None:
        self._settings: dict[str, str] = {}
        self._read_at = -math.inf

    def for_url(self, url: httpx.URL) -> Proxy | None:
        if is_loopback(url.host):
            return None
        if (now := time.monotonic()) - self._read_at >= 1:
            self._settings, self._read_at = getproxies(), now
        return _chosen(url, self._settings)


def _chosen(url: httpx.URL, proxies: dict[str, str]) -> Proxy | None:
    scheme = url.scheme if proxies.get(url.scheme) else "all"
    address = proxies.get(scheme)
    if not address or _is_exempt(url, proxies.get("no", "")):
        return None
    variable = f"{scheme}_proxy"
    source = next((name for name in (variable, variable.upper()) if os.environ.get(name)), "the system's settings")
    return Proxy(address if "://" in address else f"http://{address}", source)


def _is_exempt(url: httpx.URL, no_proxy: str) -> bool:
    """Whether NO_PROXY lists the URL.

    Each entry is checked separately, so that `*` works anywhere in the list. An entry may begin with a scheme.
    """
    host = f"{url.host}:{url.port or (443 if url.scheme == 'https' else 80)}"
    entries = (entry.strip().removeprefix(f"{url.scheme}://").removeprefix("all://") for entry in no_proxy.split(","))
    return any(proxy_bypass_environment(host, {"no": entry}) for entry in entries)


class SocksTransport(httpx.AsyncHTTPTransport):
    """Turns the SOCKS library's own errors, which httpx lets through, into ordinary proxy errors."""

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        from socksio import SOCKSError

        try:
            return await super().handle_async_request(request)
        except SOCKSError:
            raise httpx.ProxyError("The proxy does not speak SOCKS5.") from None


class UnloggedProxy(httpx.Proxy):
    """A proxy whose credentials print as stars, because httpcore's debug log prints those of a SOCKS proxy."""

    @property
    def raw_auth(self) -> tuple[bytes, bytes] | None:
        credentials = super().raw_auth
        return credentials and (_Stars(credentials[0]), _Stars(credentials[1]))


class _Stars(bytes):
    def __repr__(self) -> str:
        return "***"
