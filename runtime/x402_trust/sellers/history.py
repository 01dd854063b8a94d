"""What an earlier payment entitles a request to. A 402 may then be met by signing in, or by a job's own payment."""

from collections.abc import AsyncGenerator, Sequence
from typing import Any

import httpx

from x402_trust.caps import check
from x402_trust.gate.rules import GatePolicy
from x402_trust.gate.sellers import SellerGate
from x402_trust.http.reply import Reply
from x402_trust.methods.evm import sign_in
from x402_trust.methods.evm.wallet import Wallet
from x402_trust.payment import offers
from x402_trust.payment.ledger import HEARTBEAT_TIMEOUT_SECONDS, Entry, Search, StoreError
from x402_trust.payment.order import Order
from x402_trust.payment.wire import header_name
from x402_trust.sellers import jobs
from x402_trust.sellers.jobs import PaidJob
from x402_trust.sellers.request import SellerRequest
from x402_trust.service.calls import TrustService
from x402_trust.store import payments, usage

SIGNED_IN = "This was paid for earlier, so the wallet signed in to the seller. Nothing new was paid."
_SIGN_IN_IS_OFF = (
    "This was paid for earlier, and the seller offers to know the wallet again by sign-in. With "
    "X402_FETCH_SIGN_IN=paid, it may cost nothing."
)


class History:
    """One sale's view of the earlier payments. Its attributes say what it has found so far."""

    def __init__(self, service: TrustService, gate: SellerGate, wallet: Wallet | None, job: PaidJob | None) -> None:
        self._service = service
        self._payer = service.payer
        self._gate = gate
        self._wallet = wallet
        self.job = job
        # A payment for this very request whose answer was lost. Signing in may fetch that answer.
        self.lost: Entry | None = None
        # Why the wallet did not sign in, although it had paid and the seller offers sign-in.
        self.note: str | None = None
        # If the ledger could not be read, we do not know whether the URL is a job's, and must sign nothing.
        self.failure: StoreError | None = None

    async def look_for_a_job(self, requests: Sequence[SellerRequest]) -> None:
        """`requests` has the caller's request, and those to which it was redirected."""
        if self.job is None and self._payer.wallet:
            try:
                self.job = await self._service.database.read_latest(
                    jobs.find, self._payer.wallet, self._service.agent, requests
                )
            except StoreError as error:
                self.failure = error

    async def credentials(
        self, request: SellerRequest, order: Order, challenge: Reply, policy: GatePolicy, *, is_trusted: bool
    ) -> AsyncGenerator[dict[str, str], None]:
        """The headers with which to try the request again, one try at a time. None of them can cost more money."""
        quote, job = offers.read_payment_required(challenge) or {}, self.job
        if job and job.purchase.origin != request.origin:
            return
        try:
            if not (job or (sign_in.is_offered(quote) and await self._has_paid_for(order))):
                return
            if self._payer.why_off() or await self._is_blocked(order):
                return
            if not is_trusted and await self._gate.denies(job.purchase.subject if job else request.endpoint, policy):
                return
            proof = await self._proof(request, quote) if sign_in.is_offered(quote) else None
            if proof and not job:
                self.lost = await self._lost_answer(order)
        except StoreError as error:
            self.failure = error
            return
        if proof:
            yield {sign_in.HEADER: proof}
            self.lost = None
        if job and (header := self._own_payment(job, quote)):
            yield {header_name(header): header}

    async def note_another_url(self, url: httpx.URL) -> None:
        """A poll of the job has named the URL at which it goes on."""
        if job := self.job:
            await self._service.database.write(jobs.save, url, self._service.agent, job.entry.id, job.purchase)

    def answered_by(self, request: SellerRequest, reply: Reply) -> Entry | None:
        """The earlier payment that has no goods yet, if this reply holds them."""
        if (job := self.job) is None:
            return self.lost if reply.status < 400 else None
        is_result = request.method == "GET" and reply.status == 200 and not jobs.is_unfinished(reply)
        return job.entry if is_result and job.entry.payment.http_status == 202 else None

    async def _has_paid_for(self, order: Order) -> bool:
        wallet = self._payer.wallet
        return bool(wallet) and await self._service.database.read_latest(payments.has_paid_for, wallet, order.route)

    async def _is_blocked(self, order: Order) -> bool:
        """Whether the owner has frozen the wallet or the agent, or has removed the agent."""
        found = await self._service.database.read_latest(usage.read_for, self._payer.wallet, order)
        return bool(check.blocks(found.usage))

    async def _proof(self, request: SellerRequest, quote: dict[str, Any]) -> str | None:
        if self._service.settings.fetch_sign_in == "off" or self._wallet is None:
            self.note = _SIGN_IN_IS_OFF
            return None
        networks, now = list(self._payer.home_method.networks), int(self._payer.ledger.time())
        try:
            return await sign_in.proof(quote, request.url, self._wallet, networks, now)
        except sign_in.CannotSignIn as refusal:
            self.note = f"The wallet did not sign in. {refusal}"
            return None

    async def _lost_answer(self, order: Order) -> Entry | None:
        now = self._payer.ledger.time()
        entry = (await self._payer.ledger.search(Search(order, self._payer.wallet, int(now), None, None))).entry
        if entry is None or entry.answer_id or entry.state == "reserved" or entry.order_digest != order.digest:
            return None
        # A payment with a heartbeat is not lost: another call is still waiting for its answer.
        return None if entry.had_heartbeat_within(HEARTBEAT_TIMEOUT_SECONDS, now) else entry

    def _own_payment(self, job: PaidJob, quote: dict[str, Any]) -> str | None:
        terms, header = job.entry.terms, job.purchase.payment_header
        method = self._payer.methods.get(terms.method)
        if header is None or method is None or not method.is_allowed(terms):
            return None
        return offers.for_a_repeat(header, method, terms, quote, was_refused=False)
