"""What `freeze` and `approvals` tell the owner."""

from dataclasses import replace

from tests.support.stage import SHOP, failure, url
from x402_trust import PaymentRequiredError


def test_a_freeze_of_a_ledger_that_has_never_paid_says_where_the_right_one_is_named(cli, client, tmp_path):
    client.trust_score(resource=url(1))
    elsewhere = {"state_dir": tmp_path / "elsewhere", "database_url": None}

    (warning,) = cli("freeze", "--json", **elsewhere).json["warnings"]

    assert all(words in warning for words in ("never paid", "X402_TRUST_DATABASE_URL", "X402_TRUST_STATE_DIR"))
    assert warning in cli("freeze", **elsewhere).err
    right = cli("freeze", "--json")
    assert (right.json["warnings"], right.json["ledgerHasPaid"], right.err) == ([], True, "")


def test_approvals_name_the_fields_of_the_request_and_never_their_values(cli, stage, shop):
    shop.endpoint = replace(shop.endpoint, verdict="caution")
    request = {"url": f"{SHOP}?to=SECRET&lang=en", "method": "POST", "body": {"text": "SECRET"}}
    approval_id = failure(PaymentRequiredError, stage.buyer().fetch, **request).approval.id

    waiting = cli("approvals").words
    cli("approve", approval_id, "--yes", "--always")

    assert "Query fields to, lang Body fields text Covers this one request" in waiting
    assert "SECRET" not in waiting and "varies" not in waiting
    assert "Covers any query and body" in cli("approvals").words


def test_approvals_say_that_the_payee_varies(cli, stage, shop):
    stage.edit_answer = lambda report: report["stats"].update(payToVaries=True)
    shop.pay_to = "0x" + "9" * 40
    failure(PaymentRequiredError, stage.buyer().fetch, url=SHOP)

    assert f"{shop.pay_to} or any other that this seller names" in cli("approvals").words
