"""The x402 headers, and the EIP-3009 authorization inside them."""

import base64
import hashlib
import json
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import rfc8785
from eth_hash.auto import keccak
from eth_keys.constants import SECPK1_N
from eth_keys.datatypes import Signature
from eth_keys.exceptions import BadSignature

from x402_trust.base.chains import Chain
from x402_trust.base.strict_json import parse_object
from x402_trust.base.text import plain, valid_unicode, without
from x402_trust.errors import VerificationError
from x402_trust.http.transport import Reply

PAYMENT_HEADER = "PAYMENT-SIGNATURE"

_IDENTIFIER = "payment-identifier"
_MPPX = "mppx"
_TO_STANDARD = str.maketrans("-_", "+/")
_DOMAIN = {"name": "string", "version": "string", "chainId": "uint256", "verifyingContract": "address"}
_TRANSFER = {
    "from": "address",
    "to": "address",
    "value": "uint256",
    "validAfter": "uint256",
    "validBefore": "uint256",
    "nonce": "bytes32",
}


@dataclass(frozen=True)
class Authorization:
    """Permission for anyone to move `amount` from `payer` to `pay_to`, once, until `valid_before`."""

    chain: Chain
    payer: str
    pay_to: str
    amount: int
    valid_before: int
    nonce: str

    def typed_data(self) -> dict[str, Any]:
        """The EIP-712 message, as wallets take it."""
        types = {"EIP712Domain": _DOMAIN, "TransferWithAuthorization": _TRANSFER}
        return {
            "types": {name: [{"name": n, "type": t} for n, t in fields.items()] for name, fields in types.items()},
            "primaryType": "TransferWithAuthorization",
            "domain": dict(zip(_DOMAIN, (self.chain.usdc_name, "2", self.chain.id, self.chain.usdc), strict=True)),
            # Lower case, as a payee's mixed case need not be a valid checksum.
            "message": self._message() | {"to": self.pay_to.lower()},
        }

    def digest(self) -> bytes:
        """The EIP-712 hash of `typed_data`, which is what a key signs."""
        data = self.typed_data()
        domain = _hash_struct("EIP712Domain", _DOMAIN, data["domain"])
        return keccak(b"\x19\x01" + domain + _hash_struct("TransferWithAuthorization", _TRANSFER, data["message"]))

    def signer(self, signature: bytes) -> str | None:
        """The address, in lower case, whose key made this signature, if the token would take it."""
        if len(signature) != 65 or signature[64] not in (27, 28) or int.from_bytes(signature[32:64]) > SECPK1_N // 2:
            return None
        try:
            return (
                Signature(signature[:64] + bytes([signature[64] - 27]))
                .recover_public_key_from_msg_hash(self.digest())
                .to_address()
            )
        except (BadSignature, ValueError):
            return None

    def header(self, signature: bytes, accepted: dict[str, Any], payment_required: dict[str, Any]) -> str:
        authorization = {name: str(value) for name, value in self._message().items()}
        return _header(
            {"signature": f"0x{signature.hex()}", "authorization": authorization}, accepted, payment_required
        )

    def _message(self) -> dict[str, Any]:
        values = (self.payer, self.pay_to, self.amount, 0, self.valid_before, self.nonce)
        return dict(zip(_TRANSFER, values, strict=True))


def _hash_struct(name: str, fields: dict[str, str], values: dict[str, Any]) -> bytes:
    words = [keccak(f"{name}({','.join(f'{kind} {field}' for field, kind in fields.items())})".encode())]
    for field, kind in fields.items():
        value = values[field]
        if kind == "string":
            words.append(keccak(value.encode()))
        else:
            words.append((value if kind == "uint256" else int(value, 16)).to_bytes(32))
    return keccak(b"".join(words))


def prepare(accepted: dict[str, Any], payment_required: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The nonce of a new payment, and the quote as that payment echoes it, with what the buyer has to fill in."""
    # A repeat sends the same id, by which a seller may find the answer that it gave.
    echo = _with_info(payment_required, _IDENTIFIER, id=f"pay_{secrets.token_hex(16)}")
    if not _info(echo, _MPPX):
        return f"0x{secrets.token_hex(32)}", echo
    # Sellers on mppx take only a nonce that is the hash of their quote, with a random value of ours in it.
    echo = _with_info(echo, _MPPX, nonce=secrets.token_hex(32))
    parts = map(rfc8785.dumps, valid_unicode([accepted, echo.get("resource"), echo["extensions"]]))
    bound = b"|".join(base64.urlsafe_b64encode(part).rstrip(b"=") for part in parts)
    return f"0x{hashlib.sha256(bound).hexdigest()}", echo


def with_new_quote(header: str, accepted: dict[str, Any], payment_required: dict[str, Any], *, refused: bool) -> str:
    """The same signed authorization, echoing a newer quote. Some sellers take only their latest one.

    The header stays as it is if its nonce was derived from the old quote. So it does if it has a payment identifier,
    unless the seller `refused` it: a seller finds its earlier answer only for the very same bytes.
    """
    old = decode_header(header) or {}
    identifier = _info(old, _IDENTIFIER).get("id")
    if _info(old, _MPPX) or (identifier and not refused):
        return header
    echo = _with_info(payment_required, _IDENTIFIER, id=identifier or f"pay_{secrets.token_hex(16)}")
    return _header(old["payload"], accepted, echo)


def _header(payload: dict[str, Any], accepted: dict[str, Any], payment_required: dict[str, Any]) -> str:
    """Version 2 gets both its forms at once: the service has required `scheme`, the official SDK `accepted`."""
    payment = {"x402Version": 1, "scheme": "exact", "network": accepted["network"], "payload": payload}
    if version_of(payment_required) == 1:
        return encode_header(payment)
    echoed = {name: payment_required[name] for name in ("resource", "extensions") if payment_required.get(name)}
    return encode_header(payment | {"x402Version": 2, "accepted": accepted, **echoed})


def _info(document: dict[str, Any], extension: str) -> dict[str, Any]:
    part: Any = document
    for name in ("extensions", extension, "info"):
        part = part.get(name) if isinstance(part, dict) else None
    return part if isinstance(part, dict) else {}


def _with_info(quote: dict[str, Any], extension: str, **info: str) -> dict[str, Any]:
    """The quote with `info` added to this extension, if it has the extension."""
    extensions = quote.get("extensions")
    if not (isinstance(extensions, dict) and isinstance(extensions.get(extension), dict)):
        return quote
    filled = extensions[extension] | {"info": _info(quote, extension) | info}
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


def read_receipt(reply: Reply | None, body: dict[str, Any], hidden: Sequence[str]) -> Receipt:
    """The receipt header, filled in from an error's body or a renewed quote where those say more."""
    if reply is None:
        return Receipt()
    receipt, legacy, of_mppx, quote = (
        decode_header(reply.headers.get(name, "")) or {}
        for name in ("payment-response", "x-payment-response", "payment-receipt", "payment-required")
    )
    receipt = receipt or legacy
    if not receipt and of_mppx.get("status") == "success":
        receipt = {"success": True, "transaction": of_mppx.get("reference")}
    hashes = (receipt.get("transaction"), body.get("txHash"), body.get("transaction"))
    reasons = (receipt.get("errorReason"), body.get("errorReason"), body.get("reason"), quote.get("error"))
    return Receipt(
        success=receipt["success"] if isinstance(receipt.get("success"), bool) else None,
        transaction=next((h for h in hashes if isinstance(h, str) and re.fullmatch(r"[0-9A-Za-z]{1,128}", h)), None),
        error_reason=next(
            (_fit_to_keep(reason, hidden) for reason in reasons if reason and isinstance(reason, str)), None
        ),
    )


def _fit_to_keep(reason: str, hidden: Sequence[str]) -> str:
    """The reason is kept in the ledger, and may repeat a secret of the request, such as a webhook's URL."""
    return plain(re.sub(r"(?i)https?://\S+", "***", without(reason, hidden)), 120)


def encode_header(value: dict[str, Any]) -> str:
    """In UTF-8, as servers limit a header's size and escapes are twice as long. Only a lone surrogate stays escaped."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return base64.b64encode(text.encode(errors="backslashreplace")).decode()


def decode_header(text: str) -> dict[str, Any] | None:
    """The JSON object in a header: in either base64 alphabet, padded or not, or as it is."""
    if not text:
        return None
    try:
        content = text if text.startswith("{") else base64.b64decode(text.translate(_TO_STANDARD) + "==")
        return parse_object(content, lone_surrogates=True)
    except (ValueError, VerificationError):
        return None
