"""A sign-in is our own text, for one origin and five minutes, whatever the seller's challenge asks for."""

import asyncio
import base64
import json
import sys
import time
from datetime import UTC, datetime

import httpx
import pytest
from eth_account import Account
from eth_account.messages import encode_defunct
from hypothesis import given
from hypothesis import strategies as st
from x402.extensions.sign_in_with_x import parse_siwx_header, validate_siwx_message

from tests.support.signer import Signer
from x402_trust.methods.evm import sign_in
from x402_trust.methods.evm.sign_in import CannotSignIn
from x402_trust.methods.evm.wallet import Wallet
from x402_trust.settings import Settings

ORIGIN = "https://shop.example.com"
URL = f"{ORIGIN}/report"
BASE, SEPOLIA = "eip155:8453", "eip155:84532"
# 2027-01-15T08:00:00Z
NOW = 1_800_000_000
ACCOUNT = Account.create()


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")


def quote(chains=({"chainId": BASE, "type": "eip191"},), **changes):
    info = {
        "domain": "shop.example.com",
        "uri": URL,
        "version": "1",
        "nonce": "0123456789abcdef",
        "issuedAt": at(NOW),
        "resources": [URL],
    }
    return {"extensions": {"sign-in-with-x": {"info": info | changes, "supportedChains": list(chains)}}}


def header(quote, url=URL, signer=None, networks=(BASE,), now=NOW):
    wallet = Wallet.of(Settings(private_key=ACCOUNT.key.hex()), signer)
    return asyncio.run(sign_in.proof(quote, httpx.URL(url), wallet, networks, now))


def fields(*args, **kwargs):
    return json.loads(base64.b64decode(header(*args, **kwargs), validate=True))


def test_the_signature_is_of_exactly_this_text():
    text = f"""shop.example.com wants you to sign in with your Ethereum account:
{ACCOUNT.address}


URI: https://shop.example.com/report
Version: 1
Chain ID: 8453
Nonce: 0123456789abcdef
Issued At: 2027-01-15T08:00:00.000Z
Expiration Time: 2027-01-15T08:05:00.000Z
Request ID: request-7
Resources:
- https://shop.example.com/report"""

    signature = fields(quote(requestId="request-7"))["signature"]

    assert signature == ACCOUNT.sign_message(encode_defunct(text=text)).signature.to_0x_hex()


@pytest.mark.parametrize("origin", [ORIGIN, "http://127.0.0.1:8402", "http://[::1]:8402"])
def test_the_official_package_reads_and_accepts_the_fields(origin):
    """The official check of the signature is in tests/interop. Python's needs an older eth-account than ours."""
    now = int(time.time())
    challenge = quote(domain=origin.partition("//")[2], uri=f"{origin}/a", resources=[origin], issuedAt=at(now))

    payload = parse_siwx_header(header(challenge, f"{origin}/a", now=now))

    assert asyncio.run(validate_siwx_message(payload, origin)).is_valid
    assert (payload.address, payload.chain_id, payload.type) == (ACCOUNT.address, BASE, "eip191")


def test_a_sign_in_is_offered_only_by_a_challenge():
    assert sign_in.is_offered(quote())
    for extensions in (None, [], {}, {"sign-in-with-x": True}, {"sign-in-with-x": {"info": "x"}}):
        assert not sign_in.is_offered({"extensions": extensions})
        with pytest.raises(CannotSignIn, match="offers no sign-in"):
            header({"extensions": extensions})


@pytest.mark.parametrize(
    "suggested",
    [
        {"statement": "I accept the terms of service."},
        {"resources": [URL, f"{ORIGIN}/admin"]},
        {"uri": f"{ORIGIN}/admin"},
        {"expirationTime": at(NOW + 3600)},
        {"notBefore": at(NOW - 60)},
        {"address": f"0x{'11' * 20}", "chainId": "eip155:1", "other": "x"},
    ],
)
def test_what_else_the_seller_suggests_is_not_signed(suggested):
    assert header(quote(**suggested)) == header(quote())


def test_the_callers_secrets_stay_out_although_the_seller_repeats_them():
    url = f"{URL};jsessionid=secret?key=secret#secret"

    assert header(quote(uri=url, resources=[url]), url) == header(quote())


def test_a_path_is_written_with_the_characters_of_a_uri():
    assert fields(quote(), f"{ORIGIN}/a|b/[c]/é/100%")["uri"] == f"{ORIGIN}/a%7Cb/%5Bc%5D/%C3%A9/100%25"


@pytest.mark.parametrize(
    ("times", "issued", "expires"),
    [
        ({"issuedAt": None}, 0, 300),
        ({"issuedAt": at(NOW - 100)}, -100, 200),
        ({"issuedAt": at(NOW + 100)}, 100, 300),
        ({"expirationTime": at(NOW + 60)}, 0, 60),
    ],
)
def test_a_proof_lasts_five_minutes_at_most_by_either_clock(times, issued, expires):
    proof = fields(quote(**times))

    assert (proof["issuedAt"], proof["expirationTime"]) == (at(NOW + issued), at(NOW + expires))


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"domain": "bank.example.com"}, "another site"),
        ({"domain": "shop.example.com:8443"}, "another site"),
        ({"domain": None}, "another site"),
        ({"uri": "https://bank.example.com/report"}, "another site"),
        ({"uri": "http://shop.example.com/report"}, "another site"),
        ({"uri": "https://shop.example.com@bank.example.com/"}, "another site"),
        ({"uri": "https://shop.example.com.bank.example.com/"}, "another site"),
        ({"resources": [URL, "https://bank.example.com/"]}, "grant access"),
        ({"resources": ["urn:recap:eyJhdHQiOnt9fQ"]}, "grant access"),
        ({"resources": [f"{URL}\n- urn:recap:e30"]}, "grant access"),
        ({"resources": URL}, "grant access"),
        ({"version": "2"}, "version"),
        ({"nonce": "12345678\nResources:"}, "nonce"),
        ({"nonce": "12345678\n"}, "nonce"),
        ({"nonce": "I accept the terms"}, "nonce"),
        ({"nonce": "é" * 8}, "nonce"),
        ({"nonce": "short"}, "nonce"),
        ({"nonce": "a" * 129}, "nonce"),
        ({"requestId": "7\nResources:"}, "request id"),
        ({"expirationTime": "2099-01-01T00:00:00Z"}, "over an hour"),
        ({"expirationTime": at(NOW - 1)}, "expired"),
        ({"notBefore": at(NOW + 60)}, "later time"),
        ({"issuedAt": at(NOW + 300)}, "clock"),
        ({"issuedAt": at(NOW - 300)}, "clock"),
        ({"issuedAt": f"{at(NOW)}\n"}, "cannot be read"),
        ({"issuedAt": "2027-13-45T08:00:00Z"}, "cannot be read"),
        ({"chains": []}, "network"),
        ({"chains": [{"chainId": "eip155:1", "type": "eip191"}]}, "network"),
        ({"chains": [{"chainId": BASE, "type": "ed25519"}]}, "network"),
    ],
)
def test_a_challenge_for_anything_else_is_refused_before_the_signer_is_asked(changes, why):
    signer = Signer(bytes)
    signer.sign_message = lambda _: pytest.fail("The signer was asked.")

    with pytest.raises(CannotSignIn, match=why):
        header(quote(**changes), signer=signer)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["chainId", "type"]), inner),
    max_leaves=4,
)
NAMES = [*quote()["extensions"]["sign-in-with-x"]["info"], "expirationTime", "notBefore", "requestId", "chains"]


@given(st.sampled_from(NAMES), json_values)
def test_any_value_in_a_challenge_gives_a_refusal_or_a_proof_for_our_url(name, value):
    try:
        proof = fields(quote(**{name: [value] if name == "chains" else value}))
    except CannotSignIn:
        return
    assert (proof["uri"], proof["resources"], proof["expirationTime"]) == (URL, [URL], at(NOW + 300))


def test_our_first_network_that_the_seller_takes_is_used():
    chains = [{"chainId": network, "type": "eip191"} for network in ("eip155:1", BASE, SEPOLIA)]

    assert fields(quote(chains), networks=["eip155:10", SEPOLIA, BASE])["chainId"] == SEPOLIA


def test_the_users_own_signer_gives_the_same_proof_as_the_key():
    class Remote:
        address = ACCOUNT.address.lower()
        sign_typed_data = None

        async def sign_message(self, message):
            return ACCOUNT.sign_message(message).signature.hex()

    assert header(quote(), signer=ACCOUNT) == header(quote(), signer=Remote()) == header(quote())


def test_a_signer_without_the_second_method_is_told_what_to_add():
    with pytest.raises(CannotSignIn, match=r"needs a method `sign_message\(message\)`"):
        header(quote(), signer=Signer(bytes))


def test_without_eth_account_the_key_signs_in_and_a_signer_is_told_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "eth_account.messages", None)

    assert header(quote())
    with pytest.raises(CannotSignIn, match="install the package eth-account"):
        header(quote(), signer=ACCOUNT)


def test_a_failing_signers_own_words_are_not_repeated():
    def fail(_):
        raise OSError("the password is hunter2")

    signer = Signer(bytes)
    signer.sign_message = fail

    with pytest.raises(CannotSignIn) as refused:
        header(quote(), signer=signer)

    assert str(refused.value) == "The signer gave no signature (OSError)."
