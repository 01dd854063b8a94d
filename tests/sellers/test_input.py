"""A request that the seller has said it would refuse is not paid for, and one that we cannot send is not sent."""

import pytest

from tests.support.stage import SHOP, failure
from x402_trust import ArgumentError, PaymentRequiredError

pytestmark = pytest.mark.usefixtures("shop")


@pytest.mark.parametrize(
    ("method", "arguments", "words"),
    [
        ("POST", {}, "must be POST"),
        ("POST", {"body": {"city": "Oslo"}}, "the body lacks 'days'"),
        ("POST", {"body": {"city": "Oslo", "days": None}}, "the body lacks 'days'"),
        ("POST", {"body": "not JSON"}, "no form or valid JSON object, and needs 'city', 'days'"),
        ("POST", {"body": '{"city": "Oslo", "days": 1,}'}, "no form or valid JSON object"),
        ("POST", {"method": "POST"}, "the body lacks 'city', 'days'"),
        ("GET", {"url": f"{SHOP}?city=Oslo&days="}, "the query lacks 'days'"),
    ],
)
def test_a_missing_field_is_refused_with_the_declaration(stage, shop, method, arguments, words):
    shop.method, shop.needs = method, ("city", "days")

    refusal = failure(PaymentRequiredError, stage.buyer().fetch, **{"url": SHOP} | arguments)

    assert (refusal.reason, words in refusal.message, stage.signed) == ("invalid_input", True, 0)
    assert [field.name for field in refusal.input.query + refusal.input.body] == ["city", "days"]
    assert "city" in refusal.input.example


@pytest.mark.parametrize("body", [{"city": "Oslo", "days": 0}, '{"city": "", "days": false}'])
def test_a_whole_request_is_paid(stage, shop, body):
    shop.method, shop.needs = "POST", ("city", "days")

    assert stage.buyer().fetch(SHOP, body=body).charged
    assert stage.at_sellers[1].headers["content-type"] == "application/json"


@pytest.mark.parametrize("segment", ["{id}", ":id", "%7Bid%7D", "<id>"])
def test_a_placeholder_left_in_the_path_is_refused(stage, segment):
    stage.seller("https://shop.example.com/users/{id}")

    refusal = failure(PaymentRequiredError, stage.buyer().fetch, url=f"https://shop.example.com/users/{segment}")

    assert (refusal.reason, stage.signed) == ("invalid_input", 0)


def test_version_1_declares_its_input_in_the_offer(stage):
    declared = {"input": {"method": "GET", "queryParams": {"city": {"type": "string", "required": True}, "unit": {}}}}
    stage.quoting(lambda quote: (quote.pop("extensions"), quote["accepts"][0].update(outputSchema=declared)))

    assert "lacks 'city'." in failure(PaymentRequiredError, stage.buyer().fetch, url=SHOP).message


def test_unchecked_skips_that_step_and_no_other(stage, shop):
    shop.method = "POST"

    assert stage.buyer().fetch(SHOP, unchecked=True).charged
    shop.pay_to = "0x" + "9" * 40
    assert failure(PaymentRequiredError, stage.buyer().fetch, url=SHOP, unchecked=True).reason == "gate_denied"


@pytest.mark.parametrize(
    "schema",
    [
        7,
        {"properties": []},
        {"$ref": "https://shop.example.com/schema"},
        {"properties": {"input": {"properties": {"body": {"required": [7, None], "pattern": "(a+)+$"}}}}},
    ],
)
def test_a_sellers_schema_is_only_read_for_names(stage, schema):
    stage.quoting(lambda quote: quote["extensions"]["bazaar"].update(schema=schema))

    assert stage.buyer().fetch(SHOP).charged and len(stage.at_sellers) == 2


@pytest.mark.parametrize(
    "arguments",
    [
        {"url": "shop.example.com/SECRET"},
        {"url": "https://user:SECRET@shop.example.com/"},
        {"url": f"{SHOP}?{'SECRET' * 3000}"},
        {"method": "GET / HTTP/1.1"},
        {"method": "CONNECT"},
        {"headers": ["SECRET"]},
        {"headers": {"a": "SECRET\r\nHost: other"}},
        {"headers": {"X-PAYMENT": "SECRET"}},
        {"headers": {"a": "SECRET" * 6000}},
        {"body": b"SECRET" * 1_400_000},
        {"body": {"a": float("nan")}},
        {"body": "\ud800"},
        {"max_usd": "-1"},
    ],
    ids=lambda arguments: ascii(arguments)[:40],
)
def test_a_bad_request_is_refused_without_repeating_it(stage, arguments):
    error = failure(ArgumentError, stage.buyer().fetch, **{"url": SHOP} | arguments)

    assert ("SECRET" in str(error), stage.seen) == (False, [])
