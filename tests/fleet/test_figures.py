"""What `spend`, `budget`, `agents` and `wallet show` tell the owner is true, with or without the key."""

from decimal import Decimal

import pytest

from tests.support.stage import SHOP, Raw, failure, settle_then, url, when_paid
from x402_trust import X402TrustError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]

KEYLESS = {"private_key": None}
OTHER_KEY = "11" * 32
MALL = "https://mall.example.com/item"


def room_under(document):
    return {level["name"]: level["left"] for level in document["levels"]}


def test_spend_without_the_key_gives_the_real_figures(stage, cli, serve):
    stage.balance = 1_000_000
    cli("budget", "--daily-usd", "20")
    stage.buyer().fetch(SHOP)
    address = stage.address.lower()

    for spend in (cli("spend", "--json", **KEYLESS).json, serve(**KEYLESS).call("x402_spend")):
        assert (spend["spent24hUsd"], spend["caps"]["dailyUsd"], spend["room"]["dailyUsd"]) == (0.015, 20, 19.985)
        assert (spend["address"], len(spend["recent"])) == (None, 2)
        assert spend["wallets"] == [{"address": address, "balanceUsd": 0.985, "spent24hUsd": 0.015, "frozen": False}]
        assert room_under(spend) == {"24 hours, stored": 19.985}
    for command in (["spend"], ["wallet", "show"]):
        run = cli(*command, **KEYLESS)
        assert run.code == 0 and f"Wallet {address} Balance $0.985 on Base Last 24 hours $0.015" in run.words
        assert "$20.00 $19.985" in run.words and "X402_MAX" not in run.out and "Send" not in run.out


def test_each_wallet_of_the_ledger_has_its_own_figures(stage, cli, add_agent):
    add_agent("ann")
    first, second = stage.client(agent="ann"), stage.client(agent="ann", private_key=OTHER_KEY)
    first.endpoint_history(resource=url(1))
    second.trust_score(resource=url(2))
    cli("budget", "--daily-usd", "20")
    cli("freeze", private_key=OTHER_KEY)
    one, two = (client.spend().address.lower() for client in (first, second))

    def by_wallet(document, *fields):
        return {wallet["address"]: tuple(wallet[field] for field in fields) for wallet in document["wallets"]}

    spend = cli("spend", "--json", **KEYLESS).json
    assert (spend["spent24hUsd"], spend["frozen"]) == (0.025, False)
    assert by_wallet(spend, "spent24hUsd", "frozen") == {one: (0.02, False), two: (0.005, True)}
    assert by_wallet(cli("budget", "--json", **KEYLESS).json, "dailyUsd") == {one: (20,), two: (None,)}
    (ann,) = cli("agents", "list", "--json", **KEYLESS).json["agents"]
    assert (ann["spent24hUsd"], by_wallet(ann, "spent24hUsd")) == (0.025, {one: (0.02,), two: (0.005,)})
    for command in (["spend"], ["budget"], ["agents", "list"], ["wallet", "show"]):
        words = cli(*command, **KEYLESS).words
        assert one in words and two in words
    assert cli("spend", "--json").json["spent24hUsd"] == 0.02


@pytest.mark.parametrize("shell", [{}, KEYLESS], ids=["with the key", "without"])
def test_an_agent_sees_only_its_own_figures_and_hosts(stage, add_agent, shell):
    add_agent("ann"), add_agent("bob"), stage.seller(MALL)
    stage.buyer(agent="ann").fetch(SHOP)
    stage.buyer(agent="bob").fetch(MALL)

    spend = stage.client(agent="bob", fetch_host_daily_usd="0.01", **shell).spend()

    assert (spend.spent_24h_usd, {payment.agent for payment in spend.recent}) == (Decimal("0.015"), {"bob"})
    assert room_under(spend.to_json())["24 hours at mall.example.com"] == 0
    assert "shop.example.com" not in repr(spend) and "agent ann" not in repr(spend)


@pytest.mark.parametrize("then", [{}, KEYLESS], ids=["changed with the key", "changed without"])
@pytest.mark.parametrize("first", [{}, KEYLESS], ids=["stored with the key", "stored without"])
def test_budget_shows_the_stored_cap_and_a_change_says_what_it_replaces(cli, first, then):
    assert "Replaced" not in cli("budget", "--daily-usd", "20", **first).out

    assert cli("budget", "--json", **then).json["dailyUsd"] == 20
    assert "Replaced the cap of $20.00" in cli("budget", "--daily-usd", "1000", **then).words
    assert [cap["dailyUsd"] for cap in cli("budget", "--remove", "--json", **then).json["replaced"]] == [1000]


def test_spend_shows_the_caps_of_hosts_and_agents(stage, cli, add_agent):
    add_agent("ann", "0.025"), stage.seller(MALL, price=4000)
    caps = {"fetch_host_daily_usd": "0.02"}
    for _ in range(2):
        stage.buyer(agent="ann", **caps).fetch(SHOP)
    stage.buyer(**caps).fetch(MALL)

    assert (
        room_under(cli("spend", "--json", **caps).json).items()
        >= {
            "24 hours at shop.example.com": 0,
            "24 hours at mall.example.com": 0.016,
            "24 hours of the agent ann": 0,
        }.items()
    )
    assert "24 hours at shop.example.com $0.02 $0.00 X402_FETCH_HOST_DAILY_USD" in cli("spend", **caps).words


def test_spend_shows_a_charge_without_goods_for_a_week(stage, cli, clock):
    buyer = stage.buyer()
    buyer.fetch(SHOP)
    assert "no goods" not in cli("spend").words
    stage.on_seller = when_paid(settle_then(Raw(500, b"oops")))
    lost = failure(X402TrustError, buyer.fetch, url=SHOP).payment

    spend = buyer.spend()
    assert [(payment.id, payment.delivered, payment.http_status) for payment in spend.undelivered] == [
        (lost.id, False, 500)
    ]
    assert (spend.undelivered_count, spend.undelivered_usd) == (1, Decimal("0.01"))
    for shell in ({}, KEYLESS):
        assert "Charged, no goods $0.01 in the last 7 days" in cli("spend", **shell).words
    clock.jump(7 * 86_400 + 1)
    assert buyer.spend().undelivered_count == 0


def test_spend_says_that_an_unknown_agent_cannot_pay(stage):
    spend = stage.client(agent="nobody").spend()

    assert (spend.auto_pay, spend.room.daily_usd) == (False, 0)
    assert "There is no agent named nobody" in " ".join(spend.warnings)


@pytest.mark.parametrize("command", [("budget",), ("agents", "add", "ann")], ids=" ".join)
def test_storing_into_a_ledger_that_has_never_paid_warns(stage, cli, tmp_path, command):
    stage.client().trust_score(resource=url(1))

    elsewhere = cli(*command, "--daily-usd", "1", "--json", state_dir=tmp_path / "new", database_url=None)
    (warning,) = elsewhere.json["warnings"]
    assert elsewhere.code == 0 and "has never paid" in warning and "X402_TRUST_DATABASE_URL" in elsewhere.err
    assert cli(*command, "--daily-usd", "1", "--json").json["warnings"] == []


def test_a_budget_for_a_wallet_that_has_never_paid_names_the_one_that_has(stage, cli):
    stage.client().trust_score(resource=url(1))

    assert stage.address.lower() in cli("budget", "--daily-usd", "1", private_key=OTHER_KEY).err
    assert cli("budget", "--daily-usd", "1", **KEYLESS).err == ""
