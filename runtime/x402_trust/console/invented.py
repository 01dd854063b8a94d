"""The history that `x402-trust --sandbox console` shows: a few purchases with play money, repeated over a month."""

import random
from contextlib import suppress

from x402_trust.caps.cap import AgentRules, Periods
from x402_trust.core import Core
from x402_trust.errors import X402TrustError
from x402_trust.owner import agents, budgets
from x402_trust.payment import handover
from x402_trust.sellers.fetch import describe
from x402_trust.store import invented
from x402_trust.store.usage import DAY

_BUDGET = {"hourly": 250_000, "daily": 1_000_000, "monthly": 20_000_000}
_AGENTS = {
    "research": AgentRules(Periods(daily=500_000)),
    "support": AgentRules(Periods(daily=200_000), ("translate.example.com", "weather.example.com")),
}
# Each is an agent, what it buys, and why. The gate asks a person about the rain, and the summary never comes.
_PURCHASES = (
    ("research", "https://digest.example.com/v1/summary", None),
    ("research", "https://rain.example.com/forecast", "To see whether tomorrow's site visit will stay dry."),
    ("research", "https://prices.example.com/v2/quote", None),
    ("research", "https://library.example.com/v1/book", None),
    ("support", "https://weather.example.com/v1/alerts", None),
    ("support", "https://weather.example.com/v1/forecast", None),
)


async def fill(core: Core) -> None:
    assert core.sandbox
    core = core.operated_by("the sandbox")
    delivered = []
    for name, rules in _AGENTS.items():
        await agents.add(core, name, rules)
    for agent, url, purpose in _PURCHASES:
        buyer = core.acting_as(agent)
        await (buyer := buyer.in_job("market survey", 300_000) if agent == "research" else buyer).open_jobs()
        with handover.on_return(own=True), suppress(X402TrustError):
            if (payment := (await buyer.buyer.fetch(describe(url, purpose=purpose))).payment) and payment.id:
                delivered.append(payment.id)
    await budgets.change(core, _BUDGET)
    chance = random.Random(402)
    ages = [day * DAY + chance.randrange(DAY) for day in range(30) for _ in range(chance.randint(15, 75 - day))]
    await core.database.write(invented.repeat_earlier, [(chance.choice(delivered), age) for age in sorted(ages)[::-1]])
