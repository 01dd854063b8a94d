"""A freeze stops every new signature, in processes that are already running."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from eth_account import Account

from tests.support.stage import DROP, SHOP, Hold, failure, url, wait_for
from x402_trust import PaymentRequiredError, PaymentUnknownError


@pytest.mark.slow
def test_it_stops_a_server_under_load(stage, shop, serve, spawn, cli):
    host, numbers, stop = serve(fetch_max_usd="0.05", max_total_usd=0), itertools.count(), threading.Event()
    writing = threading.Lock()

    def buy():
        reasons = []
        while reasons.count("frozen") < 5 and not stop.is_set():
            with writing:
                call = host.start("x402_fetch", url=f"{SHOP}?n={next(numbers)}")
            reasons.append(call.result(60)["result"]["structuredContent"].get("reason"))
        return set(reasons)

    with ThreadPoolExecutor(8) as pool:
        buyers = [pool.submit(buy) for _ in range(8)]
        try:
            wait_for(lambda: len(stage.sales) > 10)
            assert spawn("freeze").wait(60) == 0
            signed = stage.signed
            assert set().union(*(buyer.result(60) for buyer in buyers)) == {None, "frozen"}
        finally:
            stop.set()

    assert (stage.signed, host.call("x402_trust_score", resource=url(1))["reason"]) == (signed, "frozen")
    assert host.call("x402_trust_score", resource=SHOP)["cached"] and host.call("x402_ecosystem_stats")["signature"]
    assert host.call("x402_spend")["frozen"]
    assert cli("unfreeze").code == 0 and host.call("x402_fetch", url=SHOP)["paid"]


def test_it_names_what_is_out_and_that_is_not_sent_again(stage, cli):
    stage.on_paid = lambda *_: DROP
    lost = failure(PaymentUnknownError, stage.client().trust_score, resource=url(1)).payment

    (out,) = cli("freeze", "--json").json["out"]

    assert (out["nonce"], out["validBefore"]) == (lost.nonce, lost.valid_before)
    assert "1 authorization" in cli("freeze").words
    assert failure(PaymentRequiredError, stage.client().trust_score, resource=url(1)).reason == "frozen"
    assert len(stage.payments) == 1


def test_a_signature_that_was_being_made_is_thrown_away(stage, cli):
    account = Account.from_key(stage.private_key)

    class Slow:
        address = account.address

        def sign_typed_data(self, *, full_message):
            cli("freeze")
            return account.sign_typed_data(full_message=full_message)

    assert failure(PaymentRequiredError, stage.client(Slow()).trust_score, resource=url(1)).reason == "frozen"
    assert (stage.payments, [row["state"] for row in stage.rows()]) == ([], ["void"])


@pytest.mark.parametrize(("key", "frozen"), [("11" * 32, False), (None, True)], ids=["another wallet's", "no key"])
def test_it_is_for_the_shells_wallet_or_without_one_for_all(stage, cli, key, frozen):
    cli("freeze", private_key=key)

    assert stage.client().spend().frozen == frozen


@pytest.mark.parametrize(
    ("setting", "lifting", "reason"),
    [("freeze", "unfreeze", "frozen"), ("budget --daily-usd 0", "budget --remove", "daily_cap")],
)
def test_what_was_set_for_every_wallet_is_not_lifted_by_one_of_them(stage, client, cli, setting, lifting, reason):
    cli(*setting.split(), private_key=None)

    refused = cli(*lifting.split())

    assert (refused.code, "covers every wallet" in " ".join(refused.err.split())) == (2, True)
    assert failure(PaymentRequiredError, client.trust_score, resource=url(1)).reason == reason
    assert cli(*lifting.split(), private_key=None).code == 0 and client.trust_score(resource=url(1)).charged


def test_it_waits_for_a_payment_that_is_being_sent_again(stage, client, cli):
    stage.on_paid = lambda *_: DROP
    failure(PaymentUnknownError, client.trust_score, resource=url(1))
    stage.on_paid = hold = Hold()
    with ThreadPoolExecutor() as pool:
        pool.submit(client.trust_score, resource=url(1))
        assert hold.arrived.wait(60)
        pool.submit(lambda: (wait_for(lambda: stage.rows("freezes")), time.sleep(0.3), hold.release()))

        assert cli("freeze", "--json").json["out"] == []


def test_it_stops_a_payment_that_another_wallet_has_signed(stage, cli):
    stage.on_paid = lambda *_: DROP
    failure(PaymentUnknownError, stage.client().trust_score, resource=url(1))
    header = stage.requests[-1].headers["payment-signature"]
    assert cli("freeze").code == 0

    refusal = failure(PaymentRequiredError, stage.client(private_key=None).trust_score, resource=url(1), payment=header)

    assert (refusal.reason, len(stage.payments)) == ("frozen", 1)


def test_a_check_denies_while_payments_are_frozen_or_that_cannot_be_read(stage, shop, client, cli):
    def check():
        decision = client.check(resource=SHOP)
        return decision.decision, [reason.code for reason in decision.reasons if reason.level == "deny"]

    assert check() == ("allow", [])
    assert cli("freeze").code == 0 and check() == ("deny", ["frozen"])
    assert cli("unfreeze").code == 0 and check() == ("allow", [])
    stage.alter("ALTER TABLE freezes RENAME TO lost")
    assert check() == ("deny", ["frozen"])
