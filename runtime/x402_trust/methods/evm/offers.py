"""The terms that every offer in USDC on an EVM chain has. A quote is a stranger's claim, so each is checked. No I/O."""

import re
from typing import Any, TypeGuard

from x402_trust.base.chains import EVM_ADDRESS, NETWORKS, Chain, caip2
from x402_trust.base.text import plain
from x402_trust.payment.method import Method, Offer, Skip

_DEFAULT_TIMEOUT_SECONDS = 60
# When the seller settles: after its work, or before it. The buyer signs the same for each.
_SETTLES_AFTER = (None, "authorization")
_SETTLES_BEFORE = ("upfront", "escrow")
_GATEWAY = "GatewayWalletBatched"


def read(method: Method, accepted: dict[str, Any], quote: dict[str, Any], extra: dict[str, Any]) -> Offer | Skip:
    if extra.get("paymentFlow") not in _SETTLES_AFTER + _SETTLES_BEFORE:
        return Skip(f"has the payment flow {shown(extra['paymentFlow'])}, which this client does not know")
    if (chain := NETWORKS.get(caip2(str(accepted.get("network"))))) is None:
        why = f"is on the network {shown(accepted.get('network'))}, a chain that is not supported"
        return Skip(why, is_foreign=True)
    if skip := _other_than_usdc(accepted.get("asset"), extra, chain):
        return skip

    # Version 1 has another name for the price. A seller that gives both must mean one price.
    amount, *other = [accepted[name] for name in ("amount", "maxAmountRequired") if name in accepted] or [None]
    if other and other != [amount]:
        return Skip("has two different prices")
    if not isinstance(amount, str) or not re.fullmatch(r"[0-9]{1,78}", amount) or not int(amount):
        return Skip(f"has the amount {shown(amount)}, which is not a positive number in plain digits")
    pay_to, timeout = accepted.get("payTo"), accepted.get("maxTimeoutSeconds")
    if not is_an_address(pay_to):
        return Skip(f"has the payTo {shown(pay_to)}, which is not a valid address")
    timeout = _DEFAULT_TIMEOUT_SECONDS if timeout is None else timeout
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or timeout < 1:
        return Skip("has no valid maxTimeoutSeconds")
    return Offer(
        method=method,
        network=chain.network,
        asset=chain.usdc,
        amount=int(amount),
        pay_to=pay_to,
        timeout_seconds=int(timeout),
        settles_first=extra.get("paymentFlow") in _SETTLES_BEFORE,
        warnings=[
            f"The quote gives the token's {name} as {shown(extra[name])}. We sign for the real one, {real!r}."
            for name, real in (("name", chain.usdc_name), ("version", "2"))
            if extra.get(name) is not None and str(extra[name]) != real
        ],
        accepted=accepted,
        quote=quote,
    )


def is_an_address(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and bool(EVM_ADDRESS.fullmatch(value) and int(value, 16))


def _other_than_usdc(asset: object, extra: dict[str, Any], chain: Chain) -> Skip | None:
    """We always sign a plain USDC transfer. A seller that wants something else would refuse it, yet could redeem it."""
    if str(asset).lower() != chain.usdc.lower():
        return Skip(f"asks for an asset that is not USDC on {chain.name}")
    if extra.get("name") == _GATEWAY:
        return Skip("is for another contract than USDC's, Circle Gateway, which pays from a deposit")
    if str(contract := extra.get("verifyingContract") or chain.usdc).lower() != chain.usdc.lower():
        return Skip(f"is for another contract than USDC's, {shown(contract)}")
    return None


def shown(value: object) -> str:
    return repr(plain(str(value), 50))
