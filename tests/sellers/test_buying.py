"""One fetch: it pays once, under the same budget as the reports, and keeps the caller's secrets."""

import asyncio
import base64
import json
import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal

import httpx
import pytest

from tests.support.stage import DROP, GOODS, SHOP, Hold, Raw, b64, failure, once, settle_then, url, wait_for, when_paid
from x402_trust import ArgumentError, PaymentRequiredError, PaymentUnknownError, SettingsError
from x402_trust.store.database import FORMAT_VERSION
from x402_trust.store.migrate import tables_of

pytestmark = pytest.mark.usefixtures("shop")


def test_it_checks_pays_and_returns_the_goods(stage, shop):
    result = stage.buyer().fetch(f"{SHOP}?q=1")

    assert (result.status_code, result.json(), json.loads(result.text)) == (200, GOODS, GOODS)
    assert (result.payment.state, result.payment.pay_to, result.payment.amount) == (
        "settled",
        shop.endpoint.pay_to,
        10_000,
    )
    assert (result.decision.decision, result.check_usd, result.charged) == ("allow", Decimal("0.005"), True)
    assert (stage.reports, stage.signed) == ([SHOP], 15_000)


def test_it_is_off_until_its_cap_is_set(stage):
    assert failure(SettingsError, stage.client().fetch, url=SHOP).reason == "fetch_off"
    assert failure(SettingsError, stage.client().fetch, url=SHOP, max_usd="1").reason == "fetch_off"
    assert stage.seen == []


@pytest.mark.parametrize("name", ["fetch_max_usd", "fetch_ask_usd", "fetch_trusted", "fetch_blocked"])
def test_a_setting_that_cannot_be_read_fetches_nothing(stage, name):
    error = failure(SettingsError, stage.buyer(**{name: "0,1 a/b:c:d ://"}).fetch, url=SHOP)

    assert name.upper() in error.message and stage.seen == []


@pytest.mark.parametrize("status", [200, 404, 500])
def test_anything_but_a_402_is_handed_over_free(stage, status):
    stage.on_seller = lambda *_: Raw(status, b"as it is")

    result = stage.buyer().fetch(SHOP)

    assert (result.status_code, result.content, result.payment, stage.signed) == (status, b"as it is", None, 0)


def test_a_delivered_purchase_is_never_cached(stage):
    buyer = stage.buyer()

    assert [buyer.fetch(SHOP).charged for _ in range(3)] == [True] * 3
    assert len(stage.sales) == 3


def test_any_method_and_body_arrive_the_same_both_times(stage):
    stage.buyer().fetch(SHOP, method="put", headers={"X-Thing": "a"}, body=b"\x00\xff")

    assert [(s.method, s.headers["x-thing"], s.body) for s in stage.at_sellers] == [("PUT", "a", b"\x00\xff")] * 2


def test_version_1_is_paid_with_the_network_as_the_seller_spelt_it(stage, shop):
    offer = {**stage.token.offer(shop.endpoint.pay_to, 10_000), "network": "base"}
    offer["maxAmountRequired"] = offer.pop("amount")
    quote = json.dumps({"x402Version": 1, "accepts": [offer]}).encode()
    stage.on_seller = lambda seen, _: Raw(200, b"ok") if "x-payment" in seen.headers else Raw(402, quote)

    assert stage.buyer().fetch(SHOP).text == "ok"
    payment = stage.at_sellers[1].payment
    assert (payment.keys() - {"payload"}, payment["network"]) == ({"x402Version", "scheme", "network"}, "base")
    assert stage.token.check(payment, shop.endpoint.pay_to, 10_000).payer == stage.address.lower()


def test_the_cheapest_offer_that_the_report_confirms_is_the_one_signed(stage, shop):
    solana = {"scheme": "exact", "network": "solana", "amount": "1", "asset": "EPj", "payTo": "9xQe"}
    others = [solana, stage.token.offer("0x" + "9" * 40, 1), stage.token.offer(shop.endpoint.pay_to, 20_000)]
    stage.quoting(lambda quote: quote.update(accepts=[*others, *quote["accepts"]]))

    paid = stage.buyer().fetch(SHOP).payment

    assert (paid.pay_to, paid.amount) == (shop.endpoint.pay_to, 10_000)


@pytest.mark.parametrize(
    ("terms", "words"),
    [({"scheme": "upto"}, "'upto'"), ({"network": "solana"}, "'solana'"), ({"amount": "0.016"}, "'0.016'")],
)
def test_a_quote_that_we_cannot_pay_says_what_it_asked_for(stage, terms, words):
    stage.quoting(lambda quote: quote["accepts"][0].update(terms))

    refusal = failure(PaymentRequiredError, stage.buyer().fetch, url=SHOP)

    assert (refusal.reason, words in refusal.message, stage.signed) == ("no_payable_offer", True, 0)


def test_a_dry_run_pays_for_nothing(stage):
    result = stage.buyer().fetch(SHOP, dry_run=True)

    assert (result.status_code, result.quote.amount_usd, stage.signed) == (402, Decimal("0.01"), 0)


@pytest.mark.parametrize(
    ("settings", "arguments", "reason"),
    [
        ({"fetch_max_usd": "0.009"}, {}, "call_cap"),
        ({"fetch_max_usd": "0.009"}, {"max_usd": "1"}, "call_cap"),
        ({}, {"max_usd": 0.009}, "call_cap"),
        ({"max_usd": 0}, {}, "auto_pay_off"),
        ({"max_total_usd": "0.012"}, {}, "total_cap"),
        ({"max_daily_usd": "0.012"}, {}, "daily_cap"),
        ({"max_calls": 1}, {}, "call_limit"),
        ({"fetch_host_daily_usd": "0.009"}, {}, "host_cap"),
        ({"allowed_pay_to": "0x" + "1" * 40}, {}, "no_payable_offer"),
        ({"private_key": None}, {}, "no_wallet"),
    ],
)
def test_no_report_is_bought_for_a_purchase_that_a_cap_refuses(stage, settings, arguments, reason):
    refusal = failure(PaymentRequiredError, stage.buyer(**settings).fetch, url=SHOP, **arguments)

    assert (refusal.reason, refusal.quote.amount_usd, stage.signed) == (reason, Decimal("0.01"), 0)


def test_the_host_cap_holds_over_processes_and_for_that_host_only(stage, clock):
    other = stage.seller("https://other.example.com/item").endpoint.resource
    stage.buyer().fetch(SHOP)
    buyer = stage.buyer(fetch_host_daily_usd="0.015")

    assert failure(PaymentRequiredError, buyer.fetch, url=f"{SHOP}?another").reason == "host_cap"
    assert buyer.fetch(other).charged
    clock.jump(86_401)
    assert buyer.fetch(SHOP).charged


@pytest.mark.slow
def test_100_concurrent_purchases_stop_exactly_at_the_cap(stage):
    async def buy():
        async with stage.async_client(fetch_max_usd="0.05", max_total_usd="0.305") as client:
            return await asyncio.gather(*(client.fetch(f"{SHOP}?n={n}") for n in range(100)), return_exceptions=True)

    results = asyncio.run(buy())

    assert [getattr(result, "reason", "paid") for result in results].count("total_cap") == 70
    assert (stage.signed, len(stage.sales), stage.reports) == (305_000, 30, [SHOP])


@pytest.mark.parametrize(("keys", "payments"), [([None] * 4, 1), (["a"] * 4, 1), (["a", "b", "a", "b"], 2)])
def test_identical_calls_in_flight_share_a_payment_unless_their_keys_differ(stage, keys, payments):
    stage.on_seller = when_paid(hold := Hold())
    buyer = stage.buyer()
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(buyer.fetch, SHOP, idempotency_key=key) for key in keys]
        wait_for(lambda: hold.arrived.is_set() and sum(not seen.payment for seen in stage.at_sellers) == 4)
        hold.release()

    assert [call.result().json() for call in calls] == [GOODS] * 4
    assert len(stage.sales) == sum(call.result().charged for call in calls) == payments


def test_a_key_gives_the_same_answer_and_refuses_another_request(stage):
    first = stage.buyer().fetch(SHOP, idempotency_key="order-1")
    again = stage.buyer().fetch(SHOP, idempotency_key="order-1")
    other = failure(ArgumentError, stage.buyer().fetch, url=f"{SHOP}?other", idempotency_key="order-1")

    assert (again.content, again.headers, again.payment.id, again.charged) == (
        first.content,
        first.headers,
        first.payment.id,
        False,
    )
    assert (other.reason, len(stage.sales)) == ("idempotency_key_reused", 1)


def test_a_repeat_sends_the_same_payment_with_the_same_identifier(stage):
    stage.quoting(lambda quote: quote["extensions"].update({"payment-identifier": {"info": {"required": True}}}))
    stage.on_seller = when_paid(once(lambda *_: DROP))

    assert failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP).payment.state == "unknown"
    assert stage.buyer().fetch(SHOP).json() == GOODS
    first, second = (seen.payment for seen in stage.at_sellers if seen.payment)
    assert first == second and len(first["extensions"]["payment-identifier"]["info"]["id"]) >= 16


@pytest.mark.parametrize("status", [301, 303, 307])
def test_a_redirect_after_paying_is_handed_over_and_signs_nothing_more(stage, status):
    stage.on_seller = when_paid(settle_then(Raw(status, b"", {"Location": SHOP})))

    result = stage.buyer().fetch(SHOP)

    assert (result.status_code, result.headers["location"], len(stage.at_sellers), stage.signed) == (
        status,
        SHOP,
        2,
        15_000,
    )


def test_a_refusal_after_paying_is_an_error_with_the_sellers_reply(stage):
    stage.on_seller = when_paid(lambda *_: Raw(422, b'{"error": "city is missing"}'))

    error = failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP)

    assert (error.status, error.response.json(), error.payment.state) == (422, {"error": "city is missing"}, "unknown")


@pytest.mark.parametrize("ending", ["delivered", "lost", "refused", "review"])
def test_no_header_query_or_body_reaches_the_service_a_log_an_error_or_the_ledger(stage, shop, caplog, ending):
    caplog.set_level(logging.DEBUG, "x402_trust")
    caplog.set_level(logging.INFO)
    target = f"{SHOP};jsessionid=SECRET1?key=SECRET2"
    stage.quoting(lambda quote: quote.update(resource={"url": target}, error="for SECRET2"))
    receipt = {"PAYMENT-RESPONSE": b64({"success": False, "errorReason": "no SECRET2, SECRET3"})}
    echo = Raw(400, b'{"error": "SECRET2 and SECRET3 are bad"}', receipt)
    replies = {"lost": DROP, "refused": echo, "delivered": Raw(200, b"ok", {"Link": target})}
    stage.on_seller = when_paid(lambda *_: replies[ending])
    shop.endpoint = replace(shop.endpoint, verdict="caution" if ending == "review" else "proceed")
    told = ""

    try:
        stage.buyer().fetch(
            target, headers=["Authorization: Bearer SECRET3"], body={"a": "SECRET4"}, idempotency_key="SECRET5"
        )
    except (PaymentUnknownError, PaymentRequiredError) as error:
        told = f"{error} {error.response and error.response.text}"

    stored = repr([stage.rows(table) for table in tables_of(FORMAT_VERSION)])
    headers = [base64.b64decode(row["header"] + "==") for row in stage.rows() if row["header"]]
    to_the_service = repr([seen for seen in stage.seen if seen.host == "127.0.0.1"])
    assert "SECRET" not in told + stored + repr(headers) + to_the_service + caplog.text
    assert (bool(told), stage.reports) == (ending != "delivered", [SHOP])


def test_reports_and_sellers_are_one_budget(stage):
    buyer = stage.buyer(max_total_usd="0.02")
    buyer.fetch(SHOP)
    buyer.trust_score(resource=url(1))

    assert failure(PaymentRequiredError, buyer.trust_score, resource=url(2)).reason == "total_cap"
    assert buyer.spend().spent_usd == Decimal("0.02")


def test_a_saved_purchase_can_be_read_again(stage, shop):
    shop.answer = lambda _: httpx.Response(200, content=b"\x89PNG\x00", headers={"content-type": "image/png"})
    saved_id = stage.buyer().fetch(SHOP).saved_id

    assert stage.client().saved(id=saved_id).content == b"\x89PNG\x00"


@pytest.mark.parametrize(("reason", "kept"), [("no such person: Jane Doe", None), ("not_found", "not_found")])
def test_of_a_sellers_reason_the_ledger_keeps_only_a_code(stage, reason, kept):
    stage.on_seller = when_paid(lambda *_: Raw(422, json.dumps({"reason": reason}).encode()))

    failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP, body={"name": "Jane Doe"})

    assert stage.rows()[-1]["error_reason"] == kept


def test_a_path_that_is_too_long_once_it_is_encoded_is_a_clear_error(stage):
    assert "longer than" in failure(ArgumentError, stage.buyer().fetch, url=f"{SHOP}/{'語' * 300}").message
