"""The terms that an offer has on every chain. A quote is a stranger's claim, so each is checked. No I/O."""

import re
from typing import Any

from x402_trust.base.text import plain
from x402_trust.payment.method import Skip

# When the seller settles: after its work, or before it. The buyer signs the same for each.
_SETTLES_AFTER = (None, "authorization")
_SETTLES_BEFORE = ("upfront", "escrow")


def settles_first(extra: dict[str, Any]) -> bool | Skip:
    if extra.get("paymentFlow") not in _SETTLES_AFTER + _SETTLES_BEFORE:
        return Skip(f"has the payment flow {shown(extra['paymentFlow'])}, which this client does not know")
    return extra.get("paymentFlow") in _SETTLES_BEFORE


def price(accepted: dict[str, Any]) -> int | Skip:
    # Version 1 has another name for the price. A seller that gives both must mean one price.
    amount, *other = [accepted[name] for name in ("amount", "maxAmountRequired") if name in accepted] or [None]
    if other and other != [amount]:
        return Skip("has two different prices")
    if not isinstance(amount, str) or not re.fullmatch(r"[0-9]{1,78}", amount) or not int(amount):
        return Skip(f"has the amount {shown(amount)}, which is not a positive number in plain digits")
    return int(amount)


def shown(value: object) -> str:
    return repr(plain(str(value), 50))
