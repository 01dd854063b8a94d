"""A trust report as a card, and the gate's decision. The verdict comes first."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import zip_longest
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Column, Table
from rich.text import Text

from x402_trust.base.chains import caip2
from x402_trust.cli.views.cells import (
    aside,
    cell,
    colour,
    coloured,
    duration,
    facts,
    graded,
    lines,
    moment,
    network,
    number,
    price,
    volume,
)
from x402_trust.cli.views.charts import Bar

if TYPE_CHECKING:
    from x402_trust import Decision, SellerTerms
    from x402_trust_api import models

_PARTS = ("uptime", "compliance", "latency", "age", "activity", "stability")
_SEVERITY_RANK = {"error": 0, "warn": 1}


def card(report: models.TrustReport) -> RenderableType:
    flags = sorted(report.flags_detailed or (), key=lambda flag: _SEVERITY_RANK.get(flag.severity, 2))
    has_error = any(flag.severity == "error" for flag in flags)
    said = {flag.message for flag in flags}
    findings = [
        *((coloured(flag.severity), cell(flag.message or flag.code, limit=600)) for flag in flags),
        *(("note", cell(note, limit=600)) for note in report.explanations or () if note not in said),
    ]
    if report.recommendation == "avoid" and not has_error:
        findings.insert(0, ("why", cell(why_avoid(report))))
    head = lines(
        Text.assemble(_verdict(report.recommendation), "  ", _score_line(report)),
        cell("A flag of severity error means avoid.", "bold red")
        if has_error and report.recommendation != "avoid"
        else None,
        cell(report.resource, "bold"),
        aside(report.service_name, report.description, limit=150),
    )
    sections = [head, facts(*findings) if findings else None, _bars(report.breakdown), _terms(report)]
    return _framed(sections, "red" if has_error else colour(report.recommendation))


def preview(data: models.TrustPreview) -> RenderableType:
    parts: list[RenderableType] = []
    for sample in data.samples or ():
        if sample.report:
            parts += [cell(f"Sample: the {sample.role} of {number(data.population_size)}", "bold"), card(sample.report)]
    return Group(*parts)


def decision(decided: Decision) -> RenderableType:
    age, index = decided.report_age_seconds, decided.offer_index
    said_so = any(reason.code == "proceed" for reason in decided.reasons)
    verdict = Text.assemble(
        coloured(decided.recommendation),
        ", ",
        graded(decided.score, decided.grade),
        "" if age is None else f", {duration(age)} old",
    )
    cost = "free, from a saved answer" if decided.cached and not decided.cost_usd else price(decided.cost_usd)
    rows = facts(
        *((cell(reason.code, "dim"), reason.message) for reason in decided.reasons),
        ("Offer" if index is None else f"accepts[{index}]", _asked(decided.offer)),
        *(
            (f"accepts[{other.index}]", f"not covered ({other.decision} on its own): {_asked(other) or 'unreadable'}")
            for other in decided.other_offers
        ),
        ("Observed", _asked(decided.observed)),
        ("Not compared", ", ".join(decided.not_compared) if decided.report and not said_so else None),
        ("Report", verdict if decided.report else None),
        ("Signed by", decided.verification.key_id if decided.report and decided.verification else None),
        ("Better", _better(decided.better_alternative)),
        ("Look-up", f"{cost}; the seller has not been paid"),
    )
    head = Text.assemble(_verdict(decided.decision), "  ", cell(decided.resource, "bold"))
    return _framed([head, rows], colour(decided.decision))


def _asked(terms: SellerTerms | None) -> str | None:
    if terms is None:
        return None
    words = [
        terms.amount and (f"{terms.amount} units" if terms.amount_usd is None else price(terms.amount_usd)),
        terms.network and f"on {network(caip2(terms.network))}",
        terms.pay_to and f"to {terms.pay_to}",
    ]
    return " ".join(filter(None, words)) or None


def why_avoid(report: models.TrustReport | models.BulkRow) -> str:
    """Explain an "avoid" verdict from the report's figures. The service gives a reason only when a flag caused it."""
    words = f"No flag is an error, but the score is {_score(report.score)} (grade {report.grade or 'unknown'})."
    shares = {name: share for name in _PARTS if (share := getattr(report.breakdown, name, None)) is not None}
    weakest = " and ".join(f"{name} ({shares[name]:.0%})" for name in sorted(shares, key=shares.__getitem__)[:2])
    return f"{words} It is weakest in {weakest}." if shares else words


def _score(value: float | None) -> str:
    return number(None) if value is None else f"{value:.1f}"


def _framed(sections: Iterable[RenderableType | None], style: str) -> Panel:
    spaced = [part for section in sections if section is not None for part in ("", section)]
    return Panel(Group(*spaced[1:]), border_style=style, width=100)


def _verdict(word: str | None) -> Text:
    return cell((word or "no verdict").upper(), f"bold {colour(word)}", 24)


def _score_line(report: models.TrustReport) -> Text:
    span = report.score_range
    return Text.assemble(
        "score ",
        graded(report.score, report.grade),
        (f"  range {_score(span.low)} to {_score(span.high)}" if span else "", "dim"),
        ("" if report.confidence is None else f"  confidence {report.confidence:.0%}", "dim"),
    )


def _bars(breakdown: models.Breakdown | None) -> Table | None:
    bars = [(name, Bar(share)) for name in _PARTS if (share := getattr(breakdown, name, None)) is not None]
    grid = Table.grid(*(Column(width=width, overflow="fold") for width in (10, 21, 10, 19)), padding=(0, 2))
    for left, right in zip_longest(bars[:3], bars[3:], fillvalue=("", "")):
        grid.add_row(cell(left[0], "dim"), left[1], cell(right[0], "dim"), right[1])
    return grid if bars else None


def _terms(report: models.TrustReport) -> Table:
    rows: list[tuple[str, object]] = [("Price", _price(report.advertised))]
    if stats := report.stats:
        latency = "" if stats.avg_latency_ms is None else f", {number(stats.avg_latency_ms)} ms on average"
        payments = f"payments {number(stats.settlements30d)}, payers {number(stats.distinct_payers30d)}"
        rows += [
            ("Payee", stats.pay_to and stats.pay_to + (" (varies)" if stats.pay_to_varies else "")),
            ("Probes", f"{number(stats.probe_ok30d)} good of {number(stats.scored_probes30d)} in 30 days{latency}"),
            ("Settled", f"{volume(stats.settled_volume_usd30d)} in 30 days ({payments})"),
        ]
    return facts(
        *rows,
        ("Operator", f"{report.provider_name or 'unnamed'} (verified)" if report.provider_verified else None),
        ("Better", _better(report.better_alternative)),
        ("As of".ljust(10), moment(report.generated_at)),
    )


def _price(advertised: models.Advertised | None) -> str:
    if advertised is None:
        return "none seen"
    span = advertised.amount_range30d
    varies = f", from {price(span.min_usd)} to {price(span.max_usd)} in 30 days" if span else ""
    return f"{price(advertised.amount_usd)} on {network(advertised.network)}{varies}"


def _better(other: models.BetterAlternative | None) -> Text | None:
    return Text.assemble(cell(other.resource), " (", graded(other.score, other.grade), ")") if other else None
