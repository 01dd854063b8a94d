"""A refusal names every cap that binds, each by its own name."""

from decimal import Decimal

import pytest

from tests.support.stage import SHOP, failure, url
from x402_trust import PaymentRequiredError

URLS = [url(n) for n in range(3)]


def reasons_of(refusal):
    return [obstacle["reason"] for obstacle in refusal.get("obstacles", [refusal])]


def test_a_purchase_is_told_of_every_cap_that_binds(stage, cli, shop):
    cli("agents", "add", "ann", "--daily-usd", "0.015")
    cli("budget", "--daily-usd", "0.02")
    caps = {"max_total_usd": "0.015", "max_calls": 2, "max_daily_usd": "0.016", "fetch_host_daily_usd": "0.01"}
    buyer = stage.buyer(agent="ann", **caps)
    buyer.fetch(SHOP)
    cli("freeze")

    refusal = failure(PaymentRequiredError, buyer.fetch, url=SHOP)

    assert all(name in refusal.hint for name in ("unfreeze", "x402-trust budget", *map(str.upper, caps)))
    expected = ["frozen", "agent_cap", "total_cap", "call_limit", "daily_cap", "daily_cap", "host_cap"]
    assert (refusal.reason, reasons_of(refusal.to_json())) == ("frozen", expected)
    assert all(obstacle.message in refusal.message for obstacle in refusal.obstacles)
    assert refusal.message.index("of $0.016") < refusal.message.index("of $0.02")


def test_one_cap_alone_gives_a_plain_refusal(stage):
    refusal = failure(PaymentRequiredError, stage.client(max_daily_usd="0").trust_score, resource=url(1))

    assert "obstacles" not in refusal.to_json()
    assert str(refusal) == (
        "This wallet has spent $0.00 of $0.00 in the last 24 hours; $0.005 more is over the cap. "
        "Wait, or raise X402_MAX_DAILY_USD."
    )


@pytest.mark.parametrize("command", [["bulk", *URLS], ["watch", "create", *URLS]], ids=lambda command: command[0])
def test_a_list_that_an_agents_cap_refuses_names_that_cap(stage, cli, command):
    cli("agents", "add", "ann", "--daily-usd", "0.01")

    refusal = cli(*command, "--yes", "--json", agent="ann", max_usd="1").json

    assert (reasons_of(refusal), stage.payments) == (["agent_cap"], [])
    assert "The agent ann" in refusal["detail"]


def test_a_list_is_told_of_every_cap_and_the_balance_at_once(stage, cli):
    stage.balance = 10_000
    caps = {"max_usd": "0.01", "max_calls": 2, "max_total_usd": "0.01", "max_daily_usd": "0.01"}

    refusal = cli("bulk", *URLS, "--yes", "--json", **caps).json

    assert reasons_of(refusal) == ["call_cap", "call_limit", "total_cap", "daily_cap", "insufficient_balance"]
    assert (refusal["reason"], stage.payments) == ("call_cap", [])
    said = cli("bulk", *URLS, "--yes", **caps).err
    assert all(f"X402_{name.upper()}" in said for name in caps)


def test_score_many_over_the_cap_for_one_call_names_the_other_caps(stage):
    client = stage.client(max_usd="0.01", max_total_usd="0.01", max_daily_usd="0.01")

    refusal = failure(PaymentRequiredError, client.score_many, resources=URLS)

    assert reasons_of(refusal.to_json()) == ["call_cap", "total_cap", "daily_cap"]
    assert (refusal.needed_usd, refusal.cap, refusal.plan.price) == (Decimal("0.015"), "X402_MAX_USD", 15_000)


@pytest.mark.parametrize("seconds_after_midnight", [-70, -10, 10, 43_210])
def test_a_payment_counts_for_24_hours_wherever_in_the_day_it_falls(stage, clock, seconds_after_midnight):
    clock.jump(2 * 86_400 - clock() % 86_400 + seconds_after_midnight)
    client = stage.client(max_daily_usd="0.005")
    made_at = client.trust_score(resource=url(1)).payment.created_at / 1000

    clock.jump(made_at + 86_400 - 30 - clock())
    assert failure(PaymentRequiredError, client.trust_score, resource=url(2)).reason == "daily_cap"
    clock.jump(31)
    assert client.trust_score(resource=url(2)).charged
    assert (client.spend().spent_24h_usd, client.spend().spent_usd) == (Decimal("0.005"), Decimal("0.01"))
