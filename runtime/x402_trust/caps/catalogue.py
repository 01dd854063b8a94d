"""Every cap that the ledger enforces. The cap for one call needs no ledger, and is in `call.py`."""

from x402_trust.caps.cap import Cap, Meter
from x402_trust.caps.windows import LAST_24_HOURS, LAST_HOUR, LIFETIME, THIS_MONTH

WALLET_HOUR = Meter("wallet", LAST_HOUR)
WALLET_DAY = Meter("wallet", LAST_24_HOURS)
WALLET_MONTH = Meter("wallet", THIS_MONTH)
AGENT_DAY = Meter("agent", LAST_24_HOURS)
PROCESS_TOTAL = Meter("process", LIFETIME)
PROCESS_CALLS = Meter("process", LIFETIME, "calls")

_OVER_THE_DAILY_CAP = "This wallet has spent {used} of {limit} in the last 24 hours; {more} more is over the cap."
_OVER_THE_JOB = "The job {name} has spent {used} of its budget of {limit}; {more} more is over it."
_NO_MORE_FOR_THE_JOB = "A job's budget is given when the job is opened, and cannot be raised. Stop, and tell the user."
_ASK_THE_OWNER = "Wait, or ask the wallet's owner for a higher cap."
_RAISE_THE_STORED_CAP = "Wait, or raise the stored cap: see `x402-trust budget`."

# When several caps refuse a payment, the first in this list gives the refusal its reason.
CAPS = [
    Cap(
        meter=Meter("job", LIFETIME),
        limit=lambda _, stored: stored.job,
        name="The job {name}",
        set_by="the job's caller",
        reason="job_cap",
        message=_OVER_THE_JOB,
        hint=_NO_MORE_FOR_THE_JOB,
    ),
    Cap(
        meter=Meter("process_job", LIFETIME),
        limit=lambda _, stored: stored.process_job,
        name="The job {name}",
        set_by="X402_JOB_MAX_USD",
        reason="job_cap",
        message=_OVER_THE_JOB,
        hint=f"{_NO_MORE_FOR_THE_JOB} The job that X402_JOB names gets its budget from X402_JOB_MAX_USD.",
    ),
    Cap(
        meter=AGENT_DAY,
        limit=lambda _, stored: stored.of_the_agent.daily,
        name="24 hours of the agent {name}",
        set_by="x402-trust agents",
        reason="agent_cap",
        message="The agent {name} has spent {used} of {limit} in the last 24 hours; {more} more is over its cap.",
        hint=_ASK_THE_OWNER,
    ),
    Cap(
        meter=Meter("agent", THIS_MONTH),
        limit=lambda _, stored: stored.of_the_agent.monthly,
        name="This month of the agent {name}",
        set_by="x402-trust agents",
        reason="monthly_cap",
        message="The agent {name} has spent {used} of {limit} this month; {more} more is over its cap.",
        hint=_ASK_THE_OWNER,
    ),
    Cap(
        meter=Meter("agent", LAST_HOUR),
        limit=lambda _, stored: stored.of_the_agent.hourly,
        name="1 hour of the agent {name}",
        set_by="x402-trust agents",
        reason="hourly_cap",
        message="The agent {name} has spent {used} of {limit} in the last hour; {more} more is over its cap.",
        hint=_ASK_THE_OWNER,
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
        limit=lambda _, stored: stored.wallet.daily,
        name="24 hours, stored",
        set_by="x402-trust budget",
        reason="daily_cap",
        message=_OVER_THE_DAILY_CAP,
        hint=_RAISE_THE_STORED_CAP,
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
        meter=WALLET_MONTH,
        limit=lambda _, stored: stored.wallet.monthly,
        name="This month",
        set_by="x402-trust budget",
        reason="monthly_cap",
        message="This wallet has spent {used} of {limit} this month; {more} more is over the cap.",
        hint=_RAISE_THE_STORED_CAP,
    ),
    Cap(
        meter=WALLET_HOUR,
        limit=lambda _, stored: stored.wallet.hourly,
        name="1 hour",
        set_by="x402-trust budget",
        reason="hourly_cap",
        message="This wallet has spent {used} of {limit} in the last hour; {more} more is over the cap.",
        hint=_RAISE_THE_STORED_CAP,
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
