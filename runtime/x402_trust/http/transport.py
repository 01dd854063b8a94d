"""One HTTP exchange: a single deadline, a size limit, and no redirect, retry or cookie.

This speaks to httpx's transport layer, below its client, which would log every URL. An RPC's URL is a secret.
"""

import asyncio
import base64
import os
import ssl
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cache

import certifi
import httpx
import truststore

from x402_trust.errors import ServiceError
from x402_trust.http.proxies import Proxy, SocksTransport, UnloggedProxy, proxy_for
from x402_trust.version import __version__

# Thirteen times the largest real answer, a 500-row bulk. It counts unpacked bytes.
MAX_BODY_BYTES = 32 * 1024 * 1024

_HEADERS = {"Accept": "application/json", "Accept-Encoding": "gzip", "User-Agent": f"x402-trust-python/{__version__}"}
_POOL = httpx.Limits(max_connections=200, max_keepalive_connections=20)


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx.Headers = field(repr=False)
    body: bytes = field(repr=False)

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def time(self, header: str = "date") -> float | None:
        """A header that holds an HTTP date, as epoch seconds."""
        try:
            return parsedate_to_datetime(self.headers.get(header, "")).timestamp()
        except (ValueError, OverflowError):
            return None


class BrokenExchange(ServiceError):
    """No whole reply arrived. `head` has its status and headers, if they did: a receipt may be among them."""

    head: Reply | None = None


class Transport:
    def __init__(self, network: httpx.AsyncBaseTransport | None = None) -> None:
        """`network` replaces the real one; the sandbox lives there."""
        self._network = network
        self._pools: dict[tuple[str, bytes, Proxy | None], httpx.AsyncBaseTransport] = {}

    def proxy_for(self, url: str | httpx.URL) -> Proxy | None:
        """The proxy that a request for this URL goes through, if any."""
        return None if self._network else proxy_for(httpx.URL(url))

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
        head = proxy = None
        try:
            request = _request(method, url, body, headers or {})
            proxy = self.proxy_for(request.url)
            async with asyncio.timeout(seconds):
                response = await self._pool(request.url, proxy).handle_async_request(request)
                try:
                    # Plain http has no tunnel, so the proxy's refusal arrives as the reply.
                    if proxy and request.url.scheme == "http" and response.status_code == 407:
                        raise httpx.ProxyError("407")
                    head = Reply(response.status_code, response.headers, b"")
                    return Reply(head.status, head.headers, await _read(response, max_bytes))
                finally:
                    await response.aclose()
        except BrokenExchange as error:
            broken = error
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, zlib.error) as error:
            broken = _explain(error, seconds, proxy)
        broken.head = head
        raise broken

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()

    def _pool(self, url: httpx.URL, proxy: Proxy | None) -> httpx.AsyncBaseTransport:
        if self._network:
            return self._network
        route = (url.scheme, url.netloc, proxy)
        if route not in self._pools:
            pool = SocksTransport if proxy and proxy.scheme.startswith("socks") else httpx.AsyncHTTPTransport
            self._pools[route] = pool(
                # Loading the root certificates takes 50 ms, and plain http has no use for them.
                verify=_roots() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                proxy=_for_httpx(proxy) if proxy else None,
                limits=_POOL,
            )
        return self._pools[route]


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
    """The system's roots, and those that the variables name, or else certifi's."""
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


def _explain(error: Exception, seconds: float, proxy: Proxy | None) -> BrokenExchange:
    """A library's own message may hold a URL or a password, so it is never passed on."""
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
        hint = "Check that the proxy is running." if proxy else "Check the network, and X402_TRUST_API_BASE."
    else:
        message = f"The connection{through} broke before a whole answer arrived ({type(error).__name__})."
        return BrokenExchange("connection_lost", message, "Try again.")
    return BrokenExchange("unreachable", f"The service is unreachable{through}: {cause}.", hint)


def _request(method: str, address: str, body: bytes | None, extra: Mapping[str, str]) -> httpx.Request:
    url = httpx.URL(address)
    headers = {**_HEADERS, **extra}
    if body is not None:
        headers["Content-Type"] = "application/json"
    if url.userinfo:
        headers["Authorization"] = "Basic " + base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
    return httpx.Request(method, url, content=body, headers=headers)


async def _read(response: httpx.Response, max_bytes: int) -> bytes:
    # httpx would unpack a whole chunk at once, and 64 kB of gzip can hold 64 MB.
    packed = response.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate")
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
    body = bytearray()
    received = 0
    async for chunk in response.aiter_raw():
        received += len(chunk)
        body += unpacker.decompress(chunk, max_bytes + 1 - len(body)) if packed else chunk
        if max(received, len(body)) > max_bytes:
            raise BrokenExchange(
                "response_too_large",
                f"The answer is too large: over the limit of {max_bytes / 2**20:g} MB.",
                "No real answer is that large; check X402_TRUST_API_BASE.",
            )
    return bytes(body)
