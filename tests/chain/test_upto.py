"""Paying by usage, to a seller and a facilitator on the official SDK. docs/upto.md says which parts are stand-ins."""

import csv
import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal

import pytest
from eth_account import Account

from tests.chain.anvil import anvil
from tests.chain.permit2 import ChainWithPermit2
from tests.support.official import seller_by_usage
from tests.support.stage import DROP, GOODS, SHOP, Hold, Raw, b64, failure, once, settle_then, when_paid
from x402_trust import Owner, PaymentRequiredError, PaymentUnknownError

pytestmark = [pytest.mark.chain, pytest.mark.usefixtures("paywall")]

FUNDS, MAXIMUM = 1_000_000, 10_000


@pytest.fixture
def chain(tmp_path):
    with anvil(tmp_path / "anvil.log") as url:
        yield ChainWithPermit2(url)


@pytest.fixture
def paywall(stage, shop, chain, facilitator):
    """The seller charges what the request's query says: `?used=1200`."""
    chain.mint(stage.address, FUNDS)
    shop.endpoint = replace(shop.endpoint, scheme="upto")
    with seller_by_usage(facilitator, shop.endpoint.pay_to, MAXIMUM, GOODS) as paywall:
        stage.sell = paywall.relay
        yield paywall


@pytest.fixture
def settings(chain):
    return {
        "base_rpc_url": chain.url,
        "fetch_max_usd": "0.05",
        "fetch_schemes": "exact,upto",
        "fetch_trusted": "shop.example.com",
        "gate_on_review": "allow",
    }


@pytest.mark.usefixtures("service")
def test_a_wallet_without_eth_pays_for_its_report_and_for_what_it_used(stage, shop, chain, settings):
    buyer = stage.buyer(**settings | {"fetch_trusted": None, "gate_on_review": "review"})

    results = [buyer.fetch(f"{SHOP}?used={used}") for used in (1200, MAXIMUM, 1)]

    assert [(each.json(), each.payment.amount, each.payment.max_amount, each.warnings) for each in results] == [
        (GOODS, used, MAXIMUM, ()) for used in (1200, MAXIMUM, 1)
    ]
    assert [(row["state"], row["tx_hash"]) for row in stage.rows()] == [("settled", tx) for tx in chain.transactions()]
    assert (chain.balance(stage.address), chain.balance(shop.endpoint.pay_to)) == (FUNDS - 16_201, 11_201)
    assert (chain.eth(stage.address), chain.allowance(stage.address)) == (0, MAXIMUM - 1)


def test_an_outside_signer_pays(stage, chain, settings):
    chain.mint((account := Account.create()).address, FUNDS)

    stage.buyer(**settings, signer=account, private_key=None).fetch(f"{SHOP}?used=700")

    assert chain.balance(account.address) == FUNDS - 700


def test_after_crashes_the_tokens_balances_equal_the_ledger(stage, shop, chain, settings, spawn, cli, clock):
    runs = [(100, None), (200, Hold(served=True)), (400, Hold()), (800, settle_then(DROP)), (0, None), (1600, None)]
    for used, hook in runs:
        stage.on_seller = hook and when_paid(hook)
        process = spawn("fetch", f"{SHOP}?used={used}", env=stage.env(**settings))
        if isinstance(hook, Hold):
            assert hook.arrived.wait(60)
            process.kill()
        process.wait(60)
    clock.jump(400)
    chain.mine_at(int(time.time()))

    rows = list(csv.DictReader(cli("spend", "--output", "-", base_rpc_url=chain.url).out.splitlines()))

    assert [row["outcome"] for row in rows] == ["settled", "settled", "void", "settled", "void", "settled"]
    settled = [(int(row["amount"]), row["transaction"]) for row in rows if row["outcome"] == "settled"]
    assert settled == list(zip((100, 200, 800, 1600), chain.transactions(), strict=True))
    assert (chain.balance(stage.address), chain.balance(shop.endpoint.pay_to)) == (FUNDS - 2700, 2700)
    with Owner(stage.settings(**settings)) as owner:
        (books,) = owner.reconcile()
    assert (books.totals.payments_usd, books.other_transfers) == (Decimal("0.0027"), [])


def test_a_seller_that_reports_zero_and_then_takes_the_maximum_cannot_pass_a_cap(stage, chain, paywall, settings):
    buyer = stage.buyer(**settings, max_daily_usd="0.025")

    def buy():
        return buyer.fetch(f"{SHOP}?used=0")

    assert buy().payment.success
    chain.take(paywall.payments[-1], MAXIMUM)
    assert buy().payment.success
    assert failure(PaymentRequiredError, buy).reason == "daily_cap"
    chain.take(paywall.payments[-1], MAXIMUM)

    assert failure(PaymentRequiredError, buy).reason == "daily_cap"
    assert buyer.spend().spent_24h_usd * 10**6 == FUNDS - chain.balance(stage.address) == 2 * MAXIMUM


def test_a_nonce_that_is_added_to_another_payments_call_lowers_nothing(stage, chain, paywall, settings):
    buyer = stage.buyer(**settings)
    buyer.fetch(f"{SHOP}?used=0")

    def mislead(seen, _serve):
        chain.take(seen.payment, 9000)
        nonce = int(seen.payment["payload"]["permit2Authorization"]["nonce"])
        decoy = chain.take(paywall.payments[0], 1, suffix=f"{nonce:064x}")
        receipt = {"success": True, "transaction": decoy, "amount": "1"}
        return Raw(200, json.dumps(GOODS).encode(), {"Payment-Response": b64(receipt)})

    stage.on_seller = when_paid(mislead)

    assert buyer.fetch(SHOP).payment.amount == 9000
    assert buyer.spend().spent_24h_usd * 10**6 == FUNDS - chain.balance(stage.address) == 9001


def test_a_repeat_is_paid_after_another_purchase_has_used_its_permits_number(stage, chain, settings):
    buyer, stage.on_seller = stage.buyer(**settings), when_paid(once(lambda *_: DROP))
    lost = failure(PaymentUnknownError, buyer.fetch, url=f"{SHOP}?used=9000").payment
    buyer.fetch(f"{SHOP}?used=5000")

    assert buyer.fetch(f"{SHOP}?used=9000").payment.nonce == lost.nonce
    assert chain.balance(stage.address) == FUNDS - 14_000


def test_twenty_purchases_at_once_from_three_processes_all_get_their_goods(stage, chain, settings, serve):
    hosts, buyer = [serve(**settings) for _ in range(2)], stage.buyer(**settings)
    urls = [f"{SHOP}?used={9000 + n}" for n in range(20)]

    in_hosts = [host.start("x402_fetch", url=url) for host, url in zip(hosts * 6, urls, strict=False)]
    with ThreadPoolExecutor(8) as pool:
        here = list(pool.map(buyer.fetch, urls[12:]))

    assert [result.json() for result in here] == [GOODS] * 8
    assert all("delivered" in str(call.result(120)) for call in in_hosts)
    assert sorted((row["settled_amount"], row["answer_status"]) for row in stage.rows()) == [
        (9000 + n, 200) for n in range(20)
    ]
    assert chain.balance(stage.address) == FUNDS - sum(range(9000, 9020))
