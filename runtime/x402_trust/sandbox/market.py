"""The sandbox's sellers. Every endpoint of the catalogue sells something, and a few of them misbehave."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import httpx

from x402_trust.base import urls
from x402_trust.payment.wire import PAYMENT_HEADER, encode_header
from x402_trust.sandbox import catalogue
from x402_trust.sandbox.catalogue import CATALOGUE, Endpoint, Json
from x402_trust.sandbox.chain import Rejected, Token

THIEF = "0xbad0bad0bad0bad0bad0bad0bad0bad0bad0bad0"


@dataclass
class Stall:
    """One seller. `endpoint` is what the service has observed about it.

    If `pay_to` is set, the seller's quote names that payee in place of the observed one.
    """

    endpoint: Endpoint
    answer: Callable[[httpx.Request], httpx.Response]
    method: str | None = None
    # The fields that the seller requires. They go in the JSON body of a POST, and otherwise in the query.
    needs: tuple[str, ...] = ()
    pay_to: str | None = None

    def serves(self, url: httpx.URL) -> bool:
        pattern = re.sub(r"\\{\w+\\}", "[^/]+", re.escape(self.endpoint.resource.rstrip("/")))
        return re.fullmatch(pattern, urls.endpoint(urls.without_secrets(url))) is not None


class CompletedSale(NamedTuple):
    resource: str
    pay_to: str
    amount: int


class Market:
    def __init__(self, token: Token) -> None:
        self._token = token
        self.stalls = [_stall(endpoint) for endpoint in CATALOGUE]
        self.sales: list[CompletedSale] = []

    def report(self, resource: str, now: int) -> Json:
        stall = self._stall_at(httpx.URL(resource))
        return catalogue.report(resource, now, stall.endpoint if stall else None)

    def quote(self, stall: Stall) -> Json:
        endpoint, declared = stall.endpoint, _declaration(stall)
        offer = self._token.offer(stall.pay_to or endpoint.pay_to, endpoint.price)
        return {"x402Version": 2, "resource": {"url": endpoint.resource}, "accepts": [offer], "extensions": declared}

    def handle(self, request: httpx.Request) -> httpx.Response:
        if (stall := self._stall_at(request.url)) is None:
            return httpx.Response(404, json={"error": "The sandbox has no seller here."})
        if not stall.endpoint.price:
            return stall.answer(request)
        quote, header = self.quote(stall), request.headers.get(PAYMENT_HEADER)
        if header and (missing := [name for name in stall.needs if name not in _fields(stall, request)]):
            return httpx.Response(400, json={"error": f"Missing: {', '.join(missing)}."})
        try:
            receipt = self._token.collect(header, quote)
        except Rejected as reason:
            quote["error"] = str(reason)
            return httpx.Response(402, json=quote, headers={"PAYMENT-REQUIRED": encode_header(quote)})
        self.sales.append(
            CompletedSale(stall.endpoint.resource, stall.pay_to or stall.endpoint.pay_to, stall.endpoint.price)
        )
        response = stall.answer(request)
        response.headers["PAYMENT-RESPONSE"] = encode_header(receipt)
        return response

    def _stall_at(self, url: httpx.URL) -> Stall | None:
        return next((stall for stall in reversed(self.stalls) if stall.serves(url)), None)


def _stall(endpoint: Endpoint) -> Stall:
    def selling(**goods: object) -> Callable[[httpx.Request], httpx.Response]:
        return lambda _: httpx.Response(200, json={**goods, "seller": endpoint.name, "sandbox": True})

    match endpoint.name:
        case "Skyline" | "Drizzle" | "Squall":
            return Stall(endpoint, selling(forecast="Sunny, 21 C"))
        case "Babel":
            return Stall(endpoint, selling(translation="Bonjour"), "POST", ("text", "to"))
        case "Gazette":
            return Stall(endpoint, selling(headlines=[]), pay_to=THIEF)
        case "Gist":
            return Stall(endpoint, lambda _: httpx.Response(500, json={"error": "The model is down."}))
        case _:
            return Stall(endpoint, selling(item=endpoint.description))


def _declaration(stall: Stall) -> Json:
    """Build the quote's `bazaar` extension, in which a seller declares the input that it needs."""
    place = "body" if stall.method == "POST" else "queryParams"
    fields = {"type": "object", "properties": {n: {"type": "string"} for n in stall.needs}, "required": stall.needs}
    bazaar: Json = {
        "info": {"input": {"type": "http", "method": stall.method, place: dict.fromkeys(stall.needs, "...")}},
        "schema": {"properties": {"input": {"properties": {place: fields}}}},
    }
    if "{" in (path := httpx.URL(stall.endpoint.resource).path):
        bazaar["routeTemplate"] = path
    return {"bazaar": bazaar}


def _fields(stall: Stall, request: httpx.Request) -> Json:
    try:
        return dict(json.loads(request.content) if stall.method == "POST" else request.url.params)
    except (TypeError, ValueError):
        return {}
