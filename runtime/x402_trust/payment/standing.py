"""Finding the payment that already stands for an order, and taking turns with other calls that work on it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from x402_trust.base.records import Payment
from x402_trust.errors import ArgumentError
from x402_trust.payment import outcome
from x402_trust.payment.flights import Flight
from x402_trust.payment.ledger import PATIENCE_SECONDS, Entry, Ledger, Search, StoreError
from x402_trust.payment.order import Seller
from x402_trust.payment.policy import Clocks

if TYPE_CHECKING:
    from x402_trust.payment.payer import Payer

# A call that is working on an entry says so this often.
_SIGN_OF_LIFE_SECONDS = 1
# An answer is closed just after it is handed over, so one that is this new may have reached its caller already.
_HANDOVER_SECONDS = 0.25
_POLL_SECONDS = 0.02


class Standing:
    def __init__(self, payer: Payer, seller: Seller[object], flight: Flight) -> None:
        self._payer = payer
        self._ledger = payer.ledger
        self._seller = seller
        self._flight = flight
        # From the first look: the entry that stood then, and the newest signed one.
        self.seen: int | None = None
        self._since = seller.order.shares_after
        # From the latest look.
        self.last_payee: str | None = None

    def search(self, clocks: Clocks) -> Search:
        return Search(self._seller.order, self._payer.address, clocks.earliest, self.seen, self._since)

    async def answered(self) -> Entry | None:
        """The first look: the entry that has a saved answer to this order, for a caller who has not had it."""
        if self._payer.wallet is None:
            return None
        clocks = Clocks.compare(self._ledger.time(), None)
        # A call that needs the ledger is refused later, with the quote.
        with suppress(StoreError):
            entry, newest = await self._look(clocks)
            if (
                entry
                and entry.answer_id
                and not entry.closed
                and entry.attended_within(_HANDOVER_SECONDS, self._ledger.time())
            ):
                await asyncio.sleep(_HANDOVER_SECONDS)
                entry, newest = await self._look(clocks)
            self.seen = entry.id if entry else None
            self._since = newest if self._since is None else self._since
            if entry and entry.answer_id and await self._has_our_key(entry):
                return entry
        return None

    async def taken_over(self, clocks: Clocks) -> Entry | None:
        """The entry that stands, once no other call is working on it. If it has no answer, it is ours to send again."""
        last_sign, give_up = None, 0.0
        while entry := (await self._look(now := clocks.at(self._ledger.time())))[0]:
            if entry.attended_at != last_sign:
                # The wall clock may have been set back, so the wait has a limit of its own.
                last_sign, give_up = entry.attended_at, time.monotonic() + PATIENCE_SECONDS
            if entry.answer_id or entry.closed:
                if await self._has_our_key(entry):
                    return entry
            elif entry.attended_within(PATIENCE_SECONDS, self._ledger.time()) and time.monotonic() < give_up:
                await asyncio.sleep(_POLL_SECONDS)
            elif entry.state == "reserved":
                await self._ledger.release(entry)
            elif await self._can_be_sent(entry, now) and await self._ledger.take_over(entry, self._seller.order):
                return entry
        return None

    async def _look(self, clocks: Clocks) -> tuple[Entry | None, int]:
        entry, newest, self.last_payee = await self._ledger.standing(self.search(clocks))
        if entry and entry.order_key != self._seller.order.key:
            raise ArgumentError(
                "idempotency_key_reused",
                "This idempotency_key has been used for a call with other arguments.",
                "Use a new key for each purchase. Nothing was sent or paid.",
            )
        return entry, newest

    async def _has_our_key(self, entry: Entry) -> bool:
        """A call without a key may be repeated with one, and then that key must find the same payment again."""
        ours = self._seller.order.idempotency_key in (None, entry.idempotency_key)
        return ours or await self._ledger.take_over(entry, self._seller.order)

    async def _can_be_sent(self, entry: Entry, clocks: Clocks) -> bool:
        """False if the entry has turned out to be void or answered. Raises if it stands and yet must not be sent."""
        terms, limits = entry.authorization, self._payer.limits
        if not clocks.can_settle(terms.valid_before):
            self._flight.joinable = False
            entry = await self._payer.reconciler.resolved(entry)
            if entry.state == "void" or entry.answer_id:
                return False
            if entry.state == "settled":
                raise outcome.answer_lost(entry.payment)
            raise outcome.not_sent_again(entry.payment, "It is too old to be sent again.", clocks.earliest)
        if terms.chain.id not in limits.chains or (limits.payees and terms.pay_to.lower() not in limits.payees):
            raise outcome.not_sent_again(entry.payment, "Its chain or payee is no longer allowed.", clocks.earliest)
        if entry.seller != self._seller.order.seller:
            raise outcome.not_sent_again(entry.payment, "The URL now leads to another origin.", clocks.earliest)
        return True


@contextmanager
def attending(ledger: Ledger, payment: Payment) -> Iterator[None]:
    """While a signer or a seller is slow, tell other calls that the entry is still being worked on."""

    async def show_life() -> None:
        while True:
            await asyncio.sleep(_SIGN_OF_LIFE_SECONDS)
            with suppress(StoreError):
                await ledger.attend(payment)

    task = asyncio.create_task(show_life()) if payment.id else None
    try:
        yield
    finally:
        if task:
            task.cancel()
