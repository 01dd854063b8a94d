"""Reading a payment that another wallet has signed. It is passed on as it is, outside our caps and our ledger."""

import re
from typing import Any

from x402_trust.base.clock import now_ms
from x402_trust.base.money import usd
from x402_trust.http.reply import MAX_QUOTE_BYTES
from x402_trust.payment.order import Order
from x402_trust.payment.wire import decode_header
from x402_trust.records.calls import Payment


def describe(order: Order, header: str) -> Payment | None:
    """The record of the payment in `header`, if it holds one."""
    is_base64 = len(header) <= 2 * MAX_QUOTE_BYTES and re.fullmatch(r"[\w+/-]+={0,2}", header, re.ASCII)
    document = decode_header(header) if is_base64 else None
    if not document:
        return None
    accepted = _part(document, "accepted")
    terms = _part(_part(document, "payload"), "authorization")
    amount = _number(terms.get("value", accepted.get("amount")))
    return Payment(
        state="sent",
        network=_word(accepted.get("network", document.get("network"))),
        payer=_word(terms.get("from")),
        pay_to=_word(terms.get("to", accepted.get("payTo"))),
        amount=amount,
        amount_usd=None if amount is None else usd(amount),
        nonce=_word(terms.get("nonce")),
        valid_before=_number(terms.get("validBefore")),
        tool=order.label,
        subject=order.subject,
        created_at=now_ms(),
        agent=order.agent,
    )


def _part(parent: dict[str, Any], name: str) -> dict[str, Any]:
    return part if isinstance(part := parent.get(name), dict) else {}


def _word(value: object) -> str | None:
    return value if isinstance(value, str) and re.fullmatch(r"[\w:-]{1,100}", value, re.ASCII) else None


def _number(value: object) -> int | None:
    return int(str(value)) if re.fullmatch(r"[0-9]{1,15}", str(value)) else None
