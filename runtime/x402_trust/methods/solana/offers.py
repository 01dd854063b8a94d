"""Which offers can be paid on Solana. A quote is a stranger's claim, so every term is checked. No I/O."""

from typing import Any

from x402_trust.base import solana
from x402_trust.base.chains import caip2
from x402_trust.methods.offers import price, settles_first, shown
from x402_trust.payment.method import Method, Offer, Skip

# A transaction lasts for 150 blocks, whatever the quote asks for. A block usually takes 0.4 s, and we allow 1 s.
LIFETIME_SECONDS = 150
_MAX_MEMO_BYTES = 256
# The address of 32 zero bytes, for which nobody has a key.
_NOBODY = "1" * 32


def read(method: Method, accepted: dict[str, Any], quote: dict[str, Any]) -> Offer | Skip:
    if (accepted.get("scheme"), caip2(str(accepted.get("network")))) != (method.scheme, solana.NETWORK):
        return Skip("is not for an exact amount on Solana", is_foreign=True)
    if accepted.get("asset") != solana.USDC:
        mint, network = shown(accepted.get("asset")), shown(accepted.get("network"))
        return Skip(f"asks for the mint {mint} on {network}, which is not USDC on Solana")
    extra = given if isinstance(given := accepted.get("extra"), dict) else {}
    if isinstance(is_upfront := settles_first(extra), Skip):
        return is_upfront
    if isinstance(amount := price(accepted), Skip):
        return amount
    for name, address in (("payTo", accepted.get("payTo")), ("feePayer", extra.get("feePayer"))):
        if not solana.is_address(address) or address == _NOBODY:
            return Skip(f"has the {name} {shown(address)}, which is not a valid address")
    if not _is_a_memo(extra.get("memo") or ""):
        return Skip(f"has a memo that is not text of up to {_MAX_MEMO_BYTES} bytes")
    return Offer(
        method=method,
        network=solana.NETWORK,
        asset=solana.USDC,
        amount=amount,
        pay_to=accepted["payTo"],
        timeout_seconds=LIFETIME_SECONDS,
        settles_first=is_upfront,
        accepted=accepted,
        quote=quote,
    )


def signed_extras(accepted: dict[str, Any]) -> tuple[str, str | None]:
    """The fee payer and the memo of an offer that `read` has accepted."""
    return accepted["extra"]["feePayer"], accepted["extra"].get("memo") or None


def _is_a_memo(value: object) -> bool:
    try:
        return isinstance(value, str) and len(value.encode()) <= _MAX_MEMO_BYTES
    except UnicodeEncodeError:
        return False
