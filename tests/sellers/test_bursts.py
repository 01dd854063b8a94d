"""A report and its purchase take their room under the caps together, and a loop cannot run up reports or questions."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.stage import SHOP, Hold, Raw, failure, once
from x402_trust import PaymentRequiredError

pytestmark = pytest.mark.usefixtures("internet")


def reason_of(buyer, url):
    try:
        return buyer.fetch(url).status_code
    except PaymentRequiredError as refusal:
        return refusal.reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "balance", "reason"),
    [
        ({"max_total_usd": "0.03"}, 10**6, "total_cap"),
        ({"max_daily_usd": "0.03"}, 10**6, "daily_cap"),
        ({"max_calls": 6}, 10**6, "call_limit"),
        ({}, 30_000, "insufficient_balance"),
    ],
)
def test_a_burst_of_first_purchases_buys_goods(stage, settings, balance, reason):
    urls = [stage.seller(f"https://shop{n}.example.com/item", price=5000).endpoint.resource for n in range(20)]
    buyers, stage.balance = [stage.buyer(**settings) for _ in range(2)], balance

    with ThreadPoolExecutor(20) as pool:
        outcomes = Counter(pool.map(reason_of, buyers * 10, urls))

    assert (outcomes, len(stage.reports), stage.rows("approvals")) == ({200: 3, reason: 17}, 3, [])


def test_room_is_kept_while_the_report_is_bought_and_given_back_after_a_denial(stage):
    stage.seller(verdict="avoid")
    buyer, stage.on_paid = stage.buyer(max_total_usd="0.015"), (hold := Hold())
    with ThreadPoolExecutor() as pool:
        purchase = pool.submit(reason_of, buyer, SHOP)
        assert hold.arrived.wait(60)
        crowded_out = failure(PaymentRequiredError, buyer.trust_score, resource=f"{SHOP}/other")
        hold.release()

    assert (purchase.result(), "$0.01 for purchases that are under way" in crowded_out.message) == ("gate_denied", True)
    assert buyer.trust_score(resource=f"{SHOP}/other").charged


def loop(stage, count, verdict="caution", **settings):
    buyer = stage.buyer(**settings)
    urls = (stage.seller(f"{SHOP}/{n}", price=1000, verdict=verdict).endpoint.resource for n in range(count))
    return Counter(reason_of(buyer, url) for url in urls)


@pytest.mark.parametrize(("verdict", "reason"), [("caution", "approval_required"), ("avoid", "gate_denied")])
def test_reports_that_led_to_no_purchase_count_against_their_host(stage, verdict, reason):
    assert (loop(stage, 8, verdict, fetch_host_daily_usd="0.01"), stage.signed) == ({reason: 2, "host_cap": 6}, 10_000)


def test_so_do_repeated_reports_on_one_endpoint(stage, clock):
    stage.seller(price=1000, verdict="avoid")
    buyer = stage.buyer(fetch_host_daily_usd="0.01")

    for _ in range(8):
        assert reason_of(buyer, SHOP) in ("gate_denied", "host_cap")
        clock.jump(3700)

    assert stage.signed == 10_000


def test_a_report_on_a_cheap_endpoint_does_not_take_the_room_that_its_host_holds_for_another(stage):
    stage.seller(f"{SHOP}/dear", price=10_000)
    stage.seller(f"{SHOP}/cheap", price=1000, verdict="avoid")
    buyer, stage.on_paid = stage.buyer(fetch_host_daily_usd="0.011"), once(hold := Hold())
    with ThreadPoolExecutor() as pool:
        dear = pool.submit(reason_of, buyer, f"{SHOP}/dear")
        assert hold.arrived.wait(60)
        cheap = reason_of(buyer, f"{SHOP}/cheap")
        hold.release()

    assert (dear.result(), cheap) == (200, "host_cap")


def test_identical_calls_that_get_no_report_leave_no_room_held(stage, shop):
    buyer, stage.on_request = stage.buyer(max_total_usd="0.015"), lambda *_: Raw(503, b"{}")

    with ThreadPoolExecutor() as pool:
        for _ in range(5):
            assert set(pool.map(reason_of, [buyer] * 2, [SHOP] * 2)) == {"approval_required"}
            assert stage.rows("holds") == []


def test_reports_that_led_to_a_purchase_do_not(stage):
    assert loop(stage, 6, "proceed", fetch_host_daily_usd="0.005") == {200: 5, "host_cap": 1}


def test_a_report_does_not_stand_in_the_way_of_its_own_purchase_once_that_is_approved(stage, cli):
    stage.seller(verdict="caution")
    buyer = stage.buyer(fetch_host_daily_usd="0.01")
    approval = failure(PaymentRequiredError, buyer.fetch, url=SHOP).approval
    assert cli("approve", approval.id, "--yes").code == 0

    assert buyer.fetch(SHOP).charged
    assert [float(level.used) for level in buyer.spend().levels if level.reason == "host_cap"] == [0.01]


def test_open_questions_are_bounded(stage, cli):
    stage.seller(verdict="caution")
    buyer = stage.buyer()

    outcomes = Counter(reason_of(buyer, f"{SHOP}?n={n}") for n in range(53))

    waiting = cli("approvals", "--json").json["approvals"]
    assert (outcomes, len(waiting)) == ({"approval_required": 50, "too_many_questions": 3}, 50)
    assert cli("reject", waiting[0]["id"]).code == 0
    assert reason_of(buyer, f"{SHOP}?another") == "approval_required"
