"""Sellers that run mppx or pympp. They require the nonce to be a hash of their quote, and send their own receipt."""

import base64
import hashlib
import secrets
from typing import Any

import rfc8785

from x402_trust.base.text import valid_unicode
from x402_trust.http.reply import Reply
from x402_trust.payment import wire

_EXTENSION = "mppx"


def binds_the_nonce(quote_or_payment: dict[str, Any]) -> bool:
    return bool(wire.info_of(quote_or_payment, _EXTENSION))


def bound_nonce(accepted: dict[str, Any], quote: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The nonce, and the quote that it is the hash of. We add a random value to the quote, so no nonce repeats."""
    echo = wire.with_info(quote, _EXTENSION, nonce=secrets.token_hex(32))
    parts = map(rfc8785.dumps, valid_unicode([accepted, echo.get("resource"), echo["extensions"]]))
    bound = b"|".join(base64.urlsafe_b64encode(part).rstrip(b"=") for part in parts)
    return f"0x{hashlib.sha256(bound).hexdigest()}", echo


def receipt_in(reply: Reply) -> wire.Receipt | None:
    said = wire.decode_header(reply.headers.get("payment-receipt", "")) or {}
    return wire.Receipt(True, wire.as_transaction(said.get("reference"))) if said.get("status") == "success" else None
