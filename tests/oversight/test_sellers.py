"""Each seller's totals agree with the payments that they count."""

import time
from dataclasses import replace
from decimal import Decimal

import httpx
import pytest

from tests.support.stage import DROP, SHOP, failure, when_paid
from x402_trust import Owner, PaymentUnknownError

DAY = 86_400
DEAR = "https://dear.example.com/item"


def listed(stage, **settings):
    with Owner(stage.settings(**settings)) as owner:
        return owner.sellers()


def totals(stage, **settings):
    return [
        (each.host, each.spent_usd, each.purchases, each.delivered, each.failed) for each in listed(stage, **settings)
    ]


def test_it_counts_what_came_and_what_did_not_and_leaves_out_the_reports(stage, shop, cli):
    stage.seller(DEAR, 40_000)
    buyer = stage.buyer()
    buyer.fetch(SHOP), buyer.fetch(SHOP), buyer.fetch(DEAR)
    stage.on_seller = when_paid(lambda _, serve: replace(serve(), status=500))
    failure(PaymentUnknownError, buyer.fetch, url=SHOP)

    assert totals(stage) == [
        ("dear.example.com", Decimal("0.04"), 1, 1, 0),
        ("shop.example.com", Decimal("0.03"), 3, 2, 1),
    ]
    assert "shop.example.com $0.03 2 1" in cli("sellers").words
    page = cli("sellers", "--json", "--limit", "1").json
    assert (page["nextOffset"], page["sellers"][0]["prices"][0][1]) == (1, 0.04)


def test_a_failure_ends_when_a_repeat_gets_the_answer_or_the_payment_proves_void(stage, shop, clock):
    stage.seller(DEAR, 40_000)
    buyer = stage.buyer()
    stage.on_seller = when_paid(lambda *_: DROP)
    for target in (SHOP, DEAR):
        failure(PaymentUnknownError, buyer.fetch, url=target)
    assert [(each.failed, each.latency_ms) for each in listed(stage)] == [(1, None), (1, None)]

    stage.on_seller = None
    buyer.fetch(SHOP)
    clock.jump(3600)

    assert totals(stage) == [("shop.example.com", Decimal("0.01"), 1, 1, 0)]


def test_latency_is_the_mean_time_that_the_seller_took(stage, shop):
    shop.answer = lambda _: (time.sleep(0.05), httpx.Response(200, json={}))[1]
    for _ in range(2):
        stage.buyer().fetch(SHOP)

    first, second = (row["latency_ms"] for row in stage.rows() if row["host"])

    assert min(first, second) >= 50 and listed(stage)[0].latency_ms == round((first + second) / 2)


@pytest.mark.slow
def test_prices_are_the_means_of_the_last_30_days_with_a_purchase(stage, shop, clock, cli):
    clock.jump(DAY - clock() % DAY + 60)
    buyer = stage.buyer(fetch_trusted="shop.example.com")
    for price in [*[10_000] * 30, 20_000]:
        clock.jump(2 * DAY)
        shop.endpoint = replace(shop.endpoint, price=price)
        buyer.fetch(SHOP)
    shop.endpoint = replace(shop.endpoint, price=10_000)
    last = buyer.fetch(SHOP).payment

    [seller] = listed(stage)

    today = int(clock() // DAY * DAY * 1000)
    assert seller.prices == [
        *((today - n * 2 * DAY * 1000, Decimal("0.01")) for n in range(29, 0, -1)),
        (today, Decimal("0.015")),
    ]
    assert (seller.last_price_usd, seller.last_at, seller.purchases) == (Decimal("0.01"), last.created_at, 32)
    assert f"$0.015 from {time.strftime('%Y-%m-%d', time.gmtime(today // 1000))}" in cli("sellers").words


@pytest.mark.slow
def test_an_agent_and_a_wallet_see_their_own_and_an_owner_without_a_key_sees_all(stage, shop, cli):
    for name in ("ann", "bob"):
        cli("agents", "add", name, "--daily-usd", "1")
    for settings in ({}, {"agent": "ann"}, {"agent": "ann", "private_key": "11" * 32}):
        stage.buyer(**settings).fetch(SHOP)

    def purchases(**settings):
        return [each.purchases for each in listed(stage, **settings)]

    assert (purchases(agent="bob"), purchases(agent="ann"), purchases()) == ([], [1], [2])
    assert (purchases(agent="ann", private_key=None), purchases(private_key=None)) == ([2], [3])
