"""A person's say: approvals, the record of decisions, and the freeze."""

import getpass
from contextlib import suppress
from typing import Annotated

import typer

from x402_trust.cli.options import Limit, Offset
from x402_trust.cli.session import Session
from x402_trust.cli.views import purchases as views
from x402_trust.cli.views.cells import cell, moment
from x402_trust.errors import ArgumentError

ApprovalId = Annotated[str, typer.Argument(metavar="ID", help="As `approvals` shows it.")]

_PAGE = 25


def approvals(session: Session) -> None:
    """List the payments that wait for a person, and the approvals in force."""
    from x402_trust.owner import oversight

    found = session.do(oversight.open_approvals)
    session.report({"approvals": [approval.to_json() for approval in found]}, views.approvals(found))


def approve(
    session: Session,
    approval_id: ApprovalId,
    always: Annotated[bool, typer.Option("--always", help="Also later purchases on these terms, for 30 days.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask to confirm.")] = False,
) -> None:
    """Allow a payment. The agent then repeats its call."""
    from x402_trust.owner import oversight

    waiting = session.do(oversight.approval, approval_id)
    if not yes and waiting.status == "pending":
        session.screen.note_lines(waiting.question)
        if not session.screen.interactive:
            raise ArgumentError("not_confirmed", "There is no terminal to confirm at.", "To approve it, add --yes.")
        session.confirm("Approve it, and the like for 30 days?" if always else "Approve it once?")
    given = session.do(oversight.answer, approval_id, "always" if always else "once", _who())
    until = f"Approved {given.status}, until {moment(given.expires_at)}. The call can now be repeated."
    session.report(given.to_json(), cell(until))


def reject(session: Session, approval_id: ApprovalId) -> None:
    """Refuse a payment, or withdraw an approval."""
    from x402_trust.owner import oversight

    rejected = session.do(oversight.answer, approval_id, "no", _who())
    session.report(rejected.to_json(), cell(f"Rejected. Nothing will be paid on {rejected.id}."))


def decisions(session: Session, limit: Limit = None, offset: Offset = None) -> None:
    """List what the gate decided and why, refusals too."""
    from x402_trust.owner import accounts

    if not (0 <= (offset or 0) < 2**53 and 0 <= (limit or 0) < 2**53):
        raise ArgumentError("invalid_arguments", "--limit or --offset is out of range.", "Give a number from 0 up.")
    found = session.do(accounts.decisions, offset or 0, limit or _PAGE)
    session.report({"decisions": found}, views.decisions(found))


def freeze(session: Session) -> None:
    """Stop every new payment, also in servers that are running."""
    from x402_trust.owner import oversight

    done = session.do(oversight.freeze)
    warnings = [done.warning] if done.warning else []
    out = [payment.to_json() for payment in done.out]
    session.report(
        {"frozen": True, "out": out, "ledgerHasPaid": done.has_paid, "warnings": warnings},
        views.frozen(done.out, done.place),
    )
    session.screen.warn(*warnings)


def unfreeze(session: Session) -> None:
    """Allow payments again."""
    from x402_trust.owner import oversight

    was = session.do(oversight.unfreeze)
    session.report({"frozen": False}, cell("Payments are allowed again." if was else "The wallet was not frozen."))


def _who() -> str:
    with suppress(KeyError, OSError):
        return f"command line ({getpass.getuser()})"
    return "command line"
