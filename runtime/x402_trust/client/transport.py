"""`fetch` as an httpx transport, for any library that takes an httpx client."""

import json
from importlib import import_module
from typing import TYPE_CHECKING, Any

import httpx

from x402_trust.client.engine import Engine
from x402_trust.client.shapes import error_json
from x402_trust.errors import ArgumentError, PaymentRequiredError, SettingsError, X402TrustError
from x402_trust.gate.rules import GatePolicy
from x402_trust.sellers import request as requests
from x402_trust.sellers.consent import Approver
from x402_trust.sellers.fetch import Fetch
from x402_trust.sellers.result import FetchResult

# httpx2 takes any transport, and its type hints only its own. To type checkers, a subclass of Any is one of those too.
if TYPE_CHECKING:
    _Httpx2Transport = Any
else:
    _Httpx2Transport = object

# The key in `response.extensions` of the `FetchResult`, or of the error that the response stands for.
EXTENSION = "x402_trust"
# The key in `request.extensions` of the request whose payment was answered with a redirect. A client that follows
# redirects copies it into each request that it makes for that one.
_PAID_ALREADY = "x402_trust.paid_already"
_MAX_SECONDS = 600


class PayingTransport(httpx.BaseTransport, httpx.AsyncBaseTransport, _Httpx2Transport):  # type: ignore[misc]
    """It serves blocking and async clients of httpx and of httpx2. Closing it leaves our client open."""

    def __init__(self, client: object, engine: Engine, policy: GatePolicy | None, approver: Approver | None) -> None:
        # A client that is collected closes its engine.
        self._client = client
        self._engine = engine
        self._policy = policy
        self._approver = approver

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        call = self._fetch(request, request.read())
        try:
            return _answer(self._engine.block(lambda core: core.sellers.fetch(call)), request)
        except X402TrustError as error:
            return _failure(error, request)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        call = self._fetch(request, await request.aread())
        try:
            return _answer(await self._engine.run(lambda core: core.sellers.fetch(call)), request)
        except X402TrustError as error:
            return _failure(error, request)

    def _fetch(self, request: httpx.Request, body: bytes) -> Fetch:
        headers = [f"{name}: {value}" for name, value in request.headers.multi_items()]
        built = requests.build(str(request.url), request.method, headers, body or None)
        key = request.headers.get("idempotency-key")
        return Fetch(
            dry_run=request.extensions.get(_PAID_ALREADY, request) is not request,
            request=built,
            idempotency_key=key and f"{built.origin} {key}",
            policy=self._policy,
            approver=self._approver,
            seconds=min(request.extensions.get("timeout", {}).get("read") or 0, _MAX_SECONDS),
        )


def _answer(result: FetchResult, request: httpx.Request, told: object = None) -> httpx.Response:
    if result.quote:
        message = "The seller answered a payment with a redirect, and asks for another payment there."
        return _failure(PaymentRequiredError("redirect_after_payment", message, "It was not paid again."), request)
    if result.payment and "location" in result.headers:
        request.extensions[_PAID_ALREADY] = request
    parts = {"headers": result.headers.raw, "content": result.content, "extensions": {EXTENSION: told or result}}
    response: httpx.Response = _library_of(request).Response(result.status_code, **parts)
    return response


def _failure(error: X402TrustError, request: httpx.Request) -> httpx.Response:
    """Libraries retry after an exception or a 5xx. That is wanted only while a repeat cannot pay again."""
    if isinstance(error, PaymentRequiredError) or error.reason == "charged_answer_lost" or error._repeat_may_pay:
        # Libraries for JSON APIs show `error.message`.
        content = json.dumps(error_json(error) | {"error": {"code": error.reason, "message": str(error)}}).encode()
        headers = httpx.Headers({"content-type": "application/json"})
        return _answer(FetchResult(402, headers, content), request, error)
    if error.response:
        # The library would send a new cookie with its retry, and that would make it another purchase.
        error.response.headers.pop("set-cookie", None)
        return _answer(error.response, request, error)
    if isinstance(error, ArgumentError | SettingsError):
        raise error
    raise _library_of(request).TransportError(str(error), request=request) from error


def _library_of(request: httpx.Request) -> Any:
    """httpx2 has the same interface as httpx, and insists on its own classes."""
    return httpx if isinstance(request, httpx.Request) else import_module("httpx2")
