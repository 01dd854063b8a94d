"""`brief: true` shortens what a model reads, and changes nothing about what is asked, proven or paid."""

import json

import pytest

from tests.support.host import Host, payload
from tests.support.needs import upstream
from tests.support.stage import Raw, url
from x402_trust_api.operations import OPERATIONS

pytestmark = pytest.mark.slow

CAPTURES = {
    "leaderboard": ("x402_trust_leaderboard", {}, "top"),
    "search": ("x402_search", {"query": "tienda.textokit.store"}, "results"),
    "preview": ("x402_trust_preview", {}, "samples"),
}


def capture(name):
    return upstream(f"responses/{name}.json").read_bytes()


def size(result):
    return sum(len(block["text"].encode()) for block in result["content"])


def test_a_real_capture_takes_a_third_of_the_bytes_and_is_verified_whole(stage, serve):
    upstream()
    host = serve(keys=None, private_key=None)
    for name, (tool, arguments, rows) in CAPTURES.items():
        stage.on_request = lambda *_, name=name: Raw(200, capture(name))
        whole, short = (host.result(tool, **arguments, brief=brief) for brief in (False, True))

        assert payload(whole) == json.loads(capture(name)) and 3 * size(short) <= size(whole)
        assert payload(short)["verification"] == {"verified": True} and "signature" not in payload(short)
        assert stage.requests[-1].target == stage.requests[-2].target
        for full, row in zip(payload(whole)[rows], payload(short)[rows], strict=True):
            full = full.get("report", full)
            assert all(row.get(field) == full.get(field) for field in ("resource", "recommendation", "grade"))
            assert row.get("amountUsd") == (full.get("advertised") or {}).get("amountUsd")
            assert (full.get("description") or "")[:40] == row.get("description", "")[:40]

        # The change is in a field that a brief result leaves out.
        forged = capture(name).replace(b'"generatedAt":1', b'"generatedAt":2')
        stage.on_request = lambda *_, forged=forged: Raw(200, forged)
        assert host.call(tool, **arguments, brief=True)["reason"] == "bad_signature"


def test_a_real_report_is_bought_once_for_both_forms(stage, serve):
    reports = [sample["report"] for sample in json.loads(capture("preview"))["samples"]]
    host = serve()
    for report in reports:
        stage.edit_answer = lambda answer, report=report: (answer.clear(), answer.update(report))
        short, whole = (host.result("x402_trust_score", resource=report["resource"], brief=b) for b in ("true", None))

        assert 3 * size(short) <= size(whole) and short["_meta"]["x402/payment-response"]["success"]
        short, whole = payload(short), payload(whole)
        assert (short["charged"], short["payment"]["amountUsd"], whole["cached"]) == (True, 0.005, True)
        assert short["result"]["recommendation"] == report["recommendation"]
        assert host.call("x402_saved", id=short["savedId"])["result"] == whole["result"]
        assert stage.requests[-1].json == {"resource": report["resource"]}
    assert host.call("x402_trust_score", resource=url(1), brief="very")["reason"] == "invalid_arguments"
    assert stage.signed == 5000 * len(reports)


def test_what_speaks_against_an_endpoint_stays(stage, serve):
    def spoil(answer):
        answer["flagsDetailed"].append({"code": "payto-changed-recently", "severity": "error", "message": "New payee"})
        answer["stats"]["delisted"] = True
        answer |= {"description": "one\ntwo\u200b" + "x" * 500, "betterAlternative": {"resource": url(2), "note": "n"}}

    stage.edit_answer = spoil
    row = serve().call("x402_trust_score", resource=url(1), brief=True)["result"]

    assert "payto-changed-recently" in row["errorFlags"] and row["delisted"]
    assert row["betterAlternative"] == {"resource": url(2)}
    assert row["description"].startswith("one twox") and len(row["description"]) <= 80


def test_an_unverified_answer_says_so(stage, serve):
    short = serve(keys=None, verify="warn").call("x402_trust_leaderboard", brief=True)

    assert short["verification"] == {"verified": False, "reason": "unknown_key"}
    assert "UNVERIFIED" in short["warnings"][0]


@pytest.fixture(scope="module")
def sandbox():
    with Host({"X402_MAX_USD": "1", "X402_TRUST_MAX_RESULT_BYTES": "6000"}, "--sandbox") as host:
        yield host


@pytest.mark.parametrize(
    "tool", [name for name, op in OPERATIONS.items() if "brief" in [p.name for p in op.parameters]]
)
def test_every_tool_that_takes_it_gives_rows_to_choose_from(sandbox, tool):
    storm = "https://storm.example.com/api/forecast"
    known = {"query": "weather", "resource": storm, "resources": [storm]}

    short = sandbox.call(tool, brief=True, **{p.name: known[p.name] for p in OPERATIONS[tool].parameters if p.required})

    body = short.get("result", short)
    rows = [body] if tool == "x402_trust_score" else next(part for part in body.values() if isinstance(part, list))
    assert short["brief"] and short["sandbox"] and rows
    assert all(row.keys() & {"resource", "host"} for row in rows) and any("grade" in row for row in rows)


def test_a_batch_that_is_too_large_even_so_is_summarised(sandbox):
    result = sandbox.call("x402_trust_bulk", resources=[url(n) for n in range(200)], brief=True)

    assert (result["summary"], result["result"]["total"]) == (True, 200) and "x402_saved" in result["hint"]
