"""The `budget`, `jobs` and `audit` commands: the wallet's stored caps, each job's cost, and who changed what."""

from typing import TYPE_CHECKING, Annotated

import typer

from x402_trust.cli.options import DailyCap, HourlyCap, Limit, MonthlyCap, Offset, caps_given
from x402_trust.cli.paging import show_a_page
from x402_trust.cli.session import Session
from x402_trust.cli.views import controls
from x402_trust.errors import ArgumentError

if TYPE_CHECKING:
    from x402_trust.core import Core


def budget(
    session: Session,
    hourly_usd: HourlyCap = None,
    daily_usd: DailyCap = None,
    monthly_usd: MonthlyCap = None,
    remove: Annotated[bool, typer.Option("--remove", help="Remove all three caps.")] = False,
) -> None:
    """Show or store the wallet's caps, which no machine can raise."""
    from x402_trust.base.money import usd_number
    from x402_trust.caps.cap import Periods
    from x402_trust.owner import budgets

    caps = caps_given(hourly_usd, daily_usd, monthly_usd)
    if remove and caps:
        raise ArgumentError(
            "invalid_arguments", f"--remove and --{next(iter(caps))}-usd contradict each other.", "Give one."
        )
    caps = dict.fromkeys(Periods._fields) if remove else caps
    replaced, warnings = session.do(budgets.change, caps) if caps else ({}, [])
    found = session.do(budgets.get)
    session.screen.warn(*warnings)
    session.report(
        {
            **_with_daily(found.stored.to_json()),
            "inForceUsd": usd_number(found.daily_in_force),
            "wallets": [
                {"address": address, **_with_daily(stored.to_json()), "spent24hUsd": usd_number(spent.daily)}
                for address, stored, spent in found.wallets
            ],
            "replaced": [{"address": wallet, **_with_daily(old.to_json())} for wallet, old in replaced.items()],
            "warnings": warnings,
        },
        *controls.replaced(replaced, caps),
        controls.budget(found, has_wallet_key=session.do(_has_a_wallet)),
    )


def jobs(session: Session, limit: Limit = None, offset: Offset = None) -> None:
    """List the jobs, each with its budget and its cost."""
    from x402_trust.owner import history

    show_a_page(session, "jobs", history.jobs, controls.jobs, offset, limit)


def audit(session: Session, limit: Limit = None, offset: Offset = None) -> None:
    """List who changed which control, and from what to what."""
    from x402_trust.owner import history

    show_a_page(session, "changes", history.changes, controls.audit, offset, limit)


async def _has_a_wallet(core: "Core") -> bool:
    return bool(core.payer.address)


def _with_daily(caps: dict[str, float | None]) -> dict[str, float | None]:
    return {name: cap for name, cap in caps.items() if cap is not None or name == "dailyUsd"}
