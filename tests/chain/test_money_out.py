"""Withdrawals and `reconcile` against a real EVM, with the official facilitator."""

import time
from decimal import Decimal

import httpx
import pytest
from eth_account import Account

from tests.support.official import seller
from tests.support.stage import DROP, GOODS, SHOP, Hold, Raw, failure, settle_then, when_paid
from x402_trust import Owner, PaymentRequiredError
from x402_trust.sandbox.service import Response

pytestmark = pytest.mark.chain

HOME = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"
FUNDS, ETH = 3_000_001, 10**16


@pytest.fixture(autouse=True)
def node(stage, chain):
    """Funds the wallet, and makes the stage's RPC a relay to the chain. Returns that relay, for a test's own hooks."""

    def relay(seen, _serve=None):
        headers = {"Content-Type": "application/json"}
        return Raw(200, client.post(chain.url, content=seen.body, headers=headers).content)

    chain.mint(stage.address, FUNDS)
    stage.on_rpc = relay
    with httpx.Client(trust_env=False) as client:
        yield relay


@pytest.fixture
def owner(stage):
    with Owner(stage.settings()) as owner:
        yield owner


def answering(method, node, hook):
    return lambda seen, _: hook(seen) if seen.json["method"] == method else node(seen)


def test_the_wallets_eth_is_used_before_a_facilitator(stage, chain, owner, facilitator):
    chain.set_eth(stage.address, ETH)

    record = owner.withdraw(HOME, usd="1.5", facilitator=facilitator.url)

    assert (record.state, [record.transaction], facilitator.seen) == ("settled", chain.transactions(), [])
    assert (chain.balance(HOME), chain.balance(stage.address)) == (1_500_000, FUNDS - 1_500_000)
    assert chain.eth(stage.address) < ETH


@pytest.mark.parametrize("wei", [0, 1000])
def test_without_enough_eth_the_facilitator_moves_everything(stage, chain, owner, facilitator, wei):
    chain.set_eth(stage.address, wei)
    assert failure(PaymentRequiredError, owner.withdraw, to=HOME, usd="all").reason == "no_gas"

    record = owner.withdraw(HOME, usd="all", facilitator=facilitator.url)

    assert (record.state, [record.transaction]) == ("settled", chain.transactions())
    assert (chain.balance(HOME), chain.balance(stage.address), chain.eth(stage.address)) == (FUNDS, 0, wei)


def test_an_outside_signer_pays_the_fee_with_its_eth(stage, chain):
    account = Account.create()
    chain.mint(account.address, 5)
    chain.set_eth(account.address, ETH)
    with Owner(stage.settings(private_key=None), signer=account) as owner:
        assert (owner.withdraw(HOME, usd="all").state, chain.balance(HOME)) == ("settled", 5)


def test_an_absurd_price_of_gas_is_not_paid(stage, chain, owner, node):
    chain.set_eth(stage.address, 10**18)
    stage.on_rpc = answering("eth_gasPrice", node, lambda _: Response(200, {"result": hex(10**12)}))

    assert "unusually high" in failure(PaymentRequiredError, owner.withdraw, to=HOME, usd="1").message


def test_a_lost_reply_to_the_transaction_is_confirmed_on_the_chain(stage, chain, owner, node):
    chain.set_eth(stage.address, ETH)
    stage.on_rpc = answering("eth_sendRawTransaction", node, lambda seen: node(seen) and DROP)

    assert (owner.withdraw(HOME, usd="1").state, chain.balance(HOME)) == ("settled", 1_000_000)


def test_a_late_transaction_cannot_add_to_its_repeat_by_the_other_route(stage, chain, node, facilitator):
    chain.set_eth(stage.address, ETH)
    delayed = []
    stage.on_rpc = answering("eth_sendRawTransaction", node, lambda seen: delayed.append(seen) or DROP)
    with Owner(stage.settings(timeout_ms=3000)) as owner:
        first = owner.withdraw(HOME, usd="1")
        chain.set_eth(stage.address, 0)
        second = owner.withdraw(HOME, usd="1", facilitator=facilitator.url)
    chain.set_eth(stage.address, ETH)
    node(*delayed)
    chain.mine(1)

    assert (first.state, second.state, second.id) == ("unknown", "settled", first.id)
    assert (chain.balance(HOME), chain.eth(stage.address) < ETH) == (1_000_000, True)


@pytest.mark.usefixtures("service")
def test_the_books_balance_to_the_unit(stage, shop, chain, node, facilitator, owner, spawn, clock):
    with seller(facilitator, shop.endpoint.pay_to, 10_000, GOODS) as paywall:
        stage.sell = paywall.relay
        env = stage.env(fetch_max_usd="0.05", gate_on_review="allow")
        for n, hook in enumerate([None, Hold(served=True), Hold(), settle_then(DROP)]):
            stage.on_seller = hook and when_paid(hook)
            process = spawn("fetch", f"{SHOP}?n={n}", env=env)
            if isinstance(hook, Hold):
                assert hook.arrived.wait(60)
                process.kill()
            process.wait(60)
    chain.mine(40)
    chain.mint(stage.address, 250_003)
    outside = chain.transfer(stage.address, HOME, 70_007)
    chain.mine(40)
    owner.withdraw(HOME, usd="1.000009", facilitator=facilitator.url)
    clock.jump(400)
    chain.mine_at(int(time.time()))

    def at_most_ten_blocks(seen):
        (wanted,) = seen.json["params"]
        too_many = int(wanted["toBlock"], 16) - int(wanted["fromBlock"], 16) >= 10
        return Response(400, {"error": {"code": -32600, "message": "range too large"}}) if too_many else node(seen)

    with Owner(stage.settings(private_key=None)) as bookkeeper:
        stage.on_rpc = answering("eth_getLogs", node, at_most_ten_blocks)
        (limited,) = bookkeeper.reconcile()
        stage.on_rpc = node
        (books,) = bookkeeper.reconcile()

    units = [0, FUNDS + 250_003, 35_000, 1_000_009, 70_007, chain.balance(stage.address)]
    assert list(dict(books.totals).values()) == [Decimal(each) / 10**6 for each in units]
    assert [(each.to, each.transaction) for each in books.other_transfers] == [(HOME, outside)]
    assert (limited.totals, limited.other_transfers) == (books.totals, books.other_transfers)
    assert (limited.hashes_filled, books.hashes_filled) == (2, 0)
    hashes = [row["tx_hash"] for row in stage.rows() + stage.rows("withdrawals") if row["state"] == "settled"]
    assert sorted([*hashes, outside]) == sorted(chain.transactions())
