"""Moments at which acting on the first thing that we see would lose money or pay twice."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.signer import Signer
from tests.support.stage import DROP, Hold, failure, once, settle_then, url
from x402_trust import PaymentRequiredError, PaymentUnknownError
from x402_trust.sandbox.service import Response


def test_a_node_that_lags_behind_the_latest_block_cannot_void_a_used_payment(stage, clock):
    """Behind one RPC address, one node names a block after the expiry, and another has yet to see the transfer."""
    client = stage.client(max_total_usd="0.005")
    stage.on_paid = once(settle_then(DROP))
    failure(PaymentUnknownError, client.trust_score, resource=url(1))
    clock.jump(600)

    def two_nodes(seen, serve):
        asks_for_latest = seen.json["method"] == "eth_call" and seen.json["params"][1] == "latest"
        is_about_the_nonce = stage.authorizations[0]["nonce"][2:] in seen.body.decode()
        return Response(200, {"result": f"0x{0:064x}"}) if asks_for_latest and is_about_the_nonce else serve()

    stage.on_rpc = two_nodes

    assert failure(PaymentRequiredError, client.trust_score, resource=url(2)).reason == "total_cap"
    assert ([row["state"] for row in stage.rows()], stage.signed) == (["settled"], 5000)


@pytest.fixture
def on_pause(monkeypatch):
    """Calls a function whenever a client pauses for less than a second, which is how it waits for another call."""

    def install(function):
        async def sleep(seconds, *rest, real=asyncio.sleep):
            if 0 < seconds < 1:
                function()
            return await real(seconds, *rest)

        monkeypatch.setattr(asyncio, "sleep", sleep)

    return install


def test_a_call_waits_for_another_that_is_sending_the_same_purchase(stage, on_pause):
    stage.on_paid = once(hold := Hold())
    with ThreadPoolExecutor() as pool:
        first = pool.submit(stage.client().trust_score, resource=url(1))
        assert hold.arrived.wait(60)
        on_pause(hold.release)
        second = stage.client().trust_score(resource=url(1))
        hold.release()

    assert (len(stage.payments), second.charged) == (1, False)
    assert first.result().raw == second.raw


def test_a_call_waits_for_another_that_is_signing_the_same_purchase(stage, on_pause):
    is_signing, may_sign = threading.Event(), threading.Event()

    def slowly(signature):
        if not is_signing.is_set():
            is_signing.set()
            may_sign.wait(60)
        return signature

    signer = Signer(slowly)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(stage.client(signer).trust_score, resource=url(1))
        assert is_signing.wait(60)
        on_pause(may_sign.set)
        second = stage.client(signer).trust_score(resource=url(1))
        may_sign.set()

    assert ([row["state"] for row in stage.rows()], first.result().charged, second.charged) == (
        ["settled"],
        True,
        False,
    )


def test_an_answer_that_is_being_handed_to_another_caller_is_not_handed_out_again(stage, on_pause):
    """The first caller has its watch, and its process has yet to close the payment. The second wants its own."""
    with stage.client(max_usd="0.20") as client:
        first = client.watch_create(endpoint=url(1))
    # The time is ahead, so that the answer is still new however slow this machine is.
    stage.alter("UPDATE payments SET closed = 0, attended_at = ?", int(time.time() * 1000) + 60_000)
    on_pause(lambda: stage.alter("UPDATE payments SET closed = 1 WHERE id = ?", first.payment.id))

    second = stage.client(max_usd="0.20").watch_create(endpoint=url(1))

    assert second.charged and second.data.watch_id != first.data.watch_id
