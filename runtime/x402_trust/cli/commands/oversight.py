"""The commands with which the owner oversees payments: approvals, the record of decisions, and the freeze."""

import getpass
from contextlib import suppress
from typing import Annotated

import typer

from x402_trust.base import parsers
from x402_trust.cli.options import Limit, Offset, parsed_by
from x402_trust.cli.session import Session
from x402_trust.cli.views import purchases as views
from x402_trust.cli.views.cells import cell, moment
from x402_trust.errors import ArgumentError

ApprovalId = Annotated[str, typer.Argument(metavar="ID", help="As `approvals` shows it.")]
OneAgent = Annotated[
    str | None, typer.Option(metavar="NAME", parser=parsed_by(parsers.agent), help="Only this agent, not the wallet.")
]


def approvals(session: Session) -> None:
    """List the payments that wait for a person, and the approvals in force."""
    from x402_trust.owner import approvals

    found = session.do(approvals.listing)
    session.report({"approvals": [approval.to_json() for approval in found]}, views.approvals(found))


def approve(
    session: Session,
    approval_id: ApprovalId,
    always: Annotated[bool, typer.Option("--always", help="Also later purchases on these terms, for 30 days.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask to confirm.")] = False,
) -> None:
    """Allow a payment. The agent then repeats its call."""
    from x402_trust.owner import approvals

    waiting = session.do(approvals.get, approval_id)
    if not yes and waiting.status == "pending":
        session.screen.note_lines(waiting.question)
        if not session.screen.interactive:
            raise ArgumentError("not_confirmed", "There is no terminal to confirm at.", "To approve it, add --yes.")
        session.confirm("Approve it, and the like for 30 days?" if always else "Approve it once?")
    given = session.do(approvals.answer, approval_id, "always" if always else "once", _who())
    until = f"Approved {given.status}, until {moment(given.expires_at)}. The call can now be repeated."
    session.report(given.to_json(), cell(until))


def allow(
    session: Session,
    url: Annotated[str, typer.Argument(metavar="URL", help="The endpoint, without a query, or its template.")],
    pay_to: Annotated[str, typer.Option(metavar="ADDRESS", help="The only payee that this covers.")],
    up_to_usd: Annotated[str, typer.Option(metavar="USD", help="The highest price of each purchase. Not a total.")],
    days: Annotated[str, typer.Option(metavar="N", help="How long it lasts, from 1 to 365 days.")] = "30",
) -> None:
    """Overrule the gate for one endpoint and payee, even if it denies."""
    from x402_trust.owner import approvals, coverage

    given = session.do(approvals.allow, url, pay_to, up_to_usd, days, _who())
    warnings = session.do(coverage.warnings_if_misplaced, "approval")
    session.report(given.to_json() | {"warnings": warnings}, views.approvals([given]))
    session.screen.note(f"The caps and a freeze still apply. To withdraw it: x402-trust reject {given.id}")
    session.screen.warn(*warnings)


def reject(session: Session, approval_id: ApprovalId) -> None:
    """Refuse a payment, or withdraw an approval or an `allow`."""
    from x402_trust.owner import approvals

    rejected = session.do(approvals.answer, approval_id, "no", _who())
    session.report(rejected.to_json(), cell(f"Rejected. Nothing will be paid on {rejected.id}."))


def decisions(session: Session, limit: Limit = None, offset: Offset = None) -> None:
    """List what the gate decided and why, refusals too."""
    from x402_trust.owner import decisions

    found = session.do(decisions.listing, offset, limit)
    session.report({"decisions": found}, views.decisions(found))


def freeze(session: Session, agent: OneAgent = None) -> None:
    """Stop every new payment, also in servers that are running."""
    from x402_trust.owner import freeze

    done = session.do(freeze.freeze, agent)
    out = [payment.to_json() for payment in done.outstanding]
    session.report(
        {"frozen": True, **_named(agent), "out": out, "ledgerHasPaid": done.has_paid, "warnings": done.warnings},
        views.frozen(done.outstanding, done.place, agent),
    )
    session.screen.warn(*done.warnings)


def unfreeze(session: Session, agent: OneAgent = None) -> None:
    """Allow payments again.

    The wallet's freeze and an agent's freeze are separate. Lifting one leaves the other in place.
    """
    from x402_trust.owner import freeze

    was = session.do(freeze.unfreeze, agent)
    if agent:
        said = f"The freeze of {agent} is lifted." if was else f"The agent {agent} had no freeze of its own."
    else:
        said = "Payments are allowed again." if was else "The wallet was not frozen."
    session.report({"frozen": False, **_named(agent)}, cell(said))
    session.screen.warn(*session.do(freeze.still_frozen, agent))


def _named(agent: str | None) -> dict[str, str]:
    return {"agent": agent} if agent else {}


def _who() -> str:
    with suppress(KeyError, OSError):
        return f"command line ({getpass.getuser()})"
    return "command line"
