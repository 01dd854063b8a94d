"""The sum of all that is signed stays within the caps."""

import asyncio
from decimal import Decimal

import pytest

from tests.support.host import payload
from tests.support.stage import DROP, Hold, Raw, failure, settle_then, url, wait_for
from x402_trust import PaymentRequiredError, PaymentUnknownError, Settings


def test_a_paid_call_moves_the_listed_price_once(stage, client):
    before = stage.balance
    result = client.trust_score(resource=url(1))
    assert before - stage.balance == stage.signed == result.cost == 5000
    assert (result.payment.state, result.payment.payer) == ("settled", stage.address.lower())
    assert result.payment.nonce == stage.authorizations[0]["nonce"]
    assert result.verification.verified and result.warnings == ()


@pytest.mark.slow
def test_p1_two_hundred_calls_at_once_sign_exactly_the_total_cap(stage, serve):
    host = serve(max_total_usd="0.05")
    calls = [host.start("x402_trust_score", resource=url(n)) for n in range(200)]
    results = [payload(call.result(120)["result"]) for call in calls]
    assert len(stage.payments) == len(stage.authorizations) == 10
    assert sum(result["paid"] for result in results) == 10
    assert {result["reason"] for result in results if not result["paid"]} == {"total_cap"}


@pytest.mark.parametrize(
    ("settings", "paid", "reason", "variable"),
    [
        ({"private_key": None}, 0, "no_wallet", "X402_PRIVATE_KEY"),
        ({"private_key": "0x1234"}, 0, "invalid_settings", "X402_PRIVATE_KEY"),
        ({"max_usd": "0"}, 0, "auto_pay_off", "X402_MAX_USD"),
        ({"max_usd": "0.004999"}, 0, "call_cap", "X402_MAX_USD"),
        ({"max_total_usd": "0.014999"}, 2, "total_cap", "X402_MAX_TOTAL_USD"),
        ({"max_total_usd": "0.0000001"}, 0, "total_cap", "X402_MAX_TOTAL_USD"),
        ({"max_calls": 2}, 2, "call_limit", "X402_MAX_CALLS"),
        ({"max_daily_usd": "0.015"}, 3, "daily_cap", "X402_MAX_DAILY_USD"),
        ({"max_daily_usd": "0"}, 0, "daily_cap", "X402_MAX_DAILY_USD"),
        ({"allowed_chains": "84532"}, 0, "no_payable_offer", "X402_ALLOWED_CHAINS"),
        ({"allowed_pay_to": "0x" + "1" * 40}, 0, "no_payable_offer", "X402_ALLOWED_PAY_TO"),
    ],
)
def test_a_refusal_carries_the_quote_and_names_the_variable(stage, settings, paid, reason, variable):
    client = stage.client(**settings)
    for n in range(paid):
        client.trust_score(resource=url(n))
    refusal = failure(PaymentRequiredError, client.trust_score, resource=url(99))
    assert (refusal.reason, refusal.quote.amount_usd, refusal.payment) == (reason, Decimal("0.005"), None)
    assert variable in refusal.hint
    assert len(stage.payments) == paid


def test_zero_lifts_the_total_and_the_call_limit(stage):
    client = stage.client(max_usd="0.50", max_total_usd="0", max_calls=0)
    for n in range(3):
        client.trust_bulk(resources=[url(n)], tier=500)
    assert stage.signed == 1_500_000


@pytest.mark.parametrize("reply", [Raw(500, b"oops"), DROP], ids=["500", "dropped"])
@pytest.mark.parametrize("cap", [{"max_total_usd": "0.005"}, {"max_calls": 1}, {"max_daily_usd": "0.005"}])
def test_p2_a_payment_without_an_answer_counts_against_every_cap(stage, reply, cap):
    stage.on_paid = settle_then(reply)
    client = stage.client(**cap)
    error = failure(PaymentUnknownError, client.trust_score, resource=url(1))
    assert "may have been charged" in error.message
    assert error.payment.nonce == stage.authorizations[0]["nonce"]
    failure(PaymentRequiredError, client.trust_score, resource=url(2))
    assert len(stage.payments) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "units"),
    [("$0.10", 100_000), (" 0.10 ", 100_000), (".1", 100_000), (" ", 50_000), ("${user_config.cap}", 50_000)],
)
def test_p12_a_cap_is_read_as_people_type_it(stage, serve, text, units):
    host = serve(max_usd=text)
    stage.offer(amount=str(units + 1))
    assert host.call("x402_trust_score", resource=url(1))["reason"] == "call_cap"
    stage.offer(amount=str(units))
    assert host.call("x402_trust_score", resource=url(1))["paid"] is True
    assert stage.signed == units


@pytest.mark.parametrize("name", ["max_usd", "max_total_usd", "max_daily_usd", "max_calls"])
@pytest.mark.parametrize(
    "text", ["0,10", "nan", "inf", "-1", "1e9", "1_000", "ten", "0x10", "\N{ARABIC-INDIC DIGIT ONE}"]
)
def test_p12_a_cap_that_cannot_be_read_turns_auto_pay_off(stage, name, text):
    client = stage.client(**{name: text})
    refusal = failure(PaymentRequiredError, client.trust_score, resource=url(1))
    assert refusal.reason == "invalid_settings"
    assert f"X402_{name.upper()} cannot be read" in refusal.message
    assert stage.payments == []
    assert client.ecosystem_stats().verification.verified


def test_p12_a_space_does_not_lift_the_total_cap():
    assert Settings.from_env({"X402_MAX_TOTAL_USD": " ", "X402_MAX_CALLS": " "}) == Settings()


@pytest.mark.slow
def test_the_daily_cap_holds_across_restarts_and_the_total_cap_does_not(stage, serve):
    caps = {"max_total_usd": "0.01", "max_daily_usd": "0.015"}
    reasons = []
    for run in (0, 10):
        with serve(**caps) as host:
            reasons.append([host.call("x402_trust_score", resource=url(run + n)).get("reason") for n in range(3)])
    assert reasons == [[None, None, "total_cap"], [None, "daily_cap", "daily_cap"]]
    assert stage.signed == 15_000


def test_the_daily_cap_is_a_sliding_day_for_one_wallet(stage, clock):
    client = stage.client(max_daily_usd="0.005")
    client.trust_score(resource=url(1))
    stage.client(max_daily_usd="0.005", private_key="11" * 32).trust_score(resource=url(2))
    for seconds in (86_400 - 20, -2 * 86_400):
        clock.jump(seconds)
        assert failure(PaymentRequiredError, client.trust_score, resource=url(3)).reason == "daily_cap"
    clock.jump(2 * 86_400 + 21)
    client.trust_score(resource=url(3))
    assert len(stage.payments) == 3


@pytest.mark.slow
def test_four_processes_racing_under_one_daily_cap_sign_exactly_the_cap(stage, serve):
    hosts = [serve(max_daily_usd="0.10") for _ in range(4)]
    calls = [host.start("x402_trust_score", resource=url(4 * n + i)) for n in range(20) for i, host in enumerate(hosts)]
    reasons = [payload(call.result(120)["result"]).get("reason") for call in calls]
    assert stage.signed == 100_000
    assert (reasons.count(None), reasons.count("daily_cap")) == (20, 60)


def test_payments_run_side_by_side(stage):
    stage.on_paid = hold = Hold()

    async def buy_five():
        async with stage.async_client() as client:
            calls = asyncio.gather(*(client.trust_score(resource=url(n)) for n in range(5)))
            await asyncio.to_thread(wait_for, lambda: len(stage.payments) == 5)
            hold.release()
            return await calls

    assert [result.cost for result in asyncio.run(buy_five())] == [5000] * 5


def test_spend_gives_the_account(stage):
    client = stage.client(max_daily_usd="0.10")
    stage.balance = 1_000_000
    paid = client.endpoint_history(resource=url(1)).payment
    stage.on_paid = lambda seen, serve: DROP
    lost = failure(PaymentUnknownError, client.trust_score, resource=url(2)).payment
    spend = client.spend()
    assert (spend.address, spend.balance_usd, spend.paid_calls) == (stage.address, Decimal("0.98"), 2)
    assert spend.spent_usd == spend.spent_24h_usd == Decimal("0.025")
    assert spend.room.to_json() == {"perCallUsd": 0.05, "totalUsd": 0.975, "calls": 998, "dailyUsd": 0.075}
    assert [payment.transaction for payment in spend.recent] == [None, paid.transaction]
    assert [payment.nonce for payment in spend.unknown] == [lost.nonce]
