"""Purchases on Solana from sellers on the official middlewares, through the official facilitator, on LiteSVM."""

import csv
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from x402.http import PaymentOption
from x402.http.types import RouteConfig
from x402.mechanisms.svm import FacilitatorKeypairSigner
from x402.mechanisms.svm.constants import SOLANA_MAINNET_CAIP2
from x402.mechanisms.svm.exact import register_exact_svm_facilitator, register_exact_svm_server

from tests.chain.litesvm import Node
from tests.interop.programs import SELLER_MODULES, installed
from tests.support.official import Books, Facilitator, Paywall
from tests.support.stage import DROP, GOODS, SHOP, Hold, Raw, failure, once, settle_then, when_paid
from x402_trust import PaymentUnknownError
from x402_trust.sandbox.service import Response

# The official facilitator uses parts of its Solana library that are deprecated.
pytestmark = [pytest.mark.chain, pytest.mark.filterwarnings("ignore:(Client|TxOpts) is deprecated")]

FUNDS, PRICE = 1_000_000, 10_000


@pytest.fixture
def payee(stage, internet):
    return stage.seller(on_solana=True).endpoint.pay_to


@pytest.fixture
def wallet(stage):
    return stage.solana_wallet()


@pytest.fixture
def node(wallet, payee):
    with Node() as node:
        node.open_account(wallet)
        node.open_account(payee)
        node.mint(wallet, FUNDS)
        yield node


@pytest.fixture
def facilitator(stage, node):
    with Facilitator(Books(stage.token)) as facilitator:
        signer = FacilitatorKeypairSigner(node.fee_payer, rpc_url=node.url)
        register_exact_svm_facilitator(facilitator.official, signer, SOLANA_MAINNET_CAIP2)
        yield facilitator


@pytest.fixture
def memo():
    return None


@pytest.fixture
def paywall(stage, node, facilitator, payee, memo):
    extra = {"memo": memo} if memo else None
    offer = PaymentOption(scheme="exact", pay_to=payee, price="$0.01", network=SOLANA_MAINNET_CAIP2, extra=extra)
    with Paywall(
        facilitator,
        {"GET /item": RouteConfig(accepts=offer)},
        lambda _: Response(200, GOODS),
        lambda server: register_exact_svm_server(server, SOLANA_MAINNET_CAIP2, rpc_url=node.url),
    ) as paywall:
        stage.sell = paywall.relay
        yield paywall


@pytest.fixture
def buyer(stage, node):
    return stage.buyer(solana_rpc_url=node.url, gate_on_review="allow")


def on_solana(stage):
    return [row for row in stage.rows() if row["method"] == "solana"]


def test_a_version_2_seller_is_paid_by_a_wallet_without_sol(stage, node, paywall, buyer, wallet, payee):
    results = [buyer.fetch(SHOP) for _ in range(3)]

    assert [(result.json(), result.decision.decision) for result in results] == [(GOODS, "allow")] * 3
    assert [(row["state"], row["tx_hash"]) for row in on_solana(stage)] == [("settled", t) for t in [*node.landed][1:]]
    assert (node.balance(wallet), node.balance(payee), node.lamports(wallet)) == (FUNDS - 3 * PRICE, 3 * PRICE, 0)


def test_a_version_1_seller_is_paid(stage, node, facilitator, buyer, wallet, payee, tmp_path):
    # Node looks for an imported package in the directories above the script.
    (tmp_path / "node_modules").symlink_to(installed("x402-express", SELLER_MODULES).parent)
    command = ["node", shutil.copy(Path(__file__).with_name("solana_seller.mjs"), tmp_path), facilitator.url, payee]
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}

    def relay(seen):
        headers = {name: value for name, value in seen.headers.items() if name in ("host", "x-payment")}
        reply = httpx.get(f"http://127.0.0.1:{port}{seen.target}", headers=headers, trust_env=False, timeout=60)
        return Raw(reply.status_code, reply.content, {n: v for n, v in reply.headers.items() if "payment" in n})

    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        port, stage.sell = int(process.stdout.readline()), relay
        result = buyer.fetch(SHOP)

    assert (result.json(), result.decision.decision) == (GOODS, "allow")
    assert (stage.payments[-1]["x402Version"], stage.payments[-1]["network"]) == (1, "solana")
    assert (result.payment.state, result.payment.transaction) == ("settled", [*node.landed][-1])
    assert (node.balance(wallet), node.balance(payee)) == (FUNDS - PRICE, PRICE)


@pytest.mark.parametrize(
    "memo", ["order-7f3c2a10-55aa-4b1e-9c1d-0e8b6a2f4d91", "m" * 256, "\x7f" * 256, "漢" * 85], ids=len
)
def test_purchases_with_one_memo_under_one_blockhash_are_separate_payments(node, paywall, buyer, payee, memo):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda n: buyer.fetch(f"{SHOP}?n={n}"), range(3)))

    assert [result.json() for result in results] == [GOODS] * 3
    assert {payment["accepted"]["extra"]["memo"] for payment in paywall.payments} == {memo}
    assert node.balance(payee) == 3 * PRICE


def test_a_repeat_sends_the_same_bytes_although_the_quote_has_a_newer_blockhash(stage, node, paywall, buyer, payee):
    stage.on_seller = when_paid(once(lambda *_: DROP))
    failure(PaymentUnknownError, buyer.fetch, url=SHOP)
    node.pass_blocks(100)

    assert buyer.fetch(SHOP).json() == GOODS
    first, second = stage.payments[-2:]
    assert first["payload"] == second["payload"]
    assert first["accepted"]["extra"]["recentBlockhash"] != second["accepted"]["extra"]["recentBlockhash"]
    assert node.balance(payee) == PRICE


def test_a_payment_that_lands_and_fails_is_void_once_it_has_expired(stage, node, paywall, buyer, wallet, payee):
    stage.on_seller = when_paid(lambda *_: DROP)
    failure(PaymentUnknownError, buyer.fetch, url=SHOP)
    transaction = node.with_fee_payer(stage.payments[-1]["payload"]["transaction"])
    node.close_account(payee)
    assert not node.land(transaction) and str(transaction.signatures[0]) in node.landed
    node.pass_blocks(200)

    assert buyer.spend().recent[0].state == "void"
    assert node.balance(wallet) == FUNDS


def test_after_crashes_the_tokens_balances_equal_the_ledger(stage, node, paywall, wallet, payee, spawn, cli, clock):
    settings = {"solana_rpc_url": node.url, "fetch_max_usd": "0.05", "gate_on_review": "allow"}
    for n, hook in enumerate([None, Hold(served=True), Hold(), settle_then(DROP), None]):
        stage.on_seller = hook and when_paid(hook)
        process = spawn("fetch", f"{SHOP}?n={n}", env=stage.env(**settings))
        if isinstance(hook, Hold):
            assert hook.arrived.wait(60)
            process.kill()
        process.wait(60)
    clock.jump(200)
    node.pass_blocks(500)

    rows = list(csv.DictReader(cli("spend", "--output", "-", **settings).out.splitlines()))[1:]

    assert [row["outcome"] for row in rows] == ["settled", "settled", "void", "settled", "settled"]
    assert [row["transaction"] for row in rows if row["transaction"]] == [*node.landed][1:]
    charged = sum(int(row["amount"]) for row in rows if row["outcome"] == "settled")
    assert (node.balance(wallet), node.balance(payee)) == (FUNDS - charged, charged)
