"""`reconcile`, against the sandbox's chain behind RPCs with limits and faults. tests/chain has it on a real EVM."""

import time
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from tests.support.stage import DROP, Raw, failure, once, settle_then, url
from x402_trust import ArgumentError, Owner, PaymentUnknownError, SettingsError
from x402_trust.base.chains import BASE
from x402_trust.methods.eip3009.transfer import Transfer
from x402_trust.sandbox.service import FACILITATOR_PATH, Response

pytestmark = pytest.mark.slow

HOME = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"
REFUSED = Response(200, {"jsonrpc": "2.0", "id": 1, "error": {"code": -32005, "message": "limit exceeded"}})
TOTALS = {
    "openingUsd": 100,
    "depositsUsd": 3,
    "paymentsUsd": 0.01,
    "withdrawalsUsd": 2,
    "otherUsd": 0.000007,
    "closingUsd": 100.989993,
}


@pytest.fixture
def owner(stage):
    with Owner(stage.settings()) as owner:
        yield owner


@pytest.fixture
def history(stage, owner, client, clock):
    """A deposit, two purchases, a stranger's transfers and a withdrawal, ten minutes apart. Returns when each began."""

    def transfer(sender, receiver, units):
        stage.token.settle(Transfer(BASE, sender.lower(), receiver, units, 0, f"0x{units:064x}"))

    def lose_an_answer():
        stage.on_paid = settle_then(DROP)
        failure(PaymentUnknownError, client.trust_score, resource=url(2))

    times = []
    for step in (
        lambda: transfer(HOME, stage.address, 3_000_000),
        lambda: client.trust_score(resource=url(1)),
        lose_an_answer,
        lambda: [transfer(stage.address, HOME, units) for units in (0, 7)],
        lambda: owner.withdraw(HOME, usd="2", facilitator=stage.url + FACILITATOR_PATH),
    ):
        times.append(datetime.fromtimestamp(time.time() - 60, UTC))
        step()
        clock.jump(600)
    return times


def on_logs(hook):
    return lambda seen, serve: hook(seen, serve) if seen.json["method"] == "eth_getLogs" else serve()


def blocks(seen):
    return range(int(seen.json["params"][0]["fromBlock"], 16), int(seen.json["params"][0]["toBlock"], 16) + 1)


def test_the_books_balance_without_the_key_and_missing_hashes_are_filled_in(stage, history, cli):
    assert stage.rows()[1]["tx_hash"] is None
    stage.alter("UPDATE withdrawals SET tx_hash = NULL")

    run = cli("reconcile", "--json", private_key=None)

    (books,), chain = run.json["wallets"], [each.transaction for each in stage.token.history]
    assert (run.code, books["address"], books["totals"], books["hashesFilled"]) == (0, stage.address, TOTALS, 2)
    assert [(each["to"], each["transaction"]) for each in books["otherTransfers"]] == [(HOME, chain[4])]
    rows = sorted(stage.rows(), key=lambda row: row["id"]) + stage.rows("withdrawals")
    assert [(row["state"], row["tx_hash"]) for row in rows] == [("settled", chain[n]) for n in (1, 2, 5)]

    words = cli("reconcile").words
    assert all(part in words for part in ("Closing balance 100.989993", f"$0.000007 to {HOME} {chain[4]}"))
    assert "Filled in" not in words


def test_one_period_closes_with_the_balance_that_opens_the_next(history, owner):
    (early,), (late,) = owner.reconcile(until=history[2]), owner.reconcile(since=history[2].isoformat())

    assert early.totals.closing_usd == late.totals.opening_usd == Decimal("102.995")
    assert (early.totals.payments_usd, early.other_transfers, len(late.other_transfers)) == (Decimal("0.005"), [], 1)


def test_it_pages_through_a_limit_on_blocks_and_waits_out_one_on_requests(stage, history, owner):
    busy = once(lambda *_: Raw(429))
    stage.on_rpc = on_logs(lambda seen, serve: REFUSED if len(blocks(seen)) > 150 else busy(seen, serve))

    assert owner.reconcile(since=history[0])[0].totals.to_json() == TOTALS


def without_old_balances(stage):
    oldest = stage.token.history[0].block
    return lambda seen, serve: (
        REFUSED if seen.json["method"] == "eth_call" and int(seen.json["params"][1], 16) < oldest else serve()
    )


@pytest.mark.parametrize(
    ("fault", "said", "others"),
    [
        (
            lambda s: on_logs(lambda seen, serve: REFUSED if s.token.history[5].block in blocks(seen) else serve()),
            "were not read",
            1,
        ),
        (lambda _: on_logs(lambda *_: Response(200, {"result": []})), "by $0.989993", 0),
        (lambda _: on_logs(lambda *_: Response(200, {"result": [{"topics": [1, 2, 3]}]})), "were not read", 0),
        (without_old_balances, "archive node", 1),
        (lambda _: lambda *_: DROP, "The RPC gave no answer", 0),
    ],
)
def test_a_period_that_cannot_be_read_whole_has_no_total(stage, history, cli, fault, said, others):
    stage.on_rpc = fault(stage)

    run = cli("reconcile", "--json", "--since", history[0].isoformat())

    (books,) = run.json["wallets"]
    assert (run.code, books["totals"], len(books["otherTransfers"])) == (8, None, others)
    assert said in books["problem"]


def test_our_nonce_on_other_terms_is_not_our_payment(stage, owner, client):
    stage.on_paid = lambda *_: DROP
    lost = failure(PaymentUnknownError, client.trust_score, resource=url(1)).payment
    stage.token.settle(Transfer(BASE, stage.address.lower(), HOME, lost.amount, 0, lost.nonce))

    (books,) = owner.reconcile()

    assert (books.totals.payments_usd, books.totals.other_usd) == (0, Decimal("0.005"))


def test_what_cannot_be_reconciled_is_refused(stage, owner):
    assert "since is not a date" in failure(ArgumentError, owner.reconcile, since="last week").message
    failure(ArgumentError, owner.reconcile, since="2026-12-02", until="2026-12-01")
    for settings, reason in (({"agent": "scout"}, "owner_only"), ({"private_key": None}, "no_wallet")):
        with Owner(stage.settings(**settings)) as other:
            assert failure(SettingsError, other.reconcile).reason == reason
    assert stage.seen == []
