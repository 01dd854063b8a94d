"""A quote is a stranger's claim: what is paid, what is skipped, and what exactly is signed."""

import base64
import json
import re
import time
from dataclasses import replace

import pytest
from eth_account import Account
from eth_account.messages import encode_typed_data
from eth_utils import keccak
from hypothesis import given
from hypothesis import strategies as st

from tests.support.needs import upstream
from tests.support.stage import DROP, Loopback, Raw, Response, failure, once, url
from tests.support.strategies import json_values
from x402_trust import ArgumentError, PaymentRequiredError, PaymentUnknownError, ServiceError, Settings
from x402_trust.base.chains import BASE, CHAINS
from x402_trust.base.money import dollars
from x402_trust.methods.eip3009.method import Eip3009
from x402_trust.methods.eip3009.transfer import Transfer
from x402_trust.payment.offers import payable

USDC = "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913"
OTHER = "0x" + "22" * 20
OFFER = {"scheme": "exact", "network": "eip155:8453", "amount": "5000", "asset": USDC, "payTo": OTHER}
OFFER |= {"maxTimeoutSeconds": 60}
UNPAYABLE = [
    ({"scheme": "upto"}, "scheme 'upto'"),
    ({"extra": {"assetTransferMethod": "permit2"}}, "Permit2"),
    ({"extra": {"paymentFlow": "subscription"}}, "payment flow 'subscription'"),
    ({"extra": {"paymentFlow": ["upfront"]}}, "payment flow"),
    ({"network": "eip155:1"}, "not supported"),
    ({"network": "solana:5eykt4UsFv8P8NJdTREpY1vzqKqZKvdp"}, "not supported"),
    ({"network": "eip155:84532"}, "not USDC on Base Sepolia"),
    ({"asset": OTHER}, "not USDC"),
    ({"payTo": "0x" + "0" * 40}, "payTo"),
    ({"payTo": None}, "payTo"),
    ({"maxTimeoutSeconds": -1}, "maxTimeoutSeconds"),
    *(
        ({"amount": a}, "plain digits")
        for a in ("-1", "0", "0.005", "5e3", "0x10", " 5", "5\n", "5_0", "\u0665", 5000, "")
    ),
]


def test_our_typed_data_has_the_digest_of_a_payment_that_settled_on_base():
    vector = json.loads(upstream("vectors/eip3009-base-mainnet.json").read_text())
    terms = Transfer(BASE, *(vector["message"][name] for name in ("from", "to", "value", "validBefore", "nonce")))
    message = encode_typed_data(full_message=terms.typed_data())
    assert "0x" + keccak(b"\x19" + b"".join(message)).hex() == vector["digest"]
    assert Account.recover_message(message, signature=vector["signature"]) == vector["recoveredSigner"]


def test_the_payment_has_both_payload_forms_and_echoes_the_quote(stage, client):
    extensions = {"bazaar": {"info": {"name": "Grüße", "n": 1.5}}}
    offer = OFFER | {"extra": {"name": "Not USDC", "version": "9"}, "unknown": [None]}
    stage.edit_quote = lambda quote: quote.update(accepts=[offer], extensions=extensions)
    result = client.trust_score(resource=url(1))
    [payment] = stage.payments
    payload = payment.pop("payload")
    assert payment == {
        "x402Version": 2,
        "scheme": "exact",
        "network": "eip155:8453",
        "accepted": offer,
        "extensions": extensions,
        "resource": {"url": "https://sandbox.example.com/v1/x402-trust"},
    }
    assert payload["authorization"] == {
        "from": stage.address,
        "to": OTHER,
        "value": "5000",
        "validAfter": "0",
        "validBefore": str(result.payment.valid_before),
        "nonce": result.payment.nonce,
    }
    assert len(bytes.fromhex(result.payment.nonce[2:])) == 32


@pytest.mark.parametrize(("offered", "signed"), [(315_360_000, 300), (1e30, 300), (60, 60)])
def test_p5_an_authorization_lasts_five_minutes_at_most(stage, client, offered, signed):
    stage.offer(maxTimeoutSeconds=offered)
    before = int(time.time())
    client.trust_score(resource=url(1))
    assert before + signed <= int(stage.authorizations[0]["validBefore"]) <= time.time() + signed
    assert stage.payments[0]["accepted"]["maxTimeoutSeconds"] == offered


@pytest.mark.parametrize(("terms", "why"), UNPAYABLE, ids=str)
def test_p6_an_offer_that_cannot_be_paid_is_skipped_with_its_reason(stage, client, terms, why):
    stage.offer(**terms)
    refusal = failure(PaymentRequiredError, client.trust_score, resource=url(1))
    assert (refusal.reason, stage.payments) == ("no_payable_offer", [])
    assert why in refusal.message


@pytest.mark.parametrize("flow", ["authorization", "upfront", "escrow"])
def test_an_offer_with_an_unknown_payment_flow_is_passed_over_for_a_known_one(stage, client, flow):
    known = OFFER | {"extra": {"paymentFlow": flow}}
    unknown = OFFER | {"amount": "1", "extra": {"paymentFlow": "subscription"}}
    stage.edit_quote = lambda quote: quote.update(accepts=[unknown, known])
    client.trust_score(resource=url(1))
    assert [payment["accepted"] for payment in stage.payments] == [known]


@pytest.mark.parametrize("declared", [{"info": {"required": True}, "schema": {"type": "object"}}, {}], ids=str)
def test_a_payment_identifier_stays_the_same_on_a_repeat_and_differs_between_purchases(stage, client, declared):
    stage.edit_quote = lambda quote: quote.update(extensions={"payment-identifier": declared})
    stage.on_paid = once(lambda *_: DROP)
    failure(PaymentUnknownError, client.trust_score, resource=url(1))
    stage.client().trust_score(resource=url(1))
    client.trust_score(resource=url(1), fresh=True)

    echoes = [payment["extensions"]["payment-identifier"] for payment in stage.payments]
    first, repeat, another = [echo["info"].pop("id") for echo in echoes]
    assert first == repeat != another and re.fullmatch(r"[A-Za-z0-9_-]{16,128}", first)
    assert echoes == [{"info": {}} | declared] * 3


def test_p7_the_cheapest_payable_offer_is_paid(stage, client):
    foreign = [OFFER | {"amount": "1"} | terms for terms, _ in UNPAYABLE]
    payable = [OFFER | {"amount": amount} for amount in ("10000", "4000", "5000")]
    stage.edit_quote = lambda quote: quote.update(accepts=[None, "x", {}, *foreign, *payable])
    client.trust_score(resource=url(1))
    assert [payment["accepted"] for payment in stage.payments] == [payable[1]]


def spelt(encode):
    return lambda r: Response(402, {}, {"PAYMENT-REQUIRED": encode(json.dumps(r.body).encode()).decode()})


@pytest.mark.parametrize(
    "reshape",
    [
        lambda r: Raw(402, b"<html>", r.headers),
        lambda r: Response(402, r.body),
        lambda r: Response(402, r.body, {"PAYMENT-REQUIRED": "%%%"}),
        spelt(base64.b64encode),
        spelt(base64.urlsafe_b64encode),
        spelt(lambda data: base64.urlsafe_b64encode(data).rstrip(b"=")),
    ],
    ids=["header only", "body only", "garbled header", "standard", "url-safe", "unpadded"],
)
def test_p8_a_quote_is_found_wherever_it_is(stage, client, reshape):
    # These bytes need the two characters in which the base64 alphabets differ.
    stage.edit_quote = lambda quote: quote["resource"].update(description="??????>>>>>>!")
    stage.on_request, stage.on_paid = lambda seen, serve: reshape(serve()), lambda seen, serve: serve()
    assert client.trust_score(resource=url(1)).cost == stage.signed == 5000


@pytest.mark.parametrize("body", [b"", b"{}", b"Payment required", b'{"accepts": 5}', b"[" * 50_000])
def test_p8_a_402_without_a_quote_is_a_clear_error(stage, client, body):
    stage.on_request = lambda seen, serve: Raw(402, body)
    assert failure(ServiceError, client.trust_score, resource=url(1)).reason == "invalid_quote"
    assert stage.payments == []


@pytest.mark.parametrize("receipt", ["%%%", "bnVsbA==", "eyJzdWNjZXNzIjoieWVzIiwidHJhbnNhY3Rpb24iOjV9", ""])
def test_p8_a_garbled_receipt_does_not_lose_the_answer(stage, client, receipt):
    stage.on_paid = lambda seen, serve: replace(serve(), headers={"PAYMENT-RESPONSE": receipt})
    result = client.trust_score(resource=url(1))
    assert (result.data.resource, result.cost, stage.signed) == (url(1), 5000, 5000)
    assert "receipt" in result.warnings[0]
    assert [payment.state for payment in client.spend().recent] == ["settled"]


def test_the_older_receipt_header_is_read(stage, client):
    stage.on_paid = lambda _, serve: replace(
        r := serve(), headers={"X-PAYMENT-RESPONSE": r.headers["PAYMENT-RESPONSE"]}
    )
    assert client.trust_score(resource=url(1)).payment.transaction.startswith("0x")


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_p9_a_redirect_is_never_followed(stage, client, status):
    with Loopback(lambda seen: Raw(200)) as elsewhere:
        stage.on_paid = redirect = lambda seen, serve: Raw(status, b"", {"Location": elsewhere.url + seen.target})
        assert "redirect" in failure(PaymentUnknownError, client.trust_score, resource=url(1)).message
        stage.on_request = redirect
        assert failure(ServiceError, client.ecosystem_stats).reason == "redirect"
        assert (elsewhere.seen, len(stage.payments)) == ([], 1)


@pytest.mark.parametrize("skew", [120, -120])
def test_p13_a_clock_two_minutes_off_still_pays(stage, client, skew):
    stage.offer(maxTimeoutSeconds=60)
    stage.clock_offset, stage.token.now = skew, lambda: int(time.time() + skew)
    result = client.trust_score(resource=url(1))
    assert "clock" in result.warnings[0]
    assert int(stage.authorizations[0]["validBefore"]) <= min(time.time() + 300, stage.token.now() + 60)


@pytest.mark.parametrize("skew", [-600, 315_360_000])
def test_p13_a_date_far_off_names_the_clock_and_cannot_stretch_the_authorization(stage, client, skew):
    stage.clock_offset = skew
    refusal = failure(PaymentRequiredError, client.trust_score, resource=url(1))
    assert (refusal.reason, stage.payments) == ("clock_skew", [])


@pytest.mark.parametrize(
    "resource",
    [
        *("not a url", "", "example.com/x", "ftp://example.com", "https://", "https://exa mple.com", "https://a.com:0"),
        *("https://me:hunter2@example.com/", "https://hunter2@example.com", "https://example.com/\x1b[2J"),
        *("https://example.com\\@evil.com", "https://example.com/\ud800", "https://example.com/" + "a" * 3000),
    ],
    ids=lambda resource: ascii(resource[:40]),
)
def test_p14_a_bad_url_is_refused_before_any_request(stage, client, resource):
    errors = [
        *(failure(ArgumentError, call, resource=resource) for call in (client.trust_score, client.endpoint_history)),
        failure(ArgumentError, client.find_alternatives, resource=resource),
        failure(ArgumentError, client.trust_bulk, resources=[resource]),
        failure(ArgumentError, client.score_many, resources=[resource]),
        failure(ArgumentError, client.watch_create, endpoint=resource),
    ]
    assert stage.seen == []
    assert all("hunter2" not in str(error) and str(error).isprintable() for error in errors)


def test_p15_a_higher_price_or_a_new_payee_is_paid_with_a_warning(stage, client):
    client.trust_score(resource=url(1))
    stage.offer(amount="7000", payTo=OTHER)
    price, payee = client.trust_score(resource=url(2)).warnings
    assert "$0.007, is above the listed $0.005" in price
    assert "payee changed" in payee and OTHER in payee
    assert (stage.authorizations[1]["value"], stage.authorizations[1]["to"]) == ("7000", OTHER)


def test_base_sepolia_is_paid_only_where_it_is_allowed(stage):
    stage.token.chain = CHAINS[84532]
    assert "X402_ALLOWED_CHAINS" in failure(PaymentRequiredError, stage.client().trust_score, resource=url(1)).hint
    stage.client(allowed_chains="8453, 84532").trust_score(resource=url(1))
    [payment] = stage.payments
    assert (payment["network"], payment["accepted"]["asset"]) == (
        "eip155:84532",
        "0x036CbD53842c5426634e7929541eC2318f3dCF7e",
    )


def test_an_allowed_payee_is_paid_whatever_its_letter_case(stage):
    stage.offer(payTo="0x" + "aB" * 20)
    assert stage.client(allowed_pay_to=f"{OTHER}, 0x{'Ab' * 20}").trust_score(resource=url(1)).cost == stage.signed


def test_a_free_tool_never_pays(stage, client):
    quote = {"x402Version": 2, "accepts": [OFFER]}
    stage.on_request = lambda seen, serve: Response(402, quote)
    assert failure(ServiceError, client.ecosystem_stats).reason == "unexpected_quote"
    assert stage.payments == []


offers = st.dictionaries(st.sampled_from([*OFFER, "extra"]), json_values | st.integers(0, 10**9).map(str), max_size=2)


@given(st.lists(offers.map(lambda changes: OFFER | changes) | json_values, max_size=5))
def test_whatever_is_offered_only_exact_usdc_on_base_is_chosen(accepts):
    method = Eip3009(Settings()._limits, None, None)
    offer = next(iter(payable({"x402Version": 2, "accepts": accepts}, [method])), None)
    if offer is None:
        assert OFFER not in accepts
        return
    assert offer.accepted in accepts
    assert [offer.accepted[name] for name in ("scheme", "network", "asset")] == ["exact", "eip155:8453", USDC]
    assert 0 < offer.amount == int(offer.accepted["amount"])
    assert OFFER not in accepts or offer.amount <= 5000


@given(st.integers(1, 10**14))
def test_an_amount_survives_being_shown_and_typed_as_a_cap(units):
    for typed in (dollars(units), dollars(units)[1:], units / 1_000_000):
        assert Settings(max_usd=typed)._limits.per_call == units
