"""The official `x402` package as the other side: its facilitator and its server middleware, on loopback."""

import secrets
import socket
import threading

import httpx
import uvicorn
from eth_utils import to_checksum_address
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from x402 import x402FacilitatorSync, x402ResourceServer
from x402.extensions.eip2612_gas_sponsoring import declare_eip2612_gas_sponsoring_extension
from x402.http import FacilitatorConfig, HTTPFacilitatorClient, PaymentOption
from x402.http.middleware.fastapi import payment_middleware, set_settlement_overrides
from x402.http.types import RouteConfig
from x402.mechanisms.evm.exact import register_exact_evm_facilitator, register_exact_evm_server
from x402.mechanisms.evm.types import TransactionReceipt
from x402.mechanisms.evm.upto import UptoEvmFacilitatorScheme, UptoEvmServerScheme
from x402.schemas import parse_payment_payload, parse_payment_requirements

from tests.support.stage import Loopback, Raw, Seen, wait_for
from x402_trust.base.chains import BASE
from x402_trust.sandbox import service
from x402_trust.sandbox.service import Response
from x402_trust_api.operations import OPERATIONS

SCORE = OPERATIONS["x402_trust_score"]
SCORE_PRICE = SCORE.routes[0].price
# The official facilitator cannot settle on a chain unless the seller writes its address with the checksum.
PAY_TO = to_checksum_address(service.PAY_TO)


def offer(pay_to, units, scheme="exact"):
    """The asset and its EIP-712 domain are left to the SDK, so that they are not ours."""
    return PaymentOption(scheme=scheme, pay_to=pay_to, price=f"${units / 1e6:.6f}", network=BASE.network)


class Facilitator(Loopback):
    """The official facilitator behind its HTTP interface. `chain` is what the SDK calls its signer."""

    def __init__(self, chain):
        self.official = register_exact_evm_facilitator(x402FacilitatorSync(), chain, BASE.network)
        self.official.register([BASE.network], UptoEvmFacilitatorScheme(chain))
        self.verdicts = []
        self.settlements = []
        super().__init__(self._respond)

    def _respond(self, seen):
        if seen.target == "/supported":
            result = self.official.get_supported()
        else:
            payload = parse_payment_payload(seen.json["paymentPayload"])
            terms = parse_payment_requirements(payload.x402_version, seen.json["paymentRequirements"])
            act, log = {
                "/verify": (self.official.verify, self.verdicts),
                "/settle": (self.official.settle, self.settlements),
            }[seen.target]
            log.append(result := act(payload, terms))
        return Response(200, result.model_dump(mode="json", by_alias=True, exclude_none=True))


class Books:
    """A chain for the facilitator, in the books of a stage's token. Only the facilitator checks signatures."""

    def __init__(self, token):
        self.token = token

    def get_addresses(self):
        return [PAY_TO]

    def get_code(self, address):
        return b"token" if address.lower() == BASE.usdc.lower() else b""

    def read_contract(self, _address, _abi, _function, payer, _payee, units, _after, _before, nonce, *_signature):
        if (payer.lower(), f"0x{nonce.hex()}") in self.token.used:
            raise RuntimeError("execution reverted: authorization is used")
        if self.token.balances[payer.lower()] < units:
            raise RuntimeError("execution reverted: transfer amount exceeds balance")

    def write_contract(self, *call, data_suffix=None):
        self.read_contract(*call)
        payer, payee, units, _after, _before, nonce = call[3:9]
        self.token.used.add((payer.lower(), f"0x{nonce.hex()}"))
        self.token.balances[payer.lower()] -= units
        self.token.balances[payee.lower()] += units
        return f"0x{secrets.token_hex(32)}"

    def wait_for_transaction_receipt(self, transaction):
        return TransactionReceipt(status=1, block_number=1, tx_hash=transaction)


class Site:
    """An ASGI application on a free loopback port."""

    def __init__(self, app):
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        wait_for(lambda: self._server.started)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join()


class Paywall(Site):
    """A site behind the official middleware. `respond(seen)` gives the Response to whatever that lets through.

    `register(server)` adds further ways of paying.
    """

    def __init__(self, facilitator, routes, respond, register=lambda _: None):
        self.seen = []
        self._facilitator = HTTPFacilitatorClient(FacilitatorConfig(url=facilitator.url))
        server = register_exact_evm_server(x402ResourceServer(self._facilitator), BASE.network)
        server.register(BASE.network, UptoEvmServerScheme())
        register(server)
        app = FastAPI()
        app.middleware("http")(payment_middleware(routes, server))

        @app.middleware("http")
        async def record(request: Request, call_next):
            request.state.seen = Seen(request.method, request.url.path, dict(request.headers), await request.body())
            self.seen.append(request.state.seen)
            return await call_next(request)

        @app.api_route("/{path:path}", methods=["GET", "POST"])
        async def answer(request: Request):
            response = respond(request.state.seen)
            reply = JSONResponse(response.body, response.status, response.headers)
            if "used" in request.query_params:
                set_settlement_overrides(reply, {"amount": request.query_params["used"]})
            return reply

        app.router.on_shutdown.append(self._facilitator.aclose)
        super().__init__(app)

    @property
    def payments(self):
        return [seen.payment for seen in self.seen if seen.payment]

    def relay(self, seen, _serve=None):
        """A hook for a stage, which then stands in front of this site and can lose its replies."""
        headers = {name: seen.headers[name] for name in ("content-type", "payment-signature") if name in seen.headers}
        reply = httpx.request(seen.method, self.url + seen.target, content=seen.body, headers=headers, trust_env=False)
        return Raw(reply.status_code, reply.content, {n: v for n, v in reply.headers.items() if "payment" in n})


def seller(facilitator, pay_to, units, goods):
    """A seller of one thing, at /item."""
    routes = {"GET /item": RouteConfig(accepts=offer(to_checksum_address(pay_to), units))}
    return Paywall(facilitator, routes, lambda _: Response(200, goods))


def seller_by_usage(facilitator, pay_to, maximum, goods):
    """A seller at /item that charges as many units as the query's `used` says."""
    accepts, extensions = (
        offer(to_checksum_address(pay_to), maximum, "upto"),
        declare_eip2612_gas_sponsoring_extension(),
    )
    routes = {"GET /item": RouteConfig(accepts=accepts, extensions=extensions)}
    return Paywall(facilitator, routes, lambda _: Response(200, goods))


def score_service(stage, facilitator):
    """The stage's signed reports, sold by the official middleware."""
    (route,) = SCORE.routes
    routes = {f"{route.method} {route.path}": RouteConfig(accepts=offer(PAY_TO, route.price))}
    return Paywall(
        facilitator, routes, lambda seen: Response(200, stage.service.sign(stage.service.answer(SCORE, seen.json)))
    )
