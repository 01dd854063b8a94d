"""The answers that are lists and totals."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.text import Text

from x402_trust.cli.views.cells import (
    aside,
    cell,
    coloured,
    facts,
    graded,
    lines,
    moment,
    network,
    number,
    price,
    table,
    volume,
)

if TYPE_CHECKING:
    from x402_trust_api import models

_NO_VERDICT = "A grade is not a verdict: run `x402-trust check URL` before paying."


def stats(data: models.EcosystemStats) -> RenderableType:
    totals = facts(
        ("Endpoints listed", number(data.endpoints_listed)),
        ("Active", number(data.endpoints_active)),
        ("Delisted", number(data.endpoints_delisted)),
        ("Reachable", _percent(data.reachable_pct)),
        ("Follow the spec", _percent(data.envelope_compliant_pct)),
        ("Payers, 30 days", number(data.distinct_payers30d)),
        ("Payees, 30 days", number(data.distinct_receivers30d)),
        ("As of", moment(data.generated_at)),
    )
    periods = [
        (f"30 days, {network(data.network)}", data.settlements30d, data.settled_volume_usd30d),
        *((f"All time, {network(c.chain)}", c.settlements, c.usd) for c in data.ecosystem_volume_by_chain or ()),
        ("All time, all chains", data.ecosystem_all_time_settlements, data.ecosystem_all_time_usd),
    ]
    rows = ((period, number(settlements), volume(usd)) for period, settlements, usd in periods)
    return Group(totals, "", table(("Settled", ">Payments", ">Volume"), rows))


def leaderboard(data: models.Leaderboard) -> RenderableType:
    hosts = data.top or []
    rows = (
        (
            rank,
            graded(host.score, host.grade),
            lines(cell(host.host), _operator(host.provider_name, host.provider_verified)),
            number(host.endpoints),
            number(host.probes30d),
        )
        for rank, host in enumerate(hosts, (data.offset or 0) + 1)
    )
    grid = table((">#", ">Score", "Host", ">Endpoints", ">Probes"), rows)
    return _paged(grid, data.offset, len(hosts), data.total)


def providers(data: models.VerifiedProviders) -> RenderableType:
    hosts = data.providers or []
    rows = (
        (
            graded(host.score, host.grade),
            lines(cell(host.host), aside(host.org_name)),
            number(host.endpoints),
            host.contact_email,
        )
        for host in hosts
    )
    grid = table((">Score", "Host", ">Endpoints", "Contact"), rows)
    return _paged(
        grid, data.offset, len(hosts), data.total, "These proved who they are, which says nothing of quality."
    )


def search(data: models.SearchResults) -> RenderableType:
    found = data.results or []
    rows = (
        (
            lines(graded(hit.score, hit.grade), cell("delisted", "red") if hit.delisted else None),
            lines(cell(hit.resource), aside(hit.service_name, hit.description, limit=68)),
        )
        for hit in found
    )
    return _paged(table((">Score", "Endpoint"), rows), data.offset, len(found), data.total, _NO_VERDICT)


def matches(data: models.SemanticSearchResults) -> RenderableType:
    rows = (
        (
            _share(match.similarity),
            graded(match.score, match.grade),
            lines(cell("up to") if match.price_ceiling else None, cell(price(match.amount_usd))),
            lines(cell(match.resource), aside(match.description, limit=100)),
        )
        for match in data.matches or ()
    )
    return _noted(table((">Match", ">Score", ">Price", "Endpoint"), rows), [_NO_VERDICT] if data.matches else [])


def alternatives(data: models.Alternatives) -> RenderableType:
    own = data.subject and data.subject.score is not None and graded(data.subject.score, data.subject.grade)
    head = Text.assemble("Alternatives to ", cell(data.resource, "bold"), *((" (", own, ")") if own else ()))
    rows = (
        (coloured(o.recommendation), graded(o.score, o.grade), _share(o.similarity), price(o.amount_usd), o.resource)
        for o in data.alternatives or ()
    )
    return Group(head, table(("Verdict", ">Score", ">Match", ">Price", "Endpoint"), rows, "None scores higher."))


def _paged(grid: RenderableType, offset: int | None, shown: int, total: int | None, *notes: str) -> RenderableType:
    if not shown:
        return grid
    first, last = (offset or 0) + 1, (offset or 0) + shown
    more = f" For more: --offset {last}" if last < (total or 0) else ""
    return _noted(grid, [f"{first:,} to {last:,} of {number(total)}.{more}", *notes])


def _noted(grid: RenderableType, notes: Iterable[str]) -> RenderableType:
    return Group(grid, *(cell(note, "dim") for note in notes))


def _operator(name: str | None, verified: bool | None) -> Text | None:
    return aside("verified", name) if verified else None


def _percent(value: float | None) -> str | None:
    return None if value is None else f"{value:.1f}%"


def _share(value: float | None) -> str | None:
    return None if value is None else f"{value:.0%}"
