"""What a seed plans before anything goes wrong: who buys what, when, and which cap is too small for all of it."""

import random
from dataclasses import fields

from tests.proof.witness import Caps, Purchase
from tests.proof.world import (
    GUM,
    JOB,
    JOB_WITH_FREE_POLLS,
    KIOSK,
    MINT,
    PRICES,
    RENEWAL_PRICE,
    REPORT_PRICE,
    SHOP,
    STREAM,
)

AGENTS = ("ada", "bo")
PLENTY = 10**7
_GOODS = [
    ("x402_trust_score", SHOP),
    ("x402_watch_renew", "w1"),
    ("x402_watch_renew", "w2"),
    *(("fetch", url) for url in (SHOP, f"{SHOP}?size=2", KIOSK, STREAM, f"{STREAM}?size=2", JOB, JOB_WITH_FREE_POLLS)),
]
_CHEAP_GOODS = [("fetch", GUM), ("fetch", f"{GUM}?size=2"), ("fetch", MINT)]
_CAPS = [*(cap.name for cap in fields(Caps)), "job"]
_ROOMY = {cap: PLENTY for cap in _CAPS if not cap.endswith("job") and not cap.startswith("trial")}
_ROOMY |= {"per_call": RENEWAL_PRICE, "calls": 99}
# The pause between two rounds of callers, by the end of a cap's name. Most are close to the length of its window. A
# cap that has no window must still be full after two days.
_PAUSES = {
    "hourly": (1800, 3570, 3595, 3600, 3660),
    "daily": (3660, 86_370, 86_395, 86_400, 86_460),
    "monthly": (2, 3660, 90_000, 12 * 86_400),
    "job": (2 * 86_400,),
    "host": (2 * 86_400,),
}


class Plan:
    """`tight` names the cap that is too small, if there is one.

    `rounds` has, for each round of callers, the seconds that pass before it and the purchases that it makes.
    """

    def __init__(self, seed):
        self._random = chance = random.Random(f"plan {seed}")
        self.tight = tight = chance.choice(_CAPS) if chance.random() < 0.7 else ""
        is_on_trial = tight.startswith("trial")
        self._goods = _CHEAP_GOODS if is_on_trial else chance.sample(_GOODS, chance.choice((1, 1, 2)))
        # There is room for one or two of the goods, with or without a report.
        self._limit = _price(*self._goods[0]) * chance.choice((1, 1, 2)) + chance.choice((0, REPORT_PRICE))
        self._purchases = []

        caps = _ROOMY | {"process_job": chance.choice((None, None, PLENTY))}
        if is_on_trial:
            caps |= {"trial_at_a_host": REPORT_PRICE, "trial_daily": PRICES[GUM] if tight == "trial_daily" else PLENTY}
        elif tight not in ("", "job"):
            caps[tight] = {"per_call": 10_000, "calls": chance.choice((1, 2))}.get(tight, self._limit)
        self.caps = Caps(**caps)

        self.rounds = [(0, self._round(chance.choice((2, 2, 3))))]
        if pauses := _PAUSES.get(tight.rpartition("_")[2]):
            self.rounds.append((chance.choice(pauses), self._round(chance.choice((1, 2)))))

    def _round(self, callers):
        """The first caller wants something new. Each of the others may use an earlier caller's key."""
        for number in range(callers):
            earlier = [each for each in self._purchases if number and each.keyed and self._random.random() < 0.4]
            self._purchases.append(earlier[0] if earlier else self._purchase())
        return self._purchases[-callers:]

    def _purchase(self):
        chance = self._random
        tool, subject = chance.choice(self._goods)
        keyed = tool != "x402_trust_score" and chance.random() < 0.5
        name = f"{'key' if keyed else 'plain'}{len(self._purchases)}"
        live, waits = subject.startswith(STREAM) and chance.random() < 0.7, subject.startswith(JOB)
        return Purchase(name, tool, subject, keyed, live, waits, **self._spender())

    def _spender(self):
        """Most callers are the same spender, because only those share a payment, or an agent's or a job's cap."""
        chance = self._random
        usual = AGENTS[0] if self.tight.startswith("agent") else None
        agent = usual if chance.random() < 0.85 else chance.choice(AGENTS)
        if self.tight == "job":
            # A caller who opens the job again with a larger budget must not get it.
            return {"agent": agent, "job": "task", "budget": chance.choice((self._limit, self._limit, PLENTY))}
        return {"agent": agent} | ({"job": "task", "budget": PLENTY} if chance.random() < 0.2 else {})


def _price(tool, subject):
    of_the_service = {"x402_trust_score": REPORT_PRICE, "x402_watch_renew": RENEWAL_PRICE}
    return of_the_service.get(tool) or PRICES[subject.partition("?")[0]]
