"""The gate for a purchase that we make ourselves: the report, reused as far as is safe, and our own experience."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakValueDictionary

from x402_trust.base import urls
from x402_trust.base.records import Result
from x402_trust.gate import check, choice, denials, rules, terms
from x402_trust.gate.decision import Decision
from x402_trust.gate.experience import stricter, with_experience
from x402_trust.gate.lookup import Lookup, look_up
from x402_trust.gate.reasons import reason
from x402_trust.gate.rules import GatePolicy
from x402_trust.gate.terms import Terms
from x402_trust.payment import handover
from x402_trust.payment.offers import Offer
from x402_trust.payment.order import Order
from x402_trust.payment.policy import Budget
from x402_trust.service.calls import TrustService
from x402_trust.service.request import SCORE
from x402_trust.store import experience
from x402_trust_api.models import TrustReport
from x402_trust_api.operations import OPERATIONS

# A report lasts this long if the seller has since delivered to us on the same terms.
PROVEN_REPORT_SECONDS = 24 * 3600

REPORT_PRICE = OPERATIONS[SCORE].routes[0].price

# A lock for each endpoint that is being judged, shared by all agents of a process.
Turns = WeakValueDictionary[str, asyncio.Lock]


@dataclass(frozen=True)
class Case:
    """A purchase to be judged. The order's subject is `url`, or the template that the seller names for it."""

    order: Order
    # The URL that the caller gave, and the one that answered 402. They differ after a redirect.
    first_url: str
    url: str
    # Those that we can pay, best first.
    offers: Sequence[Offer]
    trusted: bool
    # None if no report may be bought.
    for_reports: Budget | None

    @cached_property
    def terms(self) -> list[Terms]:
        accepts = self.offers[0].quote["accepts"]
        quoted = tuple(terms.from_offer(each) for each in accepts[: terms.MAX_OFFERS] if isinstance(each, dict))
        return [Terms(o.pay_to, o.amount, o.chain.network, o.chain.usdc, "exact", beside=quoted) for o in self.offers]


class SellerGate:
    def __init__(self, service: TrustService, turns: Turns) -> None:
        self._service = service
        self._payer = service.payer
        self._turns = turns

    async def judge(self, case: Case, policy: GatePolicy) -> tuple[Offer, Decision | None]:
        """The offer to sign, and the decision on it. There is none if it needs a report that may not be bought."""
        decision: Decision | None
        if case.trusted:
            offer, decision = await self._trusting(case, policy)
        else:
            # Purchases at one endpoint take turns here, so that one report serves them all.
            async with self._turns.setdefault(case.order.subject, asyncio.Lock()):
                offer, decision = await self._by_report(case, policy)
        return offer, None if decision is None else await with_experience(self._service, decision, case.url, policy)

    async def _trusting(self, case: Case, policy: GatePolicy) -> tuple[Offer, Decision]:
        last = await self._service.database.read(experience.last_payee, self._payer.address, case.order.seller)
        as_before = [n for n, offer in enumerate(case.offers) if last is None or offer.pay_to.lower() == last.lower()]
        index = as_before[0] if as_before else 0
        trusted = reason("trusted_origin", "allow", "The origin is in X402_FETCH_TRUSTED, so it needs no report.")
        changed = reason("payee_changed", "review", f"This trusted origin was last paid at {last}, another payee.")
        decision = check.without_lookup([trusted], case.terms[index], self._facts(case.order.subject))
        return case.offers[index], stricter(decision, [] if as_before else [changed], policy)

    async def _by_report(self, case: Case, policy: GatePolicy) -> tuple[Offer, Decision | None]:
        service, offers = self._service, case.terms
        endpoint, last = await self._last_report(case, policy)
        saved, now = last, service.now_ms()
        age = max(saved.age_seconds or 0, rules.age_seconds(saved.data, now) or 0) if saved else 0
        if saved and age > policy.max_age_seconds:
            offer = case.offers[choice.choose(saved.data, offers)]
            if age <= PROVEN_REPORT_SECONDS and await self._has_delivered(endpoint, offer, saved.age_seconds or 0):
                policy = replace(policy, max_age_seconds=PROVEN_REPORT_SECONDS)
            else:
                saved = None

        found = Lookup(saved)
        if budget := case.for_reports:
            if saved is None:
                await self._payer.room.check_with_report(case.order, case.offers[0], REPORT_PRICE)
            # The gate has the report once it is here, whatever becomes of the purchase.
            with handover.on_return(own=True):
                found = await look_up(service, endpoint, offers, policy, saved=saved, budget=budget, we_pay=True)
            if not found.is_verified and last and denials.denies(last, offers, policy, now):
                # An outage of the service must not soften an old denial into a review.
                found = Lookup(last, found.error)
        elif saved is None:
            return case.offers[0], None
        index = choice.choose(found.result.data, offers) if found.result and found.is_verified else 0
        return case.offers[index], check.decide(found, [offers[index]], policy, self._facts(endpoint), service.now_ms())

    async def _last_report(self, case: Case, policy: GatePolicy) -> tuple[str, Result[TrustReport] | None]:
        """The URL to judge, and our recent report on it. A denied URL is judged in place of its stand-ins."""
        subject, max_age = case.order.subject, max(policy.max_age_seconds, PROVEN_REPORT_SECONDS)
        saved = await denials.saved_report(self._service, subject, max_age)
        denial = await denials.find(self._service, case.url, case.terms, policy, {subject: saved})
        if denial is None and urls.route(case.first_url) != urls.route(case.url):
            # The quote is another endpoint's, so only the verdict on the first counts, and not its terms.
            denial = await denials.find(self._service, case.first_url, [Terms()], policy, {})
            denial = denial if denial and denial.is_recent else None
        if denial:
            return denial.resource, denial.report if denial.is_recent else None
        return subject, saved

    def _facts(self, endpoint: str) -> dict[str, object]:
        return {"resource": endpoint, "sandbox": self._service.sandbox}

    async def _has_delivered(self, endpoint: str, offer: Offer, since_seconds: int) -> bool:
        return await self._service.database.read(experience.has_delivered, endpoint, offer, since_seconds + 1)
