"""One wallet for many agents: the stored budget, the agents, and moving the state."""

from contextlib import closing
from pathlib import Path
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


def copy(
    session: Session,
    to: Annotated[str, typer.Option(metavar="FILE_OR_URL", help="A new file, a directory or an empty database.")],
    source: Annotated[
        str | None, typer.Option("--from", metavar="FILE_OR_URL", help="A backup to copy, in place of the state.")
    ] = None,
) -> None:
    """Copy all state to a file or to PostgreSQL. This is also the backup."""
    from x402_trust.store import copying
    from x402_trust.store.sqlite import FILE_NAME

    def place(text: str) -> str | Path:
        if "://" in text:
            return text
        path = Path(text).expanduser().absolute()
        return path / FILE_NAME if path.is_dir() or text.endswith(("/", "\\")) else path

    if session.sandbox:
        raise ArgumentError("invalid_arguments", "The sandbox keeps no state to copy.", "Leave out --sandbox.")
    origin = place(source) if source else copying.place_of(session.settings)
    if isinstance(origin, Path) and not origin.exists():
        raise ArgumentError("unreadable_file", f"There is no state at {origin}.", "Check the path and the settings.")
    with closing(copying.open_database(origin)) as old, closing(copying.open_database(place(to))) as new:
        counts = copying.copy(old, new)
    summary = cell(f"Copied to {new.place}. The counts on both sides are equal.")
    session.report({"to": new.place, "rows": counts}, table(("Table", ">Rows"), counts.items()), summary)


def _number(units: int | None) -> float | None:
    return None if units is None else float(usd(units))


def _shown(units: int | None) -> str:
    return "none" if units is None else dollars(units)
