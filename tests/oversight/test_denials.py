"""A denial outlives another spelling of the URL, a template, a redirect and the pruning of its report."""

from dataclasses import replace

import httpx
import pytest

from tests.support.stage import SHOP, Raw, failure
from x402_trust import PaymentRequiredError

HOST = "https://shop.example.com"
DENIED = f"{HOST}/v1/x"


@pytest.fixture
def buyer(stage, internet):
    """The seller sells DENIED under any path. The service says to avoid DENIED, and to proceed with all else."""
    market = stage.service.market
    good, bad = stage.seller(f"{HOST}/v1/{{name}}"), stage.seller(DENIED, verdict="avoid")
    bad.pay_to = good.pay_to = None
    honest_report = market.report

    def report(resource, now):
        found = honest_report(DENIED, now)
        fine = {"resource": resource, "recommendation": "proceed", "flagsDetailed": []}
        return found if resource == DENIED else found | fine

    def sell(seen, _serve):
        return stage.sell(replace(seen, target="/v1/x"))

    market.report, stage.on_seller = report, sell
    return stage.buyer(gate_on_review="allow", approve=lambda _: "always")


def is_denied(stage, buyer, url):
    return (failure(PaymentRequiredError, buyer.fetch, url=url).reason, stage.sales) == ("gate_denied", [])


def name_a_template(stage, template):
    stage.quoting(lambda quote: quote["extensions"]["bazaar"].update(routeTemplate=template))


def test_the_seller_is_paid_under_another_spelling_while_there_is_no_denial(buyer):
    assert buyer.fetch(f"{HOST}/v1/%78").charged


@pytest.mark.parametrize("path", ["/v1/%78", "/v1/x/", "/V1/X", "/v1//x", "/v1/y/%2e%2e/x"])
def test_another_spelling_is_denied_and_costs_no_report(stage, buyer, path):
    assert is_denied(stage, buyer, DENIED)

    assert is_denied(stage, buyer, HOST + path)
    assert (buyer.check(resource=HOST + path).decision, stage.reports) == ("deny", [DENIED])


def test_a_report_that_was_only_read_denies_another_spelling_too(stage, buyer):
    buyer.trust_score(resource=DENIED)

    assert is_denied(stage, buyer, f"{HOST}/v1/%78")


@pytest.mark.parametrize(("target", "template"), [("/v1/x/", "/v1/:name/"), ("/v2/other", None)])
def test_a_redirect_and_a_template_do_not_get_round_it(stage, buyer, target, template):
    assert is_denied(stage, buyer, DENIED)
    sell = stage.on_seller
    stage.on_seller = lambda seen, serve: (
        Raw(308, b"", {"Location": target}) if seen.target == "/v1/x" else sell(seen, serve)
    )
    name_a_template(stage, template)

    assert is_denied(stage, buyer, DENIED)


def test_it_outlives_the_pruning_of_its_report(stage, buyer):
    assert is_denied(stage, buyer, DENIED)
    sell, stage.on_seller = stage.on_seller, None
    stage.seller("https://big.example.com/file", answer=lambda _: httpx.Response(200, content=bytes(30_000)))
    for _ in range(5):
        stage.buyer(fetch_trusted="big.example.com", max_store_bytes=100_000).fetch("https://big.example.com/file")
    assert "x402_trust_score" not in [answer.tool for answer in buyer.saved()]
    stage.sales.clear()
    stage.on_seller, stage.on_request = sell, lambda *_: Raw(503)

    assert is_denied(stage, buyer, DENIED)
    assert buyer.check(resource=DENIED).decision == "deny"
    stage.on_request = None
    name_a_template(stage, "/v1/:name")
    assert is_denied(stage, buyer, DENIED)


def test_an_old_denial_is_looked_into_again_and_a_newer_report_lifts_it(stage, buyer, clock):
    assert is_denied(stage, buyer, DENIED)
    name_a_template(stage, "/v1/:name")
    clock.jump(3 * 86_400)
    assert is_denied(stage, buyer, DENIED)

    stall = stage.service.market.stalls[-1]
    stall.endpoint = replace(stall.endpoint, verdict="proceed")
    clock.jump(7200)
    assert (buyer.fetch(DENIED).charged, stage.reports) == (True, [DENIED] * 3)


@pytest.mark.parametrize("later", [None, "/v1/:other"])
def test_a_denial_of_a_template_outlives_that_template(stage, internet, later):
    stage.seller(f"{HOST}/v1/{{name}}", verdict="avoid")
    buyer = stage.buyer(approve=lambda _: "always")
    assert is_denied(stage, buyer, DENIED)
    name_a_template(stage, later)

    assert is_denied(stage, buyer, f"{HOST}/v1/y")
    assert len(stage.reports) == 1


def redirect(stage, target):
    stage.on_seller = lambda seen, serve: Raw(307, b"", {"Location": target}) if seen.target == "/item" else serve()


def test_a_swapped_payee_is_still_denied_after_a_redirect_on_the_same_origin(stage, shop):
    shop.pay_to = stage.seller(f"{SHOP}2", verdict="unverified").pay_to = "0x" + "9" * 40
    buyer = stage.buyer(gate_on_review="allow")
    assert is_denied(stage, buyer, SHOP)
    redirect(stage, f"{SHOP}2")

    assert is_denied(stage, buyer, SHOP)


def test_the_report_that_lifts_a_denial_does_not_vouch_for_where_the_url_now_leads(stage, shop, clock):
    honest, shop.endpoint = shop.endpoint, replace(shop.endpoint, verdict="avoid")
    target = stage.seller("https://other.example.com/bad", verdict="avoid", pay_to=honest.pay_to).endpoint.resource
    assert is_denied(stage, stage.buyer(), SHOP)
    clock.jump(7200)
    shop.endpoint = honest
    redirect(stage, target)

    assert (is_denied(stage, stage.buyer(), SHOP), stage.reports) == (True, [SHOP, SHOP, target])


def test_a_mistyped_url_that_cannot_be_paid_does_not_deny_the_right_one(stage, shop):
    mistyped = stage.seller(f"{HOST}/Item", verdict="not-payable").endpoint.resource
    assert stage.client().check(resource=mistyped).decision == "deny"

    assert stage.buyer().fetch(SHOP).charged
