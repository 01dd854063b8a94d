"""Reading a 402 and choosing what to pay. A quote is a stranger's claim: every term is checked. No I/O."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from x402_trust.base.chains import CHAINS, EVM_ADDRESS, Chain, caip2
from x402_trust.base.money import usd
from x402_trust.base.records import Quote
from x402_trust.base.strict_json import parse_object
from x402_trust.base.text import plain, valid_unicode
from x402_trust.errors import PaymentRequiredError, VerificationError
from x402_trust.http.transport import MAX_QUOTE_BYTES, Reply
from x402_trust.payment.wire import decode_header, version_of
from x402_trust.settings import Limits

_MAX_LISTED_REASONS = 5
_DEFAULT_TIMEOUT_SECONDS = 60
# When the seller settles: after its work, or before it. The buyer signs the same for each.
_SETTLES_AFTER = (None, "authorization")
_SETTLES_BEFORE = ("upfront", "escrow")
_GATEWAY = "GatewayWalletBatched"


@dataclass(frozen=True)
class Offer:
    chain: Chain
    amount: int
    pay_to: str
    timeout_seconds: int
    # The offer and its whole quote as they came: servers compare the echo with what they sent.
    accepted: dict[str, Any] = field(repr=False)
    quote: dict[str, Any] = field(repr=False)

    @property
    def warnings(self) -> list[str]:
        """What is odd about the offer, and does not stop it from being paid."""
        extra, domain = self.accepted.get("extra") or {}, {"name": self.chain.usdc_name, "version": "2"}
        return [
            f"The quote gives the token's {name} as {_shown(extra[name])}. We sign for the real one, {real!r}."
            for name, real in domain.items()
            if extra.get(name) is not None and str(extra[name]) != real
        ]


class _Skip(Exception):
    def __init__(self, why: str, variable: str | None = None) -> None:
        self.why = why
        self.variable = variable


def read_payment_required(reply: Reply) -> dict[str, Any] | None:
    """The quote from the header or, failing that, from the body."""
    for candidate in (decode_header(reply.headers.get("payment-required", "")[: 2 * MAX_QUOTE_BYTES]), body_of(reply)):
        if candidate and isinstance(candidate.get("accepts"), list):
            return candidate
    return None


def payable(payment_required: dict[str, Any], limits: Limits, versions: tuple[int, ...]) -> list[Offer]:
    """The offers that we may pay, or a refusal with the reason for skipping each.

    The cheapest comes first. At one price, an offer that settles after the work comes first: if the work fails, it
    costs nothing.
    """
    found, skipped = [], []
    for accepted in payment_required["accepts"]:
        try:
            if version_of(payment_required) not in versions:
                raise _Skip(f"is not x402 version {' or '.join(map(str, versions))}")
            found.append(_offer(accepted, payment_required, limits))
        except _Skip as skip:
            skipped.append(skip)
    if found:
        return sorted(found, key=lambda offer: (offer.amount, _flow(offer.accepted) in _SETTLES_BEFORE))
    reasons = [f"offer {n} {skip.why}" for n, skip in enumerate(skipped[:_MAX_LISTED_REASONS], 1)]
    variables = " or ".join(sorted({skip.variable for skip in skipped if skip.variable}))
    raise PaymentRequiredError(
        "no_payable_offer",
        f"No offer can be paid: {'; '.join(reasons) or 'the quote lists none'}.",
        f"If you trust these terms, add them to {variables}."
        if variables
        else "This client pays only exact amounts of USDC on Base by EIP-3009. Another wallet may be able to pay it.",
    )


def quote_of(payment_required: dict[str, Any], limits: Limits) -> Quote:
    """The quote to show a caller who may pay in another way."""
    payment_required = valid_unicode(payment_required)
    for scope in (limits, replace(limits, chains=tuple(CHAINS), payees=None)):
        try:
            offer = payable(payment_required, scope, (1, 2))[0]
        except PaymentRequiredError:
            continue
        return Quote(amount_usd=usd(offer.amount), accept=offer.accepted, payment_required=payment_required)
    first = next((accepted for accepted in payment_required["accepts"] if isinstance(accepted, dict)), None)
    return Quote(amount_usd=None, accept=first, payment_required=payment_required)


def _offer(accepted: object, quote: dict[str, Any], limits: Limits) -> Offer:
    if not isinstance(accepted, dict):
        raise _Skip("is not an object")
    if accepted.get("scheme") != "exact":
        raise _Skip(f"has the scheme {_shown(accepted.get('scheme'))}, not exact")
    extra = accepted.get("extra") or {}
    if not isinstance(extra, dict) or extra.get("assetTransferMethod") not in (None, "eip3009"):
        raise _Skip("asks for a transfer method other than EIP-3009, such as Permit2")
    if _flow(accepted) not in _SETTLES_AFTER + _SETTLES_BEFORE:
        raise _Skip(f"has the payment flow {_shown(extra['paymentFlow'])}, which this client does not know")
    chain = next((chain for chain in CHAINS.values() if chain.network == caip2(str(accepted.get("network")))), None)
    if chain is None:
        raise _Skip(f"is on the network {_shown(accepted.get('network'))}, a chain that is not supported")
    if str(accepted.get("asset")).lower() != chain.usdc.lower():
        raise _Skip(f"asks for an asset that is not USDC on {chain.name}")
    # We would sign a plain USDC transfer. The seller would refuse it, and could still redeem it.
    if extra.get("name") == _GATEWAY:
        raise _Skip("is for another contract than USDC's, Circle Gateway, which pays from a deposit")
    if str(contract := extra.get("verifyingContract") or chain.usdc).lower() != chain.usdc.lower():
        raise _Skip(f"is for another contract than USDC's, {_shown(contract)}")
    # Version 1 has another name for the price. A seller that gives both must mean one price.
    amount, *other = [accepted[name] for name in ("amount", "maxAmountRequired") if name in accepted] or [None]
    if other and other != [amount]:
        raise _Skip("has two different prices")
    pay_to, timeout = accepted.get("payTo"), accepted.get("maxTimeoutSeconds")
    timeout = _DEFAULT_TIMEOUT_SECONDS if timeout is None else timeout
    if not isinstance(amount, str) or not re.fullmatch(r"[0-9]{1,78}", amount) or not int(amount):
        raise _Skip(f"has the amount {_shown(amount)}, which is not a positive number in plain digits")
    if not isinstance(pay_to, str) or not EVM_ADDRESS.fullmatch(pay_to) or not int(pay_to, 16):
        raise _Skip(f"has the payTo {_shown(pay_to)}, which is not a valid address")
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or timeout < 1:
        raise _Skip("has no valid maxTimeoutSeconds")
    if chain.id not in limits.chains:
        raise _Skip(f"is on {chain.name} ({chain.id}), a chain that is not allowed", "X402_ALLOWED_CHAINS")
    if limits.payees is not None and pay_to.lower() not in limits.payees:
        raise _Skip(f"pays {pay_to}, a payee that is not allowed", "X402_ALLOWED_PAY_TO")
    return Offer(chain, int(amount), pay_to, int(timeout), accepted, quote)


def _flow(accepted: dict[str, Any]) -> object:
    return (accepted.get("extra") or {}).get("paymentFlow")


def body_of(reply: Reply) -> dict[str, Any] | None:
    try:
        return parse_object(reply.body, lone_surrogates=True)
    except VerificationError:
        return None


def _shown(value: object) -> str:
    return repr(plain(str(value), 50))
