"""Views of the owner's controls: the wallet's budget, the agents, the jobs and the audit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType

from x402_trust.base.money import dollars
from x402_trust.cli.views.cells import cell, facts, lines, moment, price, table
from x402_trust.owner import wording

if TYPE_CHECKING:
    from x402_trust.caps.cap import Periods
    from x402_trust.owner.agents import Agent
    from x402_trust.owner.budgets import Budget
    from x402_trust.records.owner import AuditEntry, JobRecord


def budget(found: Budget, *, has_wallet_key: bool) -> RenderableType:
    """A shell without the wallet key pays nothing, so the cap that would be in force in that shell is not shown."""
    if len(found.wallets) > 1:
        rows = ((address, _caps(stored), dollars(spent.daily or 0)) for address, stored, spent in found.wallets)
        return table(("Wallet", ">Stored caps", ">Last 24 hours"), rows)
    wallet, stored = next(iter(found.wallets), None), found.stored

    def of(period: str) -> str | None:
        cap, spent = getattr(stored, period), getattr(wallet.spent, period) if wallet else 0
        return None if cap is None else f"{dollars(cap)}, of which {dollars(spent)} is spent"

    return facts(
        ("Wallet", wallet.address if wallet and not has_wallet_key else None),
        ("Stored hourly cap", of("hourly")),
        ("Stored monthly cap", of("monthly")),
        ("Stored daily cap", _shown(stored.daily)),
        ("In force here", _shown(found.daily_in_force) if has_wallet_key else None),
        ("Last 24 hours", dollars(wallet.spent.daily or 0) if wallet else None),
    )


def replaced(before: Mapping[str | None, Periods], caps: Mapping[str, int | None]) -> Iterator[RenderableType]:
    for wallet, old in before.items():
        for period, cap in old._asdict().items():
            if cap is not None:
                verb, kind = (
                    "Removed" if caps[period] is None else "Replaced",
                    "" if period == "daily" else f"{period} ",
                )
                yield cell(f"{verb} the {kind}cap of {dollars(cap)} for {wallet or 'every wallet'}.")


def agents(found: list[Agent]) -> RenderableType:
    def row(agent: Agent) -> tuple[RenderableType, ...]:
        shares = [
            f"{dollars(units)} from {each}" for each, units in agent.spent.items() if units and len(agent.spent) > 1
        ]
        spent = lines(*map(cell, shares or [dollars(sum(agent.spent.values()))]))
        name = lines(cell(agent.name), cell("frozen", "bold red") if agent.frozen else None)
        return name, _caps(agent.rules.caps), spent, lines(*map(cell, wording.restrictions(agent.rules, moment)))

    width = 4 if any(wording.restrictions(agent.rules, moment) for agent in found) else 3
    headings = ("Agent", ">Caps", ">Last 24 hours", "May pay")
    return table(headings[:width], (row(agent)[:width] for agent in found), "There are no agents.")


def jobs(found: list[JobRecord]) -> RenderableType:
    rows = (
        (job.name, job.agent or "", price(job.max_usd), price(job.spent_usd), job.payments, moment(job.created_at))
        for job in found
    )
    return table(("Job", "Agent", ">Budget", ">Spent", ">Payments", "Opened"), rows, "No job has a budget.")


def audit(found: list[AuditEntry]) -> RenderableType:
    rows = (
        (
            moment(entry.at),
            entry.by,
            lines(
                cell(f"{entry.action.replace('_', ' ')}: {entry.subject}"),
                *(cell(line, "dim") for line in wording.changes_in(entry, moment)),
            ),
        )
        for entry in found
    )
    return table(("When", "Who", "What"), rows, "No control has been changed.")


def brief(document: dict[str, Any]) -> dict[str, Any]:
    """An agent's JSON without the rules that it does not have."""
    return {
        name: value
        for name, value in document.items()
        if (value not in (None, []) and value is not False) or name == "dailyUsd"
    }


def _caps(caps: Periods) -> RenderableType:
    return lines(*map(cell, wording.caps(caps) or ["none"]))


def _shown(units: int | None) -> str:
    return "none" if units is None else dollars(units)
