"""The result of `score_many`, and the matching of each URL with its row in an answer."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from pydantic import Field, SkipValidation

from x402_trust.base import urls
from x402_trust.records.calls import Payment, Plan, Record, Result, Unscored, Usd
from x402_trust.verification.subject import endpoint_of
from x402_trust_api import models

Report = models.TrustReport | models.BulkRow


class ScoreRow(Record):
    """The verdict on one URL. The full report is in `report`, and in the saved answer with the id `saved_id`."""

    resource: str
    found: bool
    recommendation: str | None
    score: float | None
    grade: str | None
    error_flags: list[str]
    verified: bool
    cached: bool
    saved_id: int | None
    report: SkipValidation[Report] = Field(exclude=True, repr=False)


class Scores(Record):
    """One row for each distinct URL, in the order given. `missing` lists the valid URLs that got no row.

    `payments` has every payment that this call sent, including those for failed requests. `cost_usd` is their total,
    without the void payments.
    """

    rows: list[ScoreRow]
    missing: list[Unscored]
    plan: Plan
    dry_run: bool
    cost_usd: Usd
    payments: list[Payment]
    errors: list[dict[str, Any]]
    warnings: list[str]
    sandbox: bool


def rows_of(result: Result[Any], wanted: Iterable[str]) -> Iterator[ScoreRow]:
    """A row for each URL in `wanted` that this single or bulk answer covers."""
    single = isinstance(result.data, models.TrustReport)
    reports: list[Report] = [result.data] if single else result.data.results or []
    exact, loose = {}, {}
    for report in reports:
        with suppress(ValueError):
            exact[urls.spelling(report.resource or "")] = loose[endpoint_of(report.resource)] = report
    for url in wanted:
        # The service may repeat a URL in another spelling, or merge two URLs that differ only in their query.
        if match := exact.get(urls.spelling(url)) or loose.get(endpoint_of(url)):
            yield ScoreRow(
                resource=url,
                found=getattr(match, "found", True) is not False,
                recommendation=match.recommendation,
                score=match.score,
                grade=match.grade,
                error_flags=[flag.code or "?" for flag in match.flags_detailed or () if flag.severity == "error"],
                verified=result.verification.verified,
                cached=result.cached,
                saved_id=result.saved_id,
                report=match,
            )
