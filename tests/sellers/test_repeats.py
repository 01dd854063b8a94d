"""Which calls are the same purchase, and what a repeat gets when the seller is slow or has changed."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from nacl.secret import SecretBox

from tests.support.stage import DROP, SHOP, Hold, Raw, failure, once, settle_then, wait_for, when_paid
from x402_trust import PaymentUnknownError

pytestmark = pytest.mark.usefixtures("shop")


@pytest.mark.parametrize(
    ("header", "payments"),
    [
        *((name, 1) for name in ("traceparent", "Sentry-Trace", "X-Amzn-Trace-Id", "X-Retry-Count", "X-Request-Id")),
        *((name, 2) for name in ("X-Traceroute-Host", "X-Attempted-Name", "Cookie")),
    ],
)
def test_only_tracing_and_retry_headers_may_differ_in_a_repeat(stage, header, payments):
    stage.on_seller = when_paid(once(lambda *_: DROP))
    failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP, headers={header: "first"})

    assert stage.buyer().fetch(SHOP, headers={header: "second"}).charged
    assert stage.signed == 5000 + 10_000 * payments


def test_identical_calls_share_a_payment_that_expires_while_the_seller_is_working(stage, clock):
    stage.on_seller = when_paid(once(hold := Hold(served=True)))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(stage.buyer().fetch, SHOP)
        assert hold.arrived.wait(60)
        clock.jump(400)
        wait_for(lambda: (stage.rows()[-1]["attended_at"] or 0) > (clock() - 1) * 1000)
        second = pool.submit(stage.buyer().fetch, SHOP)
        wait_for(lambda: len(stage.at_sellers) >= 3)
        with pytest.raises(TimeoutError):
            second.result(0.5)
        hold.release()

    assert (first.result().charged, second.result().charged, len(stage.sales)) == (True, False, 1)


def test_a_key_keeps_an_answer_that_the_seller_never_charged_for(stage, clock):
    stage.on_seller = when_paid(once(lambda *_: Raw(200, b"first")))
    buyer = stage.buyer()
    buyer.fetch(SHOP, idempotency_key="k")
    clock.jump(400)
    assert buyer.spend().recent[0].state == "void"

    assert (buyer.fetch(SHOP, idempotency_key="k").text, stage.sales) == ("first", [])


def test_a_repeat_that_is_turned_away_without_a_402_names_the_earlier_payment(stage):
    stage.on_seller = when_paid(settle_then(DROP))
    lost = failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP).payment
    stage.on_seller = lambda *_: Raw(409)

    repeat, other = stage.buyer().fetch(SHOP), stage.buyer().fetch(f"{SHOP}?other")

    assert (repeat.status_code, f"sent payment {lost.id}," in repeat.warnings[0], other.warnings) == (409, True, ())


def test_a_payment_is_not_sent_again_to_another_origin(stage):
    elsewhere = stage.seller("https://other.example.com/item", verdict="avoid").endpoint.resource
    stage.on_seller = when_paid(lambda *_: DROP)
    failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP)
    stage.on_seller = lambda seen, serve: Raw(302, b"", {"Location": elsewhere}) if "shop" in seen.host else serve()

    assert "another origin" in failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP).message
    assert [seen.host for seen in stage.at_sellers if seen.payment] == ["shop.example.com"]


def test_a_payment_that_followed_a_redirect_is_sent_there_again(stage):
    elsewhere = stage.seller("https://other.example.com/item").endpoint.resource
    paying = when_paid(once(lambda *_: DROP))
    stage.on_seller = lambda seen, serve: (
        Raw(302, b"", {"Location": elsewhere}) if "shop" in seen.host else paying(seen, serve)
    )
    failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP)

    assert (stage.buyer().fetch(SHOP).status_code, stage.signed) == (200, 15_000)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_goods_that_could_not_be_written_are_free_on_a_repeat(stage, cli):
    failed = cli("fetch", SHOP, "--max-usd", "0.05", "--json", "-o", "/dev/full")

    repeat = cli("fetch", SHOP, "--max-usd", "0.05", "--json")

    assert (failed.json["payment"]["id"], repeat.json["charged"]) == (repeat.json["payment"]["id"], False)
    assert len(stage.sales) == 1


def test_an_unforeseen_error_after_a_payment_names_it_and_leaves_it_open(stage, monkeypatch):
    buyer, decrypt = stage.buyer(), SecretBox.decrypt
    with monkeypatch.context() as patch:
        # The answer's headers are unsealed once it has been saved, and that now fails.
        patch.setattr(SecretBox, "decrypt", lambda *arguments: 1 / (not stage.sales) and decrypt(*arguments))
        error = failure(PaymentUnknownError, buyer.fetch, url=SHOP)

    assert (buyer.fetch(SHOP).payment.nonce, len(stage.sales)) == (error.payment.nonce, 1)
