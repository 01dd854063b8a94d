"""Steps 7 to 10 of docs/payments.md: from a signed payment to its outcome.

Money is at stake here. So nothing is raised: every error is returned in an outcome, and names the payment.
"""

from collections.abc import Awaitable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from x402_trust.errors import VerificationError, X402TrustError, with_facts
from x402_trust.http.transport import BrokenExchange, Reply
from x402_trust.payment import failures
from x402_trust.payment.account import Account
from x402_trust.payment.heartbeat import heartbeat
from x402_trust.payment.ledger import Entry, StoreError
from x402_trust.payment.method import Authorization, Method
from x402_trust.payment.order import Answer, Delivery, Seller
from x402_trust.payment.outcome import Outcome
from x402_trust.payment.single_flight import Flight
from x402_trust.payment.unsaved import Waiting
from x402_trust.payment.wire import Receipt, read_receipt
from x402_trust.records.calls import Payment, Verification

T = TypeVar("T")

_MAY_PAY_AGAIN = "Calling again may pay again."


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

    async def _send(self, parcel: Parcel) -> Outcome[T]:
        # 7. Send the payment, once.
        try:
            with heartbeat(self._ledger, parcel.payment):
                reply = await self._seller.pay(parcel.header, parcel.seconds_left)
        except BrokenExchange as broken:
            return await self._unanswered(parcel, broken)

        # 8. If the reply holds no answer, record what it says about the money.
        if (answer := self._seller.answer_in(reply)) is None:
            return await self._unanswered(parcel, reply)

        # 9. Write the answer and the receipt to disk, before anything judges them.
        receipt = parcel.method.read_receipt(
            reply, read_receipt(reply, {}, self._seller.secrets), parcel.payment.amount
        )
        delivery = await self._keep(answer, parcel.payment, receipt, None)

        # 10. Judge the answer. The payment is closed later, when the outcome has reached a caller: see `handover.py`.
        return await self._open(replace(delivery, warnings=(*parcel.warnings, *delivery.warnings)), parcel.terms)

    async def _unanswered(self, parcel: Parcel, failure: Reply | BrokenExchange) -> Outcome[T]:
        callers, repeated = self._flight.callers, parcel.is_repeat
        said = failures.what_was_said(failure, repeated=repeated)
        receipt = failures.receipt_of(failure, self._seller.secrets)
        if head := failure if isinstance(failure, Reply) else failure.head:
            receipt = parcel.method.read_receipt(head, receipt, parcel.payment.amount)
        payment = failures.with_receipt(parcel.payment, receipt)
        if payment.id:
            blame = not repeated and self._seller.is_to_blame(failure)
            with suppress(StoreError):
                entry = await self._ledger.record_failure(
                    payment.id, receipt, head.status if head else None, blame=blame
                )
                if repeated and said in failures.REFUSALS:
                    entry = await self._account.reconciler.resolved(entry)
                if entry.answer_id:
                    # Another process has sent the same payment, and got the answer.
                    return await self._recover(entry)
                payment = entry.payment
        meaning = failures.meaning(said, repeated=repeated, state=payment.state)
        seconds = self._account.seconds_to_repeat(parcel.terms)
        error = failures.error(meaning.reason, failure, payment, self._seller, parcel.header, seconds)
        error.__cause__ = failure if isinstance(failure, BrokenExchange) else None
        to_close = payment if meaning.final else None
        return Outcome(error, paid=True, only_for=callers, to_close=to_close, seconds_to_repeat=seconds)

    async def _keep(self, answer: Answer, payment: Payment, receipt: Receipt, age: int | None) -> Delivery:
        """Save the answer. If that fails, it waits in memory. `age` is the number of seconds that it has waited."""
        order, warnings = self._seller.order, []
        try:
            with heartbeat(self._ledger, payment):
                delivery = await self._ledger.keep(order, answer, payment, receipt, age or 0)
            self._account.unsaved.discard(order)
        except StoreError as error:
            if payment.id:
                self._account.unsaved.add(Waiting(order, answer, payment, receipt))
            delivery = Delivery(answer, failures.with_receipt(payment, receipt), None)
            warnings.append(f"The answer could not be saved, so keep it yourself. {error}")
        if delivery.payment and delivery.payment.state != "settled":
            warnings.append("The answer came without a readable receipt of success. The payment counts as made.")
        return replace(delivery, warnings=tuple(warnings), age_seconds=age)

    async def _recover(self, entry: Entry) -> Outcome[T]:
        try:
            delivery = await self._ledger.delivery(entry.answer_id or 0)
        except VerificationError as damaged:
            error = failures.paid_for(damaged, entry.payment, entry.answer_id, _MAY_PAY_AGAIN)
            return Outcome(error, paid=True, to_close=entry.payment)
        if delivery is None:
            return Outcome(failures.answer_lost(entry.payment), paid=True, to_close=entry.payment)
        if not entry.closed:
            warning = "An earlier call paid for this answer and never received it. Nothing new was paid."
            delivery = replace(delivery, warnings=(warning,))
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
