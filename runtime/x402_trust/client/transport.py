"""An httpx transport that sends each request through `fetch`, so that any library with an httpx client can pay."""

import json
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import httpx

from x402_trust.base import urls
from x402_trust.base.content_type import codec_for, media_type
from x402_trust.client.engine import Engine
from x402_trust.client.shapes import error_for_an_sdk
from x402_trust.client.streams import Reader
from x402_trust.core import Core
from x402_trust.errors import ArgumentError, PaymentRequiredError, ServiceError, SettingsError, X402TrustError
from x402_trust.gate.rules import GatePolicy
from x402_trust.http.reply import MAX_BODY_BYTES, BrokenExchange
from x402_trust.payment.outcome import Outcome
from x402_trust.records.fetch import FetchResult
from x402_trust.sellers import request as requests
from x402_trust.sellers.consent import Approver
from x402_trust.sellers.fetch import Fetch
from x402_trust.sellers.visit import is_at_most

# httpx2 works with any transport, but its type hints accept only its own. Type checkers also accept a subclass of Any.
if TYPE_CHECKING:
    _Httpx2Transport = Any
else:
    _Httpx2Transport = object

# Under this name, `response.extensions` holds the `FetchResult`, or the error that the response represents.
EXTENSION = "x402_trust"
# When a paid request is answered with a redirect, `request.extensions` holds that request and its payment under this
# name. A client that follows the redirect copies the extensions into each request that follows.
_PAID_ALREADY = "x402_trust.paid_already"
_MAX_SECONDS = 600
# When httpx must not act on one of the seller's headers, we put this prefix before the header's name.
_SET_ASIDE = b"X402-Trust-"
# This names the httpx exception for each reason of a `BrokenExchange`. Each is a subclass of `TransportError`.
_EXCEPTIONS = {"timeout": "ReadTimeout", "unreachable": "ConnectError", "connection_lost": "ReadError"}


class PayingTransport(httpx.BaseTransport, httpx.AsyncBaseTransport, _Httpx2Transport):  # type: ignore[misc]
    """A transport for the blocking and async clients of httpx and httpx2. Closing it does not close our client."""

    def __init__(
        self, client: object, engine: Engine, policy: GatePolicy | None, approver: Approver | None, *, share: bool
    ) -> None:
        # Keep a reference to the client, because it closes its engine when it is garbage-collected.
        self._client = client
        self._engine = engine
        self._policy = policy
        self._approver = approver
        self._share = share

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        try:
            call = self._fetch(request, request.read())
            return _respond(self._engine.block(partial(self._open, call)), call, request)
        except X402TrustError as error:
            return _failure(error, request)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        try:
            call = self._fetch(request, await request.aread())
            return _respond(await self._engine.run(partial(self._open, call)), call, request)
        except X402TrustError as error:
            return _failure(error, request)

    async def _open(self, call: Fetch, core: Core) -> Outcome[FetchResult | Reader]:
        """A document that fits in memory is read whole, so that a failure is known before the response is returned."""
        opened = await core.buyer.open(call)
        if isinstance(incoming := opened.value, X402TrustError):
            return Outcome(incoming, seconds_to_repeat=opened.seconds_to_repeat)
        if not (incoming.is_whole or is_at_most(incoming.result.headers, MAX_BODY_BYTES)):
            return Outcome(Reader(self._engine, incoming))
        try:
            return Outcome(await incoming.whole())
        except X402TrustError as error:
            return Outcome(error, seconds_to_repeat=incoming.seconds_to_repeat)
        finally:
            await incoming.close()

    def _fetch(self, request: httpx.Request, body: bytes) -> Fetch:
        headers = [f"{name}: {value}" for name, value in request.headers.multi_items()]
        built = requests.build(str(request.url), request.method, headers, body or None)
        key = request.headers.get("idempotency-key")
        return Fetch(
            dry_run=_follows_a_payment(request),
            request=built,
            idempotency_key=key and f"{built.origin} {key}",
            policy=self._policy,
            approver=self._approver,
            seconds=min(request.extensions.get("timeout", {}).get("read") or 0, _MAX_SECONDS),
            share=self._share,
            is_live=True,
        )


class _Body:
    """The body of a response that is still arriving. At its end, the response's extension gets the final result."""

    def __init__(self, reader: Reader, response: httpx.Response, request: httpx.Request) -> None:
        self._reader = reader
        self._extensions, self._headers = response.extensions, response.headers
        self._request = request
        # The pieces so far, for the final result. None once they have outgrown memory.
        self._content: bytearray | None = bytearray()

    def __iter__(self) -> Iterator[bytes]:
        with self._ending():
            yield from map(self._noted, self._reader.pieces())

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self._ending():
            async for piece in self._reader.apieces():
                yield self._noted(piece)

    def close(self) -> None:
        self._reader.close()

    async def aclose(self) -> None:
        await self._reader.aclose()

    def _noted(self, piece: bytes) -> bytes:
        if self._content is not None:
            self._content += piece
            self._content = self._content if len(self._content) <= MAX_BODY_BYTES else None
        return piece

    @contextmanager
    def _ending(self) -> Iterator[None]:
        try:
            yield
        except X402TrustError as error:
            self._extensions[EXTENSION] = error
            raise _exception(error, self._request) from error
        if self._content:
            # An answer that is compressed or streamed has a length only now.
            self._headers.setdefault("Content-Length", str(len(self._content)))
        content, self._content = bytes(self._content or b""), None
        self._extensions[EXTENSION] = replace(self._reader.incoming.result, content=content)


@cache
def _body_class(library: Any) -> type[_Body]:
    return type("Body", (_Body, library.SyncByteStream, library.AsyncByteStream), {})


def _respond(outcome: Outcome[FetchResult | Reader], call: Fetch, request: httpx.Request) -> httpx.Response:
    if isinstance(value := outcome.value, X402TrustError):
        return _final(value, request) if outcome.is_final(call.idempotency_key) else _failure(value, request)
    if isinstance(value, FetchResult):
        return _answer(value, request)
    response = _answer(value.incoming.result, request)
    response.stream = _body_class(_library_of(request))(value, response, request)  # type: ignore[assignment]
    return response


def _answer(result: FetchResult, request: httpx.Request) -> httpx.Response:
    if result.quote:
        message = "The seller answered a payment with a redirect, and asks for another payment there."
        return _final(PaymentRequiredError("redirect_after_payment", message, "It was not paid again."), request)
    if _follows_a_payment(request) and _invites_a_retry(result):
        return _failed_after_redirect(f"It answered HTTP {result.status_code}.", request)
    if result.payment and "location" in result.headers:
        request.extensions[_PAID_ALREADY] = (request, result.payment)
    # Drop the cookies of a failed reply. They would be sent with the retry, which would then be a different purchase.
    return _response(result, request, result, cookies=not _invites_a_retry(result))


def _failure(error: X402TrustError, request: httpx.Request) -> httpx.Response:
    """Report an error. Libraries retry after an exception or a 5xx, so use those only if a retry cannot pay again."""
    if isinstance(error, PaymentRequiredError):
        return _final(error, request)
    if _follows_a_payment(request):
        return _failed_after_redirect(error.message, request)
    if isinstance(error, ArgumentError | SettingsError):
        raise error
    if error.response and not isinstance(_cause(error), BrokenExchange):
        return _response(error.response, request, error, cookies=False)
    raise _exception(error, request) from error


def _cause(error: X402TrustError) -> X402TrustError:
    return error.__cause__ if isinstance(error.__cause__, BrokenExchange) else error


def _exception(error: X402TrustError, request: httpx.Request) -> Exception:
    kind: Callable[..., Exception] = getattr(
        _library_of(request), _EXCEPTIONS.get(_cause(error).reason, "TransportError")
    )
    return kind(str(error), request=request)


def _failed_after_redirect(cause: str, request: httpx.Request) -> httpx.Response:
    """Report the failure as final, because a library's retry would start at the first URL and pay there again."""
    error = ServiceError(
        "redirect_after_payment",
        f"The seller answered a payment with a redirect, and the request to its target failed. {cause}",
        "Repeating the first request pays again. Request the target instead, which is this response's `url`.",
        payment=request.extensions[_PAID_ALREADY][1],
    )
    return _final(error, request)


def _final(error: X402TrustError, request: httpx.Request) -> httpx.Response:
    """Turn the error into a 402, which no library retries."""
    content = json.dumps(error_for_an_sdk(error)).encode()
    result = FetchResult(402, httpx.Headers({"content-type": "application/json"}), content)
    return _response(result, request, error, cookies=False)


def _response(result: FetchResult, request: httpx.Request, extension: object, *, cookies: bool) -> httpx.Response:
    """Build a response that httpx reads without decompressing it, and without failing on the seller's headers."""
    library = _library_of(request)
    # httpx would store a cookie under the host that it asked, even if we followed a redirect to another host.
    keep_cookies = cookies and result._origin in (None, urls.origin(httpx.URL(str(request.url))))
    set_aside = {b"content-encoding"}
    # A client reads the location of a redirect even if it does not follow it.
    if 300 <= result.status_code < 400 and not _can_follow(result.headers.get("location", ""), request):
        set_aside.add(b"location")
    headers = [
        (_SET_ASIDE + name if name.lower() in set_aside else name, value)
        for name, value in result.headers.raw
        if keep_cookies or name.lower() != b"set-cookie"
    ]
    if "content-length" not in result.headers and result.content:
        headers.append((b"Content-Length", b"%d" % len(result.content)))
    # The body is an unread stream, so that `iter_raw()` and `elapsed` work as they do with httpx's own transport.
    response: httpx.Response = library.Response(
        result.status_code,
        headers=headers,
        stream=library.ByteStream(result.content),
        extensions={EXTENSION: extension},
    )
    content_type = result.headers.get("content-type", "")
    if content_type.lower() != media_type(content_type):
        # httpx would use any codec that the content type's parameters name, so we choose the codec. Without
        # parameters, the httpx client's `default_encoding` applies.
        response.encoding = codec_for(result.content, content_type)
    return response


def _can_follow(location: str, request: httpx.Request) -> bool:
    """Say whether httpx can request this location. If it cannot, it raises, and a retry would pay again."""
    library = _library_of(request)
    try:
        target = library.URL(location)
        if target.scheme and not target.host:
            target = target.copy_with(host=request.url.host)
        library.Request("GET", request.url.join(target))
    except (library.InvalidURL, ValueError):
        return False
    return True


def _follows_a_payment(request: httpx.Request) -> bool:
    """Say whether the library is making this request because a paid request was answered with a redirect."""
    paid_request, _ = request.extensions.get(_PAID_ALREADY, (request, None))
    return paid_request is not request


def _invites_a_retry(result: FetchResult) -> bool:
    return result.status_code >= 500 or result.status_code in (408, 409, 429)


def _library_of(request: httpx.Request) -> Any:
    """Return httpx or httpx2, whichever made the request. They have one interface, but each needs its own classes."""
    return httpx if isinstance(request, httpx.Request) else import_module("httpx2")
