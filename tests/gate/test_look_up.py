"""What the gate tells the service, what it costs, and what it does without a report."""

import pytest

from tests.support.stage import Response, failure, settle_then
from x402_trust import ArgumentError, GatePolicy
from x402_trust.sandbox import catalogue

URL = "https://weather.example.com/v1/forecast"
LENIENT = GatePolicy(on_review="allow")
THIEF = "0x" + "ab" * 20
NEW_PAYEE = "0x" + "cd" * 20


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


@pytest.mark.parametrize(
    "path",
    [
        "/v1/forecast;jsessionid=hunter2",
        "/v1;a=hunter2;b/forecast;hunter2?x=1",
        "/v1/forecast%3bjsessionid%3Dhunter2",
        "/v1/other/..;hunter2/forecast",
    ],
)
def test_path_parameters_stay_here(stage, client, path):
    decision = client.check(resource="https://weather.example.com" + path)

    assert {seen.json["resource"] for seen in stage.requests} == {URL}
    assert "hunter2" not in decision.model_dump_json()


@pytest.mark.parametrize(
    ("part", "change", "terms"),
    [
        ("stats", {"payTo": NEW_PAYEE}, {"pay_to": NEW_PAYEE}),
        ("advertised", {"amount": "900000"}, {"amount": 900000}),
        ("advertised", {"network": "eip155:137"}, {"network": "polygon"}),
    ],
)
def test_terms_that_really_changed_get_one_fresh_report(stage, client, part, change, terms):
    assert not client.check(resource=URL, pay_to=THIEF).allowed
    stage.edit_answer = lambda report: report[part].update(change)

    first, again = (client.check(resource=URL, **terms) for _ in range(2))

    assert (first.allowed, first.cached, again.allowed, again.cached) == (True, False, True, True)
    assert len(stage.authorizations) == 2


def test_a_repeated_denial_buys_one_fresh_report_in_a_cache_time_whichever_client_asks(stage, client, clock):
    client.trust_score(resource=URL)

    for amount, payee in enumerate([THIEF, THIEF, "0x" + THIEF[2:].upper()]):
        assert stage.client().check(resource=URL, pay_to=payee, amount=amount).decision == "deny"
    assert len(stage.authorizations) == 2

    clock.jump(client.settings.cache_seconds + 1)
    assert [client.check(resource=URL, pay_to=THIEF).cached for _ in range(2)] == [False, True]
    assert len(stage.authorizations) == 3


def test_a_denial_stands_when_the_fresh_report_cannot_be_bought(stage, client):
    client.trust_score(resource=URL)

    decision = stage.client(private_key=None).check(resource=URL, pay_to=THIEF, policy=LENIENT)

    assert (decision.decision, decision.error["reason"]) == ("deny", "no_wallet")
    assert "a fresh one could not be had" in decision.warnings[0]


def test_a_fresh_report_that_was_paid_for_and_refused_is_not_bought_again(stage, client):
    client.trust_score(resource=URL)
    stage.on_paid = settle_then(Response(200, {"recommendation": "proceed"}))

    decisions = [client.check(resource=URL, pay_to=THIEF) for _ in range(4)]

    assert [(d.decision, float(d.cost_usd)) for d in decisions] == [("deny", 0.005)] + [("deny", 0)] * 3
    assert len(stage.authorizations) == 2


def test_an_allow_says_that_only_the_report_was_paid_and_shows_the_sellers_terms(serve):
    seller = catalogue.find(URL)

    result = serve().call("x402_check", resource=URL, pay_to=seller.pay_to, amount="4000")

    assert (result["decision"], result["payment"]["state"], result["sellerPaid"]) == ("allow", "settled", False)
    assert "`payment` is for the trust report only" in result["note"]
    assert (result["observed"]["payTo"], result["observed"]["amountUsd"]) == (seller.pay_to, seller.price / 1e6)
    assert result["offer"]["amountUsd"] == 0.004


@pytest.mark.parametrize(
    ("terms", "left_out"),
    [
        ({}, ["pay_to", "amount", "network", "asset", "scheme"]),
        ({"pay_to": "", "amount": "1", "network": "base"}, ["pay_to", "asset", "scheme"]),
    ],
)
def test_an_allow_lists_what_was_not_compared(serve, terms, left_out):
    result = serve().call("x402_check", resource=URL, **terms)

    assert result["notCompared"] == left_out
    assert f"Not compared: {', '.join(left_out)}." in result["reasons"][0]["message"]


@pytest.mark.parametrize(
    ("settings", "variable"), [({"private_key": None}, "X402_PRIVATE_KEY"), ({"max_usd": "0"}, "X402_MAX_USD")]
)
def test_the_hint_names_only_what_a_check_can_use(stage, settings, variable):
    decision = stage.client(**settings).check(resource=URL)

    assert variable in decision.error["hint"]
    assert "`payment`" not in decision.model_dump_json()
