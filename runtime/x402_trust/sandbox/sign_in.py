"""The seller's side of `sign-in-with-x`: it issues challenges, and finds out which address signed a proof.

It shares no code with the buyer's side, so that a mistake in one of them shows up in tests.
"""

import secrets
from datetime import UTC, datetime

import httpx
from eth_keys.exceptions import BadSignature

from x402_trust.base import urls
from x402_trust.methods.addresses import spelling
from x402_trust.methods.evm import accounts
from x402_trust.payment.wire import decode_header
from x402_trust.sandbox.catalogue import Json
from x402_trust.sandbox.chain import Token

EXTENSION = "sign-in-with-x"
_MAX_AGE_SECONDS = 300
_CLOCK_TOLERANCE_SECONDS = 5
_OPTIONAL_LINES = {"expirationTime": "Expiration Time", "notBefore": "Not Before", "requestId": "Request ID"}


class SignIn:
    def __init__(self, token: Token) -> None:
        self._token = token
        # For each nonce, the domain that issued it and the time at which it did.
        self._issued: dict[str, tuple[str, int]] = {}

    def challenge(self, uri: str) -> Json:
        """The extension for a 402, with a new nonce."""
        nonce, domain, now = secrets.token_hex(16), httpx.URL(uri).netloc.decode(), self._token.now()
        self._issued[nonce] = (domain, now)
        issued_at = datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")
        info = {"domain": domain, "uri": uri, "version": "1", "nonce": nonce, "issuedAt": issued_at, "resources": [uri]}
        return {"info": info, "supportedChains": [{"chainId": self._token.chain.network, "type": "eip191"}]}

    def address_in(self, request: httpx.Request) -> str | None:
        """The address that the request signs in with, or None if it has no valid proof."""
        if not (proof := decode_header(request.headers.get(EXTENSION, ""))):
            return None
        try:
            is_valid = self._is_for(proof, request.url) and self._is_current(proof) and _is_signed(proof)
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError, BadSignature, httpx.InvalidURL):
            return None
        return spelling(proof["address"]) if is_valid else None

    def _is_for(self, proof: Json, url: httpx.URL) -> bool:
        issuer, _ = self._issued[proof["nonce"]]
        return (
            url.netloc.decode() == issuer == proof["domain"]
            and urls.origin(httpx.URL(proof["uri"])) == urls.origin(url)
            and (proof["version"], proof["chainId"], proof["type"]) == ("1", self._token.chain.network, "eip191")
        )

    def _is_current(self, proof: Json) -> bool:
        """A proof may be used again and again until it is five minutes old, as with the official sellers."""
        now, (_, challenged_at) = self._token.now(), self._issued[proof["nonce"]]
        issued_at = _seconds(proof["issuedAt"])
        starts = max(issued_at, _seconds(proof.get("notBefore") or proof["issuedAt"])) - _CLOCK_TOLERANCE_SECONDS
        ends = min(issued_at, challenged_at) + _MAX_AGE_SECONDS
        if expiry := proof.get("expirationTime"):
            ends = min(ends, _seconds(expiry))
        return starts <= now < ends


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def _is_signed(proof: Json) -> bool:
    """Whether the proof's address signed its text. EIP-4361 requires that address to be written with its checksum."""
    signature = bytes.fromhex(proof["signature"].removeprefix("0x"))
    if not accounts.is_well_formed(signature):
        return False
    signer = accounts.load().recover_message(accounts.text_message(_text(proof)), signature=signature)
    return bool(signer == proof["address"])


def _text(proof: Json) -> str:
    """The message that the wallet signed, as EIP-4361 lays it out."""
    lines = [f"{proof['domain']} wants you to sign in with your Ethereum account:", proof["address"], ""]
    lines += [proof["statement"], ""] if proof.get("statement") else [""]
    lines += [
        f"URI: {proof['uri']}",
        f"Version: {proof['version']}",
        f"Chain ID: {proof['chainId'].removeprefix('eip155:')}",
        f"Nonce: {proof['nonce']}",
        f"Issued At: {proof['issuedAt']}",
    ]
    lines += [f"{label}: {proof[name]}" for name, label in _OPTIONAL_LINES.items() if proof.get(name)]
    if resources := proof.get("resources"):
        lines += ["Resources:", *(f"- {resource}" for resource in resources)]
    return "\n".join(lines)
