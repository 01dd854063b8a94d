"""Turns the gate's decision into permission to pay, and asks a person where that is needed.

Refusals are logged here. A decision to pay is logged later, together with its reservation.

An approval can only turn a review into a payment. It cannot lift a cap or a denial, because those refuse the payment
before any approval is read. Only the owner's `allow` overrules a denial, and the gate has applied that already.
"""

import asyncio
import hashlib
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from x402_trust.base.money import dollars
from x402_trust.base.text import plain
from x402_trust.base.threads import call_back_slowly
from x402_trust.errors import ArgumentError, PaymentRequiredError, with_facts
from x402_trust.payment.ledger import StoreError
from x402_trust.payment.method import Offer
from x402_trust.payment.order import DecisionRecord, Order
from x402_trust.records.approval import CHOICES, Approval, Choice
from x402_trust.records.calls import Payment
from x402_trust.records.decision import Decision
from x402_trust.records.reasons import NEEDS_THE_OWNER, reason
from x402_trust.sellers import fields
from x402_trust.sellers.request import SellerRequest
from x402_trust.store import approvals, audit, decisions
from x402_trust.store.approvals import Wanted
from x402_trust.store.database import Database

Approver = Callable[[Approval], Awaitable[Choice | bool | None] | Choice | bool | None]

# How long a call waits for a person. After that, the person can still answer at the command line.
ASK_SECONDS = 300
# How many questions one agent may have waiting. The limit is higher if a callback or a form will answer at once.
_MOST_OPEN = 50
_MOST_OPEN_WHILE_ASKING = 200
_VARIES = "This seller names another payee from one quote to the next. An approval covers any payee that it names."
_SECOND_PAYMENT = "This job was paid for already, and the seller asks for another payment at the job's URL."


def may_ask_in_the_call(approval: Approval) -> bool:
    """Whether a callback, a form or the terminal may answer. If not, the owner must run `x402-trust approve`."""
    return NEEDS_THE_OWNER not in approval.reasons


class Consent:
    def __init__(
        self, database: Database, wallet: str, ask_above: int | None, purpose: str | None, *, can_ask: bool
    ) -> None:
        self._database = database
        self._wallet = wallet
        self._ask_above = ask_above
        self._purpose = " ".join(plain(purpose or "").split()) or None
        self._can_ask = can_ask
        self._record: DecisionRecord | None = None
        # Whether the 402 came from the URL of a job that has been paid for already.
        self.is_for_a_job = False
        # What the owner has allowed, if the gate's decision rests on that.
        self.allowance: Approval | None = None

    def doubts(self, offer: Offer, decision: Decision | None) -> dict[str, str]:
        """Why a person has to approve this payment, by reason code. Nobody can approve a denial, so it has none."""
        if decision is not None and decision.decision == "deny":
            return {}
        found = list(decision.reasons) if decision is not None and decision.decision == "review" else []
        if self._ask_above is not None and offer.amount > self._ask_above and not self.allowance:
            price = "maximum" if offer.by_usage else "price"
            message = f"The {price} is above the {dollars(self._ask_above)} that may be paid without asking."
            found.append(reason("above_ask_price", "review", message))
        if self.is_for_a_job:
            found.append(reason("job_needs_payment", "review", _SECOND_PAYMENT))
        return {doubt.code: doubt.message for doubt in found}

    async def objection(
        self, order: Order, request: SellerRequest, offer: Offer, decision: Decision | None, *, payee_varies: bool
    ) -> PaymentRequiredError | None:
        """For a dry run: the refusal that the real call would get. Nothing is logged, and nobody is asked."""
        if decision is not None and decision.decision == "deny":
            return _denied(decision)
        if wanted := self._wanted(order, request, offer, decision, payee_varies):
            found = await self._database.read(approvals.find, wanted)
            if not (found and found.status in ("once", "always")):
                message = f"A person must approve this payment. {' '.join(wanted.reasons.values())}"
                return PaymentRequiredError(self._reason, message, "The real call asks for that.")
        return None

    async def to_pay(
        self, order: Order, request: SellerRequest, offer: Offer, decision: Decision, *, payee_varies: bool
    ) -> Order:
        """Return the order, with the decision that allows it. Raises the refusal if the payment is not allowed."""
        approval = self.allowance
        if wanted := self._wanted(order, request, offer, decision, payee_varies):
            ask_again = self._can_ask and NEEDS_THE_OWNER not in wanted.reasons
            most_open = _MOST_OPEN_WHILE_ASKING if ask_again else _MOST_OPEN
            approval = await self._database.write(approvals.obtain, wanted, ask_again=ask_again, most_open=most_open)

        digest = hashlib.sha256(json.dumps(offer.quote, sort_keys=True).encode()).hexdigest()
        by = approval.answered_by if approval and approval.status in ("once", "always") else None
        self._record = DecisionRecord(
            order.subject, request.method, decision.to_json(), digest, approval.id if approval else None, by
        )

        if decision.decision == "deny":
            raise _denied(decision)
        if wanted and approval is None:
            raise PaymentRequiredError(
                "too_many_questions",
                "A person must approve this payment, and too many earlier questions still wait for an answer.",
                "Nothing was paid to the seller. Stop, and ask the wallet's owner to look at `x402-trust approvals`.",
            )
        if approval and approval.status == "rejected":
            raise _rejected()
        if approval and approval.status == "pending":
            refusal = PaymentRequiredError(
                self._reason,
                f"A person must approve this payment. {' '.join(approval.reasons.values())}",
                f"Nothing {'more ' if self.is_for_a_job else ''}was paid to the seller. Within an hour, the wallet's "
                f"owner can run `x402-trust approve {approval.id}`; then repeat this call.",
            )
            raise with_facts(refusal, approval=approval)
        return replace(order, decision=self._record)

    @property
    def _reason(self) -> str:
        return "job_needs_payment" if self.is_for_a_job else "approval_required"

    def _wanted(
        self, order: Order, request: SellerRequest, offer: Offer, decision: Decision | None, payee_varies: bool
    ) -> Wanted | None:
        if not (doubts := self.doubts(offer, decision)):
            return None
        return Wanted(
            wallet=self._wallet,
            agent=order.agent,
            endpoint=order.subject,
            method=request.method,
            pay_to=offer.method.spelling(offer.pay_to),
            amount=offer.amount,
            network=offer.network,
            reasons=doubts | ({"payee_varies": _VARIES} if payee_varies else {}),
            request_key=order.digest,
            fields=fields.names_in(request),
            payee_varies=payee_varies,
            by_usage=offer.by_usage,
            purpose=self._purpose,
        )

    async def ask(
        self, approver: Approver, by: str, approval: Approval, refusal: PaymentRequiredError
    ) -> PaymentRequiredError | None:
        """Ask a person. Returns None if they approve, and otherwise the refusal that the call ends with."""
        try:
            async with asyncio.timeout(ASK_SECONDS):
                said = await call_back_slowly(approver, approval)
        except Exception as error:
            # Nobody answered, so the refusal stands. We attach the exception, so that the callback's author can see it.
            unanswered = with_facts(refusal)
            unanswered.__cause__ = error
            return unanswered
        choice = ("once" if said else "no") if isinstance(said, bool) else said
        if choice not in CHOICES:
            return refusal
        # Someone else may have answered meanwhile. The first answer counts.
        with suppress(ArgumentError):
            await self._database.write(approvals.answer, approval.id, choice, by, audit.who(approval.agent))
        if choice != "no":
            return None
        await self._database.write(approvals.mark_told, approval.id)
        await self._write(approval.agent, "approval_rejected", None)
        return with_facts(
            _rejected(), **{name: getattr(refusal, name) for name in ("quote", "decision", "check_usd", "status")}
        )

    async def record_refusal(
        self, order: Order, method: str, refusal: PaymentRequiredError, released: Payment | None
    ) -> None:
        """A refusal that came before the gate, such as a cap's, is recorded as a decision too."""
        if self._record is None:
            facts = decisions.before_the_gate(refusal.quote) if refusal.decision is None else refusal.decision.to_json()
            self._record = DecisionRecord(order.subject, method, facts)
        await self._write(order.agent, refusal.reason, released)

    async def _write(self, agent: str | None, reason: str, released: Payment | None) -> None:
        if self._wallet and self._record:
            with suppress(StoreError):
                await self._database.write_unsynced(
                    decisions.refuse, self._wallet, agent, self._record, reason, released
                )


def _denied(decision: Decision) -> PaymentRequiredError:
    why = " ".join(found.message for found in decision.reasons)
    return PaymentRequiredError("gate_denied", f"The gate denies this payment. {why}", "Do not pay this endpoint.")


def _rejected() -> PaymentRequiredError:
    return PaymentRequiredError(
        "approval_rejected", "A person has refused this payment.", "Nothing was paid to the seller. Do not ask again."
    )
