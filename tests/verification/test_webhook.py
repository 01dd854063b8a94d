import hashlib
import hmac

import pytest

from tests.support.stage import failure
from x402_trust import VerificationError, verify_webhook

SECRET = "watch-secret"
BODY = '{"type": "price_change", "note": "café"}'.encode()


def header(key, body=BODY):
    return "sha256=" + hmac.new(key, body, "sha256").hexdigest()


def key_of(secret):
    return hashlib.sha256(secret.encode()).hexdigest().encode()


@pytest.mark.parametrize("body", [BODY, BODY.decode()])
def test_a_delivery_signed_with_the_hex_digest_of_the_secret_passes(body):
    assert verify_webhook(body, header(key_of(SECRET)), SECRET).verified


@pytest.mark.parametrize(
    ("given", "secret"),
    [
        (header(SECRET.encode()), SECRET),
        (header(hashlib.sha256(SECRET.encode()).digest()), SECRET),
        (header(key_of(SECRET), BODY + b" "), SECRET),
        (header(key_of("another")), SECRET),
        (header(key_of(SECRET))[:-1], SECRET),
        (header(key_of("")), ""),
        ("sha256=é", SECRET),
        (None, SECRET),
    ],
)
def test_any_other_delivery_is_refused(given, secret):
    error = failure(VerificationError, lambda: verify_webhook(BODY, given, secret))

    assert SECRET not in str(error)
