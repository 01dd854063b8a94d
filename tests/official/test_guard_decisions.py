"""What the official SDK signs once it is guarded. The stage sells the reports."""

import pytest

from tests.official.market import ALSO_GOOD, BAD, DOUBTFUL, GOOD, THIEF
from tests.support.official import offer
from tests.support.stage import DROP, Raw
from x402_trust import GatePolicy
from x402_trust.guard import guard
from x402_trust.sandbox import catalogue
from x402_trust.sandbox.service import Response

pytestmark = pytest.mark.slow


def looked_up(stage):
    return [seen.json["resource"] for seen in stage.requests if seen.payment]


def test_a_good_seller_is_paid(stage, client, market, shopper, facilitator):
    seller = market.seller(GOOD)

    (response,) = shopper.get(guard(shopper.payer, client), GOOD.resource + "?key=private")

    assert (response.status_code, response.json()) == (200, {"from": GOOD.host})
    assert shopper.wallet.signed == [(GOOD.pay_to, GOOD.price)]
    assert len(seller.payments) == 1
    assert [(s.success, s.payer) for s in facilitator.settlements] == [(True, shopper.wallet.address)]
    assert looked_up(stage) == [GOOD.resource]


@pytest.mark.parametrize(
    ("endpoint", "offers", "claims", "reason"),
    [
        pytest.param(GOOD, [offer(THIEF, GOOD.price)], None, "payee_mismatch", id="swaps its payee"),
        pytest.param(GOOD, [offer(GOOD.pay_to, GOOD.price + 1)], None, "price_above_advertised", id="raises its price"),
        pytest.param(BAD, [offer(GOOD.pay_to, GOOD.price)], GOOD.resource, "verdict_avoid", id="claims another URL"),
        pytest.param(DOUBTFUL, [], None, "verdict_caution", id="needs review"),
        pytest.param(
            GOOD,
            [offer(THIEF, GOOD.price), offer(GOOD.pay_to, GOOD.price)],
            None,
            "payee_mismatch",
            id="shows the honest offer second",
        ),
    ],
)
def test_nothing_is_signed_for_a_seller_that(stage, client, market, shopper, endpoint, offers, claims, reason):
    seller = market.seller(endpoint, *offers, claims=claims)

    (error,) = shopper.get(guard(shopper.payer, client), endpoint.resource)

    assert f"[{reason}]" in str(error)
    assert (shopper.wallet.signed, seller.payments) == ([], [])
    assert looked_up(stage) == [endpoint.resource]


def test_the_offer_that_the_sdk_chose_is_the_one_checked(client, market, shopper):
    seller = market.seller(GOOD, offer(GOOD.pay_to, GOOD.price), offer(THIEF, GOOD.price))
    shopper.payer.register_policy(lambda _version, offers: offers[::-1])

    (error,) = shopper.get(guard(shopper.payer, client), GOOD.resource)

    assert "[payee_mismatch]" in str(error)
    assert (shopper.wallet.signed, seller.payments) == ([], [])


@pytest.mark.parametrize(("pay_to", "signs"), [(GOOD.pay_to, True), (THIEF, False)], ids=["honest", "swapped"])
def test_a_version_1_quote_is_checked_too(client, market, shopper, pay_to, signs):
    terms = {"scheme": "exact", "network": "base", "maxAmountRequired": str(GOOD.price), "payTo": pay_to}
    terms |= {"asset": catalogue.BASE.usdc, "resource": GOOD.resource, "maxTimeoutSeconds": 60}
    quote = {"x402Version": 1, "accepts": [terms | {"extra": {"name": "USD Coin", "version": "2"}}]}
    seller = market.site(GOOD, lambda seen: Response(200, {}) if "x-payment" in seen.headers else Response(402, quote))

    shopper.get(guard(shopper.payer, client), GOOD.resource)

    assert shopper.wallet.signed == [(GOOD.pay_to, GOOD.price)] * signs
    assert ["x-payment" in seen.headers for seen in seller.seen] == [False] + [True] * signs


@pytest.mark.parametrize(("start", "end", "signs"), [(GOOD, BAD, False), (BAD, ALSO_GOOD, True)])
def test_a_redirect_is_judged_by_where_it_ends(stage, client, market, shopper, start, end, signs):
    market.site(start, lambda _seen: Raw(307, headers={"Location": end.resource}))
    seller = market.seller(end, claims=start.resource)

    shopper.get(guard(shopper.payer, client), start.resource)

    assert looked_up(stage) == [end.resource]
    assert shopper.wallet.signed == [(end.pay_to, end.price)] * signs
    assert len(seller.payments) == signs


def test_a_private_seller_is_neither_looked_up_nor_paid(stage, client, market, shopper):
    private = catalogue.find("https://billing.internal/v1/thing")
    seller = market.seller(private, claims=GOOD.resource)

    (error,) = shopper.get(guard(shopper.payer, client), private.resource)

    assert "[private_address]" in str(error)
    assert (shopper.wallet.signed, seller.payments, stage.seen) == ([], [], [])


def break_the_gate(stage, client, monkeypatch):
    monkeypatch.setattr("x402_trust.gate.rules.decide", lambda *_: 1 / 0)


def lose_the_service(stage, client, monkeypatch):
    stage.on_request = lambda _seen, _serve: DROP


def forge_the_report(stage, client, monkeypatch):
    def forge(_seen, serve):
        response = serve()
        response.body["score"] = 100
        return response

    stage.on_paid = forge


def close_the_client(stage, client, monkeypatch):
    client.close()


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (break_the_gate, "could not check this payment: ZeroDivisionError"),
        (lose_the_service, "[no_report]"),
        (forge_the_report, "[no_report]"),
        (close_the_client, "The client is closed"),
    ],
)
def test_a_failure_of_the_gate_aborts(stage, client, market, shopper, monkeypatch, fault, words):
    seller = market.seller(GOOD)
    guarded = guard(shopper.payer, client, policy=GatePolicy(on_review="allow"))
    fault(stage, client, monkeypatch)

    (error,) = shopper.get(guarded, GOOD.resource)

    assert words in str(error)
    assert (shopper.wallet.signed, seller.payments) == ([], [])
