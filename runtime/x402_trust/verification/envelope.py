"""Checks an answer's signature. No I/O.

The caller passes in the trusted signing keys. We never take one from the answer's own `signature.publicKeys`.
"""

import base64
import hashlib
import re
from collections.abc import Mapping
from typing import Any

from nacl.exceptions import CryptoError
from nacl.signing import VerifyKey

from x402_trust.errors import VerificationError
from x402_trust.records.calls import Verification
from x402_trust.verification.canonical import signed_bytes

KEY_ID = re.compile(r"[\w.:-]{1,100}", re.ASCII)
UNKNOWN_KEY = "unknown_key"
SUITE = {"alg": "Ed25519", "canon": "RFC8785", "hash": "SHA-256"}

_DISTRUST = "Do not rely on it. Check X402_TRUST_API_BASE and any proxy on the way."


def check_signature(document: dict[str, Any], keys: Mapping[str, bytes]) -> Verification:
    """Raise `VerificationError` unless all of these are true:

    1. The answer has a signature, made with the algorithms in `SUITE`.
    2. The signature names one of the signing keys in `keys`.
    3. The signature's digest is the digest of the answer's canonical bytes.
    4. The signature is valid for those bytes and that signing key.
    """
    signature = document.get("signature")
    if not isinstance(signature, dict):
        raise VerificationError("unsigned", "The answer has no signature.", _DISTRUST)
    if any(signature.get(name) != value for name, value in SUITE.items()):
        raise VerificationError("bad_signature", "The answer's signature is not Ed25519 over RFC 8785.", _DISTRUST)

    if (name := key_id(document)) is None:
        raise VerificationError("bad_signature", "The answer's signature names no key.", _DISTRUST)
    if name not in keys:
        raise VerificationError(
            UNKNOWN_KEY,
            f"The answer's signature is by an unknown key, {name!r}.",
            "If the service has a new key, set X402_TRUST_KEYS to a key document that you trust.",
        )

    message = signed_bytes(document)
    digest = hashlib.sha256(message).hexdigest()
    if signature.get("digest") != digest:
        raise VerificationError("bad_signature", "The answer was changed after its signature was made.", _DISTRUST)

    try:
        VerifyKey(keys[name]).verify(message, from_base64url(signature.get("value"), 64))
    except (CryptoError, ValueError):
        raise VerificationError(
            "bad_signature", f"The answer's signature is not that of {name!r}.", _DISTRUST
        ) from None
    return Verification(verified=True, key_id=name, digest=digest)


def key_id(document: dict[str, Any]) -> str | None:
    signature = document.get("signature")
    name = signature.get("keyId") if isinstance(signature, dict) else None
    return name if isinstance(name, str) and KEY_ID.fullmatch(name) else None


def drop_unsigned_fields(document: dict[str, Any]) -> bool:
    """Remove unexpected fields from a verified signature block, and return whether there were any.

    The signature does not cover its own block, so anyone could have added such fields.
    """
    signature = document["signature"]
    unexpected = signature.keys() - {*SUITE, "keyId", "digest", "value"}
    if re.fullmatch(r"https?://[\w.:/-]{1,150}", str(signature.get("publicKeys")), re.ASCII):
        unexpected.discard("publicKeys")
    for name in unexpected:
        del signature[name]
    return bool(unexpected)


def from_base64url(text: object, size: int) -> bytes:
    if isinstance(text, str) and len(text) <= 2 * size:
        decoded = base64.urlsafe_b64decode(text + "==")
        if len(decoded) == size and to_base64url(decoded) == text.rstrip("="):
            return decoded
    raise ValueError(f"is not {size} bytes in base64url")


def to_base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
