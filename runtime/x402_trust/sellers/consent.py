"""From the gate's decision to permission to pay, with a person's approval where needed.

A refusal is recorded here, and a decision to pay with its reservation.
An approval can turn a review into a payment. It never lifts a cap or a denial, as those are refused before it is read.
"""

import asyncio
import hashlib
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from x402_trust.base.money import dollars
from x402_trust.base.threads import call_back_slowly
from x402_trust.errors import ArgumentError, PaymentRequiredError
from x402_trust.gate.decision import Decision
from x402_trust.gate.reasons import NEEDS_THE_OWNER, reason
from x402_trust.payment.ledger import StoreError
from x402_trust.payment.offers import Offer
from x402_trust.payment.order import Grounds, Order
from x402_trust.sellers import fields
from x402_trust.sellers.request import SellerRequest
from x402_trust.store import approvals, decisions
from x402_trust.store.approvals import Answer, Approval, Wanted
from x402_trust.store.database import Database

Approver = Callable[[Approval], Awaitable[Answer | bool | None] | Answer | bool | None]

# Whoever has not answered by then can still do so at the command line.
ASK_SECONDS = 300
_VARIES = "This seller names another payee from one quote to the next. An approval covers any payee that it names."


def may_ask_in_the_call(approval: Approval) -> bool:
    """Whether a callback, a form or the terminal may answer this question, or only the owner's `approve`."""
    return NEEDS_THE_OWNER not in approval.reasons


class Consent:
    def __init__(self, database: Database, wallet: str, ask_above: int | None, *, can_ask: bool) -> None:
        self._database = database
        self._wallet = wallet
        self._ask_above = ask_above
        self._can_ask = can_ask
        self._grounds: Grounds | None = None

    def doubts(self, offer: Offer, decision: Decision | None) -> dict[str, str]:
        """Why a person has to approve this payment, by reason code. A denial is not theirs to lift."""
        if decision is not None and decision.decision == "deny":
            return {}
        found = list(decision.reasons) if decision is not None and decision.decision == "review" else []
        if self._ask_above is not None and offer.amount > self._ask_above:
            message = f"The price is above the {dollars(self._ask_above)} that may be paid without asking."
            found.append(reason("above_ask_price", "review", message))
        return {doubt.code: doubt.message for doubt in found}

    async def objection(
        self, order: Order, request: SellerRequest, offer: Offer, decision: Decision | None, *, payee_varies: bool
    ) -> PaymentRequiredError | None:
        """For a dry run: what the gate or a person would have to say. Nothing is recorded, and nobody is asked."""
        if decision is not None and decision.decision == "deny":
            return _denied(decision)
        if wanted := self._wanted(order, request, offer, decision, payee_varies):
            found = await self._database.read(approvals.find, wanted)
            if not (found and found.status in ("once", "always")):
                message = f"A person must approve this payment. {' '.join(wanted.reasons.values())}"
                return PaymentRequiredError("approval_required", message, "The real call asks for that.")
        return None

    async def to_pay(
        self, order: Order, request: SellerRequest, offer: Offer, decision: Decision, *, payee_varies: bool
    ) -> Order:
        """The order with its grounds, or a refusal."""
        approval = None
        if wanted := self._wanted(order, request, offer, decision, payee_varies):
            ask_again = self._can_ask and NEEDS_THE_OWNER not in wanted.reasons
            approval = await self._database.write(approvals.obtain, wanted, ask_again=ask_again)

        digest = hashlib.sha256(json.dumps(offer.quote, sort_keys=True).encode()).hexdigest()
        by = approval.answered_by if approval and approval.status in ("once", "always") else None
        self._grounds = Grounds(
            order.subject, request.method, decision.to_json(), digest, approval.id if approval else None, by
        )

        if decision.decision == "deny":
            raise _denied(decision)
        if approval and approval.status == "rejected":
            raise _rejected()
        if approval and approval.status == "pending":
            refusal = PaymentRequiredError(
                "approval_required",
                f"A person must approve this payment. {' '.join(approval.reasons.values())}",
                f"Nothing was paid to the seller. Within an hour, the wallet's owner can run `x402-trust approve "
                f"{approval.id}`; then repeat this call.",
            )
            refusal.approval = approval
            raise refusal
        return replace(order, grounds=self._grounds)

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
            pay_to=offer.pay_to.lower(),
            amount=offer.amount,
            chain_id=offer.chain.id,
            reasons=doubts | ({"payee_varies": _VARIES} if payee_varies else {}),
            request_key=order.key,
            fields=fields.names_in(request),
            payee_varies=payee_varies,
        )

    async def ask(self, approver: Approver, by: str, approval: Approval, refusal: PaymentRequiredError) -> bool:
        """Whether a person has now given the approval that the refusal was waiting for."""
        try:
            async with asyncio.timeout(ASK_SECONDS):
                said = await call_back_slowly(approver, approval)
        except Exception as error:
            # Nobody has answered. The refusal stands, and shows why to whoever wrote the callback.
            refusal.__cause__ = error
            return False
        answer = ("once" if said else "no") if isinstance(said, bool) else said
        if answer not in approvals.ANSWERS:
            return False
        # Someone else may have answered meanwhile, and the first answer counts.
        with suppress(ArgumentError):
            await self._database.write(approvals.answer, approval.id, answer, by)
        if answer == "no":
            rejection = _rejected()
            vars(rejection).update({name: vars(refusal)[name] for name in ("quote", "decision", "check_usd", "status")})
            await self._database.write(approvals.mark_told, approval.id)
            await self._record(approval.agent, rejection)
            raise rejection
        return True

    async def record_refusal(self, order: Order, method: str, refusal: PaymentRequiredError) -> None:
        """A refusal that came before the gate, such as a cap's, is a decision too."""
        if self._grounds is None:
            facts = decisions.before_the_gate(refusal.quote) if refusal.decision is None else refusal.decision.to_json()
            self._grounds = Grounds(order.subject, method, facts)
        await self._record(order.agent, refusal)

    async def _record(self, agent: str | None, refusal: PaymentRequiredError) -> None:
        if self._wallet and self._grounds:
            with suppress(StoreError):
                await self._database.note(decisions.refuse, self._wallet, agent, self._grounds, refusal)


def _denied(decision: Decision) -> PaymentRequiredError:
    why = " ".join(found.message for found in decision.reasons)
    return PaymentRequiredError("gate_denied", f"The gate denies this payment. {why}", "Do not pay this endpoint.")


def _rejected() -> PaymentRequiredError:
    return PaymentRequiredError(
        "approval_rejected", "A person has refused this payment.", "Nothing was paid to the seller. Do not ask again."
    )
