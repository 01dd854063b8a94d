"""What a crash of the buyer does not touch: the clocks, the chain, and the sandbox's service and sellers."""

import base64
import itertools
import json
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import httpx

from x402_trust.methods.eip3009.method import transfer_of
from x402_trust.methods.evm.rpc import AUTHORIZATION_STATE
from x402_trust.payment.wire import PAYMENT_HEADER
from x402_trust.sandbox.catalogue import Endpoint
from x402_trust.sandbox.chain import Token
from x402_trust.sandbox.market import Market
from x402_trust.sandbox.service import SandboxService
from x402_trust.sandbox.stalls import Stall

HOST = "sandbox.example.com"
RPC_HOST = "rpc.example.com"
SHOP, KIOSK = "https://shop.example.com/goods", "https://kiosk.example.com/goods"
STREAM, JOB = "https://stream.example.com/goods", "https://render.example.com/goods"
# A job's URL asks the full price of anyone who lacks the job's own payment, unless the job was bought here.
JOB_WITH_FREE_POLLS = f"{JOB}?polls=free"
_JOBS_URL = "https://render.example.com/jobs/{id}"
# These cost less than a report, so each can be bought once on trial.
GUM, MINT = "https://gum.example.com/goods", "https://mint.example.com/goods"
REPORT_PRICE, RENEWAL_PRICE = 5000, 200_000
PRICES = {SHOP: 20_000, KIOSK: 10_000, STREAM: 20_000, JOB: 20_000, GUM: 3000, MINT: 3000}
EVENTS = "text/event-stream"


class Request(NamedTuple):
    """As much of an `httpx.Request` as is read here."""

    method: str
    url: httpx.URL
    headers: httpx.Headers
    content: bytes


@dataclass
class Clocks:
    """The chain's time only goes forwards. The ledger's is `skew` seconds ahead of it."""

    start: float = 1_800_000_000.0
    skew: float = 0.0
    # The latest time that either had shown when one of them last jumped.
    latest: float = 0.0


@dataclass
class Job:
    url: str
    # The payment that started it.
    nonce: str
    has_free_polls: bool
    unfinished_polls: int = 1


@dataclass
class Books:
    """The chain's state: when each nonce was used, and what the wallet has left. And the seller's jobs, by path."""

    balance: int
    used_at: dict[str, int] = field(default_factory=dict)
    jobs: dict[str, Job] = field(default_factory=dict)
    on_solana: dict = field(default_factory=dict)
    # What each nonce has moved, and the token's history and allowances.
    taken: dict[str, int] = field(default_factory=dict)
    of_the_token: tuple = ()


class World:
    def __init__(self, loop, wallet, balance):
        self.loop, self.wallet = loop, wallet.lower()
        self.clocks, self.books = Clocks(), Books(balance)
        self.service = SandboxService()
        self.service.token = self.token = self.new_token()
        self.service.market = market = Market(self.token)
        self._serials = itertools.count()
        answers = {STREAM: self._stream, JOB: self._start_a_job}
        market.stalls = [
            Stall(Endpoint(url, None, None, 90, "proceed", price), answers.get(url, self._document))
            for url, price in {_JOBS_URL: PRICES[JOB], **PRICES}.items()
        ]

    @staticmethod
    def settings():
        """What a client needs to pay this world's sellers."""
        return {}

    def new_token(self):
        return WorldsToken(self)

    def true_time(self):
        return self.clocks.start + self.loop.time()

    def ledger_time(self):
        return self.true_time() + self.clocks.skew

    def latest_time(self):
        return max(self.clocks.latest, self.true_time(), self.ledger_time())

    def jump(self, *, seconds=0, skew=None):
        """Let `seconds` pass at once, as for a machine that sleeps, or set the ledger's clock wrong by `skew`."""
        self.clocks.latest = self.latest_time()
        self.clocks.start += seconds
        self.clocks.skew = self.clocks.skew if skew is None else skew

    def can_redeem(self, terms):
        return terms.reference not in self.books.used_at and self.true_time() < terms.expires_at

    def redeem(self, terms):
        """Whoever holds an authorization can do this, whatever they have told us."""
        if self.can_redeem(terms) and self.books.balance >= terms.amount:
            self.token.settle(transfer_of(terms))

    def serve(self, request, lag=0):
        """An honest reply, as status, headers and body. The RPC's node is `lag` seconds behind the chain."""
        if request.url.host == RPC_HOST:
            return 200, {}, json.dumps(self.token.rpc_at(json.loads(request.content), lag)).encode()
        if request.url.host == HOST:
            reply = self.service.handle(request.method, request.url.path, request.headers, request.content)
            return reply.status, reply.headers, json.dumps(reply.body).encode()
        job = self.books.jobs.get(request.url.path)
        is_a_poll = job and (job.has_free_polls or nonce_in(request) == job.nonce)
        sold = _poll(job) if is_a_poll else self.service.market.handle(request)
        return sold.status_code, dict(sold.headers), sold.content

    def _document(self, _request):
        return httpx.Response(200, json={"serial": next(self._serials), "at": self.true_time()})

    def _stream(self, _request):
        events = [f"data: word {number} at {self.true_time()}\n\n".encode() for number in range(3)]
        response = httpx.Response(200, content=iter(events), headers={"content-type": EVENTS})
        response.read()
        return response

    def _start_a_job(self, request):
        url = httpx.URL(_JOBS_URL.format(id=len(self.books.jobs)))
        job = self.books.jobs[url.path] = Job(str(url), nonce_in(request), request.url == JOB_WITH_FREE_POLLS)
        return _unfinished(job)


def _poll(job):
    job.unfinished_polls -= 1
    return _unfinished(job) if job.unfinished_polls >= 0 else httpx.Response(200, json={"result of": job.url})


def _unfinished(job):
    return httpx.Response(202, json={"status": "pending", "job": job.url}, headers={"location": job.url})


def nonce_in(request):
    """The reference of the payment in a request, whatever its method."""
    payload = (header := request.headers.get(PAYMENT_HEADER)) and json.loads(base64.b64decode(header))["payload"]
    if payload and "transaction" in payload:
        from tests.proof.solana import reference_of

        return reference_of(payload["transaction"])
    if payload and "permit2Authorization" in payload:
        return f"0x{int(payload['permit2Authorization']['nonce']):064x}"
    return payload and (payload.get("serial") or payload["authorization"]["nonce"])


class WorldsToken(Token):
    """The sandbox's token, with a history. A block's number is its time."""

    def __init__(self, world):
        super().__init__()
        self._world = world
        self.balances[world.wallet] = world.books.balance

    def now(self):
        return int(self._world.true_time())

    def restore(self):
        books = self._world.books
        self.balances[self._world.wallet] = books.balance
        self.used = {(self._world.wallet, nonce) for nonce in books.used_at}

    def settle(self, terms):
        books = self._world.books
        books.used_at[terms.nonce] = self.now()
        books.taken[terms.nonce] = terms.amount
        books.balance -= terms.amount
        return super().settle(replace(terms, payer=self._world.wallet))

    def rpc_at(self, call, lag):
        head, (first, block) = self.now() - lag, call["params"] or (None, None)
        if call["method"] == "eth_getBlockByNumber":
            return {"result": {"number": hex(head), "timestamp": hex(head)}}
        if call["method"] == "eth_call" and first["data"].startswith(AUTHORIZATION_STATE):
            if (asked := head if block == "latest" else int(block, 16)) > head:
                return {"error": {"message": "unknown block"}}
            return {"result": hex(self._world.books.used_at.get(f"0x{first['data'][74:]}", asked + 1) <= asked)}
        return self.rpc(call)
