"""Caps by hour, day and month, for the wallet and for each agent, and when a refusal says that there will be room."""

from datetime import UTC, datetime

import pytest

from tests.support.stage import SHOP, failure
from x402_trust import Owner, PaymentRequiredError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]

TRUSTED = {"fetch_trusted": "https://shop.example.com"}
HOUR, DAY = 3600, 86_400


def at(*moment):
    return datetime(*moment, tzinfo=UTC).timestamp()


@pytest.fixture
def go_to(clock):
    """Moves the clock forward to a time in UTC. The tests begin on 30 January 2040, at 10:00:30."""

    def move(seconds):
        clock.jump(seconds - clock())

    move(at(2040, 1, 30, 10, 0, 30))
    return move


@pytest.fixture
def owner(stage):
    with Owner(stage.settings()) as owner:
        yield owner


@pytest.mark.parametrize("agent", [None, "ann"])
@pytest.mark.parametrize(
    ("period", "reason", "room"),
    [
        ("hourly", "hourly_cap", at(2040, 1, 30, 11, 1)),
        ("daily", "daily_cap", at(2040, 1, 31, 10, 1)),
        ("monthly", "monthly_cap", at(2040, 2, 1)),
    ],
)
def test_a_cap_refuses_until_the_time_that_it_names(stage, go_to, owner, agent, period, reason, room):
    cap = {f"{period}_usd": "0.025"}
    owner.add_agent(agent, **cap) if agent else owner.set_budget(**cap)
    buyer = stage.buyer(agent=agent, **TRUSTED)
    buyer.fetch(SHOP)
    go_to(at(2040, 1, 30, 10, 20))
    buyer.fetch(SHOP)

    refusal = failure(PaymentRequiredError, buyer.fetch, url=SHOP)

    assert refusal.reason == ("agent_cap" if agent and period == "daily" else reason)
    assert refusal.room_at == refusal.to_json()["roomAt"] == room * 1000
    assert f"{datetime.fromtimestamp(room, UTC):%Y-%m-%d %H:%M} UTC" in refusal.message
    go_to(room - 60)
    assert failure(PaymentRequiredError, buyer.fetch, url=SHOP).room_at == room * 1000
    go_to(room)
    assert buyer.fetch(SHOP).charged and stage.signed == 30_000


@pytest.mark.parametrize(("period", "seconds"), [("hourly", HOUR), ("daily", DAY)])
def test_a_payment_stops_counting_at_its_own_second_of_the_minute(stage, go_to, owner, period, seconds):
    owner.set_budget(**{f"{period}_usd": "0.01"})
    buyer, paid_at = stage.buyer(**TRUSTED), at(2040, 1, 30, 10, 5, 20)
    go_to(paid_at)
    buyer.fetch(SHOP)

    go_to(paid_at + seconds - 15)
    assert failure(PaymentRequiredError, buyer.fetch, url=SHOP).reason == f"{period}_cap"
    go_to(paid_at + seconds + 15)
    assert buyer.fetch(SHOP).charged


def test_a_refusal_names_every_cap_that_binds_and_the_time_when_all_have_room(stage, cli, go_to, owner):
    owner.set_budget(hourly_usd="0.01", daily_usd="0.01", monthly_usd="0.01")
    owner.add_agent("ann", hourly_usd="0.01", daily_usd="0.01", monthly_usd="0.01")
    stage.buyer(agent="ann", **TRUSTED).fetch(SHOP)

    refusal = cli("fetch", SHOP, "--json", agent="ann", fetch_max_usd="1", **TRUSTED).json

    reasons = ["agent_cap", "monthly_cap", "hourly_cap", "daily_cap", "monthly_cap", "hourly_cap"]
    assert [obstacle["reason"] for obstacle in refusal["obstacles"]] == reasons
    assert refusal["roomAt"] == at(2040, 2, 1) * 1000


def test_no_time_is_promised_if_waiting_will_not_help(stage, owner):
    owner.set_budget(hourly_usd="0.005")
    assert failure(PaymentRequiredError, stage.buyer(**TRUSTED).fetch, url=SHOP).room_at is None

    owner.set_budget(hourly_usd="0.01")
    (buyer := stage.buyer(max_total_usd="0.01", **TRUSTED)).fetch(SHOP)
    assert failure(PaymentRequiredError, buyer.fetch, url=SHOP).room_at is None


def test_a_report_counts_against_the_hour_and_is_not_bought_for_a_purchase_that_would_not_fit(stage, owner):
    owner.set_budget(hourly_usd="0.014")

    assert failure(PaymentRequiredError, stage.buyer().fetch, url=SHOP).reason == "hourly_cap"
    assert stage.payments == []


def test_each_cap_is_set_and_removed_by_itself(cli):
    cli("budget", "--hourly-usd", "1", "--daily-usd", "2", "--monthly-usd", "3")
    cli("budget", "--daily-usd", "none")

    left = cli("budget", "--json").json
    assert (left["hourlyUsd"], left["dailyUsd"], left["monthlyUsd"]) == (1, None, 3)
    assert not {"hourlyUsd", "monthlyUsd"} & set(cli("budget", "--remove", "--json").json)


@pytest.mark.parametrize("amount", ["-1", "1,50", "", "lots", "nan", "1e400"])
def test_a_bad_amount_changes_no_cap(cli, owner, amount):
    before = owner.set_budget(daily_usd=1)

    run = cli("budget", "--daily-usd", "2", f"--monthly-usd={amount}")

    assert (run.code, "--monthly-usd" in run.err) == (2, True)
    assert (owner.budget(), len(owner.audit())) == (before, 1)


def test_spend_shows_every_cap(stage, cli, owner):
    owner.set_budget(hourly_usd="0.11", daily_usd="0.12", monthly_usd="0.13")
    owner.add_agent("ann", hourly_usd="0.21", daily_usd="0.22", monthly_usd="0.23")
    settings = {"agent": "ann", "job": "survey", "job_max_usd": "0.31"}
    stage.buyer(**settings, **TRUSTED).fetch(SHOP)

    assert all(f"$0.{cap}" in cli("spend", **settings).out for cap in (11, 12, 13, 21, 22, 23, 31))
    assert all(f"$0.{cap}" in cli("spend", private_key=None).out for cap in (11, 12, 13, 21, 22, 23))
