"""Paying by usage. tests/chain/test_upto.py does the same against the official SDK and the real contracts."""

import csv
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal

import httpx
import pytest
from eth_account import Account

from tests.support.stage import DROP, GOODS, SHOP, Hold, Raw, b64, failure, once, settle_then, wait_for, when_paid
from x402_trust import Owner, PaymentRequiredError, PaymentUnknownError
from x402_trust.client.shapes import fetch_json
from x402_trust.methods.upto.messages import SPONSORING
from x402_trust.payment import turns
from x402_trust.sandbox.permit2 import Capped
from x402_trust.sandbox.service import Response

MAXIMUM, CHARGE, REPORT = 10_000, 1200, 5000
ON = {"fetch_schemes": "exact,upto"}
TRUSTING = ON | {"fetch_trusted": "shop.example.com"}
OTHER = "0x" + "12" * 20


@pytest.fixture
def shop(stage, internet):
    shop = stage.seller(price=MAXIMUM, charge=lambda _: CHARGE)
    shop.endpoint = replace(shop.endpoint, scheme="upto")
    return shop


pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]


def sent(stage):
    return [seen.payment for seen in stage.at_sellers if seen.payment]


def redeem(stage, payment, amount):
    """What a seller can do with a payment that it has kept."""
    return stage.token.charge(Capped.of(payment, stage.token.chain), amount)


def saying(**receipt):
    """A hook by which the seller takes its charge, and then says something else."""

    def hook(_seen, serve):
        reply = serve()
        return replace(reply, headers=reply.headers | {"Payment-Response": b64({"success": True} | receipt)})

    return when_paid(hook)


def also_exact(stage, shop, price):
    stage.quoting(lambda quote: quote["accepts"].append(stage.token.offer(shop.endpoint.pay_to, price)))


def test_the_maximum_is_signed_and_the_charge_is_counted(stage):
    buyer, before = stage.buyer(**ON), stage.balance

    result = buyer.fetch(SHOP)

    paid = result.payment
    assert (result.json(), result.warnings) == (GOODS, ())
    assert (paid.state, paid.amount, paid.max_amount, paid.max_amount_usd) == (
        "settled",
        CHARGE,
        MAXIMUM,
        Decimal("0.01"),
    )
    assert "the amount is its maximum" in result.decision.reasons[0].message
    assert buyer.spend().spent_usd * 10**6 == before - stage.balance == CHARGE + REPORT
    assert sent(stage)[0]["extensions"][SPONSORING]["info"]["amount"] == str(MAXIMUM)


def test_it_is_off_until_set_and_the_refusal_names_the_setting(stage):
    refusal = failure(PaymentRequiredError, stage.buyer().fetch, url=SHOP)

    assert (refusal.reason, stage.payments) == ("no_payable_offer", [])
    assert refusal.hint == "To pay by usage, set X402_FETCH_SCHEMES=exact,upto."


@pytest.mark.parametrize(("exact", "is_named"), [(60_000, True), (8000, False)])
def test_a_cap_names_the_setting_only_if_that_would_lower_the_ceiling(stage, shop, exact, is_named):
    also_exact(stage, shop, exact)

    refusal = failure(PaymentRequiredError, stage.buyer(fetch_max_usd="0.007").fetch, url=SHOP)

    assert (refusal.reason, "X402_FETCH_SCHEMES" in refusal.hint) == ("call_cap", is_named)


@pytest.mark.parametrize("value", ["upto", "exact,stream", "", "all"])
def test_a_setting_that_cannot_be_read_turns_auto_pay_off(stage, value):
    assert stage.settings(fetch_schemes=value).problems == (
        "X402_FETCH_SCHEMES must be `exact`, or `exact,upto` to pay by usage too.",
    )


@pytest.mark.parametrize("reported", ["exact", "upto", None])
@pytest.mark.parametrize(("exact", "scheme"), [(MAXIMUM - 1, "exact"), (MAXIMUM, "upto"), (MAXIMUM + 1, "upto")])
def test_the_lower_ceiling_is_taken_whichever_scheme_the_report_saw(stage, shop, reported, exact, scheme):
    shop.endpoint = replace(shop.endpoint, scheme=reported, price=MAXIMUM)
    also_exact(stage, shop, exact)
    stage.on_seller = when_paid(lambda *_: Response(200, GOODS))

    assert stage.buyer(**ON).fetch(SHOP).decision.decision == "allow"
    assert [payment["accepted"]["scheme"] for payment in sent(stage)] == [scheme]


def test_a_person_is_asked_about_a_maximum_if_the_seller_has_changed_its_scheme(stage, shop, cli):
    shop.endpoint = replace(shop.endpoint, scheme="exact")

    approval = failure(PaymentRequiredError, stage.buyer(**ON).fetch, url=SHOP).approval

    assert (list(approval.reasons), approval.by_usage) == (["scheme_mismatch"], True)
    assert approval.question.startswith("Pay up to $0.01 in USDC on Base?\nThe seller charges by usage")
    assert "up to $0.01" in cli("approvals").words


def _offer(**terms):
    return lambda quote: quote["accepts"][0].update(terms)


def _extra(**terms):
    return lambda quote: quote["accepts"][0]["extra"].update(terms)


def _permit(**terms):
    return lambda quote: quote["extensions"][SPONSORING]["info"].update(terms)


UNSAFE = {
    "an asset that is not USDC": _offer(asset=OTHER),
    "another contract than USDC's": _extra(verifyingContract=OTHER),
    "as its spender": _extra(spender=OTHER),
    "as its permit's spender": _permit(spender=OTHER),
    "as its permit's token": _permit(asset=OTHER),
    "its facilitatorAddress 'None'": _extra(facilitatorAddress=None),
    "does not ask for Permit2": _extra(assetTransferMethod="eip3009"),
    "a chain that is not supported": _offer(network="eip155:1"),
    "not a positive number": _offer(amount="0"),
    "would take ETH": lambda quote: quote["extensions"].pop(SPONSORING),
    "needs x402 version 2": lambda quote: quote.update(x402Version=1),
}


@pytest.mark.parametrize("why", UNSAFE)
def test_unsafe_terms_are_refused_before_anything_is_signed(stage, why):
    stage.quoting(UNSAFE[why])

    refusal = failure(PaymentRequiredError, stage.buyer(**ON).fetch, url=SHOP)

    assert (refusal.reason, stage.payments) == ("no_payable_offer", [])
    assert why in refusal.message


def test_a_report_of_zero_frees_nothing_while_the_maximum_can_be_redeemed(stage, shop):
    shop.charge, before = lambda _: 0, stage.balance
    buyer = stage.buyer(**TRUSTING, max_daily_usd="0.025")

    first, _ = buyer.fetch(SHOP), buyer.fetch(SHOP)
    assert failure(PaymentRequiredError, buyer.fetch, url=SHOP).reason == "daily_cap"
    assert (first.payment.state, first.payment.amount) == ("unknown", MAXIMUM)
    assert first.warnings[0].startswith("The seller reports a charge of $0.00. The maximum, $0.01, counts")

    redeem(stage, sent(stage)[0], MAXIMUM)
    assert failure(PaymentRequiredError, buyer.fetch, url=SHOP).reason == "daily_cap"
    assert [(row["state"], row["settled_amount"]) for row in stage.rows()] == [("settled", MAXIMUM), ("unknown", None)]
    assert before - stage.balance == MAXIMUM


def test_a_live_signature_is_promised_and_listed_until_it_has_expired(stage, shop, clock, cli):
    shop.charge, stage.balance = lambda _: 0, MAXIMUM + 1
    buyer = stage.buyer(**TRUSTING)
    buyer.fetch(SHOP, idempotency_key="one")

    assert failure(PaymentRequiredError, buyer.fetch, url=f"{SHOP}?2").reason == "insufficient_balance"
    assert "up to $0.01" in cli("freeze").words
    cli("unfreeze")
    clock.jump(302)

    # A process that has the setting off still asks the chain.
    assert stage.buyer().spend().spent_24h_usd == 0
    again = buyer.fetch(SHOP, idempotency_key="one")
    assert (again.json(), again.charged, again.payment.state, len(sent(stage))) == (GOODS, False, "void", 1)


def test_a_receipt_cannot_lower_what_the_chain_shows(stage):
    stage.on_seller = saying(amount="1", transaction="0x" + "ab" * 32)

    result = stage.buyer(**TRUSTING).fetch(SHOP)

    assert (result.payment.amount, result.payment.transaction) == (CHARGE, stage.token.history[-1].transaction)
    assert result.warnings == ("The seller reports a charge of $0.000001. The chain shows $0.0012.",)


def test_another_payments_transaction_proves_nothing_about_this_one(stage, shop):
    buyer = stage.buyer(**TRUSTING)
    cheap = buyer.fetch(SHOP).payment
    shop.charge, stage.on_seller = lambda _: 9000, saying(amount=str(CHARGE), transaction=cheap.transaction)

    assert buyer.fetch(SHOP).payment.amount == 9000


def test_a_charge_that_cannot_be_read_counts_as_the_maximum(stage, shop, clock):
    shop.charge, buyer = lambda _: 0, stage.buyer(**TRUSTING)
    buyer.fetch(SHOP)
    redeem(stage, sent(stage)[0], CHARGE)
    stage.token.history[-1] = (settled := stage.token.history[-1])._replace(
        calldata="0xdeadbeef" + settled.calldata[2:]
    )
    clock.jump(302)

    assert [(paid.state, paid.amount) for paid in buyer.spend().recent] == [("settled", MAXIMUM)]


@pytest.mark.parametrize("earlier_purchase", [False, True])
def test_a_node_that_lacks_the_transfers_log_does_not_make_the_maximum_the_charge(stage, shop, clock, earlier_purchase):
    buyer = stage.buyer(**TRUSTING)
    if earlier_purchase:
        buyer.fetch(SHOP)
    shop.charge = lambda _: 0
    buyer.fetch(SHOP)
    redeem(stage, sent(stage)[-1], 700)

    def without_the_last_log(seen, serve):
        reply = serve()
        if seen.json["method"] == "eth_getLogs":
            reply.body["result"].pop()
        return reply

    stage.on_rpc = without_the_last_log
    clock.jump(302)
    assert buyer.spend().recent[0].state == "unknown"

    stage.on_rpc = None
    assert buyer.spend().recent[0].amount == 700


def test_an_answer_that_comes_after_the_payment_has_expired_unused_is_not_shown_as_charged(stage, shop, clock):
    shop.charge, buyer = lambda _: 0, stage.buyer(**TRUSTING)

    def slowly(_seen, serve):
        reply = serve()
        clock.jump(302)
        stage.buyer().spend()
        return reply

    stage.on_seller = when_paid(slowly)
    result = buyer.fetch(SHOP)

    assert (result.payment.state, result.warnings, fetch_json(result)["priceUsd"]) == ("void", (), 0)


def test_an_answer_that_reached_no_caller_is_not_bought_again_after_a_charge_of_zero(stage, shop, clock):
    shop.charge, buyer = lambda _: 0, stage.buyer(**TRUSTING)
    with buyer.stream(SHOP):
        pass
    clock.jump(302)
    assert buyer.spend().recent[0].state == "void"

    again = buyer.fetch(SHOP)

    assert (again.json(), again.charged, len(sent(stage))) == (GOODS, False, 1)
    assert buyer.fetch(SHOP).charged


def test_a_settled_payment_by_the_other_scheme_is_not_taken_from_the_balance_twice(stage):
    stage.seller(kiosk := "https://kiosk.example.com/item", price=MAXIMUM - CHARGE)
    stage.balance = REPORT + MAXIMUM

    assert stage.buyer(**ON).fetch(SHOP).payment.amount == CHARGE
    assert stage.buyer(**ON, fetch_trusted="kiosk.example.com").fetch(kiosk).json() == GOODS
    assert stage.balance == 0


def test_nothing_is_signed_if_the_rpc_is_down(stage):
    stage.on_rpc = lambda *_: Raw(503)

    refusal = failure(PaymentRequiredError, stage.buyer(**TRUSTING).fetch, url=SHOP)

    assert (refusal.reason, stage.payments, stage.rows()) == ("rpc_unavailable", [], [])


def test_an_allowance_that_is_large_enough_is_not_overwritten(stage):
    stage.token.allowances.amounts[stage.address.lower()] = 10**9

    stage.buyer(**TRUSTING).fetch(SHOP)

    assert stage.token.allowances.amounts[stage.address.lower()] == 10**9 - CHARGE
    assert "signature" not in sent(stage)[0]["extensions"][SPONSORING]["info"]


def test_a_repeat_keeps_its_transfer_and_gets_a_new_permit_if_another_purchase_used_its_own(stage):
    buyer, before = stage.buyer(**TRUSTING), stage.balance
    stage.on_seller = when_paid(once(lambda *_: DROP))
    assert "the payment of up to $0.01" in failure(PaymentUnknownError, buyer.fetch, url=SHOP).message
    buyer.fetch(f"{SHOP}?other")

    assert buyer.fetch(SHOP).json() == GOODS

    lost, _, repeated = sent(stage)
    assert repeated["payload"] == lost["payload"]
    assert [payment["extensions"][SPONSORING]["info"]["nonce"] for payment in sent(stage)] == ["0", "0", "1"]
    assert before - stage.balance == 2 * CHARGE


def test_a_repeat_after_a_lost_answer_signs_nothing_and_learns_the_charge(stage):
    buyer = stage.buyer(**TRUSTING)
    stage.on_seller = when_paid(once(settle_then(DROP)))
    failure(PaymentUnknownError, buyer.fetch, url=SHOP)

    lost = failure(PaymentUnknownError, buyer.fetch, url=SHOP)

    assert (lost.reason, lost.payment.amount, sent(stage)[1]) == ("charged_answer_lost", CHARGE, sent(stage)[0])


def test_trials_need_room_for_the_maximum_and_count_the_charge(stage, shop):
    shop.endpoint = replace(shop.endpoint, price=3000)
    buyer = stage.buyer(**ON, fetch_trial_usd="1")

    assert [buyer.fetch(SHOP).decision.reasons[0].code for _ in range(3)] == ["trial", "trial", "proceed"]


def test_an_outside_signer_signs_both_messages(stage):
    account = Account.create()

    paid = stage.buyer(**TRUSTING, signer=account, private_key=None).fetch(SHOP).payment

    assert (paid.payer, paid.amount) == (account.address.lower(), CHARGE)


def test_a_stream_is_counted_for_its_charge_once_it_has_ended(stage, shop):
    shop.answer = lambda _: httpx.Response(
        200, content=iter([b"a\n", b"b\n"]), headers={"content-type": "text/event-stream"}
    )

    with stage.buyer(**TRUSTING).stream(SHOP) as answer:
        assert (list(answer.iter_lines()), answer.payment.max_amount) == (["a", "b"], MAXIMUM)

    assert wait_for(lambda: stage.rows()[0]["settled_amount"]) == CHARGE


def test_twenty_purchases_at_once_all_get_their_goods(stage):
    buyers = [stage.buyer(**TRUSTING) for _ in range(2)]

    with ThreadPoolExecutor(20) as pool:
        results = list(pool.map(lambda n: buyers[n % 2].fetch(f"{SHOP}?n={n}"), range(20)))

    assert [(result.json(), result.payment.amount) for result in results] == [(GOODS, CHARGE)] * 20


def test_a_turn_holds_across_processes_and_ends_with_a_process_that_is_killed(stage, spawn):
    env, stage.on_seller = stage.env(fetch_max_usd="0.05", **TRUSTING), when_paid(once(hold := Hold()))
    first = spawn("fetch", f"{SHOP}?first", env=env)
    assert hold.arrived.wait(60)
    second = spawn("fetch", f"{SHOP}?second", env=env)

    # The second process has renewed its place for longer than a turn lasts without a sign of life.
    began = wait_for(lambda: len(queue := stage.rows("turns")) == 2 and max(row["renewed_at"] for row in queue))
    wait_for(lambda: min(row["renewed_at"] for row in stage.rows("turns")) > began + 5000)
    assert len(stage.rows()) == len(sent(stage)) == 1

    first.kill()
    assert (second.wait(60), stage.rows()[1]["settled_amount"], stage.rows("turns")) == (0, CHARGE, [])


def test_a_call_that_has_waited_too_long_is_refused_before_signing_and_exact_does_not_wait(stage, monkeypatch):
    stage.seller(kiosk := "https://kiosk.example.com/item")
    buyer, stage.on_seller = stage.buyer(**TRUSTING), when_paid(once(hold := Hold()))
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(buyer.fetch, SHOP)
        assert hold.arrived.wait(60)
        monkeypatch.setattr(turns, "MAX_WAIT_SECONDS", 0.1)

        refusal = failure(PaymentRequiredError, buyer.fetch, url=f"{SHOP}?late")
        assert (refusal.reason, len(stage.rows())) == ("turn_timeout", 1)
        assert buyer.fetch(kiosk).json() == GOODS
        hold.release()
    assert slow.result().json() == GOODS


def let_the_node_lag(stage):
    asked = threading.Semaphore(2)

    def lagging(seen, serve):
        """The node is without the first payment until it has been asked twice whether that is used."""
        call, reply = json.dumps(seen.json), serve()
        is_about_the_nonce = "0x4fe02b44" in call
        if is_about_the_nonce and not asked.acquire(blocking=False):
            stage.on_rpc = None
        elif is_about_the_nonce or "0x7ecebe00" in call or "Transaction" in call:
            reply.body["result"] = None if "Transaction" in call else "0x0"
        return reply

    stage.on_rpc = lagging


def test_the_next_turn_waits_for_a_node_that_lags_behind_a_stream_that_is_still_open(stage, shop):
    buyer, may_end = stage.buyer(**TRUSTING), threading.Event()

    def events():
        yield b"a\n"
        may_end.wait(60)

    answers = [httpx.Response(200, content=events(), headers={"content-type": "text/event-stream"})]
    shop.answer = lambda _: answers.pop() if answers else httpx.Response(200, json=GOODS)
    let_the_node_lag(stage)

    with buyer.stream(SHOP) as first:
        try:
            assert buyer.fetch(f"{SHOP}?next").json() == GOODS
        finally:
            may_end.set()
        assert list(first.iter_lines()) == ["a"]

    assert [row["settled_amount"] for row in stage.rows()] == [CHARGE, CHARGE]


def test_the_next_turn_waits_for_a_node_that_lags(stage):
    buyer = stage.buyer(**TRUSTING)
    let_the_node_lag(stage)
    first, second = buyer.fetch(SHOP), buyer.fetch(SHOP)

    assert [result.payment.amount for result in (first, second)] == [MAXIMUM, CHARGE]
    assert [row["settled_amount"] for row in stage.rows()] == [CHARGE, CHARGE]


def test_the_owners_views_tell_the_maximum_from_the_charge(stage, shop, cli):
    buyer = stage.buyer(**TRUSTING)
    buyer.fetch(SHOP)
    shop.charge = lambda _: 0
    buyer.fetch(SHOP)

    rows = csv.DictReader(cli("spend", "--output", "-").out.splitlines())
    assert [(row["outcome"], row["amount_usd"], row["max_amount_usd"]) for row in rows] == [
        ("settled", "0.001200", "0.010000"),
        ("unknown", "0.010000", "0.010000"),
    ]
    assert "$0.0012 of up to $0.01" in cli("spend").words
    assert "up to $0.01" in cli("fetch", SHOP, "--dry-run", fetch_max_usd="0.05", **TRUSTING).words


def test_reconcile_finds_a_late_charge_among_our_payments(stage, shop):
    shop.charge = lambda _: 0
    stage.buyer(**TRUSTING).fetch(SHOP)
    redeem(stage, sent(stage)[0], 7000)

    with Owner(stage.settings()) as owner:
        (books,) = owner.reconcile()

    assert (books.totals.payments_usd, books.other_transfers) == (Decimal("0.007"), [])
    assert [(row["state"], row["settled_amount"]) for row in stage.rows()] == [("settled", 7000)]


def test_a_receipt_proves_the_maximum_and_records_the_charge(stage, cli, tmp_path):
    paid = stage.buyer(**TRUSTING).fetch(SHOP).payment
    receipt, file = json.loads(cli("receipt", str(paid.id)).out), tmp_path / "receipt.json"

    def verified(part=None, **changes):
        file.write_text(json.dumps(receipt | ({part: receipt[part] | changes} if part else {})))
        return cli("verify", str(file))

    assert "signed up to $0.01" in verified().words
    assert "the charge of $0.0012" in verified().words
    for part, changes in [
        ("authorization", {"facilitator": OTHER}),
        ("authorization", {"facilitator": None}),
        ("authorization", {"validBefore": 0}),
        ("payment", {"maxAmount": CHARGE}),
        ("payment", {"amount": MAXIMUM + 1, "amountUsd": 0.010001}),
        ("payment", {"amountUsd": 0.001}),
    ]:
        assert verified(part, **changes).code == 7, changes
