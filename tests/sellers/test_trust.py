"""Trust costs less than what it protects, and our own experience counts."""

from dataclasses import replace

import httpx
import pytest

from tests.support.stage import DROP, SHOP, Raw, failure, once, when_paid
from x402_trust import GatePolicy, PaymentRequiredError, PaymentUnknownError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]

HOUR = 3600
THIEF = "0x" + "9" * 40


def refusal(client, url=SHOP, **arguments):
    return failure(PaymentRequiredError, client.fetch, url=url, **arguments)


def test_100_purchases_at_one_endpoint_buy_one_report(stage):
    buyer = stage.buyer(max_total_usd=2)
    for n in range(100):
        buyer.fetch(f"{SHOP}?n={n}")

    assert (len(stage.sales), stage.reports) == (100, [SHOP])


def test_20_refused_purchases_buy_at_most_two(stage, shop):
    stage.buyer().fetch(SHOP)
    shop.pay_to = THIEF

    assert {refusal(stage.buyer(), f"{SHOP}?n={n}").reason for n in range(20)} == {"gate_denied"}
    assert (len(stage.sales), len(stage.reports)) == (1, 2)


def test_a_seller_that_keeps_changing_its_terms_cannot_run_up_the_cost_of_reports(stage, shop):
    buyer = stage.buyer()
    for n in range(20):
        shop.pay_to = f"0x{n + 1:040x}"
        assert refusal(buyer).reason == "gate_denied"

    assert len(stage.reports) <= 2


def test_a_price_that_has_really_changed_costs_one_fresh_report(stage, shop):
    buyer = stage.buyer()
    buyer.fetch(SHOP)
    shop.endpoint = replace(shop.endpoint, price=20_000)

    assert [buyer.fetch(SHOP).payment.amount for _ in range(2)] == [20_000] * 2
    assert len(stage.reports) == 2


@pytest.mark.parametrize(
    ("delivered", "hours", "reports"), [(False, 0.9, 1), (False, 1.1, 2), (True, 23, 1), (True, 25, 2)]
)
def test_a_report_lasts_an_hour_or_a_day_once_the_seller_has_delivered(stage, clock, delivered, hours, reports):
    buyer = stage.buyer()
    buyer.fetch(SHOP) if delivered else buyer.check(resource=SHOP)
    clock.jump(hours * HOUR)

    assert buyer.fetch(SHOP).decision.allowed
    assert len(stage.reports) == reports


def test_a_template_is_one_report_and_its_items_stay_home(stage):
    template = stage.seller("https://shop.example.com/users/{id}").endpoint.resource
    buyer = stage.buyer()
    for name in ("alice", "bob"):
        buyer.fetch(f"https://shop.example.com/users/{name}")

    assert [httpx.URL(resource).path for resource in stage.reports] == [httpx.URL(template).path]
    assert "alice" not in repr(stage.rows())


@pytest.mark.parametrize("template", ["/famous/:id", "/famous", "https://other.example.com/item", ":var1", "/../item"])
def test_a_template_or_url_that_the_quote_only_claims_is_ignored(stage, template):
    stage.quoting(
        lambda q: (q["extensions"]["bazaar"].update(routeTemplate=template), q["resource"].update(url=template))
    )

    stage.buyer().fetch(SHOP)

    assert stage.reports == [SHOP]


def test_a_denial_names_a_better_seller(stage):
    denied = refusal(stage.buyer(), "https://storm.example.com/api/forecast")

    assert (denied.reason, denied.decision.better_alternative.resource) == (
        "gate_denied",
        "https://weather.example.com/v1/forecast",
    )


@pytest.mark.parametrize(
    ("settings", "policy", "reason"),
    [
        ({"gate_min_score": 95}, None, "gate_denied"),
        ({"gate_on_review": "deny"}, None, "gate_denied"),
        ({"gate_on_review": "allow"}, GatePolicy(), "approval_required"),
    ],
)
def test_the_policy_comes_from_the_call_or_else_the_settings(stage, shop, settings, policy, reason):
    shop.endpoint = replace(shop.endpoint, verdict="caution")

    assert refusal(stage.buyer(**settings), policy=policy).reason == reason
    assert stage.buyer(gate_on_review="allow").fetch(SHOP).charged


@pytest.mark.parametrize("reply", [Raw(503), Raw(200, b'{"recommendation": "proceed"}')], ids=["down", "unsigned"])
def test_nothing_is_paid_without_a_verified_report_under_any_policy(stage, reply):
    stage.on_paid = lambda *_: reply

    refused = refusal(stage.buyer(gate_on_review="allow", verify="warn"))

    assert (refused.reason, refused.decision.reasons[0].code, stage.sales) == ("approval_required", "no_report", [])


def test_an_endpoint_that_took_money_and_did_not_deliver_is_a_review_for_seven_days(stage, shop, clock):
    honest, shop.answer = shop.answer, lambda _: httpx.Response(500)
    buyer = stage.buyer()
    assert failure(PaymentUnknownError, buyer.fetch, url=SHOP).reason == "charged_no_answer"
    shop.answer = honest
    clock.jump(6.9 * 24 * HOUR)

    assert list(refusal(buyer).approval.reasons) == ["undelivered"]
    clock.jump(0.2 * 24 * HOUR)
    assert buyer.fetch(SHOP).charged


@pytest.mark.parametrize("takes_it", [False, True])
def test_the_chain_says_whether_a_seller_that_refused_a_request_took_the_money(stage, takes_it):
    stage.on_seller = when_paid(lambda seen, serve: (takes_it and serve(), Raw(400))[1])
    buyer = stage.buyer()
    failure(PaymentUnknownError, buyer.fetch, url=SHOP)
    stage.on_seller = None

    assert buyer.fetch(f"{SHOP}?corrected", dry_run=True).decision.allowed != takes_it


@pytest.mark.parametrize("spelling", [f"{SHOP}/", SHOP.replace("item", "%69tem")])
def test_another_spelling_of_an_endpoint_that_did_not_deliver_is_a_review_too(stage, shop, spelling):
    shop.answer = lambda _: httpx.Response(500)
    failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP)

    assert list(refusal(stage.buyer(), spelling).approval.reasons) == ["undelivered"]


def test_an_expired_payment_that_the_chain_cannot_be_asked_about_is_a_review(stage, clock):
    stage.on_seller, stage.on_rpc = when_paid(once(lambda *_: DROP)), lambda *_: Raw(429)
    failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP)
    clock.jump(400)

    assert "may have taken" in refusal(stage.buyer()).approval.reasons["undelivered"]
    stage.on_rpc = None
    assert stage.buyer().fetch(SHOP).charged


@pytest.mark.parametrize("template", ["/{id}", "/:unknown"])
def test_a_seller_cannot_get_out_of_a_denial_by_naming_a_template(stage, template):
    stage.seller("https://shop.example.com/{id}")
    stage.seller(SHOP, verdict="avoid")
    buyer = stage.buyer(gate_on_review="allow")
    assert refusal(buyer).reason == "gate_denied"
    stage.quoting(lambda quote: quote["extensions"]["bazaar"].update(routeTemplate=template))

    assert (refusal(buyer).reason, stage.reports) == ("gate_denied", [SHOP])


def test_an_old_denial_stands_until_a_fresh_report_can_be_had(stage, shop, clock):
    honest, shop.endpoint = shop.endpoint, replace(shop.endpoint, verdict="avoid")
    buyer = stage.buyer(approve=lambda _: True)
    refusal(buyer)
    clock.jump(2 * HOUR)
    shop.endpoint, stage.on_request = honest, lambda *_: Raw(503)

    assert refusal(buyer).reason == "gate_denied"
    stage.on_request = None
    assert buyer.fetch(SHOP).decision.allowed


@pytest.mark.parametrize(("value", "looked_up"), [("SECRET", "/people/***"), ("/people/SECRET", "/***")])
def test_a_query_that_a_redirect_moves_into_the_path_stays_home(stage, value, looked_up):
    moved = stage.seller("https://shop.example.com/people/SECRET").endpoint.resource
    stage.on_seller = lambda seen, serve: Raw(302, b"", {"Location": moved}) if "?" in seen.target else serve()

    assert stage.buyer(approve=lambda _: True).fetch(f"https://shop.example.com/people?q={value}").charged
    assert stage.reports == [f"https://shop.example.com{looked_up}"]
    assert "SECRET" not in repr([stage.rows(table) for table in ("payments", "decisions", "approvals")])
