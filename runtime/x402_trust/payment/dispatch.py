"""Steps 7 to 10 of docs/payments.md: from a signed payment to its outcome.

Money is at stake here. So nothing is raised: every error is returned in an outcome, and names the payment.
"""

import asyncio
import math
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from x402_trust.errors import VerificationError, X402TrustError, with_facts
from x402_trust.http.reply import BrokenExchange, Reply
from x402_trust.http.spool import Spool
from x402_trust.payment import failures
from x402_trust.payment.account import Account, Arrival
from x402_trust.payment.body import Gathered
from x402_trust.payment.heartbeat import heartbeat
from x402_trust.payment.ledger import Entry, StoreError
from x402_trust.payment.method import Authorization, Method, Sequential
from x402_trust.payment.order import Answer, Delivery, Seller
from x402_trust.payment.outcome import Outcome
from x402_trust.payment.single_flight import Flight
from x402_trust.payment.unsaved import Waiting
from x402_trust.payment.wire import Receipt, read_receipt
from x402_trust.records.calls import Payment, Verification

T = TypeVar("T")

_MAY_PAY_AGAIN = "Calling again may pay again."
_PAID_EARLIER = "An earlier call paid for this answer and never received it. Nothing new was paid."


@dataclass(frozen=True)
class Parcel:
    """A signed payment that is ready to be sent. One that another wallet has signed has no `terms`."""

    method: Method
    payment: Payment
    header: str = field(repr=False)
    terms: Authorization | None = None
    # For how long the seller can still redeem it.
    seconds_left: int = 0
    # Whether an earlier call has sent it, or may have.
    is_repeat: bool = False
    warnings: Sequence[str] = ()


class Dispatch(Generic[T]):
    def __init__(self, account: Account, seller: Seller[T], flight: Flight) -> None:
        self._account = account
        self._ledger = account.ledger
        self._seller = seller
        self._flight = flight

    async def send(self, parcel: Parcel) -> Outcome[T]:
        return await self._guarded(self._send(parcel), parcel.payment, parcel.terms)

    async def recover(self, entry: Entry) -> Outcome[T]:
        """The outcome of a payment that an earlier call has sent."""
        return await self._guarded(self._recover(entry), entry.payment, entry.terms)

    async def resume(self, waiting: Waiting) -> Outcome[T]:
        """The outcome of an earlier call's payment, whose answer could not be saved and has waited in memory."""

        async def keep_and_open() -> Outcome[T]:
            delivery = await self._keep(waiting.answer, waiting.payment, waiting.receipt, waiting.age_seconds)
            return await self._open(delivery, None)

        return await self._guarded(keep_and_open(), waiting.payment, None)

    async def collect(self, entry: Entry, reply: Reply) -> Outcome[T]:
        """Keep a reply that took no new payment, such as the result of a job, as an earlier payment's answer."""
        method = self._account.methods.get(entry.terms.method, self._account.home_method)
        parcel = Parcel(method, entry.payment, "", entry.terms, is_repeat=True)
        return await self._guarded(self._receive(parcel, reply, 0), entry.payment, entry.terms)

    async def _send(self, parcel: Parcel) -> Outcome[T]:
        # 7. Send the payment, once.
        clock = asyncio.get_running_loop().time
        sent_at = clock()
        try:
            with heartbeat(self._ledger, parcel.payment):
                reply = await self._seller.pay(parcel.header, parcel.seconds_left)
        except BrokenExchange as broken:
            return await self._unanswered(parcel, broken)
        return await self._receive(parcel, reply, None, round((clock() - sent_at) * 1000))

    async def _receive(
        self, parcel: Parcel, reply: Reply, age: int | None, latency_ms: int | None = None
    ) -> Outcome[T]:
        # 8. If the reply holds no answer, record what it says about the money.
        if (answer := self._seller.answer_in(reply)) is None:
            return await self._unanswered(parcel, reply)
        answer = replace(answer, latency_ms=latency_ms)
        receipt = parcel.method.read_receipt(reply, read_receipt(reply, {}, self._seller.secrets))
        if not isinstance(answer.body, Spool):
            return await self._keep_and_open(parcel, answer, receipt, age)

        # The caller may read a stream at once. The last two steps go on beside it, whether or not the caller stays.
        work = self._guarded(self._keep_and_open(parcel, answer, receipt, age), parcel.payment, parcel.terms)
        delivery = Delivery(answer, failures.with_receipt(parcel.payment, receipt), None, tuple(parcel.warnings), age)
        arrivals, entry_id = self._account.arrivals, parcel.payment.id
        arrival = arrivals[entry_id] = Arrival(delivery, asyncio.create_task(work))
        arrival.ending.add_done_callback(lambda _: arrivals.get(entry_id) is arrival and arrivals.pop(entry_id))
        if entry_id and isinstance(parcel.method, Sequential) and receipt.success and receipt.transaction:
            # The turn ends now, long before the receipt is saved with the answer. The next turn must know of it.
            with suppress(StoreError):
                await self._ledger.note_transaction(entry_id, receipt.transaction)
        return await self._join(arrival)

    async def _keep_and_open(self, parcel: Parcel, answer: Answer, receipt: Receipt, age: int | None) -> Outcome[T]:
        # 9. Write the answer and the receipt to disk, before anything judges them.
        try:
            delivery = await self._keep(answer, parcel.payment, receipt, age)
        except BrokenExchange as broken:
            outcome = await self._failed(parcel, broken)
            assert isinstance(outcome.value, X402TrustError)
            return replace(outcome, value=failures.cut_off(outcome.value, answer.body.size, broken))

        # 10. Judge the answer. The payment is closed later, when the outcome has reached a caller: see `handover.py`.
        return await self._open(replace(delivery, warnings=(*parcel.warnings, *delivery.warnings)), parcel.terms)

    async def _join(self, arrival: Arrival) -> Outcome[T]:
        result, _ = await self._seller.open(arrival.delivery)
        return Outcome(result, paid=True, ending=arrival.ending)

    async def _unanswered(self, parcel: Parcel, failure: Reply | BrokenExchange) -> Outcome[T]:
        return await self._failed(parcel, failure, may_recover=True)

    async def _failed(
        self, parcel: Parcel, failure: Reply | BrokenExchange, *, may_recover: bool = False
    ) -> Outcome[T]:
        """Without `may_recover` the outcome is always an error, as a caller may have read a part of this reply."""
        callers, repeated = self._flight.callers, parcel.is_repeat
        said = failures.what_was_said(failure, repeated=repeated)
        receipt = failures.receipt_of(failure, self._seller.secrets)
        if head := failure if isinstance(failure, Reply) else failure.head:
            receipt = parcel.method.read_receipt(head, receipt)
        payment, partial_id = failures.with_receipt(parcel.payment, receipt), None
        if payment.id:
            blame = not repeated and self._seller.is_to_blame(failure)
            with suppress(StoreError):
                entry = await self._ledger.record_failure(
                    payment.id, receipt, head.status if head else None, blame=blame
                )
                is_reported = entry.payment.is_at_its_maximum and entry.payment.transaction
                if is_reported or (repeated and said in failures.REFUSALS):
                    entry = await self._account.reconciler.resolved(entry)
                if entry.answer_id and may_recover:
                    # Another process has sent the same payment, and got the answer.
                    return await self._recover(entry)
                payment, partial_id = entry.payment, entry.partial_id
        meaning = failures.meaning(said, repeated=repeated, state=payment.state)
        seconds = self._account.seconds_to_repeat(parcel.terms)
        error = failures.error(meaning.reason, failure, payment, self._seller, parcel.header, seconds, partial_id)
        error.__cause__ = failure if isinstance(failure, BrokenExchange) else None
        to_close = payment if meaning.final else None
        return Outcome(error, paid=True, only_for=callers, to_close=to_close, seconds_to_repeat=seconds)

    async def _keep(self, answer: Answer, payment: Payment, receipt: Receipt, age: int | None) -> Delivery:
        """Save the answer. If that fails, it waits in memory. `age` is the number of seconds that it has waited."""
        order, warnings = self._seller.order, []
        spool = answer.body if isinstance(answer.body, Spool) else None
        try:
            with heartbeat(self._ledger, payment):
                to_save = replace(answer, body=Gathered(spool)) if spool else answer
                delivery = await self._ledger.keep(order, to_save, payment, receipt, age or 0)
            self._account.unsaved.discard(order)
        except StoreError as error:
            if spool:
                with heartbeat(self._ledger, payment):
                    await spool.wait_for(math.inf)
                if spool.error:
                    raise spool.error from None
            if payment.id:
                self._account.unsaved.add(Waiting(order, answer, payment, receipt))
            delivery = Delivery(answer, failures.with_receipt(payment, receipt), None)
            warnings.append(f"The answer could not be saved, so keep it yourself. {error}")
        paid = await self._with_its_charge(delivery.payment or payment)
        warnings += failures.on_the_charge(paid, receipt)
        return replace(delivery, answer=answer, payment=paid, warnings=tuple(warnings), age_seconds=age)

    async def _with_its_charge(self, payment: Payment) -> Payment:
        """If a receipt names the transaction of a payment by usage, ask the chain at once what it took."""
        if not (payment.id and payment.is_at_its_maximum and payment.transaction):
            return payment
        with suppress(StoreError):
            entry = await self._ledger.get(payment.id)
            if entry.answer_id and entry.payment.nonce == payment.nonce:
                return (await self._account.reconciler.resolved(entry)).payment
        return payment

    async def _recover(self, entry: Entry) -> Outcome[T]:
        if arrival := self._account.arrivals.get(entry.id):
            shared = replace(arrival.delivery, warnings=(_PAID_EARLIER,), age_seconds=0)
            return await self._join(arrival._replace(delivery=shared))
        try:
            delivery = await self._ledger.delivery(entry.answer_id or 0)
        except VerificationError as damaged:
            error = failures.paid_for(damaged, entry.payment, entry.answer_id, _MAY_PAY_AGAIN)
            return Outcome(error, paid=True, to_close=entry.payment)
        if delivery is None:
            lost = failures.answer_lost(entry.payment, partial_id=entry.partial_id)
            return Outcome(lost, paid=True, to_close=entry.payment)
        if not entry.closed:
            delivery = replace(delivery, warnings=(_PAID_EARLIER,))
        return await self._open(delivery, entry.terms)

    async def _open(self, delivery: Delivery, terms: Authorization | None) -> Outcome[T]:
        payment, saved_id = delivery.payment, delivery.saved_id
        assert payment is not None
        try:
            result, verification = await self._seller.open(delivery)
        except StoreError:
            raise
        except X402TrustError as error:
            await self._record(saved_id, Verification(verified=False, reason=error.reason))
            if error.reason != "not_json":
                return Outcome(failures.paid_for(error, payment, saved_id, _MAY_PAY_AGAIN), paid=True, to_close=payment)
            # A body that is cut off, or that is a proxy's page, is no answer. A repeat sends the same payment again.
            self._account.unsaved.discard(self._seller.order)
            if payment.id:
                with suppress(StoreError):
                    await self._ledger.disown_answer(payment.id, saved_id)
            seconds = self._account.seconds_to_repeat(terms)
            lost = failures.paid_for(error, payment, saved_id, failures.on_repeating(payment, seconds))
            return Outcome(lost, paid=True, seconds_to_repeat=seconds)
        await self._record(saved_id, verification)
        return Outcome(result, paid=True, to_close=payment)

    async def _record(self, saved_id: int | None, verification: Verification | None) -> None:
        if saved_id and verification:
            with suppress(StoreError):
                await self._ledger.record_verification(saved_id, verification)

    async def _guarded(self, work: Awaitable[Outcome[T]], payment: Payment, terms: Authorization | None) -> Outcome[T]:
        """After a failure of the ledger or anything unforeseen, the payment stays open, so a repeat signs nothing."""
        try:
            return await work
        except Exception as error:
            seconds = self._account.seconds_to_repeat(terms)
            if isinstance(error, X402TrustError):
                return Outcome(with_facts(error, payment=payment), paid=True, seconds_to_repeat=seconds)
            unforeseen = failures.unforeseen(error, payment, seconds)
            unforeseen.__cause__ = error
            return Outcome(unforeseen, paid=True, seconds_to_repeat=seconds)
