"""Many verdicts, as a table and as CSV."""

from __future__ import annotations

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from rich.console import RenderableType
from rich.text import Text

from x402_trust.cli.views.cells import aside, cell, coloured, graded, inert, lines, price, table

if TYPE_CHECKING:
    from x402_trust import Scores
    from x402_trust_api import models


class _Row(NamedTuple):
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
    """One saved answer of the bulk route."""
    return _table(
        _Row(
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
    mark = ("sandbox",) if scores.sandbox else ()
    writer.writerow(_Row._fields + mark)
    writer.writerows(map(_inert, (*row, *(True for _ in mark))) for row in _rows(scores))
    return buffer.getvalue()


def _inert(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return inert(value) if isinstance(value, str) else value


def _rows(scores: Scores) -> Iterator[_Row]:
    for row in scores.rows:
        problem = "unverified_answer" if not row.verified else None if row.found else "not_found"
        yield _Row(
            row.resource, row.recommendation, row.score, row.grade, " ".join(row.error_flags), row.verified, problem
        )
    for url in (*scores.missing, *scores.plan.invalid):
        yield _Row(url.resource, problem=url.reason)


def _table(rows: Iterable[_Row]) -> RenderableType:
    cells = (
        (
            coloured(row.recommendation),
            graded(row.score, row.grade),
            lines(cell(row.resource), cell(row.error_flags or "", "red"), aside(row.problem)),
        )
        for row in rows
    )
    return table(("Verdict", ">Score", "Endpoint"), cells)
