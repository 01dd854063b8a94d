"""From a quote to a signed payment that is safe to send.

In order: a payment that already stands for the request is used again; otherwise the offer is chosen, the balance
is read, one transaction checks the caps and reserves the amount, and only then is anything signed.
"""

import asyncio
import secrets
import time
from dataclasses import dataclass, replace
from sqlite3 import Connection
from typing import Any

from x402_trust.errors import PaymentRequiredError, PaymentUnknownError
from x402_trust.flights import Flight
from x402_trust.money import dollars
from x402_trust.payment import ledger, offers, policy
from x402_trust.payment.ledger import Entry, Funds
from x402_trust.payment.offers import Offer
from x402_trust.payment.policy import Budget, Clocks
from x402_trust.payment.reconciler import Reconciler
from x402_trust.payment.rpc import Rpc, RpcError
from x402_trust.payment.wallet import Wallet
from x402_trust.payment.wire import Authorization
from x402_trust.request import Request
from x402_trust.settings import Settings
from x402_trust.store.database import Database, StoreError, now_ms
from x402_trust.transport import Reply

# How long another process gets to finish the same purchase before we take it for dead. Settling takes about 2 s.
_PATIENCE_MS = 4000
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Grant:
    """An entry that has a signed header to send, or an answer that is already saved."""

    entry: Entry
    repeated: bool
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Purchase:
    """One attempt to buy. `newest_answer` is the last saved answer to the request that the caller knew of."""

    request: Request
    budget: Budget
    flight: Flight[Any]
    newest_answer: int


class Payer:
    def __init__(self, settings: Settings, wallet: Wallet | None, database: Database, rpc: Rpc) -> None:
        self.wallet = wallet
        self.reconciler = Reconciler(database, rpc)
        self._settings = settings
        self._limits = settings._limits
        self._database = database
        self._rpc = rpc

    def why_off(self) -> PaymentRequiredError | None:
        return policy.why_off(self._settings, has_wallet=self.wallet is not None)

    async def authorize(self, purchase: Purchase, challenge: Reply) -> Grant:
        """Raises `PaymentRequiredError`, with the quote, if nothing may be signed."""
        payment_required = offers.read_payment_required(challenge)
        try:
            return await self._authorize(purchase, payment_required, Clocks.compare(time.time(), challenge.time()))
        except StoreError as error:
            refusal = PaymentRequiredError(error.reason, f"{error.message} Nothing is paid without it.", error.hint)
        except PaymentRequiredError as error:
            refusal = error
        refusal.status = 402
        refusal.quote = offers.quote_of(payment_required, self._limits)
        raise refusal

    async def _authorize(self, purchase: Purchase, payment_required: dict[str, Any], clocks: Clocks) -> Grant:
        wallet = self.wallet
        if (refusal := self.why_off()) or wallet is None:
            raise refusal or AssertionError
        while True:
            if standing := await self._standing(purchase, wallet, clocks):
                return Grant(self._still_allowed(standing), repeated=True)
            offer = offers.choose(payment_required, self._limits)
            purchase.budget.check(offer.amount)
            clocks.valid_before(offer.timeout_seconds)
            await wallet.ready()
            if grant := await self._reserve_with_proof(purchase, wallet, offer, clocks):
                return replace(grant, entry=await self._sign(purchase, wallet, grant.entry, offer, payment_required))

    async def _standing(self, purchase: Purchase, wallet: Wallet, clocks: Clocks) -> Entry | None:
        """The payment that stands for this request, once any other process has had time to finish with it."""
        give_up = time.monotonic() + _PATIENCE_MS / 1000
        look = (purchase.request.key, wallet.address, clocks.earliest, purchase.newest_answer)
        while entry := await self._database.read(ledger.standing, *look):
            busy = entry.state in ("reserved", "sent") and now_ms() - entry.payment.created_at < _PATIENCE_MS
            if busy and time.monotonic() < give_up:
                await asyncio.sleep(_POLL_SECONDS)
            elif entry.state == "reserved":
                await self._database.write(ledger.release, entry.id)
            else:
                return entry
        return None

    def _still_allowed(self, entry: Entry) -> Entry:
        terms, payees = entry.authorization, self._limits.payees
        if entry.answer_id or (terms.chain.id in self._limits.chains and (not payees or terms.pay_to.lower() in payees)):
            return entry
        raise PaymentUnknownError(
            "payment_outcome_unknown",
            "An earlier payment for this call may have been charged. Its chain or payee is no longer allowed.",
            "It was not sent again. The call can be bought anew once that payment has expired, within five minutes.",
            payment=entry.payment,
        )

    async def _reserve_with_proof(
        self, purchase: Purchase, wallet: Wallet, offer: Offer, clocks: Clocks
    ) -> Grant | None:
        """Reserve. If unresolved payments are in the way, ask the chain about them and try once more."""
        try:
            return await self._reserve(purchase, wallet, offer, clocks)
        except PaymentRequiredError as refusal:
            if refusal.reason in policy.CAP_REASONS:
                await self.reconciler.free_room(wallet.address)
                return await self._reserve(purchase, wallet, offer, clocks, only_if_caps_allow=True)
            if refusal.reason != "insufficient_balance":
                raise
            # A payment that has just settled is missing from the balance and still counted as in flight.
            pending, _ = await self._database.read(ledger.in_flight, wallet.address, offer.chain.id, clocks.earliest)
            if not refusal.__dict__.get("promised") and not pending:
                raise
            await self.reconciler.resolve(pending)
            return await self._reserve(purchase, wallet, offer, clocks)
