"""Purchases from a seller built on the official middleware, against a real EVM's balances."""

import csv
import time

import pytest

from tests.support.official import PAY_TO, seller
from tests.support.stage import DROP, GOODS, SHOP, Hold, settle_then, when_paid

pytestmark = [pytest.mark.chain, pytest.mark.usefixtures("service")]

FUNDS = 1_000_000


@pytest.fixture
def paywall(stage, shop, chain, facilitator):
    chain.mint(stage.address, FUNDS)
    with seller(facilitator, shop.endpoint.pay_to, 10_000, GOODS) as paywall:
        stage.sell = paywall.relay
        yield paywall


def test_the_tokens_balances_equal_the_ledger(stage, shop, chain, paywall):
    buyer = stage.buyer(base_rpc_url=chain.url)

    assert [buyer.fetch(SHOP).json() for _ in range(3)] == [GOODS] * 3
    assert [(row["state"], row["tx_hash"]) for row in stage.rows()] == [("settled", tx) for tx in chain.transactions()]
    assert [chain.balance(who) for who in (stage.address, PAY_TO, shop.endpoint.pay_to)] == [
        FUNDS - 35_000,
        5000,
        30_000,
    ]


def test_after_crashes_the_export_has_every_transfer_and_the_same_total(stage, chain, paywall, spawn, cli, clock):
    env = stage.env(base_rpc_url=chain.url, fetch_max_usd="0.05", gate_on_review="allow")
    for n, hook in enumerate([None, Hold(served=True), Hold(), settle_then(DROP), None]):
        stage.on_seller = hook and when_paid(hook)
        process = spawn("fetch", f"{SHOP}?n={n}", env=env)
        if isinstance(hook, Hold):
            assert hook.arrived.wait(60)
            process.kill()
        process.wait(60)
    clock.jump(400)
    chain.mine_at(int(time.time()))

    rows = list(csv.DictReader(cli("spend", "--output", "-", base_rpc_url=chain.url).out.splitlines()))

    assert [row["outcome"] for row in rows] == [*["settled"] * 3, "void", *["settled"] * 2]
    assert [chain.is_used(row["payer"], row["nonce"]) for row in rows] == [row["outcome"] == "settled" for row in rows]
    assert sum(int(row["amount"]) for row in rows if row["outcome"] == "settled") == FUNDS - chain.balance(
        stage.address
    )
    assert len(chain.transactions()) == 5
