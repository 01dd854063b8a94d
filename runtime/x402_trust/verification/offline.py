"""The checks that need no client and no network."""

import hashlib
import hmac
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from x402_trust.errors import VerificationError
from x402_trust.http.strict_json import parse_object
from x402_trust.records.calls import Verification
from x402_trust.verification.envelope import check_signature
from x402_trust.verification.keys import read_document, read_file, shipped_keys


def verify(
    answer: bytes | str | Mapping[str, Any], *, keys: str | Path | Mapping[str, Any] | None = None
) -> Verification:
    """Check a signed answer of any type, or raise `VerificationError`.

    `keys` is a key document, or the path of one. Its signing keys are trusted in addition to those that ship with this
    package.

    This proves only that the service signed the answer. The caller must still read from the answer what it is about and
    when it was made.
    """
    extra = {} if keys is None else read_document(keys) if isinstance(keys, Mapping) else read_file(keys)
    if not isinstance(answer, bytes | str):
        try:
            answer = to_json(dict(answer))
        except (TypeError, ValueError):
            raise VerificationError(
                "malformed_json", "The answer is not JSON data.", "Pass `result.raw` or the bytes as received."
            ) from None
    return check_signature(parse_object(answer), {**extra, **shipped_keys()})


def verify_webhook(body: bytes | str, signature_header: str | None, secret: str) -> Verification:
    """Check a watch's webhook delivery against its `x-signature` header, or raise `VerificationError`.

    `body` must be the request's bytes exactly as they were received. If `secret` is empty, every delivery is refused.
    """
    expected = webhook_signature(body.encode() if isinstance(body, str) else body, secret)
    given = (signature_header or "").strip().lower().encode(errors="replace")
    if not secret or not hmac.compare_digest(given, expected.encode()):
        raise VerificationError(
            "bad_signature",
            "The webhook's x-signature does not match its body.",
            "Discard it. If every delivery fails, check that the body is passed unparsed, with this watch's secret.",
        )
    return Verification(verified=True)


def webhook_signature(body: bytes, secret: str) -> str:
    """The expected `x-signature` header. The HMAC's key is the SHA-256 of the watch's secret, in hex."""
    key = hashlib.sha256(secret.encode()).hexdigest().encode()
    return f"sha256={hmac.new(key, body, hashlib.sha256).hexdigest()}"
