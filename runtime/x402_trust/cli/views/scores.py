"""Views of many verdicts: on the screen, in a new file, or as columns that are added to the user's list."""

from __future__ import annotations

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from rich.console import RenderableType
from rich.text import Text

from x402_trust.base.text import escape_formulas, plain
from x402_trust.cli.views.cells import aside, cell, coloured, graded, lines, price, table
from x402_trust.cli.views.report import why_avoid

if TYPE_CHECKING:
    from x402_trust import ScoreRow, Scores
    from x402_trust.cli.sheets.table import UrlEntry, Value
    from x402_trust_api import models

ADDED = ("verdict", "score", "payee", "price", "reasons")
_MAX_REASONS = 2000


class _VerdictRow(NamedTuple):
    resource: str
    recommendation: str | None = None
    score: float | None = None
    grade: str | None = None
    error_flags: str | None = None
    verified: bool = False
    problem: str | None = None


def verdicts(scores: Scores) -> RenderableType:
    return _table(_rows(scores))


def batch(data: models.BulkScores) -> RenderableType:
    """Show one saved answer from the service's bulk route."""
    return _table(
        _VerdictRow(
            row.resource or "",
            row.recommendation,
            row.score,
            row.grade,
            " ".join(flag.code or "?" for flag in row.flags_detailed or () if flag.severity == "error"),
            problem="not_found" if row.found is False else None,
        )
        for row in data.results or ()
    )


def summary(scores: Scores) -> RenderableType:
    tally = Counter(row.recommendation or "without a verdict" for row in _rows(scores))
    counts = ", ".join(f"{amount:,} {verdict}" for verdict, amount in tally.most_common())
    proven = all(row.verified for row in scores.rows)
    proof = cell("Every verdict is signed.", "dim") if proven else cell("Some verdicts are UNVERIFIED.", "bold red")
    return Text.assemble(cell(f"{counts}. Paid {price(scores.cost_usd)}. ", "dim"), proof)


def as_csv(scores: Scores, separator: str = ",") -> str:
    buffer = io.StringIO()
    # Readers of TSV, such as `cut`, do not expect quotes.
    quoting: Literal[0, 2] = csv.QUOTE_MINIMAL if separator == "\t" else csv.QUOTE_NONNUMERIC
    writer = csv.writer(buffer, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerows(map(_csv_field, row) for row in as_rows(scores))
    return buffer.getvalue()


def as_rows(scores: Scores) -> Iterator[Sequence[Value]]:
    """Yield a header, and then one row for each distinct URL."""
    mark = ("sandbox",) if scores.sandbox else ()
    yield _VerdictRow._fields + mark
    yield from ((*row, *(True for _ in mark)) for row in _rows(scores))


def added(scores: Scores, entries: Iterable[UrlEntry], faults: Mapping[UrlEntry, str]) -> dict[int, Sequence[Value]]:
    """Return the values of the `ADDED` columns, by line. A URL that is on several lines gets its values on each."""
    from x402_trust.base.urls import spelling

    known = {spelling(row.resource): _added(row, sandbox=scores.sandbox) for row in scores.rows}
    known |= {spelling(url.resource): _no_verdict(url.reason) for url in scores.missing}
    return {
        entry.line: _no_verdict(f"the entry {faults[entry]}") if entry in faults else known[spelling(entry.text)]
        for entry in entries
    }


def _added(row: ScoreRow, *, sandbox: bool) -> Sequence[Value]:
    if not row.found:
        return _no_verdict("not_found")
    report, flags = row.report, row.report.flags_detailed or []
    errors, others = ([f for f in flags if f.severity == severity] for severity in ("error", "warn"))
    reasons = [
        sandbox and "SANDBOX: invented data.",
        not row.verified and "UNVERIFIED: nothing proves that this is the service's answer.",
        row.recommendation == "avoid" and not errors and why_avoid(report),
        *(f"{flag.code}: {flag.message}" for flag in (*errors, *others)),
    ]
    payee = report.stats.pay_to if report.stats else None
    usd = report.advertised.amount_usd if report.advertised else None
    said = plain(" | ".join(reason for reason in reasons if reason), _MAX_REASONS)
    return row.recommendation and plain(row.recommendation), row.score, payee and plain(payee), usd, said or None


def _no_verdict(why: str) -> Sequence[Value]:
    return None, None, None, None, f"No verdict: {why}."


def _csv_field(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return escape_formulas(value) if isinstance(value, str) else value


def _rows(scores: Scores) -> Iterator[_VerdictRow]:
    for row in scores.rows:
        problem = "unverified_answer" if not row.verified else None if row.found else "not_found"
        yield _VerdictRow(
            row.resource, row.recommendation, row.score, row.grade, " ".join(row.error_flags), row.verified, problem
        )
    for url in (*scores.missing, *scores.plan.invalid):
        yield _VerdictRow(url.resource, problem=url.reason)


def _table(rows: Iterable[_VerdictRow]) -> RenderableType:
    cells = (
        (
            coloured(row.recommendation),
            graded(row.score, row.grade),
            lines(cell(row.resource), cell(row.error_flags or "", "red"), aside(row.problem)),
        )
        for row in rows
    )
    return table(("Verdict", ">Score", "Endpoint"), cells)
