"""What was charged and never came can be listed, and claimed from its seller with receipts that verify."""

import csv
import io
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal

import pytest

from tests.support.stage import DROP, SHOP, Hold, failure, settle_then, url, when_paid
from x402_trust import ArgumentError, Owner, PaymentUnknownError

HOST = "shop.example.com"
OTHER = "https://other.example.com/item"
PRIVATE = {"headers": {"X-Api-Key": "secret-header"}, "body": "secret-body", "purpose": "secret-purpose"}


def charged_and_refused(_, serve):
    return replace(serve(), status=500)


@pytest.fixture
def lose(stage, shop):
    """Buys something that does not come, and gives the payment."""

    def buy(target=SHOP, how=charged_and_refused, agent=None, **arguments):
        stage.on_seller = when_paid(how)
        buyer = stage.buyer(agent=agent, approve=lambda _: "once", fetch_ask_usd=0)
        return failure(PaymentUnknownError, buyer.fetch, url=target, **arguments).payment

    return buy


@pytest.fixture
def owner(stage):
    with Owner(stage.settings()) as owner:
        yield owner


def files_in(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


@pytest.mark.slow
def test_the_list_the_totals_and_the_export_have_only_what_was_charged_and_never_came(stage, shop, lose, cli):
    assert "No payment is known" in cli("spend", "--undelivered").words
    stage.buyer().fetch(SHOP)
    lost = [lose(f"{SHOP}?1").id, lose(f"{SHOP}?2", settle_then(DROP)).id]
    lose(f"{SHOP}?never-charged", lambda *_: DROP)

    listed = cli("spend", "--undelivered", "--json").json
    exported = csv.DictReader(io.StringIO(cli("spend", "--undelivered", "-o", "-").out))
    by_host = cli("spend", "--undelivered", "--by", "host", "--json").json["groups"]

    assert [each["id"] for each in listed["undelivered"]] == [int(row["id"]) for row in exported] == lost
    assert (listed["undeliveredUsd"], [(each["host"], each["settledUsd"]) for each in by_host]) == (
        0.02,
        [(HOST, 0.02)],
    )
    assert cli("spend", "--undelivered", "--until", "2020-01-01", "--json").json["undelivered"] == []


@pytest.mark.slow
def test_a_claim_has_that_hosts_receipts_which_verify_and_nothing_private(stage, lose, owner, cli, tmp_path):
    owner.add_agent("secret-agent", daily_usd=1)
    stage.seller(OTHER)
    stage.buyer().fetch(SHOP)
    lost = [lose(f"{SHOP}?q=secret-query", agent="secret-agent", **PRIVATE), lose(how=settle_then(DROP))]
    lose(OTHER)

    written = cli("claim", f"https://{HOST.upper()}/item", "--output", tmp_path / "claim.zip", "--json").json

    files = files_in(written["file"])
    assert (written["amountUsd"], list(files)) == (0.02, ["letter.txt", *(f"receipt-{each.id}.json" for each in lost)])
    assert not any(word in text for text in files.values() for word in ("secret-", stage.private_key, "approvedBy"))
    letter = files.pop("letter.txt")
    assert all(words in letter for words in (HOST, "$0.02", "HTTP 500", "no reply", *(each.nonce for each in lost)))
    for text in files.values():
        checked = cli("verify", "-", "--json", stdin=text.encode()).json
        assert (checked["proven"], checked["delivered"]) == (["authorization", "report"], False)


def test_the_service_can_be_claimed_from_too(stage, client, owner, tmp_path):
    stage.on_paid = settle_then(DROP)
    failure(PaymentUnknownError, client.trust_score, resource=url(1))

    written = owner.claim("127.0.0.1", tmp_path / "claim.zip")

    assert (written.amount_usd, "repeating its call" in written.warnings[0]) == (Decimal("0.005"), True)


def test_an_agent_cannot_claim_or_list_anothers_payments(stage, lose, owner, cli, tmp_path):
    owner.add_agent("ann", daily_usd=1)
    lose()

    assert cli("spend", "--undelivered", "--json", agent="ann").json["undelivered"] == []
    assert cli("claim", HOST, "-o", tmp_path / "c.zip", "--json", agent="ann").json["reason"] == "nothing_to_claim"


def test_a_payment_whose_call_still_waits_is_not_claimed(stage, shop, owner, tmp_path):
    stage.on_seller = when_paid(hold := Hold(served=True))
    with ThreadPoolExecutor() as pool:
        buying = pool.submit(stage.buyer().fetch, SHOP)
        assert hold.arrived.wait(60)
        try:
            refusal = failure(ArgumentError, owner.claim, host=HOST, output=tmp_path / "claim.zip")
        finally:
            hold.release()

    assert (refusal.reason, buying.result().charged) == ("nothing_to_claim", True)


def test_it_warns_of_a_receipt_without_a_signature(stage, lose, owner, tmp_path):
    lost = lose()
    stage.alter("UPDATE payments SET signature = NULL")

    assert f"receipt-{lost.id}.json has no signature" in owner.claim(HOST, tmp_path / "claim.zip").warnings[0]


@pytest.mark.slow
def test_bad_arguments_write_nothing_and_overwrite_nothing(lose, cli, tmp_path, monkeypatch):
    lose()
    (directory := tmp_path / "out").mkdir()
    monkeypatch.chdir(directory)
    (directory / "mine.zip").write_text("mine")
    hosts = [(host, "new.zip") for host in ("example.com", "", "a.com,b.com", "not a host")]
    outputs = [(HOST, output) for output in ("mine.zip", "-", "", "missing/new.zip")]

    assert {cli("claim", host, "--output", output).code for host, output in hosts + outputs} == {2}
    assert [(path.name, path.read_text()) for path in directory.iterdir()] == [("mine.zip", "mine")]
    assert cli("claim", HOST, "--output", "new.zip").code == 0
