"""Finding a denial that still stands, so that no other spelling of a URL, no template and no pruning gets round it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from x402_trust.errors import X402TrustError
from x402_trust.gate import choice, rules
from x402_trust.gate.rules import GatePolicy
from x402_trust.gate.terms import Terms
from x402_trust.payment.ledger import StoreError
from x402_trust.records.calls import Result
from x402_trust.service.calls import TrustService
from x402_trust.service.request import SCORE
from x402_trust.store import decisions
from x402_trust_api.models import TrustReport
from x402_trust_api.operations import OPERATIONS

# While no fresh report can be had, a denial stands for this long.
DENIAL_SECONDS = 24 * 3600

_SCORE = OPERATIONS[SCORE]

Reports = Mapping[str, Result[TrustReport] | None]


class Denial(NamedTuple):
    """`resource` is the spelling under which the report was bought. Only a newer report on that one lifts it."""

    resource: str
    report: Result[TrustReport]

    @property
    def is_recent(self) -> bool:
        return (self.report.age_seconds or 0) <= DENIAL_SECONDS


async def find(
    service: TrustService, url: str, offers: Sequence[Terms], policy: GatePolicy, at_hand: Reports
) -> Denial | None:
    """Our newest report on this URL, on another spelling of it or on its template, if that report denies these offers.

    `at_hand` has the saved reports that the caller has loaded already, by URL, so that none is verified twice.
    """
    with suppress(StoreError):
        spellings = await service.database.read_latest(decisions.judged_spellings, service.settings.api_base, url)
        for resource, kept in spellings.items():
            saved = at_hand[resource] if resource in at_hand else await saved_report(service, resource, DENIAL_SECONDS)
            report = saved or await verified_again(service, resource, kept)
            if report and denies(report, offers, policy, service.now_ms()):
                denial = Denial(resource, report)
                # A mistyped URL cannot be paid either, and that says nothing about the right one.
                if resource == url or (denial.is_recent and report.data.recommendation != "not-payable"):
                    return denial
    return None


async def saved_report(service: TrustService, resource: str, max_age: int) -> Result[TrustReport] | None:
    return await service.saved.newest_verified(service.request_for(_SCORE, {"resource": resource}), max_age)


def denies(report: Result[TrustReport], offers: Sequence[Terms], policy: GatePolicy, now_ms: int) -> bool:
    _, reasons = rules.decide(report.data, offers[choice.choose(report.data, offers)], policy, now_ms)
    return reasons[0].level == "deny"


async def verified_again(service: TrustService, resource: str, kept: bytes | None) -> Result[TrustReport] | None:
    """The report that was kept with a decision, verified again."""
    with suppress(X402TrustError):
        if kept and (report := await service.decoder.open(_SCORE, {"resource": resource}, kept)).verification.verified:
            return replace(report, age_seconds=rules.age_seconds(report.data, service.now_ms()) or 0)
    return None
