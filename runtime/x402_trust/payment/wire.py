"""The x402 headers that carry a payment and its receipt. What is signed inside them depends on the method."""

import base64
import json
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from x402_trust.base.text import plain, without
from x402_trust.errors import VerificationError
from x402_trust.http.reply import Reply
from x402_trust.http.strict_json import parse_object

PAYMENT_HEADER = "PAYMENT-SIGNATURE"

_IDENTIFIER = "payment-identifier"
_TO_STANDARD = str.maketrans("-_", "+/")


def payment_header(payload: dict[str, Any], accepted: dict[str, Any], quote: dict[str, Any]) -> str:
    """Wrap a method's signed `payload` in the header that the seller expects.

    A version 2 header has both `scheme` and `accepted`. The trust service has required the first, and the official SDK
    requires the second.
    """
    payment = {"x402Version": 1, "scheme": accepted["scheme"], "network": accepted["network"], "payload": payload}
    if version_of(quote) == 1:
        return encode_header(payment)
    echoed = {name: quote[name] for name in ("resource", "extensions") if quote.get(name)}
    return encode_header(payment | {"x402Version": 2, "accepted": accepted, **echoed})


def with_identifier(quote: dict[str, Any], identifier: str | None = None) -> dict[str, Any]:
    """Add a payment identifier to the quote, if the seller asks for one. The seller uses it to recognise a repeat."""
    return with_info(quote, _IDENTIFIER, id=identifier or f"pay_{secrets.token_hex(16)}")


def with_new_quote(header: str, accepted: dict[str, Any], quote: dict[str, Any], *, was_refused: bool) -> str:
    """Wrap the same signed payload around a newer quote, because some sellers accept only their latest quote.

    A header with a payment identifier is left as it is, unless the seller has refused it. Such a seller finds its
    earlier answer only if it gets exactly the same bytes.
    """
    old = decode_header(header) or {}
    if (identifier := info_of(old, _IDENTIFIER).get("id")) and not was_refused:
        return header
    return payment_header(old["payload"], accepted, with_identifier(quote, identifier))


def info_of(document: dict[str, Any], extension: str) -> dict[str, Any]:
    part: Any = document
    for name in ("extensions", extension, "info"):
        part = part.get(name) if isinstance(part, dict) else None
    return part if isinstance(part, dict) else {}


def with_info(quote: dict[str, Any], extension: str, **info: str) -> dict[str, Any]:
    """The quote with `info` added to this extension, if it has the extension."""
    extensions = quote.get("extensions")
    if not (isinstance(extensions, dict) and isinstance(extensions.get(extension), dict)):
        return quote
    filled = extensions[extension] | {"info": info_of(quote, extension) | info}
    return quote | {"extensions": extensions | {extension: filled}}


def version_of(payment_required: dict[str, Any]) -> object:
    return payment_required.get("x402Version", 2)


def header_name(header: str) -> str:
    return "X-PAYMENT" if version_of(decode_header(header) or {}) == 1 else PAYMENT_HEADER


@dataclass(frozen=True)
class Receipt:
    """What the seller says became of a payment. It is the seller's word, not proof."""

    success: bool | None = None
    transaction: str | None = None
    error_reason: str | None = None
    # The amount that the seller says it took. It is shown to the caller, and never changes what the caps count.
    amount: int | None = None


def read_receipt(reply: Reply | None, body: dict[str, Any], hidden: Sequence[str]) -> Receipt:
    """Read the receipt header. What it leaves out is taken from the error's body, or from a new quote in the reply."""
    if reply is None:
        return Receipt()
    receipt, legacy, quote = (
        decode_header(reply.headers.get(name, "")) or {}
        for name in ("payment-response", "x-payment-response", "payment-required")
    )
    receipt = receipt or legacy
    hashes = (receipt.get("transaction"), body.get("txHash"), body.get("transaction"))
    reasons = (receipt.get("errorReason"), body.get("errorReason"), body.get("reason"), quote.get("error"))
    return Receipt(
        success=receipt["success"] if isinstance(receipt.get("success"), bool) else None,
        transaction=next(filter(None, map(as_transaction, hashes)), None),
        amount=int(amount) if re.fullmatch(r"[0-9]{1,15}", amount := str(receipt.get("amount"))) else None,
        error_reason=next(
            (_fit_to_keep(reason, hidden) for reason in reasons if reason and isinstance(reason, str)), None
        ),
    )


def as_transaction(value: object) -> str | None:
    """The value, if it looks like the id of a transaction."""
    return value if isinstance(value, str) and re.fullmatch(r"[0-9A-Za-z]{1,128}", value) else None


def _fit_to_keep(reason: str, hidden: Sequence[str]) -> str:
    """Remove URLs and secrets from the reason. It goes into the ledger, and may repeat part of our request."""
    return plain(re.sub(r"(?i)https?://\S+", "***", without(reason, hidden)), 120)


def encode_header(value: dict[str, Any]) -> str:
    """Encode the JSON as UTF-8, not with escapes. Escapes are twice as long, and servers limit a header's size."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return base64.b64encode(text.encode(errors="backslashreplace")).decode()


def decode_header(text: str) -> dict[str, Any] | None:
    """Read the JSON object in a header. It may be plain, or in either base64 alphabet, with or without padding."""
    if not text:
        return None
    try:
        content = text if text.startswith("{") else base64.b64decode(text.translate(_TO_STANDARD) + "==")
        return parse_object(content, lone_surrogates=True)
    except (ValueError, VerificationError):
        return None
