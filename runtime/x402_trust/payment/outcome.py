"""What a reply to a signed payment means for the money, in words.

A refusal, an error or silence never means unpaid: whoever holds an authorization can redeem it until it expires.
"""

import re
import time
from collections.abc import Sequence

from x402_trust.base.money import dollars
from x402_trust.base.records import Payment
from x402_trust.errors import PaymentUnknownError, ServiceError, X402TrustError
from x402_trust.http.status import error_body, remark, service_error
from x402_trust.http.transport import BrokenExchange, Reply
from x402_trust.payment.wire import Receipt, read_receipt

_PENDING = ("settlement_pending", "settlement_uncertain")
_NONCE_USED = re.compile(
    r"already[ _-]?(been[ _-])?(used|settled)|nonce[ _-]?(is[ _-])?(re)?used|authorization is used"
)


def receipt_of(outcome: Reply | BrokenExchange) -> Receipt:
    if isinstance(outcome, BrokenExchange):
        return read_receipt(outcome.head, {})
    return read_receipt(outcome, {} if is_answer(outcome) else error_body(outcome))


def is_answer(reply: Reply) -> bool:
    """A success, unless all that it says is that the settlement is pending."""
    if not reply.ok:
        return False
    body = error_body(reply) if b"settlement_" in reply.body else {}
    if not body or body.keys() & {"signature", "watch_id"}:
        return True
    return read_receipt(reply, body).error_reason not in _PENDING


def with_receipt(payment: Payment, receipt: Receipt) -> Payment:
    """The record after a receipt, for a payment that the ledger does not hold or cannot update."""
    state = "settled" if receipt.success or payment.state == "settled" else "unknown"
    return payment.model_copy(update={"state": state} | {k: v for k, v in vars(receipt).items() if v is not None})


def is_refusal(outcome: Reply | BrokenExchange) -> bool:
    """Whether the service has turned the payment down, as opposed to failing or still working on it."""
    refused = isinstance(outcome, Reply) and 400 <= outcome.status < 500 and outcome.status not in (408, 429)
    return refused and receipt_of(outcome).error_reason not in _PENDING


def says_used(outcome: Reply | BrokenExchange) -> bool:
    said = remark(outcome, (), receipt_of(outcome).error_reason) if isinstance(outcome, Reply) else ""
    return bool(_NONCE_USED.search(said.lower()))


def answer_lost(payment: Payment, status: int | None) -> PaymentUnknownError:
    settled = "settled earlier" if payment.state == "settled" else "is used, though only by the service's word"
    return PaymentUnknownError(
        "charged_answer_lost",
        f"The call was charged, answer lost: {_terms(payment)} {settled}. The service does not answer again.",
        "Nothing new was signed. Another call buys anew; the nonce and transaction are your proof for a refund.",
        status=status,
        payment=payment,
    )


def failure(outcome: Reply | BrokenExchange, payment: Payment, secrets: Sequence[str]) -> X402TrustError:
    """The error for a payment that was sent and brought no answer."""
    pending = receipt_of(outcome).error_reason in _PENDING
    if isinstance(outcome, BrokenExchange):
        status, cause = None, outcome.message
    elif outcome.status == 402 or outcome.ok:
        verb = "has not confirmed" if pending else "did not accept"
        said = remark(outcome, secrets, receipt_of(outcome).error_reason)
        status, cause = outcome.status, f"The service {verb} the payment (HTTP {outcome.status}).{said}"
    else:
        refusal = service_error(outcome, secrets)
        if error_body(outcome).get("notCharged") is True and payment.state != "settled":
            return _not_charged(refusal, payment)
        status, cause = outcome.status, refusal.message

    again = on_repeating(payment)
    if payment.state == "settled":
        reason, money = "charged_no_answer", f"It was charged: {_terms(payment)} has settled."
    elif payment.state == "void":
        reason, money = "payment_expired", f"It was not charged: {_terms(payment)} has expired unused."
        again = "Another call buys anew. If this recurs, check the system clock."
    else:
        reason = "settlement_pending" if pending else "payment_rejected" if status == 402 else "payment_outcome_unknown"
        money = f"The outcome is unknown: {_terms(payment)} was sent and may have been charged."
    return PaymentUnknownError(reason, f"{cause} {money}", again, status=status, payment=payment)


def on_repeating(payment: Payment) -> str:
    """What it would cost to repeat a call whose payment is still open."""
    if not payment.id:
        return "Repeat the call with the same `payment`, which cannot be charged twice, before you sign another."
    if (left := int((payment.valid_before or 0) - time.time())) > 0:
        return f"Repeating the call within {left} s sends the same payment again, which cannot be charged twice."
    return "Repeating the call may pay again. x402_spend shows what became of this payment."


def _not_charged(refusal: ServiceError, payment: Payment) -> ServiceError:
    refusal.payment = payment
    refusal.message += " It says that it did not charge."
    if payment.id:
        refusal.hint += " The signed amount counts against the caps until the chain shows that it expired unused."
    return refusal


def _terms(payment: Payment) -> str:
    amount = "" if payment.amount is None else f" of {dollars(payment.amount)}"
    proof = [f"{name} {value}" for name in ("nonce", "transaction") if (value := getattr(payment, name))]
    return f"the payment{amount}" + (f" ({', '.join(proof)})" if proof else "")
