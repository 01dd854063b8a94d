"""An agent is edited in place, has its own sellers and an expiry, and gets a new token with no gap."""

from datetime import timedelta

import pytest

from tests.support.stage import SHOP, Raw, failure, url
from x402_trust import ArgumentError, Owner, PaymentRequiredError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]

DOUBTFUL = "https://rain.example.com/forecast"


def refusal_of(buyer, url=SHOP):
    return failure(PaymentRequiredError, buyer.fetch, url=url).reason


def test_a_change_keeps_what_it_does_not_name_and_the_approvals(stage, cli):
    cli("agents", "add", "ann", "--daily-usd", "0.005", "--monthly-usd", "5", "--allow", "example.com")
    ann = stage.buyer(agent="ann")
    assert refusal_of(ann) == "agent_cap"

    cli("agents", "set", "ann", "--daily-usd", "1")
    cli("approve", failure(PaymentRequiredError, ann.fetch, url=DOUBTFUL).approval.id, "--always", "--yes")
    changed = cli("agents", "set", "ann", "--daily-usd", "none", "--hourly-usd", "0.5", "--json").json

    assert [changed[name] for name in ("hourlyUsd", "dailyUsd", "monthlyUsd")] == [0.5, None, 5]
    assert changed["allow"] == ["example.com"] and ann.fetch(DOUBTFUL).charged


@pytest.mark.parametrize(
    ("allowed", "pays"),
    [
        ("shop.example.com", True),
        ("EXAMPLE.com", True),
        ("https://shop.example.com/other", True),
        ("hop.example.com", False),
        ("eu.shop.example.com", False),
    ],
)
def test_only_the_listed_hosts_and_their_subdomains_are_paid(stage, cli, allowed, pays):
    cli("agents", "add", "ann", "--daily-usd", "1", "--allow", "other.example.org", "--allow", allowed)

    for rule in ({"agent": "ann"}, {"fetch_allowed": f"other.example.org, {allowed}"}):
        bought = cli("fetch", SHOP, "--json", fetch_max_usd="0.05", **rule).json
        assert (bought["paid"], bought.get("reason")) == (pays, None if pays else "seller_not_allowed")
    assert bool(stage.payments) == pays


@pytest.mark.parametrize("rule", [{"agent": "ann"}, {"fetch_allowed": "shop.example.com"}], ids=str)
def test_a_redirect_does_not_lead_out_of_the_list_and_reports_are_still_sold(stage, cli, rule):
    cli("agents", "add", "ann", "--daily-usd", "1", "--allow", "shop.example.com")
    elsewhere = stage.seller("https://other.example.com/item").endpoint.resource
    stage.on_seller = lambda seen, sell: (
        Raw(302, b"", {"Location": elsewhere}) if seen.host == "shop.example.com" else sell()
    )
    buyer = stage.buyer(**rule)

    assert (refusal_of(buyer), stage.payments) == ("seller_not_allowed", [])
    assert buyer.trust_score(resource=url(1)).charged


@pytest.mark.parametrize("hosts", ["com", ",", "https://"])
def test_a_list_of_sellers_that_cannot_be_read_turns_payment_off(stage, hosts):
    assert (refusal_of(stage.buyer(fetch_allowed=hosts)), stage.payments) == ("invalid_settings", [])


def test_an_expired_agent_pays_nothing_until_it_is_extended(stage, cli, clock):
    cli("agents", "add", "ann", "--daily-usd", "1", "--expires", "2d")
    ann = stage.buyer(agent="ann")
    assert ann.fetch(SHOP).charged

    clock.jump(2 * 86_400 + 1)
    assert refusal_of(ann) == "agent_expired"
    assert failure(PaymentRequiredError, ann.trust_score, resource=url(1)).reason == "agent_expired"

    cli("agents", "set", "ann", "--expires", "never")
    assert ann.fetch(SHOP).charged


def test_a_token_outlives_a_change_and_its_grace_but_not_an_expiry(stage, cli, add_agent, server):
    first, served = add_agent("ann"), server("--stateless")

    def accepted(*tokens):
        return [served.post(token, "tools/list", {}).status_code == 200 for token in tokens]

    cli("agents", "set", "ann", "--daily-usd", "2")
    second = cli("agents", "rotate", "ann").out.strip()
    assert accepted(first, second) == [True, True]

    stage.alter("UPDATE agents SET old_token_until = old_token_until - 3600000")
    assert accepted(first, second) == [False, True]

    third = cli("agents", "rotate", "ann", "--grace", "0", "--json").json["token"]
    assert accepted(first, second, third) == [False, False, True]

    stage.alter("UPDATE agents SET expires_at = 1")
    assert accepted(third) == [False]


@pytest.mark.parametrize(
    "arguments",
    [
        ["set", "ann", "--daily-usd", "none"],
        ["set", "ann", "--hourly-usd", "1", "--allow", "not a host"],
        ["set", "ann", "--hourly-usd", "1", "--allow", ""],
        ["set", "ann", "--allow", "any", "--allow", "example.com"],
        ["set", "ann", "--allow", "com"],
        ["set", "ann", "--expires", "soon"],
        ["set", "ann", "--expires", "2001-01-01"],
        ["set", "ann", "--expires", "99999999999d"],
        ["set", "ann"],
        ["set", "bob", "--daily-usd", "1"],
        ["rotate", "ann", "--grace", "-1h"],
        ["rotate", "bob"],
        ["add", "bob"],
    ],
    ids=" ".join,
)
def test_a_bad_command_changes_nothing(stage, cli, add_agent, arguments):
    add_agent("ann")
    before = stage.rows("agents"), stage.rows("audit")

    run = cli("agents", *arguments)

    assert (run.code, run.out, "Traceback" in run.err) == (2, "", False)
    assert (stage.rows("agents"), stage.rows("audit")) == before


def test_a_program_manages_agents_as_the_command_line_does(stage):
    with Owner(stage.settings(private_key=None)) as owner:
        token = owner.add_agent("Ann", monthly_usd=5, allow=["other.example.com"], expires=timedelta(days=1))
        assert refusal_of(stage.buyer(agent="ann")) == "seller_not_allowed"

        owner.set_agent("ann", allow=None, expires=None)
        assert stage.buyer(agent="ann").fetch(SHOP).charged and owner.rotate_agent("ann") != token
        (ann,) = owner.agents()
        assert (ann.monthly_usd, ann.allow, ann.expires_at, float(ann.spent_24h_usd)) == (5, [], None, 0.015)

        with pytest.raises(ArgumentError, match="daily_usd"):
            owner.set_agent("ann", daily_usd="much")
        owner.remove_agent("ann")
        assert owner.agents() == []
