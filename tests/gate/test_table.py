"""The gate's table, row by row."""

import json
import re
import time
from typing import get_args

import pytest
from x402.mechanisms.evm.v1.constants import V1_NETWORK_CHAIN_IDS

import x402_trust
from tests.support.needs import ROOT, upstream
from tests.support.stage import Response, failure
from x402_trust import GatePolicy, SettingsError
from x402_trust.base.chains import BASE
from x402_trust.sandbox import catalogue

URL = "https://weather.example.com/v1/forecast"
PAYEE = catalogue.find(URL).pay_to
STRANGER = "0x" + "ab" * 20
SOLANA_PAYEE = "7EcDhSYGxXyscszYEp35KHN8vvw3svAuLKTzXwCFLtV"
TERMS = {"pay_to": PAYEE, "amount": "5000", "network": "eip155:8453", "asset": BASE.usdc}
VARYING = {"payToVaries": True, "payToDistinct30d": [PAYEE, "0x" + "AB" * 20]}
RANGE = {"minUnits": "1000", "maxUnits": "9000"}


def flag(severity):
    return {"flagsDetailed": [{"code": "something", "severity": severity, "message": "Something."}]}


def merge(report, changes):
    for name, value in changes.items():
        report[name] = report[name] | value if isinstance(value, dict) else value


def outcome(decision):
    return decision.decision, [reason.code for reason in decision.reasons]


# changes to a good report, changes to matching terms, decision, reason
TABLE = [
    ({}, {}, "allow", "proceed"),
    ({}, dict.fromkeys(TERMS), "allow", "proceed"),
    ({}, {"pay_to": "0x" + PAYEE[2:].upper(), "asset": BASE.usdc.lower()}, "allow", "proceed"),
    ({}, {"network": "base", "amount": 4999}, "allow", "proceed"),
    ({"advertised": {"network": "base"}}, {}, "allow", "proceed"),
    ({"advertised": {"amountRange30d": RANGE}}, {"amount": "9000"}, "allow", "proceed"),
    ({"stats": {"payTo": SOLANA_PAYEE}}, {"pay_to": SOLANA_PAYEE}, "allow", "proceed"),
    (flag("warn"), {}, "allow", "proceed"),
    ({"recommendation": "avoid"}, {}, "deny", "verdict_avoid"),
    ({"recommendation": "not-payable"}, {}, "deny", "verdict_not_payable"),
    ({"grade": "A", **flag("error")}, {}, "deny", "error_flag"),
    ({}, {"pay_to": STRANGER}, "deny", "payee_mismatch"),
    ({"stats": {"payTo": SOLANA_PAYEE}}, {"pay_to": SOLANA_PAYEE.lower()}, "deny", "payee_mismatch"),
    ({"stats": {"payToVaries": True}}, {"pay_to": STRANGER}, "review", "payee_varies"),
    ({}, {"amount": "5001"}, "review", "price_above_advertised"),
    ({"advertised": {"amountRange30d": RANGE}}, {"amount": "9001"}, "review", "price_above_advertised"),
    ({}, {"network": "eip155:84532"}, "review", "network_mismatch"),
    ({}, {"asset": STRANGER}, "review", "asset_mismatch"),
    ({"recommendation": "caution"}, {}, "review", "verdict_caution"),
    ({"recommendation": "parameterize"}, {}, "review", "verdict_parameterize"),
    ({"recommendation": "unverified"}, {}, "review", "verdict_unverified"),
    ({"recommendation": "free"}, {}, "review", "free_endpoint_asks_payment"),
    ({"recommendation": "splendid"}, {}, "review", "unknown_verdict"),
    ({"recommendation": None}, {}, "review", "unknown_verdict"),
    (flag("fatal"), {}, "review", "unknown_flags"),
    ({"flagsDetailed": "none"}, {}, "review", "unknown_flags"),
    ({"flagsDetailed": ["error"]}, {}, "review", "unknown_flags"),
    ({"generatedAt": 1}, {}, "review", "stale_report"),
    ({"generatedAt": 2**52}, {}, "review", "unknown_age"),
    ({"stats": {"payTo": None}}, {}, "review", "payee_unconfirmed"),
    ({"advertised": {"amount": None}}, {}, "review", "price_unconfirmed"),
    ({"advertised": {"network": None}}, {}, "review", "network_unconfirmed"),
    ({"advertised": {"asset": None}}, {}, "review", "asset_unconfirmed"),
    ({"stats": {"payToStale": True}}, {}, "review", "stale_payee"),
    ({"freshness": None}, {}, "review", "stale_probe"),
    ({"stats": VARYING}, {"pay_to": STRANGER}, "allow", "proceed"),
    ({"stats": VARYING}, {"pay_to": "0x" + "cd" * 20}, "review", "payee_varies"),
    ({"stats": VARYING | {"payToVaries": False}}, {"pay_to": STRANGER}, "deny", "payee_mismatch"),
    ({}, {"pay_to": "thief.eth"}, "deny", "payee_mismatch"),
    ({}, {"pay_to": SOLANA_PAYEE}, "deny", "payee_mismatch"),
    ({}, {"pay_to": SOLANA_PAYEE, "network": None}, "review", "payee_unconfirmed"),
]


@pytest.mark.parametrize(("changes", "terms", "decision", "reason"), TABLE)
def test_a_row(stage, client, changes, terms, decision, reason):
    stage.edit_answer = lambda report: merge(report, changes)

    found = client.check(resource=URL, **TERMS | terms)

    assert outcome(found) == (decision, [reason])
    assert bool(found) == found.allowed == (decision == "allow")


def test_the_gravest_finding_decides_and_comes_first(stage, client):
    stage.edit_answer = lambda report: report.update(recommendation="caution")

    assert outcome(client.check(resource=URL, pay_to=STRANGER)) == ("deny", ["payee_mismatch", "verdict_caution"])


@pytest.mark.parametrize(
    ("policy", "changes", "decision"),
    [
        (GatePolicy(min_score=90), {"score": 90}, "allow"),
        (GatePolicy(min_score=90), {"score": 89.9}, "deny"),
        (GatePolicy(min_score=90), {"score": None}, "review"),
        (GatePolicy(on_review="allow"), {"recommendation": "caution"}, "allow"),
        (GatePolicy(on_review="deny"), {"recommendation": "caution"}, "deny"),
        (GatePolicy(on_review="allow"), {"recommendation": "avoid"}, "deny"),
    ],
)
def test_the_policy(stage, client, policy, changes, decision):
    stage.edit_answer = lambda report: report.update(changes)

    assert client.check(resource=URL, policy=policy).decision == decision


@pytest.mark.parametrize(
    ("age", "limit", "decision"), [(3500, 3600, "allow"), (3700, 3600, "review"), (90, 60, "review")]
)
def test_age_counts_from_the_signed_time(stage, client, age, limit, decision):
    stage.edit_answer = lambda report: report.update(generatedAt=int(time.time() - age) * 1000)

    found = client.check(resource=URL, policy=GatePolicy(max_age_seconds=limit))

    assert found.decision == decision
    assert age <= found.report_age_seconds < age + 60


@pytest.mark.parametrize("values", [{"on_review": "maybe"}, {"min_score": 101}, {"max_age_seconds": 0}])
def test_a_senseless_policy_is_refused(values):
    assert next(iter(values)) in failure(SettingsError, GatePolicy, **values).message


def test_the_three_real_reports(stage, client, clock):
    samples = json.loads(upstream("responses/preview.json").read_bytes())["samples"]
    clock.jump(samples[0]["report"]["generatedAt"] / 1000 + 60 - time.time())
    found = {}
    for sample in samples:
        report = {"schemaType": "x402-trust", **sample["report"]}
        stage.on_paid = lambda _, serve, report=report: Response(200, stage.service.sign(report), serve().headers)
        terms = {name: (report["advertised"] or {}).get(name) for name in ("amount", "network", "asset")}

        as_advertised = client.check(resource=report["resource"], pay_to=report["stats"]["payTo"], **terms)
        to_a_stranger = client.check(resource=report["resource"], pay_to=STRANGER, **terms)

        found[sample["role"]] = (report["recommendation"], as_advertised.decision, to_a_stranger.decision)
    assert found == {
        "best": ("proceed", "allow", "deny"),
        "median": ("avoid", "deny", "deny"),
        "worst": ("avoid", "deny", "deny"),
    }


def test_a_report_on_solana_neither_confirms_nor_denies_an_offer_on_base(stage, client):
    solana = {"stats": {"payTo": SOLANA_PAYEE}, "advertised": {"network": "solana", "asset": SOLANA_PAYEE[::-1]}}
    stage.edit_answer = lambda report: merge(report, solana)

    found = client.check(resource=URL, **TERMS)

    assert outcome(found) == ("review", ["payee_unconfirmed", "network_mismatch", "asset_mismatch"])
    assert "pay_to" in found.not_compared


@pytest.mark.parametrize("network", ["polygon", "solana", "made:up"])
def test_another_evm_payee_is_denied_on_any_network(client, network):
    assert client.check(resource=URL, pay_to=STRANGER, network=network).decision == "deny"


def test_every_version_1_network_name_of_the_official_sdk_is_known(stage, client):
    names = {name: f"eip155:{chain}" for name, chain in V1_NETWORK_CHAIN_IDS.items()}
    names["solana-testnet"] = "solana:4uhcVJyU9pJkvQyS88uRDiswHXSCkY3z"
    for name, network in names.items():
        stage.edit_answer = lambda report, network=network: report["advertised"].update(network=network)

        assert client.check(resource=URL, network=name, fresh=True).allowed, name


@pytest.mark.parametrize(("hours", "expected"), [(9, ("allow", ["proceed"])), (9 * 24, ("review", ["stale_probe"]))])
def test_a_new_report_on_an_old_probe(stage, client, hours, expected):
    probed = {"live": False, "probedAtTs": int(time.time() - hours * 3600) * 1000, "ageSeconds": hours * 3600}
    stage.edit_answer = lambda report: report.update(freshness=probed)

    found = client.check(resource=URL, **TERMS)

    assert outcome(found) == expected
    assert found.probed_at == probed["probedAtTs"]


def test_the_manual_explains_every_reason_code():
    rows = re.findall(r"^\|([^|]*)\| (?:allow|review|deny) \|", (ROOT / "docs/gate.md").read_text("utf-8"), re.M)

    assert sorted(re.findall(r"\w+", " ".join(rows))) == sorted(get_args(x402_trust.ReasonCode))
