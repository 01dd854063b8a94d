"""One wallet with its methods, its ledger and its caps. Every exchange of a client works with the same account."""

import asyncio
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from x402_trust.caps.cap import JobLimit, Jobs
from x402_trust.errors import PaymentRequiredError
from x402_trust.payment import policy
from x402_trust.payment.ledger import Ledger
from x402_trust.payment.method import Authorization, Method
from x402_trust.payment.order import Delivery
from x402_trust.payment.outcome import Outcome
from x402_trust.payment.preflight import Preflight
from x402_trust.payment.reconciler import Reconciler
from x402_trust.payment.turns import Turns
from x402_trust.payment.unsaved import Unsaved
from x402_trust.settings import Settings


class Arrival(NamedTuple):
    """A paid answer that is still arriving, and the task that saves it."""

    delivery: Delivery
    ending: asyncio.Task[Outcome[Any]]


class Account:
    def __init__(self, settings: Settings, methods: Sequence[Method], ledger: Ledger) -> None:
        self.methods = {method.name: method for method in methods}
        # The first method pays the service, on its first network. Its address names the account.
        self.home_method = home = methods[0]
        self.home_network = next(iter(home.networks), None)
        # The address as people write it, and as the ledger stores it. Both are empty if there is no wallet.
        self.address, self.wallet = home.payer, home.spelling(home.payer)
        self.limits = settings._limits
        self.ledger = ledger
        self._opened_jobs: deque[JobLimit] = deque(maxlen=100)
        self.reconciler = Reconciler(ledger, self.methods)
        self.preflight = Preflight(self.wallet, self.limits, ledger, self.reconciler, methods)
        self.turns = Turns(ledger, self.reconciler, self.wallet)
        self.unsaved = Unsaved(ledger)
        # By payment id. An identical call in this process reads such an answer from its start, while it arrives.
        self.arrivals: dict[int | None, Arrival] = {}
        # The price that each seller was last paid. It is what we expect that seller's next quote to ask.
        self.last_prices: dict[str, int] = {}
        # How each seller was last paid: the method and the network.
        self.last_ways: dict[str, tuple[Method, str]] = {}
        self._settings = settings

    @property
    def other_wallets(self) -> list[tuple[Method, str]]:
        """The methods that pay from another wallet than the service's, each with its network."""
        others = (method for method in self.methods.values() if method.payer != self.address)
        return [(method, network) for method in others for network in method.networks]

    async def open_jobs(self, jobs: Jobs) -> None:
        """Store the budgets of these jobs. A budget is never raised, so each is written only once."""
        for job in jobs:
            if job and job.limit is not None and job not in self._opened_jobs:
                await self.ledger.open_job(job)
                if job.may_open:
                    self._opened_jobs.append(job)

    def why_off(self, *, takes_payment: bool = False) -> PaymentRequiredError | None:
        return policy.why_off(self._settings, has_wallet=bool(self.wallet), takes_payment=takes_payment)

    def seconds_to_repeat(self, terms: Authorization | None) -> int:
        """For how long a repeat of the call would still send this same payment."""
        if terms is None or terms.method not in self.methods:
            return 0
        return max(0, int(self.methods[terms.method].send_until(terms) - self.ledger.time()))
