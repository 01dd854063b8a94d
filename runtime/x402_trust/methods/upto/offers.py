"""Which `upto` offers can be paid. A quote is a stranger's claim, so every term is checked. No I/O."""

from dataclasses import replace
from typing import Any

from x402_trust.methods.evm import offers
from x402_trust.methods.evm.permit2 import PERMIT2, PROXY
from x402_trust.methods.offers import shown
from x402_trust.methods.upto.messages import SPONSORING
from x402_trust.payment import wire
from x402_trust.payment.method import Method, Offer, Skip


def read(method: Method, accepted: dict[str, Any], quote: dict[str, Any]) -> Offer | Skip:
    if wire.version_of(quote) != 2:
        return Skip("has the scheme 'upto', which needs x402 version 2")
    extra = accepted.get("extra")
    if not isinstance(extra, dict) or extra.get("assetTransferMethod") not in (None, "permit2"):
        return Skip("has the scheme 'upto', but does not ask for Permit2")
    if isinstance(offer := offers.read(method, accepted, quote, extra), Skip):
        # No other method knows this scheme, so this reason is the best one.
        return replace(offer, is_foreign=False)
    if not offers.is_an_address(facilitator := extra.get("facilitatorAddress")):
        return Skip(f"has the scheme 'upto', and its facilitatorAddress {shown(facilitator)} is not a valid address")
    extensions = quote.get("extensions")
    if not (isinstance(extensions, dict) and isinstance(extensions.get(SPONSORING), dict)):
        return Skip(f"lacks the extension {SPONSORING}, so paying it would take ETH and a standing approval")

    # We sign only for our own constants. A seller that wants others would refuse the payment, yet could redeem it.
    of_the_permit = wire.info_of(quote, SPONSORING)
    for name, given, safe in (
        ("spender", extra.get("spender"), PROXY),
        ("permit's spender", of_the_permit.get("spender"), PERMIT2),
        ("permit's token", of_the_permit.get("asset"), offer.asset),
    ):
        if given is not None and str(given).lower() != safe.lower():
            return Skip(f"names {shown(given)} as its {name}, and only {safe} is safe")
    return replace(offer, by_usage=True)
