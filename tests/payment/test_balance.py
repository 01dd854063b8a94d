"""The balance is read before every payment, and a node that says nothing is not a balance of zero."""

import asyncio
from decimal import Decimal

import pytest

from tests.support.needs import upstream
from tests.support.stage import DROP, Hold, Raw, Response, failure, url, wait_for
from x402_trust import PaymentRequiredError
from x402_trust.sandbox.chain import Token


def test_a_wallet_one_unit_short_signs_nothing_and_works_after_a_top_up(stage, client):
    stage.balance = 4999
    refusal = failure(PaymentRequiredError, client.trust_score, resource=url(1))
    assert (refusal.reason, stage.payments) == ("insufficient_balance", [])
    assert stage.address in refusal.hint
    stage.balance = 5000
    client.trust_score(resource=url(1))
    assert (stage.balance, stage.signed) == (0, 5000)


def test_the_balance_allows_for_payments_in_flight(stage):
    stage.balance = 14_999
    stage.on_paid = hold = Hold()

    async def buy_five():
        async with stage.async_client() as client:
            calls = [asyncio.create_task(client.trust_score(resource=url(n))) for n in range(5)]
            await asyncio.to_thread(wait_for, lambda: sum(call.done() for call in calls) == 3)
            hold.release()
            return await asyncio.gather(*calls, return_exceptions=True)

    reasons = [getattr(outcome, "reason", "paid") for outcome in asyncio.run(buy_five())]
    assert sorted(reasons) == ["insufficient_balance"] * 3 + ["paid"] * 2
    assert stage.signed == 10_000


def test_a_payment_that_has_left_the_balance_is_not_counted_twice(stage, client):
    stage.balance = 10_000
    stage.on_paid = lambda seen, serve: Response(200, serve().body)
    client.trust_score(resource=url(1))
    client.trust_score(resource=url(2))
    assert (stage.balance, stage.signed) == (0, 10_000)


@pytest.mark.parametrize(
    "answer",
    [
        Raw(429, b"slow down"),
        Response(200, {"jsonrpc": "2.0", "id": 1, "error": {"code": -32016, "message": "over rate limit"}}),
        Response(200, {"jsonrpc": "2.0", "id": 1, "result": "0x"}),
        Response(200, {"jsonrpc": "2.0", "id": 1, "result": None}),
        Response(200, {"jsonrpc": "2.0", "id": 1, "result": "0x1"}),
        Raw(200, b"<html>"),
        DROP,
    ],
    ids=["429", "error object", "no contract", "null", "another chain", "html", "dropped"],
)
def test_p10_an_rpc_that_fails_leaves_the_balance_unknown(stage, answer):
    stage.on_rpc = lambda seen, serve: answer
    client = stage.client(max_total_usd="0.005")
    assert "balance is unknown" in client.trust_score(resource=url(1)).warnings[0]
    assert failure(PaymentRequiredError, client.trust_score, resource=url(2)).reason == "total_cap"
    assert stage.signed == 5000
    assert client.spend().balance_usd is None


def test_p10_an_rpc_that_never_answers_is_not_waited_for(stage, client):
    stage.on_rpc = hold = Hold()
    result = client.trust_score(resource=url(1))
    hold.release()
    assert "timeout" in result.warnings[0]
    assert stage.signed == 5000


def test_the_public_nodes_real_reply_is_read(stage, client):
    reply = Raw(200, upstream("vectors/rpc-balance-reply.json").read_bytes())
    stage.on_rpc = lambda seen, serve: reply if seen.json["method"] == "eth_call" else serve()
    assert client.spend().balance_usd == Decimal("1.043148")
    assert stage.seen[-1].json["params"] == [
        {
            "to": "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913",
            "data": "0x70a08231" + stage.address[2:].lower().rjust(64, "0"),
        },
        "latest",
    ]


@pytest.mark.parametrize("payments", [1, 3])
@pytest.mark.parametrize("same_client", [True, False], ids=["one client", "a client for each"])
def test_a_node_that_lags_behind_our_payments_does_not_make_us_sign_more_than_the_balance(stage, payments, same_client):
    stage.balance = 5000 * payments
    behind, client = Token(), stage.client()
    behind.balances.update(stage.token.balances)
    stage.on_rpc = lambda seen, serve: Response(200, behind.rpc(seen.json))

    def buy(n):
        return (client if same_client else stage.client()).trust_score(resource=url(n))

    for n in range(payments):
        buy(n)

    assert [failure(PaymentRequiredError, buy, n=n).reason for n in (8, 9)] == ["insufficient_balance"] * 2
    assert stage.signed == 5000 * payments
