"""The gate for a purchase that we pay ourselves. It uses the report, and our own experience with the seller.

Three kinds of purchase need no report. In the order in which they are tried, they are one that the owner has allowed,
one from a trusted origin, and a trial.
"""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property, partial
from typing import NamedTuple
from weakref import WeakValueDictionary

from x402_trust.base import urls
from x402_trust.base.money import dollars
from x402_trust.caps.call import CallCap
from x402_trust.gate import check, choice, denials, rules, terms, trials
from x402_trust.gate.experience import DISTRUST_DAYS, stricter, with_experience
from x402_trust.gate.lookup import Lookup, look_up
from x402_trust.gate.rules import GatePolicy
from x402_trust.gate.terms import Terms
from x402_trust.payment import handover
from x402_trust.payment.method import Offer
from x402_trust.payment.order import Order, TrialLimits
from x402_trust.records.approval import Approval
from x402_trust.records.calls import Result
from x402_trust.records.decision import Decision
from x402_trust.records.reasons import Reason, reason
from x402_trust.service.calls import TrustService
from x402_trust.service.request import SCORE
from x402_trust.store import allowances, experience
from x402_trust.store.experience import HostNotes
from x402_trust_api.models import TrustReport
from x402_trust_api.operations import OPERATIONS

# We reuse a report for this long if the seller has delivered to us on the same terms since we bought it.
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
    # The offers that we can pay, best first.
    offers: Sequence[Offer]
    trusted: bool
    # What trials may pay in 24 hours. It is 0 if they are off.
    trials_per_day: int
    # The cap for buying reports, or None if no report may be bought.
    for_reports: CallCap | None
    # The networks on which our wallet has turned out to lack the funds. Their offers come last in `offers`.
    unfunded: Collection[str] = ()

    @cached_property
    def terms(self) -> list[Terms]:
        accepts = self.offers[0].quote["accepts"]
        quoted = tuple(terms.from_offer(each) for each in accepts[: terms.MAX_OFFERS] if isinstance(each, dict))
        schemes = defaultdict(set)
        for offer in self.offers:
            schemes[offer.network, offer.method.spelling(offer.pay_to)].add(offer.method.scheme)
        return [
            Terms(
                o.pay_to,
                o.amount,
                o.network,
                o.asset,
                o.method.scheme,
                beside=quoted,
                lacks_funds=o.network in self.unfunded,
                our_schemes=frozenset(schemes[o.network, o.method.spelling(o.pay_to)]),
            )
            for o in self.offers
        ]


class Judgement(NamedTuple):
    """The offer to sign, and the decision on it. The decision is None if it needs a report that we may not buy."""

    offer: Offer
    decision: Decision | None
    # If the decision rests on one of these, the reservation checks that it still holds.
    allowance: Approval | None = None
    trial: TrialLimits | None = None


class SellerGate:
    def __init__(self, service: TrustService, turns: Turns) -> None:
        self._service = service
        self._payer = service.payer
        self._turns = turns

    async def judge(self, case: Case, policy: GatePolicy) -> Judgement:
        database, wallet, api_base = self._service.database, self._payer.wallet, self._service.settings.api_base
        notes = await database.read_latest(experience.notes_on, wallet, api_base, case.order, case.url, DISTRUST_DAYS)
        allowed = await database.read_latest(allowances.for_url, wallet, case.url) if notes.has_allowances else []
        if overruled := self._by_the_owner(case, allowed):
            return overruled

        if case.trusted:
            judged = Judgement(*await self._trusting(case, policy))
        else:
            # A trial is ruled out by a host that has failed us, by a quote that differs from what the owner has
            # allowed, and by a minimum score, which only a report can meet.
            may_try = not (notes.has_failures or allowed or policy.min_score)
            # Purchases at one endpoint take turns here, so that one report serves them all.
            turn = self._turns.setdefault(case.order.subject, asyncio.Lock())
            if turn.locked():
                # Another report on this URL may arrive while we wait.
                notes = notes._replace(has_other_reports=True)
            async with turn:
                judged = await self._by_trial_or_report(case, notes, policy, may_try=may_try)
        if judged.decision is None or not notes.has_failures:
            return judged
        return judged._replace(decision=await with_experience(self._service, judged.decision, case.url, policy))

    def _by_the_owner(self, case: Case, allowed: Sequence[Approval]) -> Judgement | None:
        """The best offer that one of the owner's allowances covers, if there is one."""
        for index, offer in enumerate(case.offers):
            for allowance in allowed:
                if offer.pays(allowance.pay_to) and offer.amount <= allowance.amount:
                    message = (
                        f"The owner has allowed this endpoint and payee up to {dollars(allowance.amount)} for each "
                        f"purchase (approval {allowance.id}), so no report is used."
                    )
                    why = reason("owner_allowed", "allow", message)
                    return Judgement(offer, self._without_report(why, case, index, allowance.endpoint), allowance)
        return None

    async def _trusting(self, case: Case, policy: GatePolicy) -> tuple[Offer, Decision]:
        database, wallet, seller = self._service.database, self._payer.wallet, case.order.seller
        last = await database.read(experience.last_payee, wallet, seller, None)
        # If only a new payee can be paid with the funds that we have, a person is asked about that one.
        funded = [offer for offer in case.offers if offer.network not in case.unfunded] or case.offers
        as_before = [n for n, offer in enumerate(funded) if last is None or offer.pays(last)]
        if not as_before:
            # A seller may have a payee on each network. One that we last paid there is not new.
            for network in dict.fromkeys(offer.network for offer in funded):
                there = await database.read(experience.last_payee, wallet, seller, network)
                as_before += [n for n, o in enumerate(funded) if there and o.network == network and o.pays(there)]
        index = as_before[0] if as_before else 0
        trusted = reason("trusted_origin", "allow", "The origin is in X402_FETCH_TRUSTED, so it needs no report.")
        changed = reason("payee_changed", "review", f"This trusted origin was last paid at {last}, another payee.")
        decision = self._without_report(trusted, case, index, case.order.subject)
        return case.offers[index], stricter(decision, [] if as_before else [changed], policy)

    async def _by_trial_or_report(
        self, case: Case, notes: HostNotes, policy: GatePolicy, *, may_try: bool
    ) -> Judgement:
        subject, max_age = case.order.subject, max(policy.max_age_seconds, PROVEN_REPORT_SECONDS)
        saved = await denials.saved_report(self._service, subject, max_age)
        if may_try and case.trials_per_day and saved is None:
            offer, limits = case.offers[0], TrialLimits(REPORT_PRICE, case.trials_per_day)
            endpoints = (subject, case.url, case.first_url)
            if await trials.is_open(self._service, case.order, offer.amount, limits, endpoints):
                return Judgement(offer, self._without_report(trials.reason_for(limits), case, 0, subject), trial=limits)
        denial = await self._denial(case, notes, policy, {subject: saved})
        return Judgement(*await self._by_report(case, saved, denial, policy))

    async def _by_report(
        self, case: Case, saved: Result[TrustReport] | None, denial: denials.Denial | None, policy: GatePolicy
    ) -> tuple[Offer, Decision | None]:
        """`saved` is our recent report on the order's subject, if we have one."""
        subject, extra_cost = case.order.subject, Decimal(0)
        if denial and denial.resource == subject:
            saved = denial.report if denial.is_recent else saved
        elif denial:
            # This report is about another URL than the one that answered. It can deny the purchase, but never allow it.
            offer, decision = await self._on(denial.resource, denial.report if denial.is_recent else None, case, policy)
            if decision is None or decision.reasons[0].level == "deny" or denial.resource == case.url:
                return offer, decision
            extra_cost = decision.cost_usd
        offer, decision = await self._on(subject, saved, case, policy)
        if decision is not None and extra_cost:
            decision = decision.model_copy(update={"cost_usd": decision.cost_usd + extra_cost})
        return offer, decision

    async def denies(self, url: str, policy: GatePolicy) -> bool:
        """Whether what we know rules this endpoint out, and the owner has not allowed it. No report is bought."""
        if await denials.find(self._service, url, [Terms()], policy, {}) is None:
            return False
        return not await self._service.database.read_latest(allowances.for_url, self._payer.wallet, url)

    async def _denial(
        self, case: Case, notes: HostNotes, policy: GatePolicy, at_hand: denials.Reports
    ) -> denials.Denial | None:
        """A denial of the URL that answered, or of the URL that redirected to it."""
        denial = None
        if notes.has_other_reports:
            denial = await denials.find(self._service, case.url, case.terms, policy, at_hand)
        if denial or urls.route(case.first_url) == urls.route(case.url):
            return denial
        # After a redirect to another origin, a different payee is normal. So the offers are not compared with the first
        # URL's report, and only that report's verdict counts.
        same_origin = urls.origin(urls.parse(case.first_url)) == case.order.seller
        denial = await denials.find(self._service, case.first_url, case.terms if same_origin else [Terms()], policy, {})
        return denial if denial and denial.is_recent else None

    async def _on(
        self, endpoint: str, last: Result[TrustReport] | None, case: Case, policy: GatePolicy
    ) -> tuple[Offer, Decision | None]:
        """Judge the offers by the report on `endpoint`. `last` is our recent report on it, if we have one."""
        service, offers, now = self._service, case.terms, self._service.now_ms()
        saved, age = last, max(last.age_seconds or 0, rules.age_seconds(last.data, now) or 0) if last else 0
        if saved and age > policy.max_age_seconds:
            offer = case.offers[choice.choose(saved.data, offers)]
            if age <= PROVEN_REPORT_SECONDS and await self._has_delivered(endpoint, offer, saved.age_seconds or 0):
                policy = replace(policy, max_age_seconds=PROVEN_REPORT_SECONDS)
            else:
                saved = None

        found = Lookup(saved)
        if case.for_reports:
            found = await self._look_up(endpoint, saved, case, policy)
            if not found.is_verified and last and denials.denies(last, offers, policy, now):
                # An outage of the service must not soften an old denial into a review.
                found = Lookup(last, found.error)
        elif saved is None:
            return case.offers[0], None
        index = choice.choose(found.result.data, offers) if found.result and found.is_verified else 0
        return case.offers[index], check.decide(found, [offers[index]], policy, self._facts(endpoint), service.now_ms())

    async def _look_up(
        self, endpoint: str, saved: Result[TrustReport] | None, case: Case, policy: GatePolicy
    ) -> Lookup:
        hold_room = partial(self._payer.preflight.hold, case.order, case.offers[0], REPORT_PRICE)

        async def get_report(fresh: bool) -> Result[TrustReport]:
            if saved:
                await hold_room()
            return await self._service.call(SCORE, {"resource": endpoint, "fresh": fresh}, case.for_reports, case.order)

        if saved is None:
            # If there is no room for the report and the purchase, the cap refuses the call, and no person is asked.
            await hold_room()
        # The gate itself uses the report. So the report's payment is closed here, even if the purchase fails.
        with handover.on_return(own=True):
            return await look_up(self._service, endpoint, case.terms, policy, get_report, saved=saved, we_pay=True)

    def _without_report(self, why: Reason, case: Case, index: int, endpoint: str) -> Decision:
        return check.without_lookup([why], case.terms[index], self._facts(endpoint))

    def _facts(self, endpoint: str) -> dict[str, object]:
        return {"resource": endpoint, "sandbox": self._service.sandbox}

    async def _has_delivered(self, endpoint: str, offer: Offer, since_seconds: int) -> bool:
        return await self._service.database.read(experience.has_delivered, endpoint, offer, since_seconds + 1)
