"""One HTTP exchange: a single deadline, a size limit, and no redirect, retry or cookie.

This speaks to httpx's transport layer, below its client, which would log every URL. An RPC's URL is a secret.
"""

import asyncio
import base64
import ssl
import urllib.request
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cache

import httpx

from x402_trust.errors import ServiceError
from x402_trust.settings import is_loopback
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
        self._pools: dict[tuple[str, bytes], httpx.AsyncBaseTransport] = {}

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
        head = None
        try:
            request = _request(method, url, body, headers or {})
            async with asyncio.timeout(seconds):
                response = await self._pool(request.url).handle_async_request(request)
                try:
                    head = Reply(response.status_code, response.headers, b"")
                    return Reply(head.status, head.headers, await _read(response, max_bytes))
                finally:
                    await response.aclose()
        except BrokenExchange as error:
            broken = error
        except TimeoutError:
            broken = BrokenExchange(
                "timeout", f"The request timed out after {seconds:g} s.", "Try again, or raise X402_TIMEOUT_MS."
            )
        except (httpx.ConnectError, httpx.ProxyError, httpx.InvalidURL, ValueError, ImportError) as error:
            cause = "its TLS certificate was not accepted" if "CERTIFICATE" in str(error) else "no connection"
            broken = BrokenExchange(
                "unreachable",
                f"The service is unreachable: {cause}.",
                "Check the network, any proxy, and X402_TRUST_API_BASE.",
            )
        except (httpx.HTTPError, OSError, zlib.error) as error:
            broken = BrokenExchange(
                "connection_lost",
                f"The connection broke before a whole answer arrived ({type(error).__name__}).",
                "Try again.",
            )
        broken.head = head
        raise broken

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()

    def _pool(self, url: httpx.URL) -> httpx.AsyncBaseTransport:
        if self._network:
            return self._network
        origin = (url.scheme, url.netloc)
        if origin not in self._pools:
            direct = is_loopback(url.host) or urllib.request.proxy_bypass(url.host)
            proxy = None if direct else urllib.request.getproxies().get(url.scheme)
            self._pools[origin] = httpx.AsyncHTTPTransport(
                # Loading the root certificates takes 50 ms, and plain http has no use for them.
                verify=_roots() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                proxy=proxy if not proxy or "://" in proxy else f"http://{proxy}",
                limits=_POOL,
            )
        return self._pools[origin]


@cache
def _roots() -> ssl.SSLContext:
    return httpx.create_ssl_context()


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
