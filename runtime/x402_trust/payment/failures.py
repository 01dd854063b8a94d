"""What became of the money when we sent a payment and got no answer. This module does no I/O.

A refusal, an error or silence does not prove that nothing was paid. Anyone who holds the signed payment can redeem it
until it expires.
"""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from x402_trust.base.money import dollars
from x402_trust.errors import PaymentUnknownError, X402TrustError, with_facts
from x402_trust.http.reply import BrokenExchange, Reply
from x402_trust.http.status import error_body, remark
from x402_trust.payment.order import Seller
from x402_trust.payment.wire import Receipt, read_receipt
from x402_trust.records.calls import Payment, PaymentState, counted

# What the seller said. `silent` covers no reply, a server error, and a request to come back later.
Said = Literal["pending", "used", "not_charged", "rejected", "refused", "silent"]
REFUSALS: tuple[Said, ...] = ("used", "not_charged", "rejected", "refused")


class Meaning(NamedTuple):
    """One row of the table below. It applies if `said`, `repeated` and `state` all match. None matches anything."""

    said: tuple[Said, ...] | None
    repeated: bool | None
    state: PaymentState | None
    reason: str
    # If True, the payment is closed once the caller has this error. If False, a repeat sends the same payment again.
    final: bool


# The first row that applies decides.
TABLE = (
    #       said              repeated  state      reason                     final
    Meaning(None,             None,     "void",    "payment_expired",         True),
    Meaning(REFUSALS,         True,     "settled", "charged_answer_lost",     True),
    Meaning(("used",),        True,     None,      "charged_answer_lost",     True),
    Meaning(None,             None,     "settled", "charged_no_answer",       False),
    Meaning(("not_charged",), None,     None,      "not_charged",             False),
    Meaning(("pending",),     None,     None,      "settlement_pending",      False),
    Meaning(("rejected",),    None,     None,      "payment_rejected",        False),
    Meaning(None,             None,     None,      "payment_outcome_unknown", False),
)  # fmt: skip

_PENDING = ("settlement_pending", "settlement_uncertain")
_NONCE_USED = re.compile(
    r"already[ _-]?(been[ _-])?(used|settled)|nonce[ _-]?(is[ _-])?(re)?used|authorization is used"
)


def meaning(said: Said, *, repeated: bool, state: PaymentState) -> Meaning:
    return next(
        row
        for row in TABLE
        if said in (row.said or (said,)) and row.repeated in (None, repeated) and row.state in (None, state)
    )


def what_was_said(reply: Reply | BrokenExchange, *, repeated: bool) -> Said:
    complaint = receipt_of(reply, ()).error_reason
    if complaint in _PENDING:
        return "pending"
    if isinstance(reply, BrokenExchange):
        return "silent"
    refused = 400 <= reply.status < 500 and reply.status not in (408, 429)
    if refused and repeated and _NONCE_USED.search(remark(reply, (), complaint).lower()):
        return "used"
    if reply.status == 402:
        return "rejected"
    if not reply.ok and error_body(reply).get("notCharged") is True:
        return "not_charged"
    return "refused" if refused else "silent"


def is_only_pending(reply: Reply) -> bool:
    """Whether a 2xx reply holds no goods, and only says that the settlement is pending."""
    return b"settlement_" in reply.body and receipt_of(reply, ()).error_reason in _PENDING


def receipt_of(failed: Reply | BrokenExchange, secrets: Sequence[str]) -> Receipt:
    if isinstance(failed, BrokenExchange):
        return read_receipt(failed.head, {}, secrets)
    return read_receipt(failed, error_body(failed), secrets)


def with_receipt(payment: Payment, receipt: Receipt) -> Payment:
    """Add what the receipt says to the payment. If an earlier receipt reported success, a later refusal is ignored."""
    if payment.success:
        return payment.model_copy(update={"transaction": payment.transaction or receipt.transaction})
    known = {name: value for name, value in vars(receipt).items() if value is not None and name != "amount"}
    if payment.by_usage and payment.state == "settled" and payment.transaction:
        # The chain has named the transaction.
        known.pop("transaction", None)
    if payment.state in ("sent", "unknown"):
        known["state"] = "settled" if receipt.success and not payment.by_usage else "unknown"
    return payment.model_copy(update=known | ({"error_reason": None} if receipt.success else {}))


def error(
    reason: str,
    reply: Reply | BrokenExchange,
    payment: Payment,
    seller: Seller[object],
    header: str,
    seconds_to_repeat: int,
    partial_id: int | None,
) -> X402TrustError:
    """Build the error for one `reason` of the table. `partial_id` names a saved part of the payment's answer."""
    status = reply.status if isinstance(reply, Reply) else None
    if reason == "charged_answer_lost":
        return answer_lost(payment, status, partial_id)
    if isinstance(reply, BrokenExchange):
        cause = reply.message
    elif reply.status == 402 or reply.ok:
        complaint = receipt_of(reply, seller.secrets).error_reason
        verb = "has not confirmed" if complaint in _PENDING else "did not accept"
        said = remark(reply, [*seller.secrets, header], complaint)
        cause = f"The {seller.role} {verb} the payment (HTTP {reply.status}).{said}"
    else:
        refusal = seller.error_for(reply, header)
        cause = refusal.message
        if reason == "not_charged":
            counts = " The signed amount counts against the caps until the chain shows that it expired unused."
            message, hint = f"{cause} It says that it did not charge.", refusal.hint + (counts if payment.id else "")
            return with_facts(refusal, message=message, hint=hint, payment=payment)
    money = {
        "charged_no_answer": f"It was charged: {_terms(payment)} has settled.",
        "payment_expired": f"It was not charged: {_terms(payment)} has expired unused.",
    }.get(reason, f"The outcome is unknown: {_terms(payment)} was sent and may have been charged.")
    return PaymentUnknownError(
        reason, f"{cause} {money}", on_repeating(payment, seconds_to_repeat), status=status, payment=payment
    )


def answer_lost(payment: Payment, status: int | None = None, partial_id: int | None = None) -> PaymentUnknownError:
    settled = "settled earlier" if payment.state == "settled" else "is used, says the seller"
    kept = f" The part that arrived is saved as answer {partial_id}." if partial_id else ""
    lost = PaymentUnknownError(
        "charged_answer_lost",
        f"The call was charged, answer lost: {_terms(payment)} {settled}. It cannot be answered again.{kept}",
        "Nothing new was signed. Another call buys anew, unless it has the same idempotency_key. The nonce and "
        "transaction are your proof for a refund.",
        status=status,
        payment=payment,
    )
    return with_facts(lost, saved_id=partial_id)


def cut_off(error: X402TrustError, size: int, broken: BrokenExchange) -> X402TrustError:
    """Add to the error of a paid answer that broke off how much of it arrived, and where that is."""
    saved_id = broken.saved_id
    kept = f"are saved as answer {saved_id}, marked as not complete" if saved_id else "could not be saved"
    hint = (
        "Repeating the call signs nothing new. It gets the whole answer if the seller sends it again, and otherwise "
        "ends with `charged_answer_lost`."
    )
    if broken.reason == "response_too_large":
        hint = f"{broken.hint} {hint}"
    message = f"{error.message} {size:,} bytes had arrived, and {kept}."
    return with_facts(error, message=message, hint=hint if saved_id else error.hint, saved_id=saved_id, arrived=size)


def not_sent_again(payment: Payment, why: str, left: int) -> PaymentUnknownError:
    """`left` is the number of seconds until the payment expires."""
    return PaymentUnknownError(
        "payment_outcome_unknown",
        f"An earlier try of this call may have been charged: {_terms(payment)} was sent. {why}",
        f"Nothing was sent. The call can be bought anew in {left + 1} s, when that payment has expired."
        if left >= 0
        else "Nothing was sent. Repeat the call when the RPC answers, or use a new idempotency_key to buy anew.",
        payment=payment,
    )


def no_turn_to_repeat(payment: Payment, why: str, seconds_to_repeat: int) -> PaymentUnknownError:
    message = f"An earlier try of this call may have been charged: {_terms(payment)} was sent. {why}"
    hint = f"Nothing was sent. {on_repeating(payment, seconds_to_repeat)}"
    return PaymentUnknownError("payment_outcome_unknown", message, hint, payment=payment)


def on_the_charge(payment: Payment, receipt: Receipt) -> list[str]:
    """The warnings about the money for a payment that has brought its answer."""
    said = None if receipt.amount is None else f"The seller reports a charge of {dollars(receipt.amount)}."
    if payment.is_at_its_maximum:
        amount = dollars(payment.amount or 0)
        counts = f"The maximum, {amount}, counts against the caps until the chain shows the charge"
        return [f"{said or 'The seller reports no amount.'} {counts}, or the payment has expired unused."]
    if payment.by_usage:
        charge = counted(payment)
        return [f"{said} The chain shows {dollars(charge)}."] if said and receipt.amount != charge else []
    if payment.state != "settled":
        return ["The answer came without a readable receipt of success. The payment counts as made."]
    return []


def unforeseen(error: Exception, payment: Payment, seconds_to_repeat: int) -> PaymentUnknownError:
    """The error for an unexpected exception. It names only the type, because the text could hold a secret."""
    message = (
        f"The reply could not be read ({type(error).__name__}): {_terms(payment)} was sent and may have been charged."
    )
    hint = f"{on_repeating(payment, seconds_to_repeat)} Please report this."
    return PaymentUnknownError("payment_outcome_unknown", message, hint, payment=payment)


def paid_for(error: X402TrustError, payment: Payment, saved_id: int | None, advice: str) -> X402TrustError:
    """An error about an answer that was paid for, which also says what the answer cost."""
    paid = " It was paid for" + (f", and is saved as answer {saved_id}." if saved_id else ".")
    return with_facts(
        error, message=error.message + paid, hint=f"{error.hint} {advice}", payment=payment, saved_id=saved_id
    )


def on_repeating(payment: Payment, seconds_to_repeat: int) -> str:
    """The hint that says whether repeating a call that got no answer could pay again."""
    if not payment.id:
        return "Repeat the call with the same `payment`, which cannot be charged twice, before you sign another."
    if payment.state == "void":
        return "Another call buys anew. If this recurs, check the system clock."
    if seconds_to_repeat > 0:
        return (
            f"Repeating the call within {seconds_to_repeat} s sends the same payment again, "
            "which cannot be charged twice."
        )
    return "Repeating the call may pay again. `spend` shows what became of this payment."


def _terms(payment: Payment) -> str:
    amount = "" if payment.amount is None else f" of {'up to ' * payment.is_at_its_maximum}{dollars(payment.amount)}"
    proof = [f"{name} {value}" for name in ("nonce", "transaction") if (value := getattr(payment, name))]
    return f"the payment{amount}" + (f" ({', '.join(proof)})" if proof else "")
