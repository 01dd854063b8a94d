"""Sends one HTTP request, with a deadline and a size limit, and without redirects, retries or cookies.

We use httpx's transport layer directly, because httpx's client logs every URL, and the URL of an RPC is a secret.
"""

import asyncio
import base64
import os
import ssl
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Literal

import certifi
import httpx
import truststore

from x402_trust.base import urls
from x402_trust.base.threads import program_is_ending
from x402_trust.http.compression import ACCEPT_ENCODING
from x402_trust.http.download import NETWORK_ERRORS, BodyLimits, CannotBeUnpacked, Download
from x402_trust.http.proxies import Proxies, Proxy, SocksTransport, UnloggedProxy
from x402_trust.http.reply import MAX_BODY_BYTES, MAX_QUOTE_BYTES, BrokenExchange, Reply
from x402_trust.version import __version__

Peer = Literal["service", "seller"]
# What identifies a connection pool: the scheme, the host and port, the checked IP address, and the proxy.
_Route = tuple[str, bytes, str | None, Proxy | None]

_HEADERS = {"Accept-Encoding": ACCEPT_ENCODING, "User-Agent": f"x402-trust-python/{__version__}"}
_WHERE = {"service": "X402_TRUST_API_BASE", "seller": "the URL"}
_IF_TOO_LARGE = {"service": "No real answer is that large; check X402_TRUST_API_BASE.", "seller": "Ask for less."}
_MAX_POOLS = 32
_POOL = httpx.Limits(max_connections=200, max_keepalive_connections=20)


class Transport:
    def __init__(self, network: httpx.AsyncBaseTransport | None = None, grace_seconds: float = 0) -> None:
        """If `network` is given, requests go to it and not to the real network. The sandbox uses this.

        `grace_seconds` is how long a stream may go on once the client or the program is ending.
        """
        self._network = network
        self.is_the_real_network = network is None
        self._grace_seconds = grace_seconds
        self._proxies = Proxies()
        # The pools are in order of use, with the most recently used pool last.
        self._pools: dict[_Route, httpx.AsyncBaseTransport] = {}
        self._busy: Counter[_Route] = Counter()
        # The downloads that are open, and those of them that have no stated length and so may never end.
        self._downloads: dict[Download, _Route] = {}
        self._endless: set[Download] = set()
        self._is_ending = False
        self._exit_watch: asyncio.TimerHandle | None = None

    def proxy_for(self, url: httpx.URL) -> Proxy | None:
        return None if self._network else self._proxies.for_url(url)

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
        proxy = self.proxy_for(request.url)
        return await self.exchange(request, "service", seconds=seconds, proxy=proxy, max_bytes=max_bytes)

    async def exchange(
        self,
        request: httpx.Request,
        peer: Peer,
        *,
        seconds: float,
        proxy: Proxy | None,
        address: str | None = None,
        max_bytes: int = MAX_BODY_BYTES,
        goods: BodyLimits | None = None,
    ) -> Reply:
        """Send the request and read its reply, or raise `BrokenExchange`.

        If `address` is given, we connect to that IP address. The certificate must still be valid for the URL's host.

        If `goods` is given, the body of a success is not read here. It is returned as a `Download` with those limits,
        which the caller must read or close.
        """
        url, deadline = request.url, asyncio.get_running_loop().time() + seconds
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
        explain = partial(_explain, seconds=seconds, proxy=proxy, peer=peer)
        self._busy[route] += 1
        try:
            async with asyncio.timeout_at(deadline):
                response = await (self._network or await self._pool(route)).handle_async_request(request)
                # Plain http has no tunnel, so the proxy's refusal arrives as the reply.
                if proxy and url.scheme == "http" and response.status_code == 407:
                    await response.aclose()
                    raise httpx.ProxyError("407")
        except NETWORK_ERRORS as error:
            raise explain(error) from None
        finally:
            self._busy -= Counter([route])

        status = response.status_code
        # A 202 is read whole, because its body says whether it is a job or only a payment that is pending.
        if not (200 <= status < 300 and status not in (202, 204) and request.method != "HEAD"):
            goods = None
        limits = goods or BodyLimits(MAX_QUOTE_BYTES if status == 402 else max_bytes, _IF_TOO_LARGE[peer])
        download = Download(response, limits, deadline, explain, self._forget)
        self._downloads[download] = route
        if goods:
            if goods.silence and "content-length" not in response.headers:
                self._endless.add(download)
                self._watch_for_the_end()
            return replace(download.head(), stream=download)
        try:
            return await download.whole()
        except BrokenExchange as broken:
            # The quote may be in a header, so a 402 is still useful without its body.
            if status == 402 and (broken.reason == "response_too_large" or isinstance(broken, CannotBeUnpacked)):
                return Reply(status, response.headers, b"")
            raise

    def wind_down(self) -> None:
        """Give the streams that are open, or open later, a last few seconds."""
        self._is_ending = True
        self._watch_for_the_end()

    def _watch_for_the_end(self) -> None:
        """A paid stream delays the program's exit. So while one is open, we check each second for that exit."""
        if self._exit_watch:
            self._exit_watch.cancel()
        if self._is_ending or program_is_ending():
            for download in self._endless:
                download.end_within(self._grace_seconds)
        elif self._endless:
            self._exit_watch = asyncio.get_running_loop().call_later(1, self._watch_for_the_end)

    def _forget(self, download: Download) -> None:
        self._downloads.pop(download, None)
        self._endless.discard(download)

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
        if len(self._pools) > _MAX_POOLS:
            in_use = {*self._busy, *self._downloads.values()}
            if idle := next((route for route in self._pools if route not in in_use), None):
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
