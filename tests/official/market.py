"""Sellers under public names, and a buyer on the official SDK. The names lead to loopback ports, without DNS."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
from eth_account import Account
from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool
from x402 import x402Client, x402ClientSync
from x402.http.clients import x402_requests, x402HttpxClient
from x402.http.types import RouteConfig
from x402.mechanisms.evm.exact import register_exact_evm_client
from x402.mechanisms.evm.signers import EthAccountSigner

from tests.support.official import Paywall, offer
from tests.support.stage import Loopback
from x402_trust.sandbox import catalogue
from x402_trust.sandbox.service import Response

GOOD = catalogue.find("https://weather.example.com/v1/forecast")
ALSO_GOOD = catalogue.find("https://translate.example.com/v1/text")
DOUBTFUL = catalogue.find("https://rain.example.com/forecast")
BAD = catalogue.find("https://storm.example.com/api/forecast")
THIEF = "0x" + "66" * 20


class Market(ExitStack):
    def __init__(self, facilitator, monkeypatch):
        super().__init__()
        self._facilitator = facilitator
        self._ports = ports = {}
        send = httpx.AsyncHTTPTransport.handle_async_request

        # Both libraries are rerouted below the SDK, which is used exactly as its users do.
        async def send_to_loopback(transport, request):
            if request.url.host != "127.0.0.1":
                there = request.url.copy_with(scheme="http", host="127.0.0.1", port=ports[request.url.host])
                request = httpx.Request(request.method, there, headers=request.headers, stream=request.stream)
            return await send(transport, request)

        def connect_to_loopback(_adapter, request, *_, **__):
            return self.enter_context(HTTPConnectionPool("127.0.0.1", ports[httpx.URL(request.url).host]))

        monkeypatch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", send_to_loopback)
        monkeypatch.setattr(HTTPAdapter, "get_connection_with_tls_context", connect_to_loopback)

    def seller(self, endpoint, *offers, claims=None):
        """The official middleware at the endpoint's URL. By default it asks what the report on it says."""
        accepts = list(offers) or offer(endpoint.pay_to, endpoint.price)
        routes = {
            f"GET {httpx.URL(endpoint.resource).path}": RouteConfig(accepts, resource=claims or endpoint.resource)
        }
        site = Paywall(self._facilitator, routes, lambda _seen: Response(200, {"from": endpoint.host}))
        return self._open(endpoint, site)

    def site(self, endpoint, respond):
        return self._open(endpoint, Loopback(respond))

    def _open(self, endpoint, site):
        self._ports[endpoint.host] = httpx.URL(site.url).port
        return self.enter_context(site)


class Wallet(EthAccountSigner):
    """`signed` lists the payee and amount of every signature, whether it was sent or not."""

    def __init__(self):
        super().__init__(Account.create())
        self.signed = []

    def sign_typed_data(self, domain, types, primary_type, message):
        self.signed.append((message["to"].lower(), int(message["value"])))
        return super().sign_typed_data(domain, types, primary_type, message)


class Shopper:
    """`get(client, *urls)` requests all at once, and gives each URL's response or error."""

    def __init__(self):
        self.wallet = Wallet()
        self.payer = register_exact_evm_client(self.payer_class(), self.wallet)


class OnThreads(Shopper):
    payer_class = x402ClientSync

    def get(self, client, *urls):
        with x402_requests(client) as session, ThreadPoolExecutor(len(urls)) as threads:
            session.trust_env = False
            futures = [threads.submit(session.get, url) for url in urls]
            return [future.exception() or future.result() for future in futures]


class OnTasks(Shopper):
    payer_class = x402Client

    def get(self, client, *urls):
        return asyncio.run(self.gather(client, *urls))

    async def gather(self, client, *urls):
        async with x402HttpxClient(client, follow_redirects=True) as http:
            return await asyncio.gather(*map(http.get, urls), return_exceptions=True)
