"""The terms that every offer in USDC on an EVM chain has. A quote is a stranger's claim, so each is checked. No I/O."""

from typing import Any, TypeGuard

from x402_trust.base.chains import EVM_ADDRESS, NETWORKS, Chain, caip2
from x402_trust.methods.offers import price, settles_first, shown
from x402_trust.payment.method import Method, Offer, Skip

_DEFAULT_TIMEOUT_SECONDS = 60
_GATEWAY = "GatewayWalletBatched"


def read(method: Method, accepted: dict[str, Any], quote: dict[str, Any], extra: dict[str, Any]) -> Offer | Skip:
    if isinstance(is_upfront := settles_first(extra), Skip):
        return is_upfront
    if (chain := NETWORKS.get(caip2(str(accepted.get("network"))))) is None:
        why = f"is on the network {shown(accepted.get('network'))}, a chain that is not supported"
        return Skip(why, is_foreign=True)
    if skip := _other_than_usdc(accepted.get("asset"), extra, chain):
        return skip

    if isinstance(amount := price(accepted), Skip):
        return amount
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
        amount=amount,
        pay_to=pay_to,
        timeout_seconds=int(timeout),
        settles_first=is_upfront,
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
