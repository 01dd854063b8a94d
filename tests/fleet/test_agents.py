"""Agents share a wallet, a budget and reports, and nothing else."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.fleet.test_copy import RECORDS
from tests.support.stage import DROP, SHOP, failure, once, url, when_paid
from x402_trust import PaymentRequiredError, PaymentUnknownError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "tests", "version": "1"}}


def test_each_has_its_cap_and_a_token_that_is_stored_as_a_hash(stage, cli, add_agent, server):
    ann, bob = add_agent("Ann", "0.025"), add_agent("bob")
    served = server("--stateless")

    assert [served.call(ann, "x402_fetch", url=SHOP).get("reason") for _ in range(3)] == [None, None, "agent_cap"]
    assert served.call(bob, "x402_fetch", url=SHOP)["paid"] and stage.reports == [SHOP]
    assert cli("agents", "list", "--json").json["agents"] == [
        {"name": "ann", "dailyUsd": 0.025, "spent24hUsd": 0.025},
        {"name": "bob", "dailyUsd": 1, "spent24hUsd": 0.01},
    ]
    assert ann not in repr([stage.rows(table) for table in RECORDS]) + served.log.read_text()


def test_removing_one_takes_effect_on_its_next_call_everywhere(stage, cli, add_agent, server):
    token, served, client = add_agent("ann"), server("--stateless"), stage.buyer(agent="ann")
    assert served.call(token, "x402_fetch", url=SHOP)["paid"] and client.fetch(SHOP).charged

    assert cli("agents", "remove", "ann").code == 0

    assert served.post(token, "tools/list", {}).status_code == 401
    assert failure(PaymentRequiredError, client.fetch, url=SHOP).reason == "unknown_agent"


def test_purchases_watches_secrets_and_spending_are_their_agents_and_the_owners(stage, cli, add_agent, server):
    ann, bob = add_agent("ann"), add_agent("bob")
    served = server("--stateless")
    bought = served.call(ann, "x402_fetch", url=SHOP, idempotency_key="k")
    watch = served.call(ann, "x402_watch_create", endpoint=url(1), idempotency_key="w")
    watch_id = watch["result"]["watch_id"]

    for saved_id in (bought["savedId"], watch["savedId"]):
        assert served.call(bob, "x402_saved", id=saved_id)["reason"] == "not_saved"
        assert "error" not in served.call("owner", "x402_saved", id=saved_id)
    assert (
        "Unknown resource"
        in served.post(bob, "resources/read", {"uri": f"x402-trust://saved/{bought['savedId']}"}).text
    )
    for verb in ("events", "edit", "cancel", "renew"):
        assert served.call(bob, f"x402_watch_{verb}", watch_id=watch_id)["reason"] == "invalid_arguments"
    spend = served.call(bob, "x402_spend")
    assert (spend["recent"], spend["spentUsd"], spend["spent24hUsd"], spend["room"]["dailyUsd"]) == ([], 0, 0, 1)
    assert (served.call(bob, "x402_saved")["answers"], served.call(bob, "x402_watch_list")["watches"]) == ([], [])
    assert [len(served.call(token, "x402_watch_list")["watches"]) for token in (ann, "owner")] == [1, 1]
    assert cli("receipt", bought["payment"]["id"], agent="bob").code == 2
    assert cli("spend", "--output", "-", agent="bob").out.count("\n") == 1

    report = served.call(bob, "x402_trust_score", resource=SHOP)
    assert (report["paid"], report["charged"], report["payment"]["nonce"], "ann" in json.dumps(report["payment"])) == (
        True,
        False,
        None,
        False,
    )
    assert served.call(bob, "x402_fetch", url=SHOP, idempotency_key="k")["charged"]
    assert served.call(bob, "x402_watch_create", endpoint=url(1), idempotency_key="w")["result"]["watch_id"] != watch_id


def test_an_open_payment_or_an_approval_is_its_agents_alone(stage, cli, add_agent):
    ann, bob = (add_agent(name) and stage.buyer(agent=name) for name in ("ann", "bob"))
    stage.on_seller = when_paid(once(lambda *_: DROP))
    lost = failure(PaymentUnknownError, ann.fetch, url=SHOP).payment

    assert bob.fetch(SHOP).payment.id != lost.id == ann.fetch(SHOP).payment.id
    doubtful = "https://rain.example.com/forecast"
    cli("approve", failure(PaymentRequiredError, ann.fetch, url=doubtful).approval.id, "--always", "--yes")
    assert failure(PaymentRequiredError, bob.fetch, url=doubtful).reason == "approval_required"
    assert ann.fetch(doubtful).charged


def test_a_session_is_of_no_use_with_another_token(add_agent, server):
    ann, bob, served = add_agent("ann"), add_agent("bob"), server()
    session = {"Mcp-Session-Id": served.post(ann, "initialize", HELLO).headers["mcp-session-id"]}

    assert [served.post(token, "ping", {}, session).status_code for token in (ann, bob)] == [200, 404]


@pytest.mark.parametrize("agent", ["nobody", "a b", "${AGENT}"])
def test_an_agent_that_is_not_known_pays_and_sees_nothing(stage, cli, agent):
    stage.buyer().fetch(SHOP)

    assert (cli("fetch", SHOP, "--max-usd", "1", agent=agent).code, len(stage.sales)) == (4, 1)
    assert cli("saved", "--json", agent=agent).json["answers"] == []


@pytest.mark.parametrize(("variable", "sales"), [(None, 2), ("100", 2), ("0.015", 1)])
@pytest.mark.parametrize("shell", [{}, {"private_key": None}], ids=["with the key", "without"])
def test_the_lower_of_the_stored_budget_and_the_variable_holds(stage, cli, variable, sales, shell):
    buyer = stage.buyer(max_daily_usd=variable)
    assert cli("budget", "--daily-usd", "0.03", "--json", **shell).json["dailyUsd"] == 0.03
    for _ in range(sales):
        buyer.fetch(SHOP)

    assert failure(PaymentRequiredError, buyer.fetch, url=SHOP).reason == "daily_cap"
    assert cli("bulk", url(1), url(2), "--yes").code == (4 if sales == 2 else 0)
    cli("budget", "--remove", **shell)
    assert stage.buyer().fetch(SHOP).charged


@pytest.mark.parametrize(
    "arguments",
    [
        ("agents", "add", "ann", "--daily-usd", "2"),
        ("agents", "add", "=a", "--daily-usd", "1"),
        ("agents", "add", "b", "--daily-usd", "1,5"),
        ("agents", "add", "b"),
        ("agents", "remove", "b"),
        ("budget", "--daily-usd", "-1"),
    ],
)
def test_bad_input_changes_nothing(stage, cli, add_agent, arguments):
    add_agent("ann")
    before = stage.rows("agents")

    assert (cli(*arguments).code, stage.rows("agents"), stage.rows("budgets")) == (2, before, [])


def test_health_metrics_and_the_log(stage, add_agent, server):
    token, served = add_agent("ann"), server("--stateless")
    served.call(token, "x402_fetch", url=f"{SHOP}?key=SECRET", headers=["X-Key: SECRET"])
    served.call("owner", "x402_fetch", url="https://news.example.com/v1/headlines")
    served.call(token, "x402_search", query="SECRET", nonsense="SECRET")

    assert served.get("/healthz").json() == {"status": "ok"}
    assert [served.get("/metrics", given).status_code for given in (None, token)] == [401, 403]
    families = text_string_to_metric_families(served.get("/metrics", "owner").text)
    metrics = {
        (sample.name, *sorted(sample.labels.values())): sample.value for family in families for sample in family.samples
    }
    assert (
        metrics.items()
        >= {
            ("x402_spent_24h_usd",): 0.02,
            ("x402_open_payments",): 0,
            ("x402_decisions_total", "allow"): 1,
            ("x402_decisions_total", "deny"): 1,
            ("x402_calls_total", "refused", "x402_fetch"): 1,
            ("x402_call_seconds_count", "x402_fetch"): 2,
        }.items()
    )
    lines = list(map(json.loads, served.log.read_text().splitlines()[1:]))
    assert [(line["agent"], line["outcome"], line.get("reason")) for line in lines] == [
        ("ann", "ok", None),
        (None, "refused", "gate_denied"),
        ("ann", "error", "invalid_arguments"),
    ]
    assert "SECRET" not in served.log.read_text()


def test_an_error_about_a_shared_report_does_not_show_another_agents_payment(stage, add_agent):
    add_agent("ann"), add_agent("bob")
    stage.on_paid = lambda *_: DROP

    hers, his = (
        failure(PaymentUnknownError, stage.client(agent=name).trust_score, resource=url(1)) for name in ("ann", "bob")
    )

    assert (len(stage.authorizations), hers.payment.agent, his.payment.agent) == (1, "ann", None)
    assert hers.payment.nonce not in json.dumps(his.to_json())


def test_the_list_of_saved_answers_does_not_show_another_agents_payment(stage, add_agent):
    add_agent("ann"), add_agent("bob")
    stage.on_paid = once(lambda *_: DROP)
    failure(PaymentUnknownError, stage.client(agent="ann").trust_score, resource=url(1))
    bob = stage.client(agent="bob")
    bob.trust_score(resource=url(1))

    (payment,) = (answer.payment for answer in bob.saved())

    assert (payment.agent, payment.nonce, payment.transaction) == (None, None, None)
