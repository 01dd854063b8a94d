"""Every cap that the ledger enforces. The cap for one call needs no ledger, and is in `call.py`."""

from x402_trust.caps.cap import Cap, Meter
from x402_trust.caps.windows import LAST_24_HOURS, LIFETIME

WALLET_DAY = Meter("wallet", LAST_24_HOURS)
AGENT_DAY = Meter("agent", LAST_24_HOURS)
PROCESS_TOTAL = Meter("process", LIFETIME)
PROCESS_CALLS = Meter("process", LIFETIME, "calls")

_OVER_THE_DAILY_CAP = "This wallet has spent {used} of {limit} in the last 24 hours; {more} more is over the cap."

# When several caps refuse a payment, the first in this list gives the refusal its reason.
CAPS = [
    Cap(
        meter=AGENT_DAY,
        limit=lambda _, stored: stored.agent_daily,
        name="24 hours of the agent {name}",
        set_by="x402-trust agents",
        reason="agent_cap",
        message="The agent {name} has spent {used} of {limit} in the last 24 hours; {more} more is over its cap.",
        hint="Wait, or ask the wallet's owner for a higher cap.",
    ),
    Cap(
        meter=PROCESS_TOTAL,
        limit=lambda settings, _: settings.total,
        name="One process",
        set_by="X402_MAX_TOTAL_USD",
        reason="total_cap",
        message="This process has spent {used} of {limit}; {more} more is over the cap.",
        hint="Raise X402_MAX_TOTAL_USD to spend more.",
    ),
    Cap(
        meter=PROCESS_CALLS,
        limit=lambda settings, _: settings.calls,
        name="Calls of a process",
        set_by="X402_MAX_CALLS",
        reason="call_limit",
        message="This process has made its {limit} paid calls.",
        hint="Raise X402_MAX_CALLS to make more.",
    ),
    Cap(
        meter=WALLET_DAY,
        limit=lambda _, stored: stored.daily,
        name="24 hours, stored",
        set_by="x402-trust budget",
        reason="daily_cap",
        message=_OVER_THE_DAILY_CAP,
        hint="Wait, or raise the stored cap: see `x402-trust budget`.",
    ),
    Cap(
        meter=WALLET_DAY,
        limit=lambda settings, _: settings.daily,
        name="24 hours",
        set_by="X402_MAX_DAILY_USD",
        reason="daily_cap",
        message=_OVER_THE_DAILY_CAP,
        hint="Wait, or raise X402_MAX_DAILY_USD.",
    ),
    Cap(
        meter=Meter("host", LAST_24_HOURS),
        limit=lambda settings, _: settings.host_daily,
        name="24 hours at {name}",
        set_by="X402_FETCH_HOST_DAILY_USD",
        reason="host_cap",
        message="This host has been paid {used} of {limit} in the last 24 hours; {more} more is over the cap.",
        hint="Wait, or raise X402_FETCH_HOST_DAILY_USD. It also counts reports on this host that led to no purchase.",
    ),
]
