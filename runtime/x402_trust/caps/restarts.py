"""Noticing that the cap for one process does not limit a wallet, because new processes keep starting."""

from x402_trust.base.money import dollars
from x402_trust.caps import check
from x402_trust.caps.cap import Usage
from x402_trust.caps.catalogue import PROCESS_TOTAL, WALLET_DAY
from x402_trust.settings import Limits

ADVICE = "To limit all processes together, set X402_MAX_DAILY_USD or run `x402-trust budget --daily-usd USD`."
# The scopes of the caps that a new process cannot escape, whatever it buys.
_OUTLAST_A_PROCESS = ("wallet", "agent", "process_job")


def finding(usage: Usage, limits: Limits, amount: int = 0) -> str | None:
    """Say so if several processes have together passed the total, and no cap covers them all.

    `amount` is a payment that is about to be made, and that `usage` does not have yet.
    """
    spent = usage.used[WALLET_DAY] + amount
    if limits.total is None or spent <= limits.total or usage.used[WALLET_DAY] <= usage.used[PROCESS_TOTAL]:
        return None
    if any(level.cap.meter.scope in _OUTLAST_A_PROCESS for level in check.levels(usage, limits)):
        return None
    return (
        f"This wallet has spent {dollars(spent)} in the last 24 hours, although X402_MAX_TOTAL_USD is "
        f"{dollars(limits.total)}. That cap starts from zero in each process, and some agent frameworks start a new "
        "server for every call."
    )


def warnings(usage: Usage, limits: Limits, amount: int = 0) -> list[str]:
    return [f"{found} {ADVICE}"] if (found := finding(usage, limits, amount)) else []
