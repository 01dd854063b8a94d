"""The `wallet withdraw` and `reconcile` commands: taking money out, and checking the books against the chain."""

import sys
from typing import Annotated

import typer

from x402_trust.base.money import dollars
from x402_trust.cli.exits import Exit
from x402_trust.cli.options import Since, Until
from x402_trust.cli.session import Session
from x402_trust.cli.views import money_out
from x402_trust.errors import ArgumentError

_EXITS = {"unknown": Exit.PAYMENT_UNKNOWN, "void": Exit.NOT_PAID}


def withdraw(
    session: Session,
    to: Annotated[str, typer.Option(metavar="ADDRESS", help="The wallet that gets the USDC.")],
    usd: Annotated[str | None, typer.Option("--usd", metavar="USD", help="How much to send.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Send all that is not promised to payments.")] = False,
    facilitator: Annotated[
        str | None, typer.Option(metavar="URL", help="An x402 facilitator that pays the fee if the wallet has no ETH.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before sending.")] = False,
) -> None:
    """Send USDC from the wallet to another address of yours."""
    from x402_trust.owner import withdrawals

    if everything == (usd is not None):
        raise ArgumentError("invalid_arguments", "Give either --usd or --all.", "Nothing was sent.")
    plan = session.do(withdrawals.plan, to, usd, facilitator)
    session.screen.tell(money_out.plan(plan))
    if not yes:
        if not session.screen.interactive:
            hint = "Run this in a terminal, or check the address and add --yes. Nothing was sent."
            raise ArgumentError("confirmation_required", "A withdrawal must be confirmed.", hint)
        session.confirm(f"A transfer cannot be undone. Send {dollars(plan.units)} to this address?")
    try:
        with session.screen.waiting():
            record = session.do(withdrawals.send, plan.to, plan.units, plan.facilitator, plan.key, keep_open=True)
    except KeyboardInterrupt:
        session.screen.note(f"Interrupted. The withdrawal may have been sent. {money_out.RUN_AGAIN}")
        raise typer.Exit(Exit.INTERRUPTED) from None
    session.report(record.to_json(), money_out.withdrawal(record))
    sys.stdout.flush()
    session.do(withdrawals.close, record)
    if record.state in _EXITS:
        raise typer.Exit(_EXITS[record.state])


def reconcile(session: Session, since: Since = None, until: Until = None) -> None:
    """Check the books against the chain, and list transfers that are not ours."""
    from x402_trust.owner import reconciliation

    session.note_if_sandbox()
    with session.screen.progress("Reading blocks") as progress:
        found = session.do(reconciliation.reconcile, since, until, progress)
    session.report({"wallets": [each.to_json() for each in found]}, *map(money_out.books, found))
    if any(each.totals is None for each in found):
        raise typer.Exit(Exit.INCOMPLETE)
