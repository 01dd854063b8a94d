"""What we assume of the service's 402 and of its receipt. Each check gives a sentence for each difference. No I/O."""

import re
from dataclasses import replace

from codegen.generate.answers import sketched
from tests.live.fields import departures
from x402_trust import PaymentRequiredError
from x402_trust.base.chains import BASE, CHAINS, NETWORKS
from x402_trust.base.money import dollars
from x402_trust.http.status import error_body
from x402_trust.methods.eip3009.method import Eip3009
from x402_trust.methods.evm.usdc import MIN_VALIDITY_SECONDS
from x402_trust.payment import offers
from x402_trust.payment.wire import decode_header
from x402_trust.settings import OFFICIAL_API_BASE

# As last seen, in November 2026.
PAYEES = {OFFICIAL_API_BASE: "0xbBECBE90F28632a9d52ed67b33b43767b8c89285"}

_OFFER = dict.fromkeys(("scheme", "network", "amount", "asset", "payTo"), "string") | {
    "maxTimeoutSeconds": "integer",
    "extra": {"name": "string", "version": "string", "assetTransferMethod?": "string", "paymentFlow?": "string"},
}
_QUOTE = dict.fromkeys(("error?", "$schema?", "schemaType?", "schemaVersion?"), "string") | {
    "x402Version": "integer",
    "resource": "object",
    "accepts": [_OFFER],
    "extensions?": "object",
}
_RECEIPT = {"success": "boolean", "transaction": "string", "network": "string", "payer?": "string"} | {
    "errorReason?": "string | null"
}


def offer_in(quote, limits):
    """The offer that the client would pay, were the user's own lists of chains and payees no obstacle."""
    methods = [Eip3009(replace(limits, chains=tuple(CHAINS), payees=None), None, None)]
    if not (payable := offers.payable(quote, methods, versions=(2,))):
        raise offers.unpayable(quote, methods, versions=(2,))
    return payable[0]


def quote_differences(reply, quote, route, limits):
    yield from departures(quote, sketched(_QUOTE, {}, "quote"), "quote")
    if decode_header(reply.headers.get("payment-required", "")) != quote:
        yield "The quote is only in the body, and not in PAYMENT-REQUIRED."
    elif error_body(reply).get("accepts", quote["accepts"]) != quote["accepts"]:
        yield "The body has other offers than PAYMENT-REQUIRED."
    if len(quote["accepts"]) > 1:
        yield f"The quote has {len(quote['accepts'])} offers, and we expect one."
    try:
        offer = offer_in(quote, limits)
    except PaymentRequiredError as refusal:
        yield refusal.message
        return
    if offer.amount != route.price:
        yield f"The price is {dollars(offer.amount)}, and we list {dollars(route.price)}."
    if (chain := NETWORKS[offer.network]) != BASE:
        yield f"The offer is on {chain.name}, and we expect {BASE.name}."
    extra = offer.accepted.get("extra") or {}
    if (domain := (extra.get("name"), extra.get("version"))) != (ours := (chain.usdc_name, "2")):
        yield f"The EIP-712 domain is {domain}, and we sign for {ours}."
    if offer.timeout_seconds < MIN_VALIDITY_SECONDS:
        yield f"maxTimeoutSeconds is {offer.timeout_seconds}, and we sign for at least {MIN_VALIDITY_SECONDS}."


def receipt_differences(reply, payment):
    receipt = decode_header(reply.headers.get("payment-response") or reply.headers.get("x-payment-response", ""))
    if receipt is None:
        yield "The answer has no readable PAYMENT-RESPONSE."
        return
    yield from departures(receipt, sketched(_RECEIPT, {}, "receipt"), "receipt")
    for name, expected in {"success": True, "network": payment.network, "payer": payment.payer}.items():
        if str(receipt.get(name, expected)).lower() != str(expected).lower():
            yield f"receipt/{name}: we expect {expected!r}, and it is {receipt[name]!r}"
    if "transaction" in receipt and not re.fullmatch("0x[0-9a-fA-F]{64}", str(receipt["transaction"])):
        yield "receipt/transaction: it is not a transaction's hash"
