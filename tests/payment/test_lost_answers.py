"""After signing: one nonce for one purchase, and only the chain's proof frees an amount."""

import gzip
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.stage import DROP, Hold, Raw, Response, b64, failure, once, settle_then, url, wait_for
from x402_trust import PaymentRequiredError, PaymentUnknownError, ServiceError, X402TrustError

TRANSACTION = "0x" + "ab" * 32


def lose_a_payment(stage, client, *, settled=False):
    stage.on_paid = once(settle_then(DROP) if settled else lambda seen, serve: DROP)
    return failure(PaymentUnknownError, client.trust_score, resource=url(1))


@pytest.mark.parametrize("reply", [Raw(500), Raw(429), Raw(402, b"{}"), DROP], ids=["500", "429", "402", "dropped"])
@pytest.mark.parametrize("fresh", [None, True])
def test_p3_a_retry_sends_the_same_payment(stage, client, reply, fresh):
    stage.on_paid = once(lambda seen, serve: reply)
    before = stage.balance
    failure(PaymentUnknownError, client.trust_score, resource=url(1))
    assert len(stage.payments) == 1
    assert client.trust_score(resource=url(1), fresh=fresh).payment.state == "settled"
    first, second = stage.payments
    assert (first, before - stage.balance, client.spend().paid_calls) == (second, 5000, 1)


def test_p3_a_retry_after_a_restart_sends_the_same_payment(stage, serve):
    stage.on_paid = once(lambda seen, serve: DROP)
    with serve() as host:
        assert host.call("x402_trust_score", resource=url(1))["payment"]["state"] == "unknown"
    assert serve().call("x402_trust_score", resource=url(1))["paid"] is True
    first, second = stage.payments
    assert first == second


def test_p3_a_retry_needs_no_room_under_the_cap(stage):
    client = stage.client(max_total_usd="0.005")
    lose_a_payment(stage, client)
    assert client.trust_score(resource=url(1)).cost == stage.signed == 5000


@pytest.mark.parametrize("rpc_works", [True, False])
def test_a_settled_payment_that_is_refused_is_a_lost_answer_and_a_later_call_buys_anew(stage, client, rpc_works):
    lose_a_payment(stage, client, settled=True)
    stage.on_rpc = None if rpc_works else lambda seen, serve: Raw(503)
    error = failure(PaymentUnknownError, client.trust_score, resource=url(1))
    [authorization] = stage.authorizations
    assert error.reason == "charged_answer_lost"
    assert "charged, answer lost" in error.message and authorization["nonce"] in error.message
    client.trust_score(resource=url(1))
    assert len(stage.authorizations) == 2


def test_a_receipt_on_an_error_proves_the_charge(stage, client):
    stage.on_paid = once(lambda seen, serve: Raw(500, b"", serve().headers))
    first = failure(PaymentUnknownError, client.trust_score, resource=url(1))
    second = failure(PaymentUnknownError, client.trust_score, resource=url(1))
    assert (first.reason, second.reason) == ("charged_no_answer", "charged_answer_lost")
    assert first.payment.transaction in second.message
    assert len(stage.authorizations) == 1


@pytest.mark.parametrize(
    "reply",
    [
        Raw(402, b"{}", {"PAYMENT-RESPONSE": b64({"errorReason": "settlement_pending", "transaction": TRANSACTION})}),
        Response(402, {"errorReason": "settlement_pending", "transaction": TRANSACTION}),
        Response(502, {"reason": "settlement_uncertain", "txHash": TRANSACTION}),
    ],
    ids=["header", "body", "uncertain"],
)
def test_p4_a_pending_settlement_shows_its_hash_and_is_never_signed_again(stage, client, reply):
    stage.on_paid = lambda seen, serve: reply
    for _ in range(3):
        error = failure(PaymentUnknownError, client.trust_score, resource=url(1))
        assert (error.reason, error.payment.state) == ("settlement_pending", "unknown")
        assert TRANSACTION in error.message
    assert len(stage.authorizations) == 1


def test_the_services_word_that_it_did_not_charge_frees_nothing(stage):
    stage.on_paid = lambda seen, serve: Response(400, {"error": "unknown endpoint", "notCharged": True})
    client = stage.client(max_total_usd="0.005")
    error = failure(ServiceError, client.trust_score, resource=url(1))
    assert (error.status, error.payment.state) == (400, "unknown")
    assert failure(PaymentRequiredError, client.trust_score, resource=url(2)).reason == "total_cap"
    assert len(stage.payments) == 1


def test_a_standing_payment_is_not_sent_to_a_payee_that_is_no_longer_allowed(stage, client):
    lose_a_payment(stage, client)
    failure(PaymentUnknownError, stage.client(allowed_pay_to="0x" + "1" * 40).trust_score, resource=url(1))
    assert len(stage.payments) == 1


def test_an_authorization_that_expired_unused_frees_its_amount(stage, clock):
    client = stage.client(max_total_usd="0.005")
    lose_a_payment(stage, client)
    clock.jump(280)
    assert failure(PaymentRequiredError, client.trust_score, resource=url(2)).reason == "total_cap"
    clock.jump(25)
    client.trust_score(resource=url(1))
    assert [row["state"] for row in stage.rows()] == ["void", "settled"]
    assert len(stage.authorizations) == 2


def test_an_authorization_that_was_used_is_settled(stage, client, clock):
    lose_a_payment(stage, client, settled=True)
    clock.jump(600)
    spend = client.spend()
    assert ([payment.state for payment in spend.recent], spend.unknown, spend.paid_calls) == (["settled"], [], 1)


def answering(method, result):
    def set_up(stage):
        reply = Response(200, {"result": result})
        stage.on_rpc = lambda seen, serve: reply if seen.json["method"] == method else serve()

    return set_up


@pytest.mark.parametrize(
    "doubt",
    [
        answering("eth_chainId", "0x1"),
        answering("eth_call", "0x"),
        answering("eth_call", None),
        answering("eth_getBlockByNumber", None),
        lambda stage: setattr(stage.token, "now", lambda: int(time.time()) - 500),
    ],
    ids=["another chain", "no contract", "no result", "no block", "a node that lags"],
)
def test_without_proof_an_expired_payment_still_counts(stage, clock, doubt):
    client = stage.client(max_total_usd="0.005")
    lose_a_payment(stage, client)
    clock.jump(600)
    doubt(stage)
    assert failure(PaymentRequiredError, client.trust_score, resource=url(2)).reason == "total_cap"
    assert (client.spend().unknown_count, len(stage.payments)) == (1, 1)


@pytest.mark.parametrize(
    "reply",
    [
        Raw(200, [b'{"watch_id":']),
        Raw(200, gzip.compress(b'{"watch_id": "w", "expires_at": 1}')[:20], {"Content-Encoding": "gzip"}),
        Raw(200, b"<html>Sign in</html>"),
        Response(202, {"reason": "settlement_uncertain", "txHash": TRANSACTION}),
    ],
    ids=["cut off", "cut-off gzip", "a proxy's page", "only pending"],
)
def test_a_success_that_holds_no_answer_is_retried_with_the_same_payment(stage, reply):
    client = stage.client(max_usd="0.20")
    stage.on_paid = once(lambda *_: reply)

    error = failure(X402TrustError, client.watch_renew, watch_id="w")

    assert "cannot be charged twice" in error.hint
    assert client.watch_renew(watch_id="w").data.expires_at
    assert len(stage.authorizations) == 1


def test_the_hint_says_how_long_a_repeat_is_safe(stage, client):
    stage.offer(maxTimeoutSeconds=60)

    assert 0 < int(re.search(r"within (\d+) s", lose_a_payment(stage, client).hint)[1]) <= 60


@pytest.mark.slow
def test_a_second_client_waits_for_a_slow_answer_and_does_not_call_it_lost(stage):
    hold = Hold(served=True)
    stage.on_paid = once(hold)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(stage.client().trust_score, resource=url(1))
        assert hold.arrived.wait(60)
        second = pool.submit(stage.client().trust_score, resource=url(1))
        wait_for(lambda: ((row := stage.rows()[0])["attended_at"] or 0) - row["created_at"] > 5000)
        hold.release()

        assert first.result().content == second.result().content
    assert len(stage.payments) == 1


def test_a_webhook_that_the_service_repeats_reaches_no_error_and_no_ledger(stage):
    hook = "https://hooks.example.com/services/hunter2"
    stage.on_paid = lambda *_: Response(400, {"reason": f"cannot reach {hook}", "notCharged": True})

    error = failure(ServiceError, stage.client(max_usd="0.20").watch_create, endpoint=url(1), slack_url=hook)

    assert "cannot reach" in error.message
    assert "hunter2" not in f"{error.to_json()}{stage.rows()}"
