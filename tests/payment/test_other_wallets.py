"""A signer whose key lives elsewhere, and a payment that the host's own wallet has made."""

import secrets
import time

import pytest
from eth_account import Account

from tests.support.host import payload
from tests.support.stage import DROP, b64, failure, url
from x402_trust import ArgumentError, PaymentRequiredError, PaymentUnknownError
from x402_trust.base.chains import BASE
from x402_trust.methods.eip3009.transfer import Transfer
from x402_trust.payment.wire import decode_header, payment_header

pytestmark = pytest.mark.slow


class Remote:
    def __init__(self):
        self.account = Account.create()
        self.address = self.account.address

    def sign_typed_data(self, *, full_message):
        return "0x" + bytes(self.account.sign_typed_data(full_message=full_message).signature).hex()


class AsyncRemote(Remote):
    async def sign_typed_data(self, *, full_message):
        return bytes.fromhex(super().sign_typed_data(full_message=full_message)[2:])


class Broken(Remote):
    def sign_typed_data(self, *, full_message):
        raise RuntimeError("the credential hunter2 has expired")


def pay(payment_required):
    account, offer = Account.create(), payment_required["accepts"][0]
    expiry, nonce = int(time.time()) + 60, "0x" + secrets.token_hex(32)
    terms = Transfer(BASE, account.address, offer["payTo"], int(offer["amount"]), expiry, nonce)
    return payment_header(
        terms.payload(bytes(account.sign_typed_data(full_message=terms.typed_data()).signature)), offer, {}
    )


@pytest.mark.parametrize("make", [Account.create, Remote, AsyncRemote])
def test_any_signer_pays_under_the_same_caps(stage, make):
    signer = make()
    client = stage.client(signer, private_key=None, max_total_usd="0.005")
    client.trust_score(resource=url(1))
    assert failure(PaymentRequiredError, client.trust_score, resource=url(2)).reason == "total_cap"
    assert [authorization["from"] for authorization in stage.authorizations] == [signer.address]


def test_a_signer_that_fails_frees_its_reservation_and_keeps_its_words(stage):
    client = stage.client(Broken())
    refusal = failure(PaymentRequiredError, client.trust_score, resource=url(1))
    assert (refusal.reason, stage.payments, client.spend().spent_usd) == ("signer_failed", [], 0)
    assert "hunter2" not in str(refusal)


@pytest.mark.parametrize("way", ["argument", "meta", "meta as text"])
def test_a_host_pays_the_quote_with_its_own_wallet(stage, serve, way):
    host = serve(private_key=None)
    header = pay(host.call("x402_trust_score", resource=url(1))["paymentRequired"])
    given = {"meta": {"x402/payment": decode_header(header) if way == "meta" else header}}
    result = host.result("x402_trust_score", resource=url(1), **({"payment": header} if way == "argument" else given))
    assert stage.payments == [decode_header(header)]
    answer, receipt = payload(result), result["_meta"]["x402/payment-response"]
    assert answer["paid"] and answer["verification"]["verified"]
    assert (receipt["success"], receipt["transaction"]) == (True, answer["payment"]["transaction"])


def test_our_wallet_never_steps_in_for_an_outside_payment(stage, client):
    error = failure(PaymentUnknownError, client.trust_score, resource=url(1), payment=b64({"x402Version": 2}))
    assert (error.reason, stage.payments) == ("payment_rejected", [{"x402Version": 2}])
    assert client.spend().spent_usd == 0


def test_a_lost_outside_payment_says_to_send_the_same_one(stage):
    client = stage.client(private_key=None)
    header = pay(failure(PaymentRequiredError, client.trust_score, resource=url(1)).quote.payment_required)
    stage.on_paid = lambda seen, serve: DROP
    error = failure(PaymentUnknownError, client.trust_score, resource=url(1), payment=header)
    assert "same `payment`" in error.hint
    assert error.payment.nonce == stage.authorizations[0]["nonce"]


@pytest.mark.parametrize("payment", ["nonsense", "e30=\r\nX-Other: 1", "ü", b64([1])])
def test_what_is_not_a_payment_is_never_sent(stage, client, payment):
    failure(ArgumentError, client.trust_score, resource=url(1), payment=payment)
    assert stage.seen == []


def test_a_tool_that_takes_no_outside_payment_does_not_pay_in_its_place(stage, serve):
    result = serve().call("x402_check", resource=url(1), meta={"x402/payment": {"x402Version": 2}})
    assert (result["reason"], stage.seen) == ("invalid_arguments", [])


def test_repeating_an_outside_payment_gives_the_answer_that_it_bought(stage):
    client = stage.client(private_key=None)
    header = pay(failure(PaymentRequiredError, client.trust_score, resource=url(1)).quote.payment_required)

    first, again = (client.trust_score(resource=url(1), payment=header) for _ in range(2))

    assert (again.content, again.charged, len(stage.payments)) == (first.content, False, 1)
