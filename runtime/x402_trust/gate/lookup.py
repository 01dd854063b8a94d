"""The report for a check: a saved one where that will do, and otherwise one purchase."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from x402_trust.base.records import Result
from x402_trust.errors import X402TrustError
from x402_trust.gate import choice
from x402_trust.gate.rules import GatePolicy
from x402_trust.gate.terms import Terms
from x402_trust.payment.ledger import StoreError
from x402_trust.payment.policy import Budget
from x402_trust.service.calls import TrustService
from x402_trust.service.request import SCORE
from x402_trust.settings import Settings
from x402_trust.store import answers
from x402_trust.store.database import Transaction
from x402_trust_api.models import TrustReport

# After this many reports in one cache time that did not confirm an endpoint's terms, new terms buy no other.
_MAX_IN_VAIN = 2


@dataclass(frozen=True)
class Lookup:
    """With both a result and an error, the result is a saved report that could not be replaced by a fresh one."""

    result: Result[TrustReport] | None
    error: X402TrustError | None = None

    @property
    def is_verified(self) -> bool:
        return self.result is not None and self.result.verification.verified


async def look_up(
    service: TrustService,
    resource: str,
    offers: Sequence[Terms],
    policy: GatePolicy,
    *,
    fresh: bool | None = None,
    saved: Result[TrustReport] | None = None,
    budget: Budget | None = None,
    we_pay: bool = False,
) -> Lookup:
    """A saved report is replaced if it is too old, or if the offers differ from it in a way not yet looked into.

    `saved` is one to start from in place of the cache's. If `we_pay`, only the offer that we would choose matters.
    """

    def difference() -> str | None:
        judged = [offers[choice.choose(result.data, offers)]] if we_pay else offers
        return _difference(resource, result, judged)

    anew = {"resource": resource, "fresh": True}
    try:
        result = saved or await service.call(SCORE, {"resource": resource, "fresh": fresh}, budget)
        if (result.age_seconds or 0) > policy.max_age_seconds:
            result = await service.call(SCORE, anew, budget)
    except X402TrustError as error:
        return Lookup(None, error)

    if result.cached and await _is_new_difference(service, difference()):
        try:
            result = await service.call(SCORE, anew, budget)
        except X402TrustError as error:
            # The saved report still stands, so that a failure cannot soften a denial into a review.
            if error.payment:
                await _remember(service, difference(), error.saved_id or result.saved_id)
            return Lookup(result, error)
    if not result.cached:
        await _remember(service, difference(), result.saved_id)
    return Lookup(result)


def _difference(resource: str, result: Result[TrustReport], offers: Sequence[Terms]) -> str | None:
    """A name for the way in which the offers differ from the report, or None if they do not.

    It goes into the index of scored URLs, so that every process sees it for as long as the report is cached. No real
    URL in that index has a fragment.
    """
    found = choice.differences(result.data, offers) if result.verification.verified else []
    return f"{resource}#{hashlib.sha256(json.dumps(found).encode()).hexdigest()}" if found else None


async def _is_new_difference(service: TrustService, difference: str | None) -> bool:
    if difference:
        with suppress(StoreError):
            noted = await service.database.read(_noted, service.settings, [difference, *_marks(difference)])
            return difference not in noted and len(noted) < _MAX_IN_VAIN
    return False


async def _remember(service: TrustService, difference: str | None, saved_id: int | None) -> None:
    def note(db: Transaction, difference: str, saved_id: int) -> None:
        noted = _noted(db, service.settings, _marks(difference))
        unused = [mark for mark in _marks(difference) if mark not in noted]
        answers.index_scores(db, service.settings.api_base, [difference, *unused[:1]], saved_id)

    if difference and saved_id:
        with suppress(StoreError):
            await service.database.write(note, difference, saved_id)


def _marks(difference: str) -> list[str]:
    """Further entries of that index. Each counts one report that did not confirm this endpoint's terms."""
    return [f"{difference.partition('#')[0]}#{n}" for n in range(_MAX_IN_VAIN)]


def _noted(db: Transaction, settings: Settings, names: list[str]) -> set[str]:
    found = answers.scored(db, settings.api_base, names, settings.cache_seconds)
    return {name for names in found.values() for name in names}
