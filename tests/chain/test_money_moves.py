"""The ledger against a real EVM's balances, with the official facilitator settling."""

import time

import pytest
from web3.exceptions import ContractLogicError

from tests.support.official import PAY_TO, SCORE_PRICE
from tests.support.stage import DROP, failure, url
from x402_trust import PaymentRequiredError, PaymentUnknownError

pytestmark = [pytest.mark.chain, pytest.mark.usefixtures("service")]

FUNDS = 3 * SCORE_PRICE + 1


@pytest.fixture(autouse=True)
def _funds(stage, chain):
    chain.mint(stage.address, FUNDS)


@pytest.fixture
def client(stage, chain):
    return stage.client(base_rpc_url=chain.url)


def assert_books_agree(stage, chain, states):
    rows = stage.rows()
    assert [row["state"] for row in rows] == states
    assert [chain.is_used(row["wallet"], row["nonce"]) for row in rows] == [state == "settled" for state in states]
    paid = sum(row["amount"] for row in rows if row["state"] == "settled")
    assert (chain.balance(stage.address), chain.balance(PAY_TO)) == (FUNDS - paid, paid)


def lose_a_payment(stage, client, hook=lambda _seen, _serve: DROP):
    stage.on_paid = hook
    error = failure(PaymentUnknownError, client.trust_score, resource=url(1))
    stage.on_paid = None
    assert error.payment.state == "unknown"
    return error.payment


def test_a_paid_call_moves_its_price(stage, chain, client):
    result = client.trust_score(resource=url(1))

    assert (result.cost, result.verification.verified, result.warnings) == (SCORE_PRICE, True, ())
    assert chain.transactions() == [result.payment.transaction]
    assert_books_agree(stage, chain, ["settled"])


def test_the_mcp_server_pays_and_reports_the_chains_balance(stage, chain, serve):
    host = serve(base_rpc_url=chain.url)

    answers = [host.call("x402_trust_score", resource=url(n)) for n in range(2)]
    spend = host.call("x402_spend")

    assert chain.transactions() == [answer["payment"]["transaction"] for answer in answers]
    assert (spend["balanceUsd"], spend["spentUsd"]) == (chain.balance(stage.address) / 1e6, chain.balance(PAY_TO) / 1e6)
    assert_books_agree(stage, chain, ["settled"] * 2)


def test_nothing_is_signed_once_the_wallet_is_short(stage, chain, client):
    for n in range(3):
        client.trust_score(resource=url(n))

    error = failure(PaymentRequiredError, client.trust_score, resource=url(3))

    assert (error.reason, len(stage.payments)) == ("insufficient_balance", 3)
    assert_books_agree(stage, chain, ["settled"] * 3)


def test_a_dropped_answer_and_its_retry_are_charged_once(stage, chain, client, service):
    lost = lose_a_payment(stage, client, lambda seen, _serve: service.relay(seen) and DROP)
    assert chain.balance(PAY_TO) == SCORE_PRICE

    error = failure(PaymentUnknownError, client.trust_score, resource=url(1))

    first, second = service.payments
    assert first == second
    assert (error.reason, error.payment.nonce) == ("charged_answer_lost", lost.nonce)
    assert_books_agree(stage, chain, ["settled"])


def test_a_dropped_payment_is_settled_by_its_retry(stage, chain, client):
    lost = lose_a_payment(stage, client)
    assert_books_agree(stage, chain, ["unknown"])

    result = client.trust_score(resource=url(1))

    assert (result.payment.nonce, [result.payment.transaction]) == (lost.nonce, chain.transactions())
    assert_books_agree(stage, chain, ["settled"])


def test_an_expired_authorization_is_void_once_the_chain_says_so(stage, chain, clock):
    client = stage.client(base_rpc_url=chain.url, max_total_usd=SCORE_PRICE / 1e6)
    lost = lose_a_payment(stage, client)

    # Our own clock proves nothing.
    clock.jump(lost.valid_before + 1 - time.time())
    assert failure(PaymentRequiredError, client.trust_score, resource=url(2)).reason == "total_cap"
    assert_books_agree(stage, chain, ["unknown"])

    chain.mine_at(lost.valid_before + 1)
    client.trust_score(resource=url(2))

    with pytest.raises(ContractLogicError, match="authorization is expired"):
        chain.redeem(stage.payments[0])
    assert_books_agree(stage, chain, ["void", "settled"])


def test_an_authorization_redeemed_behind_our_back_is_settled_not_void(stage, chain, client, clock):
    lost = lose_a_payment(stage, client)
    chain.redeem(stage.payments[0])
    clock.jump(lost.valid_before + 1 - time.time())
    chain.mine_at(lost.valid_before + 1)

    spend = client.spend()

    assert (spend.paid_calls, spend.unknown) == (1, [])
    assert_books_agree(stage, chain, ["settled"])


def test_the_token_takes_only_what_was_signed_and_only_once(stage, chain, client):
    lose_a_payment(stage, client)
    (payment,), (raised,) = stage.payments, stage.payments
    raised["payload"]["authorization"]["value"] = str(SCORE_PRICE + 1)

    with pytest.raises(ContractLogicError, match="invalid signature"):
        chain.redeem(raised)
    chain.redeem(payment)
    with pytest.raises(ContractLogicError, match="authorization is used"):
        chain.redeem(payment)

    assert chain.balance(PAY_TO) == SCORE_PRICE
