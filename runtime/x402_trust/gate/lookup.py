"""Gets the report for a check. It uses a saved report where it can, and otherwise buys one."""

import hashlib
import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from x402_trust.errors import X402TrustError
from x402_trust.gate import choice
from x402_trust.gate.rules import GatePolicy
from x402_trust.gate.terms import Terms
from x402_trust.payment.ledger import StoreError
from x402_trust.records.calls import Result
from x402_trust.service.calls import TrustService
from x402_trust.store import unconfirmed
from x402_trust_api.models import TrustReport

# A seller whose terms keep changing must not make us buy report after report. So we stop after this many reports that
# did not confirm its terms, until they have left the cache.
_MAX_UNCONFIRMED = 2

# Gets the report from the cache or buys it. With True, it buys a fresh one in any case.
GetReport = Callable[[bool], Awaitable[Result[TrustReport]]]


@dataclass(frozen=True)
class Lookup:
    """A report, or the error that we got instead. If both are set, we could not refresh the saved report."""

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
    get_report: GetReport,
    *,
    saved: Result[TrustReport] | None = None,
    we_pay: bool = False,
) -> Lookup:
    """Get the report. A saved one is replaced if it is too old, or if the offers differ from it in a new way.

    Pass `saved` to start from that report instead of the cache. If `we_pay`, only the offer that we would choose is
    compared with the report.
    """

    def difference() -> str | None:
        judged = [offers[choice.choose(result.data, offers)]] if we_pay else offers
        return _difference(result, judged)

    try:
        result = saved or await get_report(False)
        if (result.age_seconds or 0) > policy.max_age_seconds:
            result = await get_report(True)
    except X402TrustError as error:
        return Lookup(None, error)

    if result.cached and await _is_worth_a_report(service, resource, difference()):
        try:
            result = await get_report(True)
        except X402TrustError as error:
            # The saved report still decides, so that a failure cannot soften a denial into a review.
            if error.payment:
                await _remember(service, resource, difference())
            return Lookup(result, error)
    if not result.cached:
        await _remember(service, resource, difference())
    return Lookup(result)


def _difference(result: Result[TrustReport], offers: Sequence[Terms]) -> str | None:
    """A hash of the differences between the offers and the report, or None if there are none."""
    found = choice.differences(result.data, offers) if result.verification.verified else []
    return hashlib.sha256(json.dumps(found).encode()).hexdigest() if found else None


async def _is_worth_a_report(service: TrustService, resource: str, difference: str | None) -> bool:
    if difference:
        with suppress(StoreError):
            settings = service.settings
            earlier = await service.database.read(
                unconfirmed.recent, settings.api_base, resource, settings.cache_seconds
            )
            return difference not in earlier and len(earlier) < _MAX_UNCONFIRMED
    return False


async def _remember(service: TrustService, resource: str, difference: str | None) -> None:
    if difference:
        with suppress(StoreError):
            await service.database.write(unconfirmed.add, service.settings.api_base, resource, difference)
