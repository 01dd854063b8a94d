"""Decides which addresses a seller's URL may lead to. A model chooses the URL, and must not reach the user's network.

We resolve the host name once, check every address, and connect to one of the checked addresses. A second DNS look-up
therefore cannot send us somewhere else. Behind a proxy we can check only the name, because the proxy resolves it.
"""

import asyncio
import socket
from collections.abc import Collection

import httpx

from x402_trust.base import urls
from x402_trust.base.text import plain
from x402_trust.errors import ArgumentError
from x402_trust.http.download import BodyLimits
from x402_trust.http.proxies import Proxy
from x402_trust.http.reply import BrokenExchange, Reply
from x402_trust.http.transport import Transport

_TRUST_IT = "Nothing was sent. If it is your own seller, its owner can add the origin to X402_FETCH_TRUSTED."


class Destination:
    """An origin that we may connect to, with its checked addresses.

    The address None means that the name is resolved on connecting. That is the case behind a proxy, and for a trusted
    origin.
    """

    def __init__(self, transport: Transport, proxy: Proxy | None, addresses: list[str | None]) -> None:
        self._transport = transport
        self._proxy = proxy
        self._addresses = addresses

    async def send(self, request: httpx.Request, seconds: float, goods: BodyLimits) -> Reply:
        while True:
            try:
                address = self._addresses[0]
                return await self._transport.exchange(
                    request, "seller", seconds=seconds, proxy=self._proxy, address=address, goods=goods
                )
            except BrokenExchange as error:
                # The connection failed, so nothing was sent, and it is safe to try the host's next address.
                if error.reason != "unreachable" or len(self._addresses) == 1:
                    raise
                del self._addresses[0]


async def reach(
    url: httpx.URL, transport: Transport, trusted: Collection[str], blocked: Collection[str], seconds: float
) -> Destination:
    host = urls.host(url)
    if urls.is_among(host, blocked):
        raise ArgumentError("blocked_host", f"{plain(host)} is listed in X402_FETCH_BLOCKED.", "Nothing was sent.")
    # The proxy is chosen once, so that each request goes the way that was checked.
    proxy = transport.proxy_for(url)
    if urls.origin(url) in trusted:
        return Destination(transport, proxy, [None])
    if urls.is_private(url):
        raise _private(host)
    direct = transport.is_the_real_network and proxy is None
    addresses = await _resolve(url.raw_host.decode(), seconds) if direct else []
    if not all(map(urls.is_public_address, addresses)):
        raise _private(host)
    if url.scheme != "https":
        raise insecure()
    if direct and not addresses:
        raise BrokenExchange("unreachable", f"The name {plain(host)} could not be resolved.", "Check the URL.")
    return Destination(transport, proxy, [*addresses] or [None])


def insecure() -> ArgumentError:
    return ArgumentError("insecure_url", "Only https URLs are fetched.", _TRUST_IT)


async def _resolve(host: str, seconds: float) -> list[str]:
    try:
        async with asyncio.timeout(seconds):
            found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    # IPv4 addresses come first. On a network with broken IPv6, a connection does not fail but hangs until the deadline.
    return sorted(dict.fromkeys(str(info[4][0]) for info in found), key=lambda address: ":" in address)


def _private(host: str) -> ArgumentError:
    return ArgumentError("private_address", f"{plain(host)} is, or leads to, a private address.", _TRUST_IT)
