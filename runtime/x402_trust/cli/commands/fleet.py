"""One wallet for many agents: the stored budget and the agents."""

from typing import Annotated

import typer

from x402_trust.base import parsers
from x402_trust.base.money import dollars, usd
from x402_trust.cli.options import parsed_by
from x402_trust.cli.session import Session
from x402_trust.cli.views.cells import cell, facts, table
from x402_trust.errors import ArgumentError

Name = Annotated[str, typer.Argument(metavar="NAME", parser=parsed_by(parsers.agent), help="The agent's name.")]
_DAILY = typer.Option(metavar="USD", parser=parsed_by(parsers.units), help="The most that it may pay in 24 hours.")


def budget(
    session: Session,
    daily_usd: Annotated[int | None, _DAILY] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Store no cap any more.")] = False,
) -> None:
    """Show or store the wallet's daily cap, which no machine can raise."""
    from x402_trust.client import oversight

    if remove and daily_usd is not None:
        raise ArgumentError("invalid_arguments", "--remove and --daily-usd contradict each other.", "Give one.")
    if remove or daily_usd is not None:
        session.do(oversight.set_budget, daily_usd)
    stored, in_force = session.do(oversight.budget)
    session.report(
        {"dailyUsd": _number(stored), "inForceUsd": _number(in_force)},
        facts(("Stored daily cap", _shown(stored)), ("In force here", _shown(in_force))),
    )


def add(session: Session, name: Name, daily_usd: Annotated[int, _DAILY]) -> None:
    """Add an agent, and print its token, once."""
    from x402_trust.client import oversight

    token = session.do(oversight.add_agent, name, daily_usd)
    if session.screen.as_json:
        session.screen.json({"name": name, "dailyUsd": _number(daily_usd), "token": token})
    else:
        session.screen.write(f"{token}\n")
    session.screen.note(f"{name} may pay {dollars(daily_usd)} in 24 hours. Its token is not shown again.")


def list_(session: Session) -> None:
    """List the agents, with their caps and their last 24 hours."""
    from x402_trust.client import oversight

    agents = session.do(oversight.list_agents)
    rows = ((name, dollars(daily), None if spent is None else dollars(spent)) for name, daily, spent in agents)
    listed = [
        {"name": name, "dailyUsd": _number(daily), "spent24hUsd": _number(spent)} for name, daily, spent in agents
    ]
    session.report({"agents": listed}, table(("Agent", ">Daily cap", ">Last 24 hours"), rows, "There are no agents."))


def remove(session: Session, name: Name) -> None:
    """Remove an agent. Its next call is refused, on every server."""
    from x402_trust.client import oversight

    session.do(oversight.remove_agent, name)
    session.report({"removed": name}, cell(f"Removed {name}. Its payments stay in the ledger."))


def _number(units: int | None) -> float | None:
    return None if units is None else float(usd(units))


def _shown(units: int | None) -> str:
    return "none" if units is None else dollars(units)
