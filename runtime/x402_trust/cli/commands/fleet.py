"""The `budget` and `agents` commands, for an owner whose wallet is shared by many programs."""

from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import RenderableType

from x402_trust.base import parsers
from x402_trust.base.money import dollars, usd
from x402_trust.cli.options import parsed_by
from x402_trust.cli.session import Session
from x402_trust.cli.views.cells import cell, facts, lines, table
from x402_trust.errors import ArgumentError

if TYPE_CHECKING:
    from x402_trust.owner.budgets import Budget

Name = Annotated[str, typer.Argument(metavar="NAME", parser=parsed_by(parsers.agent), help="The agent's name.")]
_DAILY = typer.Option(metavar="USD", parser=parsed_by(parsers.units), help="The most that it may pay in 24 hours.")


def budget(
    session: Session,
    daily_usd: Annotated[int | None, _DAILY] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Store no cap any more.")] = False,
) -> None:
    """Show or store the wallet's daily cap, which no machine can raise."""
    from x402_trust.owner import budgets

    if remove and daily_usd is not None:
        raise ArgumentError("invalid_arguments", "--remove and --daily-usd contradict each other.", "Give one.")
    replaced, warnings = session.do(budgets.change, daily_usd) if remove or daily_usd is not None else ({}, [])
    found = session.do(budgets.get)
    session.screen.warn(*warnings)
    before = replaced.items()
    verb = "Removed" if remove else "Replaced"
    session.report(
        {
            "dailyUsd": _number(found.stored),
            "inForceUsd": _number(found.in_force),
            "wallets": [
                {"address": address, "dailyUsd": _number(stored), "spent24hUsd": _number(spent)}
                for address, stored, spent in found.wallets
            ],
            "replaced": [{"address": wallet, "dailyUsd": _number(daily)} for wallet, daily in before],
            "warnings": warnings,
        },
        *(cell(f"{verb} the cap of {dollars(daily)} for {wallet or 'every wallet'}.") for wallet, daily in before),
        _budget_view(found, has_wallet_key=session.sandbox or session.settings._key is not None),
    )


def _budget_view(found: "Budget", *, has_wallet_key: bool) -> RenderableType:
    """A shell without the wallet key pays nothing, so the cap that would be in force in that shell is not shown."""
    if len(found.wallets) > 1:
        rows = ((address, _shown(stored), dollars(spent)) for address, stored, spent in found.wallets)
        return table(("Wallet", ">Stored daily cap", ">Last 24 hours"), rows)
    wallet = next(iter(found.wallets), None)
    return facts(
        ("Wallet", wallet.address if wallet and not has_wallet_key else None),
        ("Stored daily cap", _shown(found.stored)),
        ("In force here", _shown(found.in_force) if has_wallet_key else None),
        ("Last 24 hours", dollars(wallet.spent) if wallet else None),
    )


def add(session: Session, name: Name, daily_usd: Annotated[int, _DAILY]) -> None:
    """Add an agent, and print its token, once."""
    from x402_trust.owner import agents

    token, warnings = session.do(agents.add, name, daily_usd)
    session.screen.warn(*warnings)
    if session.screen.as_json:
        session.screen.json({"name": name, "dailyUsd": _number(daily_usd), "token": token, "warnings": warnings})
    else:
        session.screen.write(f"{token}\n")
    session.screen.note(f"{name} may pay {dollars(daily_usd)} in 24 hours. Its token is not shown again.")


def list_(session: Session) -> None:
    """List the agents, with their caps and their last 24 hours."""
    from x402_trust.owner import agents

    listed, rows = [], []
    for name, daily, spent in session.do(agents.listing):
        total = sum(spent.values())
        entry: dict[str, object] = {"name": name, "dailyUsd": _number(daily), "spent24hUsd": _number(total)}
        if len(spent) > 1:
            # The cap applies to each wallet separately. The sum alone could suggest that the cap was exceeded.
            entry["wallets"] = [{"address": wallet, "spent24hUsd": _number(units)} for wallet, units in spent.items()]
            shares = [f"{dollars(units)} from {wallet}" for wallet, units in spent.items() if units]
        else:
            shares = []
        listed.append(entry)
        rows.append((name, dollars(daily), lines(*map(cell, shares or [dollars(total)]))))
    session.report({"agents": listed}, table(("Agent", ">Daily cap", ">Last 24 hours"), rows, "There are no agents."))


def remove(session: Session, name: Name) -> None:
    """Remove an agent. Its next call is refused, on every server."""
    from x402_trust.owner import agents

    session.do(agents.remove, name)
    session.report({"removed": name}, cell(f"Removed {name}. Its payments stay in the ledger."))


def _number(units: int | None) -> float | None:
    return None if units is None else float(usd(units))


def _shown(units: int | None) -> str:
    return "none" if units is None else dollars(units)
