"""Real sellers' quotes, replayed at a host of our own. Their URLs are never contacted."""

import json
import re
from dataclasses import replace
from urllib.parse import urlencode

import pytest

from tests.support.needs import upstream
from tests.support.stage import Raw, b64
from x402_trust import PaymentRequiredError, ServiceError
from x402_trust.base.chains import BASE

pytestmark = pytest.mark.slow


def cheapest(quote):
    """The payee and price of the cheapest offer that ought to be paid, found without the code under test."""
    payable = [
        (int(amount), offer["payTo"])
        for offer in quote.get("accepts") or ()
        if offer.get("scheme") == "exact"
        and offer.get("network") in ("base", "eip155:8453")
        and str(offer.get("asset")).lower() == BASE.usdc.lower()
        and (offer.get("extra") or {}).get("assetTransferMethod") in (None, "eip3009")
        and re.fullmatch(r"0x(?!0{40})[0-9a-fA-F]{40}", str(offer.get("payTo")))
        and (amount := str(offer.get("amount", offer.get("maxAmountRequired")))).isdigit()
        and 0 < int(amount) <= 5_000_000
    ]
    return min(payable, key=lambda offer: offer[0], default=None)


def test_the_payable_ones_are_paid_at_their_cheapest_offer_and_no_other_is_signed(stage, shop):
    stage.balance = 10**10
    buyer = stage.buyer(fetch_max_usd=5, max_total_usd=0)
    lines = list(map(json.loads, upstream("quotes.jsonl").read_text("utf-8").splitlines()))
    expected, signed, corrected = {}, {}, []
    for n, line in enumerate(lines):
        quote, expected[n] = line["quote"], cheapest(line["quote"])
        amount, payee = expected[n] or (1, "0x" + "1" * 40)
        target = f"https://shop.example.com/{n}"
        shop.endpoint = replace(shop.endpoint, resource=target, price=amount)
        stage.edit_answer = lambda report, payee=payee: report["stats"].update(payTo=payee)
        challenge = Raw(
            402, json.dumps(quote).encode(), {"Payment-Required": b64(quote)} if quote.get("x402Version") == 2 else {}
        )
        stage.on_seller = lambda seen, _, challenge=challenge: Raw(200, b"ok") if seen.payment else challenge
        stage.seen.clear()
        try:
            buyer.fetch(target, method=line["method"])
        except (PaymentRequiredError, ServiceError) as refusal:
            if refusal.reason == "invalid_input":
                example = json.loads(refusal.input.example)
                buyer.fetch(f"{target}?{urlencode(example.get('queryParams', {}))}", body=example.get("body"))
                corrected.append(n)
        for seen in stage.at_sellers:
            if seen.payment:
                signed[n] = stage.token.check(seen.payment, payee, amount) and (amount, payee)

    payable = {n: terms for n, terms in expected.items() if terms}
    # Four sellers require fields. They are paid once the request follows the example in the refusal.
    assert (len(payable), len(corrected)) == (326, 4)
    assert signed == payable
