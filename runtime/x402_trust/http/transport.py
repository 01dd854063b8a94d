"""Sends one HTTP request, with one deadline and a size limit, and without redirects, retries or cookies.

We use httpx's transport layer directly, because httpx's client logs every URL, and the URL of an RPC is a secret.
"""

import asyncio
import base64
import os
import ssl
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Literal

import certifi
import httpx
import truststore

from x402_trust.base import urls
from x402_trust.errors import ServiceError, with_facts
from x402_trust.http.compression import ACCEPT_ENCODING, DamagedBody, layers_to_unpack, unpack
from x402_trust.http.proxies import Proxy, SocksTransport, UnloggedProxy, proxy_for
from x402_trust.version import __version__

# This is thirteen times the largest real answer, a bulk answer with 500 rows. It also limits the body after unpacking.
MAX_BODY_BYTES = 32 * 1024 * 1024
# Parts of a quote are sent back in a request header, and servers refuse large headers. So we stop reading the body of a
# 402 at this size, and discard it.
MAX_QUOTE_BYTES = 64 * 1024

Peer = Literal["service", "seller"]
# What identifies a connection pool: the scheme, the host and port, the checked IP address, and the proxy.
_Route = tuple[str, bytes, str | None, Proxy | None]

_HEADERS = {"Accept-Encoding": ACCEPT_ENCODING, "User-Agent": f"x402-trust-python/{__version__}"}
_WHERE = {"service": "X402_TRUST_API_BASE", "seller": "the URL"}
_MAX_POOLS = 32
_POOL = httpx.Limits(max_connections=200, max_keepalive_connections=20)


@dataclass(frozen=True)
class Reply:
    """An HTTP reply. If its headers still have a Content-Encoding, we did not unpack the body."""

    status: int
    headers: httpx.Headers = field(repr=False)
    body: bytes = field(repr=False)

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def time(self, header: str = "date") -> float | None:
        """The date in a header, in epoch seconds, or None if the header has no valid date."""
        try:
            date = parsedate_to_datetime(self.headers.get(header, ""))
            # An HTTP date is always in UTC, even in the formats that name no time zone.
            return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
        except (ValueError, OverflowError):
            return None


class BrokenExchange(ServiceError):
    """No complete, readable reply arrived.

    `head` has the reply's status and headers if those arrived, because the headers may include a receipt. It has a body
    only if the body was read to its end and could not be unpacked.
    """

    head: Reply | None = None


class Transport:
    def __init__(self, network: httpx.AsyncBaseTransport | None = None) -> None:
        """If `network` is given, requests go to it and not to the real network. The sandbox uses this."""
        self._network = network
        # The pools are in order of use, with the most recently used pool last.
        self._pools: dict[_Route, httpx.AsyncBaseTransport] = {}
        self._busy: Counter[_Route] = Counter()

    def resolves(self, url: httpx.URL) -> bool:
        """Whether this machine resolves the URL's host itself, as opposed to a proxy or the sandbox."""
        return not self._network and proxy_for(url) is None

    async def send(
        self,
        method: str,
        url: str,
        *,
        seconds: float,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        max_bytes: int = MAX_BODY_BYTES,
    ) -> Reply:
        """Send a JSON request to a URL that comes from the settings, such as the service or an RPC."""
        try:
            request = _json_request(method, url, body, headers or {})
        except (httpx.InvalidURL, ValueError) as error:
            raise _explain(error, seconds, None, "service") from None
        return await self.exchange(request, "service", seconds=seconds, max_bytes=max_bytes)

    async def exchange(
        self,
        request: httpx.Request,
        peer: Peer,
        *,
        seconds: float,
        address: str | None = None,
        max_bytes: int = MAX_BODY_BYTES,
    ) -> Reply:
        """Send the request and read its reply, or raise `BrokenExchange`.

        If `address` is given, we connect to that IP address. The certificate must still be valid for the URL's host.
        """
        url, head = request.url, None
        proxy = None if self._network else proxy_for(url)
        route = (url.scheme, url.netloc, address, proxy)
        for name, value in _HEADERS.items():
            request.headers.setdefault(name, value)
        if address:
            request = httpx.Request(
                request.method,
                url.copy_with(host=address),
                headers=request.headers,
                stream=request.stream,
                extensions={"sni_hostname": url.raw_host.decode().rstrip(".")},
            )
        self._busy[route] += 1
        try:
            async with asyncio.timeout(seconds):
                response = await (self._network or await self._pool(route)).handle_async_request(request)
                try:
                    # Plain http has no tunnel, so the proxy's refusal arrives as the reply.
                    if proxy and url.scheme == "http" and response.status_code == 407:
                        raise httpx.ProxyError("407")
                    head = Reply(response.status_code, response.headers, b"")
                    limit = MAX_QUOTE_BYTES if head.status == 402 else max_bytes
                    body = await _read(response, limit)
                finally:
                    await response.aclose()
        except BrokenExchange as error:
            broken = error
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            broken = _explain(error, seconds, proxy, peer)
        else:
            # The deadline does not cover unpacking, so a reply that arrived just in time is not thrown away.
            return await _whole_reply(head, body, limit, peer)
        finally:
            self._busy -= Counter([route])
        raise with_facts(broken, head=head)

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()

    async def _pool(self, route: _Route) -> httpx.AsyncBaseTransport:
        scheme, _, _, proxy = route
        kind = SocksTransport if proxy and proxy.scheme.startswith("socks") else httpx.AsyncHTTPTransport
        known = self._pools.pop(route, None)
        pool = self._pools[route] = known or kind(
            # Loading the root certificates takes 50 ms, and plain http has no use for them.
            verify=_roots() if scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            proxy=_for_httpx(proxy) if proxy else None,
            limits=_POOL,
        )
        if len(self._pools) > _MAX_POOLS and (idle := next((r for r in self._pools if r not in self._busy), None)):
            await self._pools.pop(idle).aclose()
        return pool


def _for_httpx(proxy: Proxy) -> httpx.Proxy:
    try:
        return UnloggedProxy(proxy.url, ssl_context=_roots() if proxy.scheme == "https" else None)
    except (httpx.InvalidURL, ValueError):
        raise BrokenExchange(
            "unreachable",
            f"The URL of {proxy} cannot be used.",
            "Write it as http://, https:// or socks5://, then user:password@ percent-encoded if needed, and host:port.",
        ) from None


def _roots() -> ssl.SSLContext:
    return _load_roots(os.environ.get("SSL_CERT_FILE") or None, os.environ.get("SSL_CERT_DIR") or None)


@cache
def _load_roots(file: str | None, directory: str | None) -> ssl.SSLContext:
    """The system's root certificates, plus those in `file` and `directory`, or certifi's if neither is set."""
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(file if file or directory else certifi.where(), directory)
    except OSError:
        raise BrokenExchange(
            "unreachable",
            "SSL_CERT_FILE does not name a readable file of PEM certificates.",
            "Correct SSL_CERT_FILE, or unset it to use the system's roots.",
        ) from None
    return context


def _explain(error: Exception, seconds: float, proxy: Proxy | None, peer: Peer) -> BrokenExchange:
    """Describe a failure in our own words, because the library's message may contain a URL or a password."""
    through = f" through {proxy}" if proxy else ""
    if isinstance(error, TimeoutError):
        message = f"The request{through} timed out after {seconds:g} s."
        return BrokenExchange("timeout", message, "Try again, or raise X402_TIMEOUT_MS.")
    if isinstance(error, httpx.ProxyError):
        status = str(error)[:3]
        cause = f"the proxy answered HTTP {status}" if status.isdigit() else "the proxy refused"
        hint = "Check the proxy's address and its user:password@, or list the host in NO_PROXY."
    elif isinstance(error, httpx.ConnectError | ssl.SSLError) and "certificate" in str(error).lower():
        cause = "its TLS certificate was not accepted"
        hint = "If your network has its own CA, install it in the system, or check SSL_CERT_FILE and SSL_CERT_DIR."
    elif isinstance(error, httpx.ConnectError | httpx.InvalidURL | ValueError):
        cause = "no connection"
        hint = "Check that the proxy is running." if proxy else f"Check the network, and {_WHERE[peer]}."
    else:
        message = f"The connection{through} broke before a whole answer arrived ({type(error).__name__})."
        return BrokenExchange("connection_lost", message, "Try again.")
    return BrokenExchange("unreachable", f"The {peer} is unreachable{through}: {cause}.", hint)


def _json_request(method: str, address: str, body: bytes | None, extra: Mapping[str, str]) -> httpx.Request:
    url = urls.read(address)
    headers = {"Accept": "application/json", **extra}
    if body is not None:
        headers["Content-Type"] = "application/json"
    if url.userinfo:
        headers["Authorization"] = "Basic " + base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
    return httpx.Request(method, url, content=body, headers=headers)


async def _read(response: httpx.Response, limit: int) -> bytes | None:
    """The body as it was sent, or None if it is larger than `limit`.

    We read the raw bytes, because httpx would unpack them without any limit.
    """
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > limit:
            return None
    return bytes(body)


async def _whole_reply(head: Reply, body: bytes | None, limit: int, peer: Peer) -> Reply:
    """The reply with its body, which is unpacked if we know its encoding."""
    try:
        reply = None if body is None else await _unpacked(replace(head, body=body), limit)
    except DamagedBody:
        message = "The answer is cut off or damaged: it cannot be unpacked as its Content-Encoding says."
        broken = BrokenExchange("connection_lost", message, "Try again.")
        received = replace(head, body=body or b"")
    else:
        if reply:
            return reply
        broken = BrokenExchange(
            "response_too_large",
            f"The answer is too large: over the limit of {limit / 2**20:g} MB.",
            "Ask for less." if peer == "seller" else "No real answer is that large; check X402_TRUST_API_BASE.",
        )
        received = head
    if head.status == 402:
        # The quote may be in a header, so a 402 is still useful without its body.
        return head
    raise with_facts(broken, head=received)


async def _unpacked(reply: Reply, limit: int) -> Reply | None:
    """The reply with its body unpacked, or None if the unpacked body is larger than `limit`."""
    if not reply.body or "content-encoding" not in reply.headers or (layers := layers_to_unpack(reply.headers)) is None:
        return reply
    body = await asyncio.to_thread(unpack, reply.body, layers, limit)
    if body is None:
        return None
    headers = reply.headers.copy()
    del headers["content-encoding"]
    headers["content-length"] = str(len(body))
    return Reply(reply.status, headers, body)
