"""Paying on Solana, against the sandbox's chain. tests/chain/test_solana.py has the real token program."""

import json
import subprocess
import sys
import zipfile
from decimal import Decimal

import pytest

from tests.support.stage import DROP, GOODS, SHOP, Hold, Raw, failure, once, settle_then, when_paid
from x402_trust import Owner, PaymentRequiredError, PaymentUnknownError
from x402_trust.base import solana
from x402_trust.methods.solana import history, rpc
from x402_trust.methods.solana.transaction import token_account
from x402_trust.payment import reconciler
from x402_trust.sandbox.service import SOLANA_RPC_PATH
from x402_trust.testing import Sandbox

pytestmark = pytest.mark.slow

PRICE = 10_000
TRUSTED = {"fetch_trusted": "shop.example.com"}
OTHER = "9xQeWvG816bUx9EPjHmaT23yvVM2ZWbrrpZb9PusVFin"
ON_BASE = "0x" + "ab" * 20


@pytest.fixture
def shop(stage, internet):
    return stage.seller(on_solana=True)


@pytest.fixture
def wallet(stage, shop):
    return stage.solana_wallet()


@pytest.fixture
def both(stage, shop):
    """The shop takes the same price on Base, and lists that first. Its report still describes the offer on Solana."""
    market = stage.service.market
    stage.quoting(lambda quote: quote["accepts"].insert(0, stage.token.offer(ON_BASE, PRICE)))
    on_solana = market.solana.collect

    def collect(header, quote):
        is_on_base = header and stage.payments[-1]["accepted"]["payTo"] == ON_BASE
        return (stage.token.collect if is_on_base else on_solana)(header, quote)

    market.solana.collect = collect


def refusal(buyer, **options):
    return failure(PaymentRequiredError, buyer.fetch, url=SHOP, **options)


def lose_a_payment(stage, buyer, hook=lambda *_: DROP, **options):
    stage.on_seller = when_paid(once(hook))
    return failure(PaymentUnknownError, buyer.fetch, url=SHOP, **options).payment


def solana_calls(stage):
    return [seen.json["method"] for seen in stage.seen if seen.target == SOLANA_RPC_PATH]


def test_the_goods_are_paid_on_solana_and_the_report_on_base_under_one_budget(stage, shop, wallet):
    buyer, before = stage.buyer(max_daily_usd="0.02"), stage.balance

    result = buyer.fetch(SHOP)

    payment = result.payment
    assert result.json() == GOODS
    assert (payment.network, payment.payer, payment.pay_to) == (solana.NETWORK, wallet, shop.endpoint.pay_to)
    assert (before - stage.balance, stage.solana.balance(shop.endpoint.pay_to)) == (5000, PRICE)
    assert refusal(buyer).reason == "daily_cap"
    assert sorted(set(solana_calls(stage))) == ["getAccountInfo", "getLatestBlockhash"]


def test_one_freeze_stops_both_wallets(stage, wallet):
    with Owner(stage.settings()) as owner:
        owner.freeze()

    assert refusal(stage.buyer(**TRUSTED)).reason == "frozen"
    assert stage.payments == []


def test_while_solana_is_off_a_refusal_names_the_setting(stage, shop):
    refused = refusal(stage.buyer())

    assert refused.reason == "no_payable_offer"
    assert "X402_SOLANA_KEY_FILE" in refused.hint
    assert stage.payments == []


@pytest.mark.parametrize(("settings", "reason"), [(TRUSTED, "insufficient_balance"), ({}, "approval_required")])
def test_so_does_another_refusal_that_solana_would_have_avoided(stage, both, settings, reason):
    stage.balance = 0 if settings else stage.balance
    refused = refusal(stage.buyer(**settings))

    assert refused.reason == reason
    assert "X402_SOLANA_KEY_FILE" in refused.hint


def test_while_solana_is_off_solders_is_not_imported():
    program = """
import sys
from x402_trust import PaymentRequiredError
from x402_trust.testing import Sandbox
client = Sandbox().client()
client.fetch("https://weather.example.com/v1/forecast"), client.spend()
try:
    client.fetch("https://tides.example.com/v1/table")
except PaymentRequiredError as refusal:
    print(refusal.reason, "solders" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "no_payable_offer False\n"


@pytest.mark.parametrize(
    ("terms", "extra", "why"),
    [
        ({"asset": OTHER}, {}, "not USDC on Solana"),
        ({"asset": solana.USDC.lower()}, {}, "not USDC on Solana"),
        ({"network": "solana-devnet"}, {}, "not supported"),
        ({"network": solana.NETWORK.lower()}, {}, "not supported"),
        ({"payTo": ON_BASE}, {}, "payTo"),
        ({"payTo": "1" * 32}, {}, "payTo"),
        ({"payTo": "z" * 44}, {}, "payTo"),
        ({"amount": "0"}, {}, "amount"),
        ({"extra": None}, None, "feePayer"),
        ({}, {"feePayer": ["a"]}, "feePayer"),
        ({}, {"feePayer": "ours"}, "our own wallet"),
        ({}, {"feePayer": "our token account"}, "token account"),
        ({}, {"feePayer": solana.USDC}, "a mint"),
        ({}, {"memo": "é" * 129}, "memo"),
        ({}, {"memo": "\ud800"}, "memo"),
        ({}, {"memo": 7}, "memo"),
        ({}, {"paymentFlow": "later"}, "payment flow"),
    ],
)
def test_an_unsafe_offer_is_refused_before_signing_with_the_reason(stage, wallet, terms, extra, why):
    ours = {"ours": wallet, "our token account": token_account(wallet)}

    def edit(quote):
        (offer,) = quote["accepts"]
        offer["extra"] |= {name: ours.get(str(value), value) for name, value in (extra or {}).items()}
        offer |= terms

    stage.quoting(edit)
    stage.on_seller = lambda *_: Raw(
        402, json.dumps(stage.service.market.quote(stage.service.market.stalls[-1])).encode()
    )
    refused = refusal(stage.buyer())

    assert refused.reason == "no_payable_offer"
    assert why in refused.message
    assert stage.payments == []


def in_another_case(address):
    """A valid address that differs from this one only in the case of one letter."""
    changed = (address[:n] + address[n].swapcase() + address[n + 1 :] for n in range(5, len(address)))
    return next(other for other in changed if other != address and solana.is_address(other))


def test_a_payee_in_another_letter_case_is_another_payee(stage, shop, wallet):
    real = shop.endpoint.pay_to
    with Owner(stage.settings()) as owner:
        owner.allow(SHOP, pay_to=real, up_to_usd="0.01")
    assert stage.buyer(allowed_pay_to=[real]).fetch(SHOP).decision.reasons[0].code == "owner_allowed"

    shop.pay_to = in_another_case(real)

    assert refusal(stage.buyer(allowed_pay_to=[real])).reason == "no_payable_offer"
    assert refusal(stage.buyer()).reason == "gate_denied"
    assert refusal(stage.buyer(**TRUSTED)).approval.pay_to == shop.pay_to
    assert len(stage.sales) == 1


def test_an_approval_covers_only_the_payee_as_it_is_written(stage, shop, wallet):
    buyer = stage.buyer(fetch_ask_usd="0", **TRUSTED)
    with Owner(stage.settings()) as owner:
        owner.approve(refusal(buyer).approval.id, always=True)
    shop.pay_to = in_another_case(shop.endpoint.pay_to)
    assert refusal(buyer).reason == "approval_required"

    shop.pay_to = None
    assert buyer.fetch(SHOP).charged


@pytest.mark.parametrize(("on_base", "network"), [(PRICE, "eip155:8453"), (PRICE - 1, solana.NETWORK)])
def test_of_two_offers_we_take_one_that_we_have_the_funds_for(stage, both, wallet, on_base, network):
    stage.balance, buyer = on_base, stage.buyer(**TRUSTED)

    dry = buyer.fetch(SHOP, dry_run=True)

    assert (dry.quote.accept["network"], list(dry.obstacles)) == (network, [])
    assert buyer.fetch(SHOP).payment.network == network
    assert bool(solana_calls(stage)) == (network == solana.NETWORK)


def test_with_no_funds_in_either_wallet_the_refusal_names_both(stage, both, wallet):
    stage.balance = 0
    stage.solana.fund(wallet, 0)
    refused = refusal(stage.buyer(**TRUSTED))

    assert refused.reason == "insufficient_balance"
    assert f"on Solana to {wallet}" in refused.hint and stage.address in refused.hint


def test_funds_do_not_outweigh_what_the_report_confirms(stage, both, wallet):
    stage.solana.fund(wallet, 0)

    assert refusal(stage.buyer(gate_on_review="allow")).reason == "insufficient_balance"
    assert (stage.sales, len(stage.reports)) == ([], 1)


def test_a_wallet_on_base_needs_only_the_reports_price(stage, both, wallet):
    stage.balance = 5000

    assert stage.buyer().fetch(SHOP).payment.network == solana.NETWORK


def test_without_the_reports_price_on_base_nobody_is_asked(stage, wallet):
    stage.balance = 4999
    refused = refusal(stage.buyer())

    assert refused.reason == "insufficient_balance"
    assert stage.address in refused.hint


def test_room_that_is_held_on_solana_takes_nothing_from_the_balance_on_base(stage, wallet):
    stage.balance, buyer, scores = 10_000, stage.buyer(), []
    stage.on_paid = once(lambda _, serve: (scores.append(stage.client().trust_score(resource=SHOP + "/2")), serve())[1])

    assert buyer.fetch(SHOP).charged
    assert (len(scores), stage.balance) == (1, 0)


def test_a_person_is_asked_only_about_an_offer_that_we_can_pay(stage, both, wallet):
    stage.balance, asked = 0, []
    buyer = stage.buyer(fetch_ask_usd="0", approve=lambda question: asked.append(question.network) or True, **TRUSTED)

    assert buyer.fetch(SHOP).payment.network == solana.NETWORK
    assert asked == [solana.NETWORK]


def test_a_trusted_sellers_payee_on_a_second_network_is_asked_about_once(stage, both, wallet):
    asked = []
    buyer = stage.buyer(approve=lambda question: asked.append(list(question.reasons)) or True, **TRUSTED)
    stage.balance = PRICE
    networks = [buyer.fetch(SHOP).payment.network for _ in range(3)]
    stage.balance = PRICE
    stage.solana.fund(wallet, 0)

    assert [*networks, buyer.fetch(SHOP).payment.network] == ["eip155:8453", *[solana.NETWORK] * 2, "eip155:8453"]
    assert asked == [["payee_changed"]]


@pytest.mark.parametrize("answer", [Raw(429), Raw(200, b'{"result": {"value": {"blockhash": "0"}}}'), DROP])
def test_without_a_blockhash_nothing_is_signed(stage, wallet, answer):
    stage.on_rpc = lambda *_: answer
    refused = refusal(stage.buyer(**TRUSTED))

    assert refused.reason == "rpc_unavailable"
    assert "X402_SOLANA_RPC_URL" in refused.hint
    assert stage.rows() == []


def test_a_node_of_another_network_is_not_used(stage, wallet):
    devnet = Raw(200, b'{"result": "EtWTRABZaYq6iMfeYKouRu166VU2xqa1wcaWoxPkrZBG"}')
    stage.solana.changes.clear()
    stage.on_rpc = lambda seen, serve: devnet if seen.json["method"] == "getGenesisHash" else serve()

    assert "not on Solana's main network" in refusal(stage.buyer(**TRUSTED)).message


def test_a_repeat_keeps_its_quote_if_the_new_one_has_another_fee_payer(stage, wallet):
    buyer = stage.buyer(**TRUSTED)
    lose_a_payment(stage, buyer)
    stage.quoting(lambda quote: quote["accepts"][0]["extra"].update(feePayer=OTHER))

    failure(PaymentUnknownError, buyer.fetch, url=SHOP)

    assert stage.payments[0] == stage.payments[1]


def test_a_payment_that_landed_is_found_and_not_bought_again(stage, wallet):
    buyer = stage.buyer(**TRUSTED)
    lose_a_payment(stage, buyer, settle_then(DROP))

    lost = failure(PaymentUnknownError, buyer.fetch, url=SHOP)

    assert (lost.reason, lost.payment.state, len(stage.sales)) == ("charged_answer_lost", "settled", 1)
    assert lost.payment.transaction == stage.solana.changes[token_account(wallet)][-1].id


def test_a_claim_does_not_warn_about_a_receipt_that_verifies(stage, wallet, cli, tmp_path):
    buyer = stage.buyer(**TRUSTED)
    payment = lose_a_payment(stage, buyer, settle_then(DROP))
    failure(PaymentUnknownError, buyer.fetch, url=SHOP)

    claim = cli("claim", "shop.example.com", "--output", tmp_path / "claim.zip", "--json")

    with zipfile.ZipFile(tmp_path / "claim.zip") as archive:
        assert cli("verify", "-", stdin=archive.read(f"receipt-{payment.id}.json")).code == 0
    assert "no signature" not in " ".join(claim.json["warnings"])


def test_a_payment_is_void_once_it_has_expired_and_the_history_accounts_for_the_balance(stage, wallet, clock):
    buyer = stage.buyer(gate_on_review="allow", **TRUSTED)
    lose_a_payment(stage, buyer, idempotency_key="k")
    buyer.fetch(f"{SHOP}?another")
    clock.jump(55)
    assert buyer.spend().unknown_count == 1

    clock.jump(100)

    assert buyer.fetch(SHOP, idempotency_key="k").charged
    assert [row["state"] for row in stage.rows()] == ["void", "settled", "settled"]


@pytest.mark.parametrize("later_purchase", [False, True])
@pytest.mark.parametrize("forgets", ["the payment", "its transaction", "everything"])
def test_a_node_with_a_gap_voids_nothing_and_the_key_does_not_buy_again(stage, wallet, clock, forgets, later_purchase):
    buyer = stage.buyer(gate_on_review="allow", **TRUSTED)
    lose_a_payment(stage, buyer, settle_then(DROP), idempotency_key="k")
    landed = stage.solana.changes[token_account(wallet)][-1].id

    def forgetful(seen, serve):
        reply, method = serve(), seen.json["method"]
        if method == "getSignaturesForAddress" and forgets != "its transaction":
            reply.body["result"] = [
                e for e in reply.body["result"] if forgets != "everything" and e["signature"] != landed
            ]
        if method == "getTransaction" and seen.json["params"][0] == landed:
            reply.body["result"] = None
        return reply

    stage.on_rpc = forgetful
    clock.jump(600)
    if later_purchase:
        buyer.fetch(f"{SHOP}?another")

    again = failure(PaymentUnknownError, buyer.fetch, url=SHOP, idempotency_key="k")

    assert (again.reason, again.payment.state) == ("payment_outcome_unknown", "unknown")
    assert len(stage.sales) == 1 + later_purchase
    assert buyer.spend().spent_24h_usd == Decimal("0.01") * (1 + later_purchase)


def test_a_payment_is_found_behind_several_pages_of_later_ones(stage, wallet, clock, monkeypatch):
    for module in (rpc, history):
        monkeypatch.setattr(module, "PAGE_SIZE", 2)
    buyer = stage.buyer(gate_on_review="allow", **TRUSTED)
    lose_a_payment(stage, buyer, settle_then(DROP))
    with monkeypatch.context() as blind:
        blind.setattr(
            stage, "on_rpc", lambda seen, serve: Raw(429) if seen.json["method"] == "getEpochInfo" else serve()
        )
        for n in range(4):
            clock.jump(100)
            buyer.fetch(f"{SHOP}?n={n}")

    assert buyer.spend().unknown_count == 0
    assert solana_calls(stage).count("getSignaturesForAddress") == 3


def test_a_slow_node_of_solana_does_not_keep_a_payment_on_base_unknown(stage, wallet, clock, monkeypatch):
    stage.seller(kiosk := "https://kiosk.example.com/item")
    buyer = stage.buyer(fetch_trusted="shop.example.com,kiosk.example.com")
    stage.on_seller = when_paid(lambda *_: DROP)
    failure(PaymentUnknownError, buyer.fetch, url=kiosk)
    clock.jump(302)
    failure(PaymentUnknownError, buyer.fetch, url=SHOP)
    monkeypatch.setattr(reconciler, "_PASS_SECONDS", 1)
    hold = Hold()
    stage.on_rpc = lambda seen, serve: hold(seen, serve) if seen.json["method"] == "getEpochInfo" else serve()

    states = [payment.state for payment in buyer.spend().recent]
    hold.release()

    assert states == ["unknown", "void"]


def test_the_testing_module_has_a_seller_and_a_wallet_on_solana():
    sandbox = Sandbox()
    url = sandbox.add_seller("https://api.example.com/tides", {"high": "06:10"}, solana=True)
    try:
        assert failure(PaymentRequiredError, sandbox.client().fetch, url=url).reason == "no_payable_offer"
        assert sandbox.client(solana=True).fetch(url).json() == {"high": "06:10"}
        sandbox.assert_paid(url, total_usd="0.01")
    finally:
        sandbox.close()
