"""What `fetch` says beside the seller's answer."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.text import Text

from x402_trust.base.text import plain
from x402_trust.cli.views import money, obstacles
from x402_trust.cli.views.cells import cell, coloured, facts, price
from x402_trust.cli.views.declared import declared

if TYPE_CHECKING:
    from x402_trust import FetchResult


def dry_run(result: FetchResult) -> RenderableType:
    assert result.quote is not None
    decision = result.decision
    verdict = "no report is saved, and a dry run buys none"
    return Group(
        cell(money.quote(result.quote)),
        facts(("Decision", cell(verdict) if decision is None else coloured(decision.decision))),
        *(cell(reason.message, "dim") for reason in (() if decision is None else decision.reasons)),
        declared(result.input),
        obstacles.listed("In the way of a real purchase:", result.obstacles, fetching=True)
        if result.obstacles
        else cell("This dry run found no obstacle. Nothing was signed."),
    )


def head(status: int, content_type: str | None, headers: Iterable[tuple[str, str]]) -> list[str]:
    """The status and the headers of a seller's reply as lines, in the form that curl prints."""
    pairs = [*([("content-type", content_type)] if content_type else []), *headers]
    return [f"HTTP {status}", *(plain(f"{name}: {value}") for name, value in pairs)]


def fetched(result: FetchResult, *, kept: bool) -> Text:
    """Make the line that follows a seller's answer: its status, what it cost and where it is saved."""
    words = [f"HTTP {result.status_code}."]
    if paid := result.payment:
        report = f", and {price(result.check_usd)} for its report" if result.check_usd else ""
        words.append(f"Paid {money.cost(paid)}{report}." if result.charged else "Paid earlier, at no new cost.")
        words += [f"Payment {paid.id}, saved answer {result.saved_id}."] if kept and result.saved_id else []
    if result.job and result.status_code < 400:
        words.append(f"The job is not finished. Fetch it with --wait SECONDS, at no new cost: {result.job.url}")
    elif "location" in result.headers:
        words.append(f"It points to {result.headers['location']}")
    return cell(" ".join(words), "dim")
