"""What is sent is a signature that the token takes, with time left to settle it."""

import re
import time

import pytest
from eth_account import Account
from eth_account.messages import encode_typed_data
from eth_utils import keccak
from hypothesis import given
from hypothesis import strategies as st

from tests.support.signer import Signer
from tests.support.stage import DROP, failure, once, url
from x402_trust import PaymentRequiredError, PaymentUnknownError
from x402_trust.base.chains import CHAINS
from x402_trust.methods.eip3009.transfer import Transfer

addresses = st.binary(min_size=20, max_size=20).map(lambda raw: f"0x{raw.hex().title()}")
words = st.integers(0, 2**256 - 1)


@given(st.sampled_from(list(CHAINS.values())), addresses, addresses, words, words, words)
def test_our_digest_is_the_one_that_eth_account_signs(chain, payer, pay_to, amount, valid_before, nonce):
    terms = Transfer(chain, payer.lower(), pay_to, amount, valid_before, f"0x{nonce:064x}")

    assert terms.digest() == keccak(b"\x19" + b"".join(encode_typed_data(full_message=terms.typed_data())))


def test_our_own_key_signs_byte_for_byte_as_eth_account_does(stage, client):
    paid = client.trust_score(resource=url(1)).payment
    terms = Transfer(CHAINS[8453], stage.address, paid.pay_to, paid.amount, paid.valid_before, paid.nonce)

    theirs = Account.sign_typed_data(stage.private_key, full_message=terms.typed_data())

    assert stage.payments[0]["payload"]["signature"] == theirs.signature.to_0x_hex()


@pytest.mark.parametrize("spell", [bytes, bytes.hex, lambda raw: f"0x{raw.hex()}"], ids=["bytes", "hex", "0x"])
def test_a_v_of_0_or_1_is_sent_as_27_or_28(stage, spell):
    client = stage.client(Signer(lambda raw: spell(raw[:64] + bytes([raw[64] - 27]))), max_total_usd="1")

    while len({payment["payload"]["signature"][-2:] for payment in stage.payments}) < 2:
        assert client.trust_score(resource=url(1), fresh=True).payment.state == "settled"

    assert {payment["payload"]["signature"][-2:] for payment in stage.payments} == {"1b", "1c"}


@pytest.mark.parametrize("given", [None, 65, "", "0xzz", b"\x01" * 64], ids=repr)
def test_what_is_not_a_signature_is_never_sent(stage, given):
    client = stage.client(Signer(lambda _: given))

    assert failure(PaymentRequiredError, client.trust_score, resource=url(1)).reason == "signer_failed"
    assert (stage.payments, client.spend().spent_usd) == ([], 0)


def test_a_reservation_whose_id_a_crash_gave_to_another_payment_leaves_that_one_alone(stage):
    def lose_the_reservation(signature):
        stage.alter("UPDATE payments SET nonce = '0xother'")
        # Long enough for a sign of life.
        time.sleep(1.2)
        return signature

    refusal = failure(PaymentRequiredError, stage.client(Signer(lose_the_reservation)).trust_score, resource=url(1))

    assert (refusal.reason, stage.payments) == ("reservation_lost", [])
    assert [(row["state"], row["signature"], row["attended_at"]) for row in stage.rows()] == [("reserved", None, None)]


# Between transactions, PostgreSQL's time follows the monotonic clock, which a test cannot move.
@pytest.mark.state_file
@pytest.mark.parametrize("seconds", [54, 63, 3600])
def test_a_signature_that_comes_too_late_to_settle_is_not_sent_and_not_counted(stage, clock, seconds):
    stage.offer(maxTimeoutSeconds=60)
    client = stage.client(Signer(lambda raw: (clock.jump(seconds), raw)[1]))

    refusal = failure(PaymentRequiredError, client.trust_score, resource=url(1))

    assert (refusal.reason, "sign sooner" in refusal.hint) == ("signer_failed", True)
    assert (stage.payments, client.spend().spent_usd) == ([], 0)


def test_a_slow_signature_that_can_still_settle_is_sent(stage, clock):
    stage.offer(maxTimeoutSeconds=60)

    assert stage.client(Signer(lambda raw: (clock.jump(40), raw)[1])).trust_score(resource=url(1)).charged


def test_the_last_six_seconds_are_left_out_of_the_hint_and_nothing_is_sent_in_them(stage, client, clock):
    stage.offer(maxTimeoutSeconds=60)
    stage.on_paid = once(lambda *_: DROP)
    lost = failure(PaymentUnknownError, client.trust_score, resource=url(1))
    assert 40 < int(re.search(r"within (\d+) s", lost.hint)[1]) <= 54

    clock.jump(lost.payment.valid_before - 6 - clock())
    too_late = failure(PaymentUnknownError, client.trust_score, resource=url(1))
    assert ("Nothing was sent" in too_late.hint, len(stage.payments)) == (True, 1)

    clock.jump(int(re.search(r"anew in (\d+) s", too_late.hint)[1]))
    assert client.trust_score(resource=url(1)).charged
