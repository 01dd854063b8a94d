"""The buyer's side of `sign-in-with-x`: proving to a seller that we hold the wallet that paid it.

A seller's challenge suggests a text to sign. We never sign that text. We write our own (EIP-4361), for the origin that
we are calling and for five minutes, and take only the nonce, a request id and the times from the challenge. The
official sellers accept that, because they rebuild the text from the fields of the proof.

A proof is a login that anyone can replay until it expires, so it must never reach a log or an error.
"""

import re
import urllib.parse
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import httpx

from x402_trust.base import urls
from x402_trust.errors import PaymentRequiredError
from x402_trust.methods.addresses import checksummed
from x402_trust.methods.evm.wallet import CannotSignText, Wallet
from x402_trust.payment.wire import encode_header, info_of

HEADER = "SIGN-IN-WITH-X"

_EXTENSION = "sign-in-with-x"
_SIGNATURE_TYPE = "eip191"
_LIFE_SECONDS = 300
# A challenge that lasts up to this long gets our five minutes. One that lasts longer asks for a standing login.
_LONGEST_CHALLENGE_SECONDS = 3600

_NONCE = re.compile(r"[A-Za-z0-9]{8,128}")
_REQUEST_ID = re.compile(r"[A-Za-z0-9._~-]{1,128}")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d)", re.ASCII)
_EVM_NETWORK = re.compile(r"eip155:[0-9]+")


class CannotSignIn(Exception):
    """We refuse to sign in. The text is one sentence for a user, and repeats nothing that the seller wrote."""


def is_offered(quote: dict[str, Any]) -> bool:
    return bool(info_of(quote, _EXTENSION))


async def proof(quote: dict[str, Any], url: httpx.URL, wallet: Wallet, networks: Sequence[str], now: int) -> str:
    """The value of `HEADER` for a request to `url`, or raise `CannotSignIn`.

    `networks` are the CAIP-2 networks on which we may sign in, the preferred one first. `now` is in seconds.
    """
    challenge = info_of(quote, _EXTENSION)
    if not challenge:
        raise CannotSignIn("The seller offers no sign-in.")
    _check_scope(challenge, url)
    uri = _uri(url)
    # The seller's `statement` is left out, whatever it says: we cannot tell a greeting from terms of service.
    fields = {
        "domain": _domain(url),
        "address": checksummed(wallet.address),
        "uri": uri,
        "version": "1",
        "chainId": _network(quote["extensions"][_EXTENSION].get("supportedChains"), networks),
        "type": _SIGNATURE_TYPE,
        **_identifiers(challenge),
        **_times(challenge, now),
        "resources": [uri],
    }
    try:
        signature = await wallet.sign_text(_text(fields))
    except CannotSignText as error:
        raise CannotSignIn(str(error)) from None
    except PaymentRequiredError as error:
        raise CannotSignIn(error.message) from None
    return encode_header(fields | {"signature": f"0x{signature.hex()}"})


def _text(fields: dict[str, Any]) -> str:
    """The EIP-4361 text. Without a statement, two empty lines follow the address."""
    lines = [
        f"{fields['domain']} wants you to sign in with your Ethereum account:",
        fields["address"],
        "",
        "",
        f"URI: {fields['uri']}",
        f"Version: {fields['version']}",
        f"Chain ID: {fields['chainId'].removeprefix('eip155:')}",
        f"Nonce: {fields['nonce']}",
        f"Issued At: {fields['issuedAt']}",
        f"Expiration Time: {fields['expirationTime']}",
    ]
    if "requestId" in fields:
        lines.append(f"Request ID: {fields['requestId']}")
    return "\n".join([*lines, "Resources:", *(f"- {resource}" for resource in fields["resources"])])


def _check_scope(challenge: dict[str, Any], url: httpx.URL) -> None:
    """Refuse a challenge that asks for anything but a sign-in at the origin of `url`."""
    if challenge.get("version", "1") != "1":
        raise CannotSignIn("The seller's sign-in is of a version that we do not know.")
    domain = challenge.get("domain")
    if not (isinstance(domain, str) and domain.lower() == _domain(url) and _is_at_origin(challenge.get("uri"), url)):
        raise CannotSignIn("The seller's sign-in is for another site than the one that was called.")
    resources = challenge.get("resources") or []
    if not (isinstance(resources, list) and all(_is_at_origin(resource, url) for resource in resources)):
        raise CannotSignIn("The seller's sign-in would grant access to something outside the seller's own site.")


def _is_at_origin(text: object, url: httpx.URL) -> bool:
    try:
        return isinstance(text, str) and urls.origin(urls.parse(urls.without_query(text))) == urls.origin(url)
    except ValueError:
        return False


def _domain(url: httpx.URL) -> str:
    return urls.origin(url).partition("://")[2]


def _uri(url: httpx.URL) -> str:
    """The URL without its query, which may hold the caller's secrets, and with only the characters of RFC 3986."""
    origin = urls.origin(url)
    path = urls.without_secrets(url).removeprefix(origin)
    return origin + urllib.parse.quote(re.sub("%(?![0-9A-Fa-f]{2})", "%25", path), safe="/%:@!$&'()*+,=")


def _network(supported: object, networks: Sequence[str]) -> str:
    """The first of our networks on which the seller takes the kind of signature that we make."""
    chains = [chain for chain in supported if isinstance(chain, dict)] if isinstance(supported, list) else []
    offered = [chain.get("chainId") for chain in chains if chain.get("type") == _SIGNATURE_TYPE]
    for network in networks:
        if network in offered and _EVM_NETWORK.fullmatch(network):
            return network
    raise CannotSignIn("The seller's sign-in is not offered on a network that this wallet uses.")


def _identifiers(challenge: dict[str, Any]) -> dict[str, str]:
    """The seller's nonce and request id. They go into the text, so they must not be able to add words to it."""
    nonce, request_id = challenge.get("nonce"), challenge.get("requestId")
    if not (isinstance(nonce, str) and _NONCE.fullmatch(nonce)):
        raise CannotSignIn("The seller's sign-in has a nonce that is not 8 to 128 letters and digits.")
    if request_id in (None, ""):
        return {"nonce": nonce}
    if not (isinstance(request_id, str) and _REQUEST_ID.fullmatch(request_id)):
        raise CannotSignIn("The seller's sign-in has a request id that is not a short, plain word.")
    return {"nonce": nonce, "requestId": request_id}


def _times(challenge: dict[str, Any], now: int) -> dict[str, str]:
    """When the proof is issued, and when it expires: within five minutes, by the seller's clock and by ours.

    The time of issue is the seller's, because a seller refuses one that is ahead of its own clock by any amount.
    """
    issued_at = challenge.get("issuedAt") or _written(now)
    issued = _seconds(issued_at)
    if abs(issued - now) >= _LIFE_SECONDS:
        raise CannotSignIn("The seller's sign-in is dated five minutes or more away from this machine's clock.")
    if (not_before := challenge.get("notBefore")) and _seconds(not_before) > max(issued, now) + 1:
        raise CannotSignIn("The seller's sign-in is for a later time, and we sign in only for now.")
    expires = min(issued, now) + _LIFE_SECONDS
    if expiration_time := challenge.get("expirationTime"):
        asked = _seconds(expiration_time)
        if int(asked - issued) > _LONGEST_CHALLENGE_SECONDS:
            raise CannotSignIn("The seller's sign-in would last over an hour, and we sign in only for five minutes.")
        if asked <= issued:
            raise CannotSignIn("The seller's sign-in has already expired.")
        expires = min(expires, asked)
    return {"issuedAt": issued_at, "expirationTime": _written(expires)}


def _seconds(time: object) -> float:
    if isinstance(time, str) and _TIME.fullmatch(time):
        with suppress(ValueError):
            return datetime.fromisoformat(time).timestamp()
    raise CannotSignIn("The seller's sign-in has a time that cannot be read.")


def _written(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
