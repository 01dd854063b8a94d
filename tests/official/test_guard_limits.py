"""What a refusal carries, and what the SDK is still free to do under the guard."""

import time

import pytest
from requests import TooManyRedirects
from x402.http.clients import x402_requests
from x402.mechanisms.evm.upto import UptoEvmClientScheme
from x402.schemas import PaymentAbortedError

import x402_trust.guard
from tests.official.market import GOOD, THIEF, OnThreads
from tests.support.needs import ROOT
from tests.support.official import offer
from tests.support.stage import Raw, b64
from x402_trust.base.chains import BASE
from x402_trust.guard import guard

DOMAIN = {"name": "USD Coin", "version": "2"}
TERMS = {"scheme": "exact", "network": BASE.network, "asset": BASE.usdc, "payTo": GOOD.pay_to}
TERMS |= {"amount": str(GOOD.price), "maxTimeoutSeconds": 60, "extra": DOMAIN}


def asking(**changes):
    quote = {"x402Version": 2, "resource": {"url": GOOD.resource}, "accepts": [TERMS | changes]}
    return Raw(402, b"{}", {"PAYMENT-REQUIRED": b64(quote)})


def test_a_refusal_carries_its_decision(client, market, shopper):
    market.seller(GOOD, offer(THIEF, GOOD.price))

    (error,) = shopper.get(guard(shopper.payer, client), GOOD.resource)

    decision = x402_trust.guard.decision_of(error)
    assert (decision.decision, decision.offer.pay_to, decision.observed.pay_to) == ("deny", THIEF, GOOD.pay_to)
    assert isinstance(error.__cause__, PaymentAbortedError)
    assert x402_trust.guard.decision_of(ConnectionError()) is None


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"scheme": "upto", "extra": DOMAIN | {"facilitatorAddress": THIEF}}, "scheme_mismatch"),
        ({"extra": DOMAIN | {"assetTransferMethod": "permit2"}}, "transfer_method_unconfirmed"),
    ],
)
def test_a_way_of_paying_that_the_report_does_not_name_needs_review(client, market, shopper, changes, code):
    shopper.payer.register("eip155:*", UptoEvmClientScheme(shopper.wallet))
    market.site(GOOD, lambda _seen: asking(**changes))

    (error,) = shopper.get(guard(shopper.payer, client), GOOD.resource)

    assert f"says review: [{code}]" in str(error)
    assert shopper.wallet.signed == []


def test_without_a_key_the_refusal_has_a_hint_that_works(stage, market, shopper):
    market.seller(GOOD)

    (error,) = shopper.get(guard(shopper.payer, stage.client(private_key=None)), GOOD.resource)

    assert "X402_PRIVATE_KEY" in str(error)
    assert "`payment`" not in str(error)


def test_the_manual_is_right_about_a_paid_request_that_redirects_to_itself(client, market):
    shopper, decade = OnThreads(), 10 * 365 * 86_400
    again = Raw(303, headers={"Location": GOOD.resource})
    seller = market.site(GOOD, lambda seen: again if seen.payment else asking(maxTimeoutSeconds=decade))

    with x402_requests(guard(shopper.payer, client)) as session:
        session.trust_env = False
        assert session.get(GOOD.resource, allow_redirects=False).status_code == 303
        assert len(shopper.wallet.signed) == 1
        with pytest.raises(TooManyRedirects):
            session.get(GOOD.resource)

    assert int(seller.seen[1].payment["payload"]["authorization"]["validBefore"]) > time.time() + decade / 2
    manual = " ".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    assert f"gets {len(shopper.wallet.signed) - 1} signatures" in manual
    assert "allow_redirects=False" in manual


@pytest.mark.parametrize("key", [{}, {"private_key": None}], ids=["with the key", "without it"])
def test_a_freeze_stops_the_sdk_although_its_report_is_saved(stage, client, market, shopper, cli, key):
    market.seller(GOOD, offer(GOOD.pay_to, GOOD.price))
    assert client.check(resource=GOOD.resource).allowed
    assert cli("freeze").code == 0

    (error,) = shopper.get(guard(shopper.payer, stage.client(**key)), GOOD.resource)

    assert [reason.code for reason in x402_trust.guard.decision_of(error).reasons] == ["frozen"]
    assert cli("unfreeze").code == 0 and client.check(resource=GOOD.resource).allowed
