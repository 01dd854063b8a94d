"""Checking an answer's signature. No I/O: the keys are passed in, and `signature.publicKeys` is never read."""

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
    """Raise unless all of these hold:

    1. there is a signature, made with the one suite that we know;
    2. its key is one of `keys`;
    3. its digest is that of the canonical bytes;
    4. it is that key's signature over those bytes.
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


def drop_stowaways(document: dict[str, Any]) -> bool:
    """Remove what rides in a checked signature block, which no signature covers. True if there was anything."""
    signature = document["signature"]
    stowaways = signature.keys() - {*SUITE, "keyId", "digest", "value"}
    if re.fullmatch(r"https?://[\w.:/-]{1,150}", str(signature.get("publicKeys")), re.ASCII):
        stowaways.discard("publicKeys")
    for name in stowaways:
        del signature[name]
    return bool(stowaways)


def from_base64url(text: object, size: int) -> bytes:
    if isinstance(text, str) and len(text) <= 2 * size:
        decoded = base64.urlsafe_b64decode(text + "==")
        if len(decoded) == size and to_base64url(decoded) == text.rstrip("="):
            return decoded
    raise ValueError(f"is not {size} bytes in base64url")


def to_base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
