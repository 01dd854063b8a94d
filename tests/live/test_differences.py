"""A service that is as we assume gives no difference, and each kind of planted one is reported at its place."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.codegen.checkout import DRIFT, UNREADABLE, Checkout
from tests.codegen.site import KEYS, MANUAL, OPENAPI, PREVIEW, REPORT, record, serve
from tests.live import documents, terms
from tests.live.questions import WORD
from tests.live.trial import name_of
from tests.support.needs import ROOT, upstream
from tests.support.stage import DROP, Raw, b64
from x402_trust.payment.wire import decode_header
from x402_trust.sandbox.service import PAY_TO, Response
from x402_trust_api.operations import OPERATIONS, Route

pytestmark = pytest.mark.slow

ROUTES = {name_of(route) for operation in OPERATIONS.values() for route in operation.routes}
STATS, BOARD, SEARCH = "GET /trust/stats", "GET /trust/leaderboard", "GET /trust/search"
SCORE, HISTORY, SIMILAR = "POST /v1/x402-trust", "POST /v1/x402-history", "POST /v1/similar"
CREATE, EVENTS = "POST /v1/watch-endpoint-30d", "GET /v1/watch/{id}/events"
OTHER_PAYEE = "0x" + "12" * 20


def bulk(size):
    return f"POST /v1/x402-trust-bulk-{size}"


def assert_found(run, expected):
    """Exactly these routes differ, each in these words."""
    assert run.code == DRIFT
    assert {place for place in ROUTES if run.at(place)} == expected.keys()
    for place, phrases in expected.items():
        for phrase in phrases:
            assert any(phrase in line for line in run.at(place)), (place, phrase, run.at(place))


def changing(change):
    """A hook that changes an answer after it was signed, or the reply's headers."""

    def hook(_, serve):
        if (response := serve()).status == 200:
            change(response)
        return response

    return hook


def with_receipt(**fields):
    def change(response):
        response.headers["PAYMENT-RESPONSE"] = b64(decode_header(response.headers["PAYMENT-RESPONSE"]) | fields)

    return changing(change)


def test_a_clean_run_tries_every_route_and_reports_nothing(live):
    run = live.run("2.00")

    assert (run.code, run.section("Differences"), run.section("Not tried")) == (0, "", "")
    assert all(run.at(place, "Seen") for place in ROUTES)
    assert "The schemaType is similar, as we supposed." in run.at(SIMILAR, "Seen")
    assert "The answer names no key." in run.at(EVENTS, "Seen")


def test_the_real_documents_and_answers_give_no_difference(live, stage, monkeypatch):
    site = upstream("site")
    live.site.pages = {f"/{p.relative_to(site)}": p.read_text("utf-8") for p in site.rglob("*") if p.is_file()}
    paths = {"stats": "/trust/stats", "leaderboard": "/leaderboard", "search": "/trust/search", "preview": "-preview"}
    for name, path in paths.items():
        live.replies[path] = lambda *_, name=name: Raw(200, upstream(f"responses/{name}.json").read_bytes())
    providers = json.loads(upstream("responses/verified.shape.json").read_bytes())
    live.replies["/verified.json"] = lambda *_: Response(200, stage.service.sign(providers))
    monkeypatch.setattr(
        "tests.live.questions.WORD", json.loads(upstream("responses/search.json").read_bytes())["query"]
    )

    run = live.run()

    assert (run.code, run.section("Differences")) == (0, "")
    assert run.at(STATS, "Seen")[0].startswith("The answer names the key x402trust-")
    assert not any(provider["contactEmail"] in run.everything for provider in providers["providers"])

    live.site.reword("$0.02/call", "$0.03/call")
    assert "price was $0.02, is now $0.03" in live.run().section("Differences")


def test_fields_types_and_versions(live):
    def board(answer):
        for row in answer["top"]:
            row.update(rank=1, endpoints="many", grade="A+")
        del answer["top"][0]["host"]

    live.answers = {
        "stats": lambda answer: answer.update(schemaVersion="1.1.0", endpointsListed=1.5),
        "leaderboard": board,
        "search": lambda answer: answer.update(query=f"not {WORD}"),
        "x402-trust": lambda answer: answer["stats"].update(mood=None),
        "x402-history": lambda answer: answer.update(days=7, observations=answer.pop("probes")),
        "similar": lambda answer: answer.update(schemaType="x402-similar"),
        "watch": lambda answer: answer.update(expires_at="tomorrow"),
    }
    live.site.publish("x402-similar", record(alternatives={"type": "array"}), linked=False)

    run = live.run("0.275")

    assert_found(
        run,
        {
            STATS: ["we expect '1.0.0', and it is '1.1.0'", "/endpointsListed: retyped: we expect integer"],
            BOARD: ["/top/*/host: missing", "/top/*/rank: unknown", "endpoints: retyped", "grade: new value 'A+'"],
            SEARCH: ["wrong_subject"],
            SCORE: ["/stats/mood: unknown field, of type null"],
            HISTORY: ["/observations: unknown field, of type array", "a window of 7 days"],
            SIMILAR: ["we expect 'similar', and it is 'x402-similar'"],
            CREATE: ["/expires_at: retyped"],
        },
    )
    assert len(run.at(BOARD)) == 4
    assert any("did not come: /probes" in line for line in run.at(HISTORY, "Seen"))
    assert "/schemas/x402-similar: new schema (additive)" in run.at(documents.PLACE)


def test_signatures_and_keys_and_the_fields_of_a_withheld_answer(live, stage):
    live.replies = {
        "/trust/stats": changing(lambda response: response.body.update(added=True)),
        "/trust/leaderboard": changing(lambda response: response.body.pop("signature")),
        "/trust/search": changing(lambda response: response.body["signature"].update(keyId="next-month")),
        "/v1/x402-trust": changing(lambda response: response.body["signature"].update(alg="ES256")),
        "/events": changing(lambda response: response.body.update(signature=stage.service.sign({})["signature"])),
    }

    assert_found(
        live.run("0.275"),
        {
            STATS: ["bad_signature", "/added: unknown field"],
            BOARD: ["unsigned"],
            SEARCH: ["unknown_key", "next-month"],
            SCORE: ["bad_signature", "It was paid for"],
            EVENTS: ["bad_signature"],
        },
    )


def test_prices_and_the_terms_of_quotes(live, stage):
    def edit(quote):
        offer = quote["accepts"][0]
        match quote["resource"]["url"].rpartition("/")[2]:
            case "x402-history":
                offer.update(amount="30000", maxTimeoutSeconds=5)
            case "similar":
                offer.update(payTo=OTHER_PAYEE, fee="1", extra={"name": "USDC", "version": "2"})
            case "x402-trust-bulk-10":
                offer.update(scheme="upto")
            case "x402-trust-bulk-50":
                quote.update(x402Version=1, accepts=[offer, offer])

    def other_body(_, serve):
        response = serve()
        return replace(response, body={"accepts": []})

    stage.edit_quote = edit
    live.replies = {
        "bulk-100": lambda _, serve: replace(serve(), headers={}),
        "bulk-200": other_body,
        "bulk-500": lambda *_: Raw(402, b"Pay up"),
        "-30d": lambda *_: Response(404, {"error": "gone"}),
        "/trust/stats": lambda *_: Response(402, stage.service.quote(Route("GET", "/trust/stats", 1, None))),
    }

    assert_found(
        live.run(),
        {
            HISTORY: ["The price is $0.03, and we list $0.02.", "maxTimeoutSeconds is 5"],
            SIMILAR: [f"The payee is {OTHER_PAYEE}", "quote/accepts/*/fee: unknown field", "EIP-712 domain is ('USDC'"],
            bulk(10): ["has the scheme 'upto'"],
            bulk(50): ["has 2 offers", "is not x402 version 2"],
            bulk(100): ["only in the body"],
            bulk(200): ["other offers"],
            bulk(500): ["no readable quote"],
            CREATE: ["We expect a 402, and it answered HTTP 404."],
            STATS: ["unexpected_quote"],
        },
    )


def test_a_payee_other_than_the_one_last_seen(live, stage, monkeypatch):
    monkeypatch.setitem(terms.PAYEES, stage.url, OTHER_PAYEE)

    assert live.run().at(SCORE) == [f"The payee is {PAY_TO}, and we expect {OTHER_PAYEE}."]


def test_receipts_and_the_chain(live, stage):
    live.replies = {
        "/v1/x402-trust": changing(lambda response: response.headers.clear()),
        "/v1/x402-history": with_receipt(network="base", payer=OTHER_PAYEE, transaction="pending", fee=1),
        "/v1/similar": changing(lambda _: stage.token.used.clear()),
        "bulk-10": lambda seen, serve: Response(402, {"errorReason": "invalid_payload"}) if seen.payment else serve(),
    }

    assert_found(
        live.run("0.075"),
        {
            SCORE: ["no readable PAYMENT-RESPONSE"],
            HISTORY: ["receipt/network", "receipt/payer", "receipt/transaction", "receipt/fee: unknown field"],
            SIMILAR: ["the chain does not show its payment as used"],
            bulk(10): ["payment_rejected", "invalid_payload"],
        },
    )


def test_what_is_only_documented(live, stage):
    def from_the_start(seen, _):
        return stage.service.handle(seen.method, seen.target.partition("?")[0], seen.headers, seen.body)

    def rows(answer):
        answer["results"] = [row | {"found": True} for row in answer["results"] if "?" not in row["resource"]]

    live.answers["x402-trust-bulk"] = rows
    live.replies = {
        "/events": from_the_start,
        "/x402-trust-live-check": lambda seen, _: (
            Response(200, {}) if seen.method == "DELETE" else Response(401, {"why": "no", "notCharged": "yes"})
        ),
    }

    run = live.run("0.275")

    assert_found(
        run,
        {
            bulk(10): ["does not say found: false"],
            EVENTS: ["/events: a poll from the cursors repeats"],
            "PATCH /v1/watch/{id}": ["no reason that we can read", "/notCharged: retyped"],
            "DELETE /v1/watch/{id}": ["We expect a refusal of a made-up id, and it answered HTTP 200."],
        },
    )
    assert any(
        line.startswith("For that URL with a query, a row came as https://") for line in run.at(bulk(10), "Seen")
    )


def test_the_published_documents(live):
    live.site.take(PREVIEW, f"{REPORT}/properties/confidence")
    live.site.put(KEYS, "/keys/-", {"keyId": "next-month", "publicKey": "A" * 43})
    live.site.publish("x402-history", record(resource={"type": "integer"}))
    live.site.pages["/schemas/stats.schema.json"] = "<html>"

    run = live.run()

    assert run.code == DRIFT
    for phrase in ("confidence: field removed", "signing key is not pinned", "replaces the documented stand-in and"):
        assert phrase in run.section("Differences")
    assert "stats.schema.json is not JSON" in run.section("Could not be checked")
    assert (run.directory / "site-schemas").read_text() == live.site.pages["/schemas"]


def test_it_goes_on_after_failures_which_are_no_differences(live, stage):
    live.replies = {
        "/trust/stats": lambda *_: DROP,
        "/trust/leaderboard": lambda *_: Raw(429),
        "/v1/x402-trust": lambda *_: Raw(503),
        "/v1/x402-history": lambda seen, serve: DROP if seen.payment else serve(),
    }
    live.site.pages[MANUAL] = "Rewritten."

    run = live.run("0.025")

    assert (run.code, run.section("Differences")) == (UNREADABLE, "")
    assert all(run.at(place, "Could not be checked") for place in (STATS, BOARD, SCORE, HISTORY, documents.PLACE))
    assert "The chain shows the payment as unused so far." in run.at(HISTORY, "Seen")
    assert "The chain shows the payment as used." in run.at(SIMILAR, "Seen")
    assert len(stage.payments) == 2


@pytest.mark.parametrize("body", [b"<html>", b"[]", b'{"top": [7, null, {"resource": 1}], "schemaType": {}}'])
def test_an_answer_of_any_form_is_a_difference(live, body):
    live.replies["/trust/leaderboard"] = lambda *_: Raw(200, body)

    run = live.run()

    assert_found(run, {BOARD: []})
    assert run.section("Could not be checked") == ""


def test_a_new_tool_is_covered_without_a_change(live, stage, tmp_path):
    route, checkout = Route("POST", "/v1/uptime", 10_000, None), Checkout(tmp_path / "checkout")
    shutil.copytree(ROOT / "tests/live", checkout.root / "tests/live")
    (checkout.root / "tests/__init__.py").touch()
    live.site.reword("Tools (paid): ", "Tools (paid): x402_uptime, ")
    live.site.reword("## Paid endpoints\n", "## Paid endpoints\n- POST /v1/uptime: $0.01/call\n")
    body = record(resource={"type": "string"}, days={"type": "integer"})
    price = {"x-payment-info": {"price": {"currency": "USD", "amount": "0.01"}}}
    live.site.put(OPENAPI, "/paths/~1v1~1uptime", {"post": price | {"requestBody": _json_of(body)}})
    live.site.publish("uptime", record(resource={"type": "string"}, uptimePct={"type": "number"}))
    entry = re.search(r"(?s)```yaml\n(  x402_uptime:.*?)```", checkout.read("docs/regenerating.md"))[1]
    checkout.append("codegen/overlay/tools.yaml", entry)
    with serve(live.site.pages) as site:
        checkout.succeed("refresh", site)

    def sell(seen, _):
        quote = stage.service.quote(route)
        if not seen.payment:
            return Response(402, quote, {"PAYMENT-REQUIRED": b64(quote)})
        receipt = stage.token.collect(seen.headers["payment-signature"], quote)
        answer = {"schemaType": "uptime", "resource": seen.json["resource"], "uptimePct": "high"}
        return Response(200, stage.service.sign(answer), {"PAYMENT-RESPONSE": b64(receipt)})

    live.replies["/v1/uptime"] = sell
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(checkout.root / "generated"), str(ROOT / "runtime")])}
    command = [sys.executable, "-m", "tests.live", "--budget", "0.085"]

    done = subprocess.run(command, cwd=checkout.root, env=env, capture_output=True, text=True)

    assert done.returncode == DRIFT, done.stderr
    assert "Differences:\n  POST /v1/uptime\n    /uptimePct: retyped" in done.stdout
    assert "Differences: 1. Could not be checked: 0." in done.stdout


def _json_of(schema):
    return {"content": {"application/json": {"schema": schema}}}
