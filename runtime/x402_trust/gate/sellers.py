"""The gate for a purchase that we make ourselves: the report, reused as far as is safe, and our own experience."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakValueDictionary

from x402_trust.base.records import Result
from x402_trust.gate import check, choice, rules
from x402_trust.gate.decision import Decision
from x402_trust.gate.lookup import Lookup, look_up
from x402_trust.gate.reasons import Reason, reason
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
# An endpoint that took a payment and did not deliver needs a review for this long.
DISTRUST_DAYS = 7

_SCORE = OPERATIONS[SCORE]

# A lock for each endpoint that is being judged, shared by all agents of a process.
Turns = WeakValueDictionary[str, asyncio.Lock]


@dataclass(frozen=True)
class Case:
    """`offers` are those that we can pay, cheapest first. The order's subject is `url`, or its template."""

    order: Order
    url: str
    offers: Sequence[Offer]
    trusted: bool
    # None if no report may be bought.
    for_reports: Budget | None


class SellerGate:
    def __init__(self, service: TrustService, turns: Turns) -> None:
        self._service = service
        self._payer = service.payer
        self._turns = turns

    async def judge(self, case: Case, policy: GatePolicy) -> tuple[Offer, Decision | None]:
        """The offer to sign, and the decision on it. There is none if it needs a report that may not be bought."""
        decision: Decision | None
        if case.trusted:
            offer, decision, doubts = await self._trusting(case)
        else:
            # Purchases at one endpoint take turns here, so that one report serves them all.
            async with self._turns.setdefault(case.order.subject, asyncio.Lock()):
                (offer, decision), doubts = await self._by_report(case, policy), []
        if decision is not None and (doubts := doubts + await self._undelivered(case)):
            outcome, reasons = rules.conclude([r for r in decision.reasons if r.level != "allow"] + doubts, policy)
            # Our experience only ever makes a decision stricter.
            outcome = outcome if decision.allowed else decision.decision
            decision = decision.model_copy(update={"decision": outcome, "reasons": reasons})
        return offer, decision

    async def has_denied(self, endpoint: str, offers: Sequence[Offer], policy: GatePolicy) -> bool:
        """Whether a report that we already have on this endpoint denies these offers."""
        return self._denies(await self._saved(endpoint, policy), offers, policy)

    async def _saved(self, endpoint: str, policy: GatePolicy) -> Result[TrustReport] | None:
        request = self._service.request_for(_SCORE, {"resource": endpoint})
        return await self._service.saved.newest_verified(request, max(policy.max_age_seconds, PROVEN_REPORT_SECONDS))

    def _denies(self, saved: Result[TrustReport] | None, offers: Sequence[Offer], policy: GatePolicy) -> bool:
        if saved is None:
            return False
        terms = list(map(_terms, offers))
        _, reasons = rules.decide(saved.data, terms[choice.choose(saved.data, terms)], policy, self._service.now_ms())
        return reasons[0].level == "deny"

    async def _trusting(self, case: Case) -> tuple[Offer, Decision, list[Reason]]:
        last = await self._service.database.read(experience.last_payee, self._payer.address, case.order.seller)
        as_before = [offer for offer in case.offers if last is None or offer.pay_to.lower() == last.lower()]
        offer = (as_before or case.offers)[0]
        trusted = reason("trusted_origin", "allow", "The origin is in X402_FETCH_TRUSTED, so it needs no report.")
        changed = reason("payee_changed", "review", f"This trusted origin was last paid at {last}, another payee.")
        return offer, check.without_lookup([trusted], _terms(offer), self._facts(case)), [] if as_before else [changed]

    async def _by_report(self, case: Case, policy: GatePolicy) -> tuple[Offer, Decision | None]:
        service, endpoint, offers = self._service, case.order.subject, list(map(_terms, case.offers))
        saved = last = await self._saved(endpoint, policy)
        now = service.now_ms()
        age = max(saved.age_seconds or 0, rules.age_seconds(saved.data, now) or 0) if saved else 0
        if saved and age > policy.max_age_seconds:
            offer = case.offers[choice.choose(saved.data, offers)]
            if age <= PROVEN_REPORT_SECONDS and await self._has_delivered(case, offer, saved.age_seconds or 0):
                policy = replace(policy, max_age_seconds=PROVEN_REPORT_SECONDS)
            else:
                saved = None

        found = Lookup(saved)
        if budget := case.for_reports:
            if saved is None:
                await self._payer.room.check_with_report(case.order, case.offers[0], _SCORE.routes[0].price)
            # The gate has the report once it is here, whatever becomes of the purchase.
            with handover.on_return(own=True):
                found = await look_up(service, endpoint, offers, policy, saved=saved, budget=budget, we_pay=True)
            if not (found.result and found.result.verification.verified) and self._denies(last, case.offers, policy):
                # An outage of the service must not soften an old denial into a review.
                found = Lookup(last, found.error)
        elif saved is None:
            return case.offers[0], None
        index = choice.choose(found.result.data, offers) if found.result and found.result.verification.verified else 0
        return case.offers[index], check.decide(found, [offers[index]], policy, self._facts(case), service.now_ms())

    def _facts(self, case: Case) -> dict[str, object]:
        return {"resource": case.order.subject, "sandbox": self._service.sandbox}

    async def _has_delivered(self, case: Case, offer: Offer, since_seconds: int) -> bool:
        return await self._service.database.read(experience.has_delivered, case.order.subject, offer, since_seconds + 1)

    async def _undelivered(self, case: Case) -> list[Reason]:
        """A seller that refuses a request usually takes no money, so the chain is asked before that is held."""
        database, endpoints = self._service.database, (case.order.subject, case.url)
        search = partial(experience.undelivered, host=case.order.host, endpoints=endpoints, days=DISTRUST_DAYS)
        entries = await database.glance(search)
        if entries and entries[0].state != "settled":
            await self._payer.reconciler.resolve(entries)
            entries = await database.glance(search)
        if entries and entries[0].state == "settled":
            took = "took"
        elif any(entry.authorization.valid_before < database.time() for entry in entries):
            # The chain has not said what became of it, and it can no longer be sent again.
            took = "may have taken"
        else:
            return []
        message = f"Within the last {DISTRUST_DAYS} days this endpoint {took} a payment of ours and gave no 2xx answer."
        return [reason("undelivered", "review", message)]


def _terms(offer: Offer) -> Terms:
    return Terms(offer.pay_to, offer.amount, offer.chain.network, offer.chain.usdc, "exact")
