"""Finding the payment that an earlier call made for the same order, and taking turns with calls that work on it."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from x402_trust.errors import ArgumentError, PaymentRequiredError
from x402_trust.payment import failures
from x402_trust.payment.account import Account
from x402_trust.payment.clocks import Clocks
from x402_trust.payment.ledger import HEARTBEAT_TIMEOUT_SECONDS, Entry, Search, StoreError
from x402_trust.payment.method import Method
from x402_trust.payment.order import Seller
from x402_trust.payment.turns import Turn

# A payment is closed just after its answer is handed over. An answer that is this new may have reached its caller.
_HANDOVER_SECONDS = 0.25
_POLL_SECONDS = 0.02


class Recovery:
    def __init__(self, account: Account, seller: Seller[object], turn: Turn) -> None:
        self._account = account
        self._ledger = account.ledger
        self._seller = seller
        self._turn = turn
        # From the first search: the payment that it found, and the newest signed payment at that time.
        self.seen: int | None = None
        self._since = seller.order.shares_after
        # From the latest search.
        self.last_payee: str | None = None

    def search(self, clocks: Clocks) -> Search:
        return Search(self._seller.order, self._account.wallet, clocks.earliest, self.seen, self._since)

    async def answered(self) -> Entry | None:
        """The first search. It finds a payment whose answer is saved, and has not reached a caller yet."""
        if not self._account.wallet:
            return None
        clocks = Clocks.compare(self._ledger.time(), None)
        # Without the ledger the call is refused later, when the refusal can include the quote.
        with suppress(StoreError):
            entry, newest = await self._find(clocks)
            is_open = entry and entry.answer_id and not entry.closed
            if entry and is_open and entry.had_heartbeat_within(_HANDOVER_SECONDS, self._ledger.time()):
                await asyncio.sleep(_HANDOVER_SECONDS)
                entry, newest = await self._find(clocks)
            self.seen = entry.id if entry else None
            self._since = newest if self._since is None else self._since
            if entry and entry.answer_id and await self._has_our_idempotency_key(entry):
                return entry
        return None

    async def take_over(self, clocks: Clocks) -> Entry | None:
        """The order's payment, once no other call works on it.

        If it has no answer and still has its header, this call is to send it again.
        """
        last_heartbeat, give_up = None, 0.0
        while entry := (await self._find(now := clocks.at(self._ledger.time())))[0]:
            if not entry.answer_id and self._account.unsaved.get(self._seller.order):
                # The answer came and could not be saved. The exchange takes it from memory.
                break
            if entry.heartbeat_at != last_heartbeat:
                # The wall clock may have been set back, so the wait also has a limit by the monotonic clock.
                last_heartbeat, give_up = entry.heartbeat_at, time.monotonic() + HEARTBEAT_TIMEOUT_SECONDS
            is_in_use = entry.had_heartbeat_within(HEARTBEAT_TIMEOUT_SECONDS, self._ledger.time())
            if entry.answer_id or entry.closed or entry.id in self._account.arrivals:
                if await self._has_our_idempotency_key(entry):
                    return entry
            elif is_in_use and time.monotonic() < give_up:
                # The call that works on the payment may need the turn.
                await self._turn.end()
                await asyncio.sleep(_POLL_SECONDS)
            elif entry.state == "reserved":
                await self._ledger.release(entry)
            elif entry.partial_id and await self._was_charged_long_ago(entry, now):
                return replace(entry, header=None)
            elif not await self._can_be_sent(entry, now):
                continue
            elif self._turn.is_needed_for(method := self._account.methods[entry.terms.method]):
                # The wait can be long, so everything is looked at again after it.
                await self._wait_for_the_turn(method, entry)
            elif await self._ledger.take_over(entry, self._seller.order):
                return entry
        await self._turn.end()
        return None

    async def _wait_for_the_turn(self, method: Method, entry: Entry) -> None:
        try:
            await self._turn.wait(method)
        except PaymentRequiredError as refusal:
            seconds = self._account.seconds_to_repeat(entry.terms)
            raise failures.no_turn_to_repeat(entry.payment, refusal.message, seconds) from None

    async def _find(self, clocks: Clocks) -> tuple[Entry | None, int]:
        entry, newest, self.last_payee = await self._ledger.search(self.search(clocks))
        if entry and entry.order_digest != self._seller.order.digest:
            raise ArgumentError(
                "idempotency_key_reused",
                "This idempotency_key has been used for a call with other arguments.",
                "Use a new key for each purchase. Nothing was sent or paid.",
            )
        return entry, newest

    async def _has_our_idempotency_key(self, entry: Entry) -> bool:
        """A call without an idempotency key may be repeated with one. The payment then gets it, for later repeats."""
        has_it = self._seller.order.idempotency_key in (None, entry.idempotency_key)
        return has_it or await self._ledger.take_over(entry, self._seller.order)

    async def _was_charged_long_ago(self, entry: Entry, clocks: Clocks) -> bool:
        """Whether the payment has expired, and is not known to have gone unused."""
        if entry.terms.expires_at > clocks.earliest:
            return False
        return (await self._account.reconciler.resolved(entry)).state != "void"

    async def _can_be_sent(self, entry: Entry, clocks: Clocks) -> bool:
        """False if the payment turns out to be void or answered. Raises if it may be charged, but must not be sent."""
        terms, method = entry.terms, self._account.methods.get(entry.terms.method)
        if method is None:
            why = "It was made with a payment method that this release lacks."
        elif clocks.seller >= method.send_until(terms):
            entry = await self._account.reconciler.resolved(entry)
            if entry.state == "void" or entry.answer_id:
                return False
            if entry.state == "settled":
                raise failures.answer_lost(entry.payment, partial_id=entry.partial_id)
            why = "It is too old to be sent again."
        elif not method.is_allowed(terms):
            why = "Its scheme, chain or payee is no longer allowed."
        elif entry.seller != self._seller.order.seller:
            why = "The URL now leads to another origin."
        else:
            return True
        raise failures.not_sent_again(entry.payment, why, terms.expires_at - clocks.earliest)
