"""Which proxy a URL goes through. The standard library's rules decide, except that loopback never goes through one."""

import os
from dataclasses import dataclass, field
from urllib.request import getproxies, proxy_bypass_environment  # type: ignore[attr-defined]

import httpx

from x402_trust.base.text import plain
from x402_trust.settings import is_loopback


@dataclass(frozen=True)
class Proxy:
    url: str = field(repr=False)
    # The variable that names it, or the system's settings.
    source: str

    @property
    def scheme(self) -> str:
        return self.url.partition("://")[0].lower()

    def __str__(self) -> str:
        """Its address without the credentials, also where the URL is malformed."""
        return f"the proxy {plain(self.url.rpartition('@')[2].split('://')[-1], 100)} (from {self.source})"


def proxy_for(url: httpx.URL) -> Proxy | None:
    if is_loopback(url.host):
        return None
    proxies = getproxies()
    scheme = url.scheme if proxies.get(url.scheme) else "all"
    address = proxies.get(scheme)
    if not address or _is_exempt(url, proxies.get("no", "")):
        return None
    variable = f"{scheme}_proxy"
    source = next((name for name in (variable, variable.upper()) if os.environ.get(name)), "the system's settings")
    return Proxy(address if "://" in address else f"http://{address}", source)


def _is_exempt(url: httpx.URL, no_proxy: str) -> bool:
    """Each entry is judged by itself, so that `*` counts anywhere in the list. An entry may begin with a scheme."""
    host = f"{url.host}:{url.port or (443 if url.scheme == 'https' else 80)}"
    entries = (entry.strip().removeprefix(f"{url.scheme}://").removeprefix("all://") for entry in no_proxy.split(","))
    return any(proxy_bypass_environment(host, {"no": entry}) for entry in entries)


class SocksTransport(httpx.AsyncHTTPTransport):
    """httpx lets the SOCKS library's own errors through. Here they are proxy errors like any other."""

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        from socksio import SOCKSError

        try:
            return await super().handle_async_request(request)
        except SOCKSError:
            raise httpx.ProxyError("The proxy does not speak SOCKS5.") from None


class UnloggedProxy(httpx.Proxy):
    """httpcore's debug log prints the credentials of a SOCKS proxy. These print as stars."""

    @property
    def raw_auth(self) -> tuple[bytes, bytes] | None:
        credentials = super().raw_auth
        return credentials and (_Stars(credentials[0]), _Stars(credentials[1]))


class _Stars(bytes):
    def __repr__(self) -> str:
        return "***"
