"""The sandbox's market. It finds the seller for a request, quotes, takes the payment and records the sale."""

import json
from dataclasses import replace
from typing import NamedTuple

import httpx

from x402_trust.methods.upto.messages import SPONSORING
from x402_trust.payment.wire import PAYMENT_HEADER, encode_header
from x402_trust.sandbox import catalogue
from x402_trust.sandbox.catalogue import CATALOGUE, Json
from x402_trust.sandbox.chain import Rejected, Token
from x402_trust.sandbox.jobs import Job
from x402_trust.sandbox.sign_in import EXTENSION, SignIn
from x402_trust.sandbox.solana import SolanaChain
from x402_trust.sandbox.stalls import Stall, place_of, stall_for
from x402_trust.sellers import multipart


class CompletedSale(NamedTuple):
    resource: str
    pay_to: str
    amount: int


class Market:
    def __init__(self, token: Token) -> None:
        self._token = token
        self.solana = SolanaChain()
        self.stalls = [stall_for(endpoint) for endpoint in CATALOGUE]
        self.sales: list[CompletedSale] = []
        self._sign_in = SignIn(token)
        self._jobs: dict[str, Job] = {}
        # Each place and the address that has paid for it, with the job that its latest purchase started, if any.
        self._customers: dict[tuple[str, str], Job | None] = {}

    def report(self, resource: str, now: int) -> Json:
        stall = self._stall_at(httpx.URL(resource))
        return catalogue.report(resource, now, stall.endpoint if stall else None)

    def quote(self, stall: Stall) -> Json:
        endpoint, declared = stall.endpoint, _declaration(stall)
        if stall.sign_in:
            declared[EXTENSION] = self._sign_in.challenge(endpoint.resource)
        if stall.charge:
            declared[SPONSORING] = {"info": {"version": "1"}}
        offer = (self._token.offer_by_usage if stall.charge else self._chain_of(stall).offer)(
            stall.pay_to or endpoint.pay_to, endpoint.price
        )
        return {"x402Version": 2, "resource": {"url": endpoint.resource}, "accepts": [offer], "extensions": declared}

    def handle(self, request: httpx.Request) -> httpx.Response:
        if (stall := self._stall_at(request.url)) is None:
            return httpx.Response(404, json={"error": "The sandbox has no seller here."})
        place = place_of(request.url)
        job = self._jobs.get(place)
        if not stall.endpoint.price or (job and job.has_its_payment(request)):
            return stall.answer(request)
        if stall.sign_in and (address := self._sign_in.address_in(request)) and (place, address) in self._customers:
            started = self._customers[place, address]
            return started.pending() if started else stall.answer(request)
        return self._sell(stall, request, place, job)

    def _sell(self, stall: Stall, request: httpx.Request, place: str, polled: Job | None) -> httpx.Response:
        # A challenge names the URL that was requested, and never a template.
        is_template = stall.sign_in and "{" in stall.endpoint.resource
        quote = self.quote(replace(stall, endpoint=replace(stall.endpoint, resource=place)) if is_template else stall)
        header = request.headers.get(PAYMENT_HEADER)
        if header and (missing := [name for name in stall.needs if name not in _fields(stall, request)]):
            return httpx.Response(400, json={"error": f"Missing: {', '.join(missing)}."})
        try:
            if stall.charge:
                receipt = self._token.charge(self._token.verify(header, quote), stall.charge(request))
            else:
                receipt = self._chain_of(stall).collect(header, quote)
        except Rejected as reason:
            quote["error"] = str(reason)
            return httpx.Response(402, json=quote, headers={"PAYMENT-REQUIRED": encode_header(quote)})
        # A payment at a job's URL is recorded under the seller's URL, where it shows as a second payment.
        sold = (polled.seller if polled else stall).endpoint
        self.sales.append(
            CompletedSale(sold.resource, stall.pay_to or sold.pay_to, int(receipt.get("amount", sold.price)))
        )
        payer = receipt.get("payer", "")
        started = self._customers[place, payer] = None if stall.job_polls is None else Job(stall, request)
        if job := started or polled:
            job.remember_payment(request)
            self._jobs[job.url] = job
            self._customers[job.url, payer] = None
        response = started.pending() if started else stall.answer(request)
        response.headers["PAYMENT-RESPONSE"] = encode_header(receipt)
        return response

    def _chain_of(self, stall: Stall) -> Token | SolanaChain:
        return self.solana if stall.endpoint.on_solana else self._token

    def _stall_at(self, url: httpx.URL) -> Stall | None:
        if self._jobs and (job := self._jobs.get(place_of(url))):
            return job.stall
        return next((stall for stall in reversed(self.stalls) if stall.serves(url)), None)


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
    if stall.method == "POST" and multipart.is_multipart(content_type := request.headers.get("content-type", "")):
        return {part.name: part.content for part in multipart.parts(request.content, content_type)}
    try:
        return dict(json.loads(request.content) if stall.method == "POST" else request.url.params)
    except (TypeError, ValueError):
        return {}
