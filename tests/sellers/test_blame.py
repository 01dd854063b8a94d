"""A seller is blamed for its own failures, and for nothing else."""

import httpx
import pytest

from tests.support.stage import DROP, GOODS, SHOP, Raw, failure, settle_then, when_paid
from x402_trust import PaymentRequiredError, PaymentUnknownError


@pytest.fixture
def history(stage, shop):
    """Make a purchase for each status. Returns the client."""

    def make(*statuses, url=SHOP):
        buyer = stage.buyer(approve=lambda _: "once")
        for number, status in enumerate(statuses):
            stage.service.market.stalls[-1].answer = lambda _, status=status: httpx.Response(status, json=GOODS)
            try:
                buyer.fetch(f"{url}?n={number}")
            except PaymentUnknownError as error:
                assert (error.payment.delivered, error.payment.http_status) == (False, status)
        shop.answer = lambda _: httpx.Response(200, json=GOODS)
        return stage.buyer()

    return make


def test_one_failure_after_deliveries_is_a_warning_until_the_next_delivery(history):
    buyer = history(200, 200, 200, 400)

    [warning] = buyer.fetch(SHOP).warnings

    assert ("did not deliver (HTTP 400)" in warning, buyer.fetch(SHOP).warnings) == (True, ())


@pytest.mark.parametrize(
    ("statuses", "outcome"),
    [((500,), "review"), ((200, 400, 500), "review"), ((200, 400, 200, 400), "allow"), ((500, 200), "allow")],
)
def test_a_review_follows_two_failures_in_a_row_or_one_with_no_delivery_before_it(history, statuses, outcome):
    buyer = history(*statuses)

    assert buyer.fetch(SHOP, dry_run=True).decision.decision == outcome
    assert buyer.check(resource=SHOP).decision == outcome


def test_a_check_knows_of_a_seller_that_charged_and_hung_up(stage, shop):
    stage.on_seller = when_paid(settle_then(DROP))
    failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP)

    assert [reason.code for reason in stage.client().check(resource=SHOP).reasons] == ["undelivered"]


def test_a_failure_under_a_template_counts_for_its_items(stage, history):
    stage.seller("https://shop.example.com/users/{id}")

    assert (
        history(500, url="https://shop.example.com/users/7").check(resource="https://shop.example.com/users/8").decision
        == "review"
    )


def test_our_own_size_limit_is_not_the_sellers_failure(stage, shop):
    stage.on_seller = when_paid(settle_then(Raw(200, (bytes(2**20) for _ in range(40)))))
    failure(PaymentUnknownError, stage.buyer().fetch, url=f"{SHOP}?size=large")
    stage.on_seller = None

    assert stage.buyer().fetch(SHOP).warnings == ()


def test_a_refusal_of_ours_is_no_failure(stage, shop):
    failure(PaymentRequiredError, stage.buyer(fetch_max_usd="0.001").fetch, url=SHOP)

    assert stage.buyer().fetch(SHOP).decision.allowed
