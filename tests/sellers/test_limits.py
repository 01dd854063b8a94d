"""A seller cannot make us wait or read without end."""

import gzip
import itertools
import time

import psutil
import pytest

from tests.support.stage import SHOP, Raw, b64, failure, settle_then, when_paid
from x402_trust import PaymentUnknownError, ServiceError

pytestmark = pytest.mark.usefixtures("shop")

BOMB = gzip.compress(bytes(40 * 2**20))
PACKED = {"Content-Encoding": "gzip"}


def endless():
    return itertools.repeat(b" " * 65536)


def dripping():
    while True:
        time.sleep(0.02)
        yield b" "


@pytest.mark.parametrize(
    "reply",
    [
        Raw(402, endless()),
        Raw(402, BOMB, PACKED),
        Raw(402, b"[" * 60_000),
        Raw(402, b"<html>"),
        Raw(402, b"", {"Payment-Required": "%%"}),
    ],
    ids=["endless", "packed", "nested", "html", "garbled"],
)
def test_a_quote_that_cannot_be_read_is_refused(stage, reply):
    stage.on_seller = lambda *_: reply

    assert (failure(ServiceError, stage.buyer().fetch, url=SHOP).reason, stage.signed) == ("invalid_quote", 0)


def test_a_quote_in_the_header_is_paid_whatever_its_body(stage, shop):
    page = Raw(402, endless(), {"Payment-Required": b64(stage.service.market.quote(shop))})
    stage.on_seller = lambda seen, serve: serve() if seen.payment else page

    assert stage.buyer().fetch(SHOP).charged


@pytest.mark.parametrize("reply", [Raw(200, endless()), Raw(200, BOMB, PACKED)], ids=["endless", "packed"])
def test_an_answer_over_32_mb_is_refused_and_its_payment_is_on_record(stage, reply):
    stage.on_seller = when_paid(settle_then(reply))

    error = failure(PaymentUnknownError, stage.buyer(fetch_max_bytes=32 * 2**20).fetch, url=SHOP)

    assert ("32 MB" in error.message, error.payment.amount) == (True, 10_000)


def test_a_slow_seller_meets_one_deadline(stage):
    stage.on_seller = lambda *_: Raw(200, dripping())

    assert failure(ServiceError, stage.buyer(timeout_ms=300).fetch, url=SHOP).reason == "timeout"


def test_a_packed_answer_is_unpacked_and_one_that_is_cut_off_is_not_taken_for_whole(stage):
    packed = gzip.compress(b"goods" * 1000)
    stage.on_seller = lambda seen, _: Raw(200, packed if seen.target == "/item" else packed[:-12], PACKED)

    result = stage.buyer().fetch(SHOP)

    assert (result.text, result.headers.get("content-encoding")) == ("goods" * 1000, None)
    assert failure(ServiceError, stage.buyer().fetch, url=f"{SHOP}/cut").reason == "connection_lost"


@pytest.mark.slow
def test_connections_to_many_hosts_do_not_pile_up(stage):
    buyer, before = stage.buyer(), psutil.Process().num_fds()
    for n in range(70):
        assert buyer.fetch(stage.seller(f"https://free{n}.example.com/", price=0).endpoint.resource).status_code == 200

    # Each has four ends in this process, with the proxy and the seller.
    assert psutil.Process().num_fds() - before < 4 * 45
