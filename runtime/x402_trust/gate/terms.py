"""Reads what a seller asks for, from a caller's arguments or from a quote of x402 version 1 or 2."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from x402_trust.payment.wire import decode_header

# Real quotes have a few offers in a few kilobytes.
MAX_QUOTE_LENGTH = 256_000
MAX_OFFERS = 100


@dataclass(frozen=True)
class Terms:
    """The terms of one offer. A term that is None is not compared.

    `unreadable` names the required fields that are missing or malformed in this offer.
    """

    pay_to: str | None = None
    amount: int | None = None
    network: str | None = None
    asset: str | None = None
    scheme: str | None = None
    transfer_method: str | None = None
    unreadable: tuple[str, ...] = ()
    # The quote's other offers. They are set only when we make the purchase, and so choose the offer ourselves.
    beside: tuple["Terms", ...] = ()
    # Whether we have found that our wallet on this offer's network cannot pay it.
    lacks_funds: bool = False
    # When we make the purchase: the schemes in which we could pay this payee on this network, by any of the offers.
    our_schemes: frozenset[str] = frozenset()

    @property
    def by_usage(self) -> bool:
        """Whether `amount` is a maximum."""
        return self.scheme == "upto"


def units(value: object) -> int | None:
    """An amount in base units, or None if it is anything but plain digits."""
    return int(value) if isinstance(value, str | int) and re.fullmatch(r"[0-9]{1,78}", str(value)) else None


def from_arguments(arguments: Mapping[str, Any]) -> Terms:
    """The terms that the caller gave as separate arguments. Raises a ValueError that says what is wrong with them."""
    given = {
        name: str(arguments[name]).strip() for name in ("pay_to", "amount", "network", "asset") if name in arguments
    }
    if blank := [name for name, text in given.items() if not text]:
        raise ValueError(f"{blank[0]} is empty")
    if "amount" in given and units(given["amount"]) is None:
        raise ValueError("amount must be base units in plain digits, as the 402 gives it (5000 is $0.005 in USDC)")
    return Terms(given.get("pay_to"), units(given.get("amount")), given.get("network"), given.get("asset"))


def from_quote(quote: object) -> list[Terms]:
    """Every offer of the quote, in the order of `accepts`. Raises ValueError if no offer is complete."""
    accepts = document_of(quote).get("accepts")
    if not isinstance(accepts, list | tuple) or not accepts:
        raise ValueError("quote has no offers in `accepts`; in version 2 they are in the PAYMENT-REQUIRED header")
    if len(accepts) > MAX_OFFERS:
        raise ValueError(f"quote has more than {MAX_OFFERS} offers")
    offers = [from_offer(offer if isinstance(offer, Mapping) else {}) for offer in accepts]
    if all(offer.unreadable for offer in offers):
        raise ValueError(f"quote has no complete offer: the first lacks a valid {', '.join(offers[0].unreadable)}")
    return offers


def from_offer(offer: Mapping[str, Any]) -> Terms:
    """The terms of one entry in a quote's `accepts`."""
    texts = {name: _text(offer.get(name)) for name in ("payTo", "network", "asset", "scheme")}
    # Some sellers give the price under the field names of both versions. A client may read either, so they must agree.
    prices = {units(offer[name]) for name in ("amount", "maxAmountRequired") if offer.get(name) is not None}
    amount = prices.pop() if len(prices) == 1 else None
    extra = offer.get("extra")
    method = extra.get("assetTransferMethod") if isinstance(extra, Mapping) else None
    return Terms(
        pay_to=texts["payTo"],
        amount=amount,
        network=texts["network"],
        asset=texts["asset"],
        scheme=texts["scheme"],
        transfer_method=None if method is None else str(method),
        unreadable=tuple(name for name, value in {**texts, "amount": amount}.items() if value is None),
    )


def document_of(quote: object) -> Mapping[str, Any]:
    if isinstance(quote, Mapping):
        return quote
    if not isinstance(quote, str | bytes):
        raise ValueError("quote must be text, bytes or a mapping")
    if len(quote) > MAX_QUOTE_LENGTH:
        raise ValueError(f"quote is longer than {MAX_QUOTE_LENGTH:,} characters")
    try:
        text = quote.decode() if isinstance(quote, bytes) else quote
        # A header that was copied from a terminal may still have its name.
        text = re.sub(r"(?i)^\ufeff?\s*(payment-required:)?", "", text).strip()
        document = decode_header(text)
    except UnicodeDecodeError:
        document = None
    if document is None:
        raise ValueError("quote is neither a whole PAYMENT-REQUIRED header nor a well-formed JSON object")
    return document


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value.strip() and value.isprintable() else None
