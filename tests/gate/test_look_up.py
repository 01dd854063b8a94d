"""What the gate tells the service, what it costs, and what it does without a report."""

import pytest

from tests.support.stage import Response, failure, settle_then
from x402_trust import ArgumentError, GatePolicy

URL = "https://weather.example.com/v1/forecast"
LENIENT = GatePolicy(on_review="allow")


def test_the_tool_gives_the_decision_its_cost_and_a_better_alternative(serve):
    host = serve()

    first = host.call("x402_check", resource="https://storm.example.com/api/forecast", amount="1")
    again = host.call("x402_check", resource="https://storm.example.com/api/forecast", amount=1)

    assert (first["decision"], first["grade"], first["costUsd"]) == ("deny", "B", 0.005)
    assert {"verdict_avoid", "error_flag"} <= {reason["code"] for reason in first["reasons"]}
    assert first["betterAlternative"]["resource"] == URL
    assert first["reportAgeSeconds"] < 60
    assert (again["decision"], again["costUsd"], again["cached"]) == ("deny", 0, True)


def test_credentials_query_and_fragment_stay_here(stage, client):
    decision = client.check(resource="https://me:hunter2@weather.example.com/v1/forecast?key=hunter2#hunter2")

    assert {seen.body for seen in stage.requests} == {f'{{"resource":"{URL}"}}'.encode()}
    assert "hunter2" not in decision.model_dump_json()


@pytest.mark.parametrize(
    "host",
    [
        *("localhost:8080", "app.localhost", "127.0.0.1", "127.1", "2130706433", "0x7f.0.0.1", "0.0.0.0"),
        *("10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1"),
        *("[::1]", "[fe80::1]", "[fd00::1]", "[::ffff:10.0.0.1]"),
        *("billing.internal", "BILLING.INTERNAL.", "printer.local", "intranet"),
    ],
)
def test_a_private_host_is_never_looked_up(stage, client, host):
    decision = client.check(resource=f"http://{host}/pay", policy=LENIENT)

    assert (decision.decision, decision.reasons[0].code) == ("review", "private_address")
    assert stage.seen == []


@pytest.mark.parametrize(
    ("settings", "hook", "reason", "cost"),
    [
        ({"private_key": None}, None, "no_wallet", 0),
        ({"max_usd": "0.001"}, None, "call_cap", 0),
        ({}, settle_then(Response(500, {})), "payment_outcome_unknown", 0.005),
        ({}, settle_then(Response(200, {"recommendation": "proceed"})), "unsigned", 0.005),
    ],
)
def test_no_policy_allows_without_a_verified_report(stage, settings, hook, reason, cost):
    stage.on_paid = hook

    decision = stage.client(**settings).check(resource=URL, policy=LENIENT)

    assert (decision.decision, decision.reasons[0].code) == ("review", "no_report")
    assert (decision.error["reason"], float(decision.cost_usd)) == (reason, cost)


def test_a_saved_report_too_old_for_the_policy_is_bought_anew(stage, client, clock):
    client.trust_score(resource=URL)
    clock.jump(120)

    assert client.check(resource=URL).cached
    assert client.check(resource=URL, policy=GatePolicy(max_age_seconds=60)).allowed
    assert len(stage.authorizations) == 2


@pytest.mark.parametrize("terms", [{"amount": "0.005"}, {"amount": -1}, {"amount": "1e3"}, {"pay_to": " "}])
def test_terms_that_cannot_be_compared_are_refused_before_paying(stage, client, terms):
    assert next(iter(terms)) in failure(ArgumentError, client.check, resource=URL, **terms).message
    assert stage.seen == []
