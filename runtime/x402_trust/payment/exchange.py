"""One purchase, from the order to the answer. `Exchange.run` has the steps, in the order in which they happen.

Three rules make a crash at any point safe:

- The amount is counted before anything is signed, so the caps hold.
- The signature is on disk before it is sent, so the ledger has everything that a seller can redeem.
- The payment stays open until a caller has its answer, so a repeat finds it and signs nothing new.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from x402_trust.base.chains import CHAINS
from x402_trust.base.records import Payment, Verification
from x402_trust.base.threads import delay_exit, program_is_ending
from x402_trust.errors import PaymentRequiredError, X402TrustError
from x402_trust.http.transport import BrokenExchange, Reply
from x402_trust.payment import demands, offers, outcome, policy, wire
from x402_trust.payment.flights import Flight
from x402_trust.payment.ledger import Entry, Funds, StoreError
from x402_trust.payment.offers import Offer
from x402_trust.payment.order import Answer, Delivery, Seller
from x402_trust.payment.policy import Clocks
from x402_trust.payment.rpc import RpcError
from x402_trust.payment.standing import Standing, attending
from x402_trust.payment.unsaved import Waiting
from x402_trust.payment.wire import Authorization, Receipt, read_receipt

if TYPE_CHECKING:
    from x402_trust.payment.payer import Payer

T = TypeVar("T")

# A payment that settles while the balance is read is both gone from it and counted as in flight, so read again.
_BALANCE_READS = 3


class Exchange(Generic[T]):
    def __init__(self, payer: Payer, seller: Seller[T], flight: Flight) -> None:
        self._payer = payer
        self._ledger = payer.ledger
        self._seller = seller
        self._flight = flight
        self._standing = Standing(payer, seller, flight)
        self._warnings: list[str] = []
        self._early_funds: asyncio.Task[Funds | RpcError] | None = None
        self._reserved: Payment | None = None
        self._exit_is_delayed = False

    async def run(self) -> T:
        # 1. An answer that is already here is not bought again: one that no caller has had yet, or a cached one.
        if waiting := self._payer.unsaved.get(self._seller.order):
            return await self._open(
                await self._keep(waiting.answer, waiting.payment, waiting.receipt, waiting.age_seconds)
            )
        if entry := await self._standing.answered():
            return await self._recover(entry)
        if (cached := await self._seller.recall()) is not None:
            return cached

        with self._reading_the_balance_meanwhile():
            # 2. Ask without paying. Anything but a 402 is free.
            challenge = await self._seller.ask()
            if challenge.status != 402:
                return await self._seller.without_payment(challenge)
            if (quote := offers.read_payment_required(challenge)) is None:
                raise demands.without_a_quote(challenge, self._seller.role, self._seller.secrets)
            clocks = Clocks.compare(self._ledger.time(), challenge.time())

            with self._refusing_with(quote):
                self._payer.check_on(takes_payment=self._seller.takes_outside_payment)
                # 3. A payment that already stands for this order is used again, and no other is signed.
                while not (entry := await self._standing.taken_over(clocks)):
                    # 4. Choose the offer, and see that it is within the cap of this one call.
                    offer = await self._seller.choose(quote)
                    await self._payer.room.check_budget(self._seller.order, offer.amount, self._flight.budget)
                    nonce, echo = wire.prepare(offer.accepted, offer.quote)
                    with self._flight.budget.holding(offer.amount) as spend:
                        # 5. In one transaction, check the other caps and the balance, and count the amount.
                        #    If another call has just done so for this order, or used up its approval, go back to 3.
                        if reserved := await self._reserve(offer, nonce, clocks):
                            # 6. Sign, and commit the signature to disk. After this a cancellation stops nothing.
                            signed = await self._sign(reserved, offer, echo, clocks)
                            spend()
                            break

        if entry and (entry.answer_id or not entry.header):
            return await self._recover(entry)
        sent = entry or signed
        header = self._seller.order.unseal(sent.header or "")
        if entry:
            header = self._with_new_quote(entry, header, quote)
        seconds_left = sent.authorization.valid_before - clocks.at(self._ledger.time()).earliest
        return await self.deliver(sent.payment, header, seconds_left, repeated=bool(entry))

    async def deliver(self, payment: Payment, header: str, seconds_left: int, *, repeated: bool) -> T:
        """The steps that follow a signature. A payment by another wallet starts here, and has no ledger entry."""
        self._flight.protected = self._flight.paid = True
        self._delay_exit()
        with self._never_losing_sight_of(payment):
            return await self._send(payment, header, seconds_left, repeated=repeated)

    async def _send(self, payment: Payment, header: str, seconds_left: int, *, repeated: bool) -> T:
        # 7. Send the payment, once.
        reply: Reply | BrokenExchange
        try:
            with attending(self._ledger, payment):
                reply = await self._seller.pay(header, seconds_left)
        except BrokenExchange as broken:
            reply = broken

        # 8. Without an answer, the table in `outcome` says what became of the money.
        if isinstance(reply, BrokenExchange) or not (answer := self._seller.answer_in(reply)):
            return await self._unanswered(reply, payment, header, repeated=repeated)

        # 9. Commit the answer's bytes to disk, before anything judges them.
        delivery = await self._keep(answer, payment, read_receipt(reply, {}, self._seller.secrets))

        # 10. Judge the answer. The payment is closed later, when it has reached a caller: see `handover`.
        return await self._open(delivery)

    def _with_new_quote(self, entry: Entry, header: str, quote: dict[str, Any]) -> str:
        """A repeat echoes the quote that it has just fetched, if that still has the terms that were signed."""
        terms = entry.authorization
        with suppress(PaymentRequiredError):
            for offer in offers.payable(quote, self._payer.limits, versions=(1, 2)):
                if (offer.chain, offer.pay_to.lower(), offer.amount) == (
                    terms.chain,
                    terms.pay_to.lower(),
                    terms.amount,
                ):
                    return wire.with_new_quote(header, offer.accepted, quote, refused=entry.payment.http_status == 402)
        return header

    @contextmanager
    def _never_losing_sight_of(self, payment: Payment) -> Iterator[None]:
        """An error that nobody foresaw names the payment too, and leaves it open, so that a repeat signs nothing."""
        try:
            yield
        except X402TrustError as error:
            error.payment = error.payment or payment
            raise
        except Exception as error:
            self._flight.entry_to_close = None
            raise outcome.unforeseen(error, payment, self._ledger.time()) from error

    async def _reserve(self, offer: Offer, nonce: str, clocks: Clocks) -> Entry | None:
        payer = self._payer
        clocks.check_skew()
        for reads in range(1, _BALANCE_READS + 1):
            balance = await self._funds(offer)
            funds, now = balance if isinstance(balance, Funds) else None, clocks.at(self._ledger.time())
            expiry = now.valid_before(offer.timeout_seconds)
            terms = Authorization(offer.chain, payer.address, offer.pay_to, offer.amount, expiry, nonce)
            # A cancellation now could leave the amount counted, so it waits for the checks in `_sign`.
            self._flight.protected = True
            try:
                reserved = await self._ledger.reserve(self._standing.search(now), terms, payer.limits, funds)
                break
            except PaymentRequiredError as refusal:
                crowded = refusal.reason == "insufficient_balance" and funds and funds.balance >= offer.amount
                if not crowded or reads == _BALANCE_READS:
                    raise
            await payer.reconciler.free_room(payer.address, in_flight=True)
        if reserved is None:
            return None
        self._reserved = reserved.payment
        payer.last_prices[reserved.seller] = offer.amount
        if funds is None:
            unknown = f"The balance is unknown, so only the caps applied: the RPC {balance}. See X402_BASE_RPC_URL."
            self._warnings.append(unknown)
        self._warnings += [*offer.warnings, *policy.surprises(offer.pay_to, self._standing.last_payee, now)]
        # The ledger spells the wallet in lower case, and a signer gets its own spelling.
        return replace(reserved, authorization=terms)

    async def _sign(self, reserved: Entry, offer: Offer, echo: dict[str, Any], clocks: Clocks) -> Entry:
        """A signature that is not committed never leaves this process, so its reservation can be released."""
        terms = reserved.authorization
        try:
            self._stop_if_abandoned()
            with attending(self._ledger, reserved.payment):
                signature = await self._payer.sign(terms)
            # Hold up the program's exit before checking for it, so that it cannot end between the two.
            self._delay_exit()
            self._stop_if_abandoned()
            clocks.at(self._ledger.time()).check_time_left(terms.valid_before)
            header = self._seller.order.seal(terms.header(signature, offer.accepted, echo))
            if signed := await self._ledger.commit_signature(reserved, f"0x{signature.hex()}", header):
                return signed
            raise PaymentRequiredError(
                "reservation_lost",
                "The reservation was gone when the signer had finished, so the signature was thrown away.",
                "Nothing was sent. Another process may have made the same call; try again.",
            )
        except (asyncio.CancelledError, X402TrustError):
            with suppress(StoreError):
                await self._ledger.release(reserved)
            raise

    async def _unanswered(self, reply: Reply | BrokenExchange, payment: Payment, header: str, *, repeated: bool) -> T:
        self._flight.joinable = False
        said, receipt = outcome.what_was_said(reply, repeated=repeated), outcome.receipt_of(reply, self._seller.secrets)
        payment = outcome.with_receipt(payment, receipt)
        if payment.id:
            status = head.status if (head := reply if isinstance(reply, Reply) else reply.head) else None
            blame = not repeated and self._seller.is_to_blame(reply)
            with suppress(StoreError):
                entry = await self._ledger.record_outcome(payment.id, receipt, status, blame=blame)
                if repeated and said in outcome.REFUSALS:
                    entry = await self._payer.reconciler.resolved(entry)
                if entry.answer_id:
                    # Another process sent the same payment, and was the one to be answered.
                    return await self._recover(entry)
                payment = entry.payment
        meaning = outcome.meaning(said, repeated=repeated, state=payment.state)
        self._flight.entry_to_close = payment if meaning.final else None
        cause = reply if isinstance(reply, BrokenExchange) else None
        raise outcome.error(meaning.reason, reply, payment, self._seller, header, self._ledger.time()) from cause

    async def _keep(self, answer: Answer, payment: Payment, receipt: Receipt, age: int | None = None) -> Delivery:
        """An answer that cannot be saved waits in memory. `age` is for how many seconds it has done so."""
        self._flight.protected = self._flight.paid = True
        try:
            delivery = await self._ledger.keep(self._seller.order, answer, payment, receipt, age or 0)
            self._payer.unsaved.discard(self._seller.order)
        except StoreError as error:
            if payment.id:
                self._payer.unsaved.add(Waiting(self._seller.order, answer, payment, receipt))
            delivery = Delivery(answer, outcome.with_receipt(payment, receipt), None)
            self._warnings.append(f"The answer could not be saved, so keep it yourself. {error}")
        if delivery.payment and delivery.payment.state != "settled":
            self._warnings.append("The answer came without a readable receipt of success. The payment counts as made.")
        return replace(delivery, age_seconds=age)

    async def _recover(self, entry: Entry) -> T:
        """The outcome of a payment that an earlier call made."""
        self._flight.paid = True
        self._flight.entry_to_close = entry.payment
        try:
            delivery = await self._ledger.delivery(entry.answer_id or 0)
        except X402TrustError as error:
            if isinstance(error, StoreError):
                self._flight.entry_to_close = None
                raise
            raise outcome.paid_for(error, entry.payment, entry.answer_id, "Calling again may pay again.") from None
        if delivery is None:
            raise outcome.answer_lost(entry.payment)
        if not entry.closed:
            self._warnings.append("An earlier call paid for this answer and never received it. Nothing new was paid.")
        with self._never_losing_sight_of(entry.payment):
            return await self._open(delivery)

    async def _open(self, delivery: Delivery) -> T:
        payment, saved_id = delivery.payment, delivery.saved_id
        assert payment is not None
        self._flight.entry_to_close = payment
        try:
            result, verification = await self._seller.open(replace(delivery, warnings=tuple(self._warnings)))
        except X402TrustError as error:
            await self._record(saved_id, Verification(verified=False, reason=error.reason))
            if error.reason != "not_json":
                raise outcome.paid_for(error, payment, saved_id, "Calling again may pay again.") from None
            # A body that is cut off, or is a proxy's page, is a lost answer: a repeat sends the payment again.
            self._flight.entry_to_close = None
            self._payer.unsaved.discard(self._seller.order)
            if payment.id:
                with suppress(StoreError):
                    await self._ledger.disown_answer(payment.id, saved_id)
            raise outcome.paid_for(
                error, payment, saved_id, outcome.on_repeating(payment, self._ledger.time())
            ) from None
        await self._record(saved_id, verification)
        return result

    async def _record(self, saved_id: int | None, verification: Verification | None) -> None:
        if saved_id and verification:
            with suppress(StoreError):
                await self._ledger.record_verification(saved_id, verification)

    @contextmanager
    def _reading_the_balance_meanwhile(self) -> Iterator[None]:
        """If the price is listed, the RPC's round trip need not come after the seller's.

        Not while a payment stands for the order: it holds room under the caps until step 3 has used or released it.
        """
        price = None if self._standing.seen else self._seller.order.listed_price
        if price and self._flight.budget.allows(price) and self._payer.why_off() is None:
            early = self._payer.room.funds(self._seller.order, CHAINS[self._payer.limits.chains[0]], price)
            self._early_funds = asyncio.create_task(early)
            self._early_funds.add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            yield
        finally:
            if self._early_funds:
                self._early_funds.cancel()

    async def _funds(self, offer: Offer) -> Funds | RpcError:
        as_listed = (offer.amount, offer.chain.id) == (self._seller.order.listed_price, self._payer.limits.chains[0])
        if as_listed and (early := self._early_funds):
            self._early_funds = None
            return await early
        return await self._payer.room.funds(self._seller.order, offer.chain, offer.amount)

    @contextmanager
    def _refusing_with(self, quote: dict[str, Any]) -> Iterator[None]:
        """Every refusal before sending carries the quote."""
        try:
            yield
        except (PaymentRequiredError, StoreError) as error:
            refusal = error if isinstance(error, PaymentRequiredError) else policy.without_ledger(error)
            refusal.status, refusal.quote = 402, refusal.quote or offers.quote_of(quote, self._payer.limits)
            refusal._reserved = self._reserved
            raise refusal from None

    def _delay_exit(self) -> None:
        if not self._exit_is_delayed:
            self._exit_is_delayed = True
            self._flight.task.add_done_callback(delay_exit(asyncio.get_running_loop()))

    def _stop_if_abandoned(self) -> None:
        if self._flight.give_up_if_abandoned():
            raise asyncio.CancelledError
        if program_is_ending():
            raise PaymentRequiredError(
                "program_ending", "The program is ending.", "Nothing was sent. Pay before it ends."
            )
