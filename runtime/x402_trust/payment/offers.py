"""Reading a 402, and finding the offers that one of our methods can pay. No I/O."""

from collections.abc import Collection
from typing import Any

from x402_trust.base.money import usd
from x402_trust.base.text import valid_unicode
from x402_trust.errors import PaymentRequiredError, VerificationError
from x402_trust.http.reply import MAX_QUOTE_BYTES, Reply
from x402_trust.http.strict_json import parse_object
from x402_trust.payment.method import Authorization, Method, Offer, Skip
from x402_trust.payment.wire import decode_header, version_of
from x402_trust.records.calls import Quote

ALL_VERSIONS = (1, 2)
_MAX_LISTED_REASONS = 5


def read_payment_required(reply: Reply) -> dict[str, Any] | None:
    """The quote from the header or, if that has none, from the body."""
    header = reply.headers.get("payment-required", "")[: 2 * MAX_QUOTE_BYTES]
    return _if_a_quote(decode_header(header)) or _if_a_quote(body_of(reply))


def _if_a_quote(document: dict[str, Any] | None) -> dict[str, Any] | None:
    return document if document and isinstance(document.get("accepts"), list) else None


def body_of(reply: Reply) -> dict[str, Any] | None:
    try:
        return parse_object(reply.body, lone_surrogates=True)
    except VerificationError:
        return None


def for_a_repeat(header: str, method: Method, terms: Authorization, quote: dict[str, Any], *, was_refused: bool) -> str:
    """A payment that is sent again echoes the newest quote, if that quote still has the terms that were signed."""
    for offer in payable(quote, [method]) if quote else ():
        if (offer.network, offer.amount) == (terms.network, terms.amount) and offer.pays(terms.pay_to):
            return method.header_for_repeat(header, offer, was_refused=was_refused)
    return header


def payable(
    quote: dict[str, Any], methods: Collection[Method], versions: Collection[int] = ALL_VERSIONS
) -> list[Offer]:
    """The offers that we may pay, best first. There may be none, and then `unpayable` says why."""
    return _best_first([found for found in _read(quote, methods, versions) if isinstance(found, Offer)])


def unpayable(
    quote: dict[str, Any], methods: Collection[Method], versions: Collection[int] = ALL_VERSIONS
) -> PaymentRequiredError:
    """The refusal of a quote that has no payable offer, with the reason for skipping each."""
    skips = [found for found in _read(quote, methods, versions) if isinstance(found, Skip)]
    reasons = [f"offer {n} {skip.why}" for n, skip in enumerate(skips[:_MAX_LISTED_REASONS], 1)]
    settings = " or ".join(sorted({skip.setting for skip in skips if skip.setting}))
    hints = [settings and f"If you trust these terms, add them to {settings}.", *ways_to_turn_on(quote, methods)]
    return PaymentRequiredError(
        "no_payable_offer",
        f"No offer can be paid: {'; '.join(reasons) or 'the quote lists none'}.",
        " ".join(filter(None, hints)) or "This client cannot pay these terms. Another wallet may be able to pay them.",
    )


def ways_to_turn_on(quote: dict[str, Any], methods: Collection[Method]) -> list[str]:
    """One sentence for each way of paying that the quote offers and that is turned off."""
    skips = (found for found in _read(quote, methods, ALL_VERSIONS) if isinstance(found, Skip))
    return list(dict.fromkeys(skip.to_turn_on for skip in skips if skip.to_turn_on))


def ways_to_pay_less(quote: dict[str, Any], methods: Collection[Method]) -> list[str]:
    """As `ways_to_turn_on`, but only for an offer whose ceiling is below that of every offer that we may pay."""
    lowest = min((offer.amount for offer in payable(quote, methods)), default=0)
    skips = (found for found in _read(quote, methods, ALL_VERSIONS) if isinstance(found, Skip))
    lower = (skip.to_turn_on for skip in skips if skip.to_turn_on and skip.offer and skip.offer.amount < lowest)
    return [f"The quote also has an offer with a lower ceiling. {way}" for way in dict.fromkeys(lower)]


def quote_to_show(quote: dict[str, Any], methods: Collection[Method], chosen: Offer | None = None) -> Quote:
    """The quote for a caller who may pay in another way. It shows the best offer, even if a setting forbids that."""
    found = _read(quote, methods, ALL_VERSIONS)
    allowed = _best_first([each for each in found if isinstance(each, Offer)])
    forbidden = _best_first([each.offer for each in found if isinstance(each, Skip) and each.offer])
    offer = chosen or next(iter(allowed + forbidden), None)
    accept = offer.accepted if offer else next((each for each in quote["accepts"] if isinstance(each, dict)), None)
    amount_usd = usd(offer.amount) if offer else None
    by_usage = bool(offer and offer.by_usage)
    return Quote(
        amount_usd=amount_usd, by_usage=by_usage, accept=valid_unicode(accept), payment_required=valid_unicode(quote)
    )


def _best_first(found: list[Offer]) -> list[Offer]:
    """The lowest ceiling is best. At one ceiling, paying by usage is better, and then settling after the work."""
    return sorted(found, key=lambda offer: (offer.amount, not offer.by_usage, offer.settles_first))


def _read(quote: dict[str, Any], methods: Collection[Method], versions: Collection[int]) -> list[Offer | Skip]:
    def read_one(accepted: object) -> Offer | Skip:
        if version_of(quote) not in versions:
            return Skip(f"is not x402 version {' or '.join(map(str, versions))}")
        if not isinstance(accepted, dict):
            return Skip("is not an object")
        # If no method can pay the offer, the best reason comes from the method that the offer was meant for.
        readings = (method.read_offer(accepted, quote) for method in methods)
        return min(readings, key=lambda found: 0 if isinstance(found, Offer) else 1 + found.is_foreign)

    return list(map(read_one, quote["accepts"]))
