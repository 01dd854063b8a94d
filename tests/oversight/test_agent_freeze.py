"""One agent can be frozen while the others go on, and a model can freeze itself but never undo that."""

import pytest
from eth_account import Account

from tests.support.served import Served
from tests.support.stage import DROP, SHOP, failure, url
from x402_trust import ArgumentError, Owner, PaymentRequiredError, PaymentUnknownError

pytestmark = pytest.mark.slow


@pytest.fixture
def owner(stage):
    with Owner(stage.settings(), name="Kim") as owner:
        yield owner


@pytest.fixture(autouse=True)
def tokens(owner):
    return {name: owner.add_agent(name, daily_usd="1") for name in ("ann", "bob")}


def refusal(client, **arguments):
    return failure(PaymentRequiredError, client.trust_score, resource=url(1), **arguments)


def test_it_stops_that_agent_in_every_wallet_and_nobody_else(stage, owner):
    assert owner.freeze(agent="ann") == []

    for key in (stage.private_key, "11" * 32):
        refused = refusal(stage.client(agent="ann", private_key=key))
        assert (refused.reason, "unfreeze --agent ann" in refused.hint) == ("frozen", True)
    assert stage.payments == []
    assert stage.client(agent="bob").trust_score(resource=url(2)).charged
    assert stage.client().trust_score(resource=url(3)).charged


def test_each_freeze_outlasts_the_lifting_of_the_other(stage, owner, cli):
    ann = stage.client(agent="ann")
    owner.freeze(), owner.freeze(agent="ann")

    assert "ann is frozen" in cli("unfreeze").err and refusal(ann).reason == "frozen"
    owner.freeze()
    assert "wallet is frozen" in cli("unfreeze", "--agent", "ann").err and refusal(ann).reason == "frozen"
    assert (owner.unfreeze(agent="ann"), owner.unfreeze()) == (False, True)
    assert ann.trust_score(resource=url(1)).charged


def test_it_is_shown_and_audited_once_and_survives_a_change_of_the_agent(stage, owner, cli):
    owner.freeze(agent="ann"), owner.freeze(agent="ann")
    owner.set_agent("ann", daily_usd="2"), owner.rotate_agent("ann")

    assert [(agent.name, agent.frozen) for agent in owner.agents()] == [("ann", True), ("bob", False)]
    assert [agent.get("frozen") for agent in cli("agents", "list", "--json").json["agents"]] == [True, None]
    assert "frozen" in cli("agents", "list").words and "Frozen agents ann" in cli("spend").words
    seen = [stage.client(agent=name).spend() for name in ("ann", "bob", None)]
    assert [(each.frozen, each.auto_pay, each.frozen_agents) for each in seen] == [
        (True, False, ["ann"]),
        (False, True, []),
        (False, True, ["ann"]),
    ]
    assert any("unfreeze --agent ann" in warning for warning in seen[0].warnings)
    assert owner.unfreeze(agent="ann")
    assert [(entry.action, entry.subject, entry.by) for entry in owner.audit() if "frozen" in entry.action] == [
        ("agent_unfrozen", "ann", "Kim"),
        ("agent_frozen", "ann", "Kim"),
    ]


@pytest.mark.parametrize("name", ["carl", "", " "])
def test_a_wrong_name_changes_nothing(stage, owner, cli, name):
    owner.freeze()

    assert [cli(command, "--agent", name).code for command in ("freeze", "unfreeze")] == [2, 2]
    failure(ArgumentError, owner.unfreeze, agent=name)
    assert stage.client().spend().frozen and not any(agent.frozen for agent in owner.agents())


def test_it_names_only_that_agents_open_payment_and_that_is_not_sent_again(stage, cli):
    stage.on_paid = lambda *_: DROP
    lost = failure(PaymentUnknownError, stage.client(agent="ann").trust_score, resource=url(1)).payment
    failure(PaymentUnknownError, stage.client(agent="bob").trust_score, resource=url(2))
    header = stage.requests[-1].headers["payment-signature"]

    assert [out["nonce"] for out in cli("freeze", "--agent", "ann", "--json").json["out"]] == [lost.nonce]

    assert refusal(stage.client(agent="ann")).reason == "frozen"
    assert refusal(stage.client(agent="ann", private_key=None), payment=header).reason == "frozen"
    assert len(stage.payments) == 2


@pytest.mark.parametrize(("frozen", "state"), [("ann", "void"), ("bob", "settled")])
def test_only_that_agents_unfinished_signature_is_thrown_away(stage, owner, frozen, state):
    account = Account.from_key(stage.private_key)

    class Slow:
        address = account.address

        def sign_typed_data(self, *, full_message):
            owner.freeze(agent=frozen)
            return account.sign_typed_data(full_message=full_message)

    ann = stage.client(Slow(), agent="ann")

    assert refusal(ann).reason == "frozen" if state == "void" else ann.trust_score(resource=url(1)).charged
    assert [row["state"] for row in stage.rows()] == [state]


def test_a_frozen_agent_does_not_sign_in_and_its_checks_deny(stage, internet, owner):
    stage.seller(sign_in=True)
    ann = stage.buyer(agent="ann", fetch_sign_in="paid")
    assert ann.fetch(SHOP).charged

    owner.freeze(agent="ann")

    assert failure(PaymentRequiredError, ann.fetch, url=SHOP).reason == "frozen"
    assert not any("sign-in-with-x" in seen.headers for seen in stage.at_sellers)
    assert [stage.client(agent=name).check(resource=SHOP).decision for name in ("ann", "bob")] == ["deny", "allow"]


def test_the_plain_command_freezes_the_wallet_even_in_an_agents_shell(stage, owner, cli):
    assert cli("freeze", agent="ann").code == 0

    assert stage.client(agent="bob").spend().frozen and not any(agent.frozen for agent in owner.agents())


def test_an_agents_shell_cannot_lift_its_freeze(stage, owner, cli):
    owner.freeze(agent="ann")

    assert cli("unfreeze", "--agent", "ann", "--json", agent="ann").json["reason"] == "owner_only"
    assert cli("unfreeze", agent="ann").code == 0 and refusal(stage.client(agent="ann")).reason == "frozen"


def test_the_tool_stops_the_callers_agent_or_else_the_wallet(stage, owner, tokens, tmp_path):
    with Served(stage.env(http_token="owner"), tmp_path / "log", "--stateless") as served:
        done = served.call(tokens["ann"], "x402_freeze")

        assert (done["frozen"], done["agent"]) == (True, "ann")
        assert served.call(tokens["ann"], "x402_trust_score", resource=url(1))["reason"] == "frozen"
        assert served.call(tokens["bob"], "x402_trust_score", resource=url(2))["paid"]
        assert owner.audit()[0].by.endswith("as the agent ann")

        assert served.call("owner", "x402_freeze")["frozen"]
        assert served.call(tokens["bob"], "x402_trust_score", resource=url(3))["reason"] == "frozen"
