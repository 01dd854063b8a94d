"""Which proxy a URL goes through. httpx's rules decide, except that loopback never goes through one.

Only httpx's client applies those rules in public, and it logs every URL. So this uses the two private helpers that the
client uses. The ceiling on httpx's version and the tests of proxies hold them in place.
"""

import os
from contextlib import suppress
from dataclasses import dataclass, field

import httpx
from httpx._utils import URLPattern, get_environment_proxies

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
    rules = {}
    for pattern, address in get_environment_proxies().items():
        # An entry of NO_PROXY that httpx cannot read, such as an IPv6 range, matches nothing.
        with suppress(httpx.InvalidURL, ValueError):
            rules[URLPattern(pattern)] = address
    rule = min((rule for rule in rules if rule.matches(url)), default=None)
    if rule is None or (address := rules[rule]) is None:
        return None
    variable = f"{rule.scheme or 'all'}_proxy"
    source = next((name for name in (variable, variable.upper()) if os.environ.get(name)), "the system's settings")
    return Proxy(address, source)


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
