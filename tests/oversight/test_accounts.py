"""`spend` over a period, its exports, and receipts."""

import csv
import json
import time
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

import pytest

from tests.support.signer import Signer
from tests.support.stage import DROP, SHOP, Raw, failure, settle_then, url, when_paid
from x402_trust import GatePolicy, PaymentRequiredError, PaymentUnknownError, X402TrustError

pytestmark = pytest.mark.slow


@pytest.fixture
def days(stage, shop, clock, cli):
    """Yesterday a report and a purchase. Today, by an agent, a purchase, a lost answer and a payment still unknown."""
    clock.jump(-time.time() % 86_400 + 43_200)
    stage.buyer().fetch(SHOP)
    first = time.strftime("%Y-%m-%d", time.gmtime(time.time()))
    clock.jump(80_000)
    cli("agents", "add", "scout", "--daily-usd", "1")
    scout = stage.buyer(agent="scout")
    scout.fetch(SHOP)
    for n, hook in enumerate((settle_then(DROP), lambda *_: DROP)):
        stage.on_paid = hook
        failure(PaymentUnknownError, scout.trust_score, resource=url(n))
    return first, time.strftime("%Y-%m-%d", time.gmtime(time.time()))


def test_totals_are_exact_and_unknown_outcomes_stand_apart(cli, days):
    def groups(by, *period):
        return {
            group[by]: (group["settled"], group["unknown"])
            for group in cli("spend", "--by", by, *period, "--json").json["groups"]
        }

    assert groups("host") == {"127.0.0.1": (10_000, 5000), "shop.example.com": (20_000, 0)}
    assert groups("agent") == {"(owner)": (15_000, 0), "scout": (15_000, 5000)}
    assert groups("day") == {days[0]: (15_000, 0), days[1]: (15_000, 5000)}
    assert list(groups("day", "--until", days[0])) == [days[0]]
    assert list(groups("day", "--since", f"{days[1]}T02:00+02:00")) == [days[1]]
    assert "Total $0.03 4 $0.005 1" in cli("spend", "--by", "HOST", private_key=None).words


def test_csv_and_json_lines_have_every_authorization(stage, cli, days, tmp_path):
    for name in ("a.csv", "a.jsonl"):
        assert cli("spend", "--output", tmp_path / name).code == 0
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    lines = list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines()))

    assert [(row["nonce"], row["payee"], row["amount"]) for row in rows] == [
        (a["nonce"], a["to"], a["value"]) for a in stage.authorizations
    ]
    assert [row["outcome"] for row in rows] == [*["settled"] * 4, "unknown"]
    assert (sum(Decimal(row["amount_usd"]) for row in rows), rows[1]["transaction"][:2]) == (Decimal("0.035"), "0x")
    as_text = {None: "", True: "true", False: "false"}
    assert [
        {name: as_text[value] if value is None or type(value) is bool else str(value) for name, value in line.items()}
        for line in lines
    ] == rows
    assert cli("spend", "--output", "-").out == (tmp_path / "a.csv").read_text()


@pytest.fixture(params=[(Raw(500, b"{}"), 500), (DROP, None)], ids=["answers 500", "hangs up"])
def lost(request, stage, shop):
    """After a report and a good purchase, the seller charges for payment 3 and fails. This is its HTTP status."""
    reply, status = request.param
    buyer = stage.buyer()
    buyer.fetch(SHOP)
    stage.on_seller = when_paid(settle_then(reply))
    with suppress(X402TrustError):
        buyer.fetch(SHOP)
    assert len(stage.sales) == 2
    return status


def not_delivered(status):
    return f"not delivered (HTTP {status})" if status else "not delivered"


def test_spend_shows_a_charge_without_goods(cli, lost):
    by_host = cli("spend", "--by", "host", "--json").json

    assert [(group["settled"], group["undelivered"]) for group in by_host["groups"]] == [(5000, 0), (20_000, 10_000)]
    assert (by_host["total"]["undeliveredUsd"], by_host["total"]["undeliveredPayments"]) == (0.01, 1)
    assert "not delivered: $0.01 in 1 payment shop.example.com: $0.01" in cli("spend", "--by", "host").words
    overview = cli("spend").words
    assert f"settled, {not_delivered(lost)} {SHOP}" in overview and overview.count("not delivered") == 1


def test_the_export_shows_a_charge_without_goods_after_its_first_columns(cli, lost, tmp_path):
    for name, separator in (("a.csv", ","), ("a.tsv", "\t")):
        cli("spend", "--output", tmp_path / name)
        header, *rows = csv.reader((tmp_path / name).read_text().splitlines(), delimiter=separator)
        assert header[13:] == ["transaction", "delivered", "http_status", "max_amount_usd"]
        assert [row[14:16] for row in rows] == [["true", "200"], ["true", "200"], ["false", str(lost or "")]]
    lines = map(json.loads, cli("spend", "--output", "-", "--json").out.splitlines())
    assert [(line["delivered"], line["http_status"]) for line in lines] == [(True, 200), (True, 200), (False, lost)]


def test_a_receipt_shows_a_charge_without_goods(cli, lost):
    good, bad = cli("receipt", 2), cli("receipt", 3)
    payment = bad.json["payment"]

    assert (payment["delivered"], payment.get("httpStatus"), bad.json["delivered"]) == (False, lost, None)
    assert not_delivered(lost) in bad.err and not_delivered(lost) in cli("verify", "-", stdin=bad.out.encode()).words
    checked = cli("verify", "-", "--json", stdin=bad.out.encode()).json
    assert (checked["verified"], checked["delivered"], checked["httpStatus"]) == (True, False, lost)
    assert "not delivered" not in good.err + cli("verify", "-", stdin=good.out.encode()).words


def test_a_receipt_from_before_payments_said_what_was_delivered_still_verifies(cli, lost):
    def checked(payment_id):
        document = cli("receipt", payment_id).json
        for name in ("delivered", "httpStatus"):
            document["payment"].pop(name, None)
        found = cli("verify", "-", "--json", stdin=json.dumps(document).encode()).json
        return found["verified"], found["delivered"], found["httpStatus"]

    assert (checked(2), checked(3)) == ((True, True, 200), (True, None, None))


def test_no_strangers_text_becomes_a_formula(stage, cli):
    stage.client(max_usd=1).watch_renew(watch_id="=cmd|' /C calc'!A0;@SUM(1)")

    assert "'=cmd|' /C calc'!A0;'@SUM(1)" in cli("spend", "--output", "-").out


@pytest.mark.parametrize(
    "options",
    [
        ("--since", "yesterday"),
        ("--until", "2026-02-30"),
        ("--since", "01/02/2026"),
        ("--until", "9999-12-31"),
        ("--since", "2026-02-02", "--until", "2026-01-01"),
        ("--by", "week"),
        ("--output", "a.xlsx"),
        ("--output", "no/such/a.csv"),
    ],
)
def test_bad_options_get_a_clear_error(cli, options):
    run = cli("spend", *options)

    assert (run.code, run.out, options[0] in run.err or "cannot be written" in run.err) == (2, "", True)


def test_refusals_are_kept_with_their_terms_reasons_and_report(stage, shop, cli):
    failure(PaymentRequiredError, stage.buyer().fetch, url=SHOP, max_usd="0.001")
    shop.pay_to = "0x" + "9" * 40
    failure(PaymentRequiredError, stage.buyer().fetch, url=SHOP)

    denied, capped = cli("decisions", "--json").json["decisions"]

    assert (capped["refusal"], capped["offer"]["amount"]) == ("call_cap", "10000")
    assert (denied["refusal"], denied["offer"]["payTo"], denied["reasons"][0]["code"]) == (
        "gate_denied",
        shop.pay_to,
        "payee_mismatch",
    )
    assert [row["sha256"] for row in stage.rows("reports")] == [denied["reportSha256"]]
    assert "deny gate_denied" in cli("decisions").words


def test_a_payment_has_one_decision_and_a_refusal_after_the_gate_has_its_own(stage, shop, cli):
    shop.endpoint = replace(shop.endpoint, verdict="caution")
    failure(PaymentRequiredError, stage.buyer(approve=lambda _: "no").fetch, url=SHOP)
    paid = stage.buyer(gate_on_review="allow").fetch(SHOP).payment
    stage.balance = 0
    failure(PaymentRequiredError, stage.buyer(gate_on_review="allow").fetch, url=SHOP)

    listed = cli("decisions", "--json").json["decisions"][::-1]

    assert [found["refusal"] for found in listed] == [
        "approval_required",
        "approval_rejected",
        None,
        "insufficient_balance",
    ]
    assert {found["reportSha256"] for found in listed} == {row["sha256"] for row in stage.rows("reports")}
    assert [row["decision_id"] for row in stage.rows("payments") if row["id"] == paid.id] == [listed[2]["id"]]


def test_a_refusal_after_the_reservation_is_marked_on_its_decision(stage, shop):
    stage.client().trust_score(resource=SHOP)
    failure(PaymentRequiredError, stage.buyer(signer=Signer(lambda _: None)).fetch, url=SHOP)

    assert [(row["id"], row["refusal"]) for row in stage.rows("decisions")] == [
        (stage.rows()[-1]["decision_id"], "signer_failed")
    ]


def test_a_report_is_reused_under_an_age_limit_that_means_for_ever(stage, shop):
    buyer = stage.buyer()
    for _ in range(2):
        assert buyer.fetch(SHOP, policy=GatePolicy(max_age_seconds=10**30)).charged

    assert stage.reports == [SHOP]


@pytest.fixture
def receipt(stage, shop, cli, clock, tmp_path):
    """Written after the report has left the saved answers."""
    shop.endpoint = replace(shop.endpoint, verdict="caution")
    stage.quoting(lambda quote: quote["resource"].update(url=f"{SHOP}?key=SECRET"))
    paid = stage.buyer(approve=lambda _: "once").fetch(f"{SHOP}?key=SECRET", headers={"X-Key": "SECRET"}).payment
    clock.jump(31 * 86_400)
    stage.client().trust_score(resource=url(1))
    assert cli("receipt", paid.id, "--output", tmp_path / "receipt.json").code == 0
    return tmp_path / "receipt.json"


def test_a_receipt_ties_it_all_together_and_is_checked_offline(stage, cli, receipt):
    stage.seen.clear()
    document, checked = json.loads(receipt.read_text()), cli("verify", receipt, "--json").json

    assert (checked["proven"], checked["recorded"]) == (
        ["authorization", "report"],
        ["payment", "quote", "decision", "delivered"],
    )
    assert (
        document["decision"]["approvedBy"],
        document["report"]["resource"],
        len(document["delivered"]["sha256"]),
    ) == ("callback", SHOP, 64)
    assert "Only our record" in cli("verify", receipt).words and stage.seen == []
    assert "SECRET" not in receipt.read_text() and stage.private_key not in receipt.read_text()


def leaves(value, path=()):
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for name, member in members:
        yield from leaves(member, (*path, name)) if member and isinstance(member, dict | list) else [(*path, name)]


def test_changing_or_removing_any_proven_part_fails_it(cli, receipt):
    original = receipt.read_text()
    repeats = [("payment", name) for name in ("amount", "amountUsd", "payTo", "payer", "nonce", "subject")]
    repeats += [("quote", "amount"), ("quote", "payTo"), ("decision", "recommendation"), ("decision", "endpoint")]
    proven = [path for path in leaves(json.loads(original)) if path[0] in ("authorization", "report")]
    # The signature block's pointer to the keys is not signed, and is never followed.
    for *parents, name in [*proven, *repeats, ("report",), ("authorization",), ("x402TrustReceipt",)]:
        for remove in (False, True) if parents in ([], ["authorization"]) else (False,):
            part = document = json.loads(original)
            for parent in parents:
                part = part[parent]
            value = part.pop(name) if remove else part[name]
            if not remove:
                part[name] = (
                    f"{value[:-1]}{'1' if value[-1] != '1' else '2'}"
                    if isinstance(value, str)
                    else value + 1
                    if type(value) in (int, float)
                    else None
                    if value
                    else 1
                )
            run = cli("verify", "-", stdin=json.dumps(document).encode())
            assert (run.code, run.out) == (7, ""), (*parents, name)
    assert len(proven) > 50


def test_a_payment_to_the_service_has_a_receipt_too_and_bad_ones_get_a_clear_error(stage, cli):
    watch = stage.client(max_usd=1).watch_create(endpoint=url(1))
    text = cli("receipt", watch.payment.id).out

    assert watch.data.secret not in text
    assert cli("verify", "-", "--json", stdin=text.encode()).json["proven"] == ["authorization"]
    assert cli("verify", "-", stdin=text[:-50].encode()).code == 7
    assert [(run.code, "no payment" in run.err) for run in (cli("receipt", 99), cli("receipt", 10**30))] == [
        (2, True)
    ] * 2


@pytest.mark.parametrize("signed_by", ["key", "contract", "not_kept"])
def test_another_payee_fails_it_however_it_claims_to_be_signed(cli, receipt, signed_by):
    document = json.loads(receipt.read_text())
    for part in ("authorization", "payment", "quote"):
        document[part]["payTo"] = "0x" + "ba" * 20
    document["authorization"]["signedBy"] = signed_by

    run = cli("verify", "-", stdin=json.dumps(document).encode())

    assert (run.code, run.out) == (7, "")
