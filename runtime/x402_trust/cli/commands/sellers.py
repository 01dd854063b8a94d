"""The `sellers` and `claim` commands: what each seller delivered, and asking for the rest of the money back."""

from pathlib import Path
from typing import Annotated

import typer

from x402_trust.base import parsers
from x402_trust.cli import files
from x402_trust.cli.options import Limit, Offset, Since, Until, parsed_by
from x402_trust.cli.paging import show_a_page
from x402_trust.cli.session import Session
from x402_trust.cli.views import sellers as views
from x402_trust.errors import ArgumentError


def sellers(session: Session, limit: Limit = None, offset: Offset = None) -> None:
    """List what each seller was paid, and what it delivered."""
    from x402_trust.owner import sellers

    show_a_page(session, "sellers", sellers.listing, views.sellers, offset, limit)


def claim(
    session: Session,
    host: Annotated[str, typer.Argument(metavar="HOST", parser=parsed_by(parsers.host), help="As `sellers` shows it.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="The zip file. It must be new.")],
    since: Since = None,
    until: Until = None,
) -> None:
    """Write a letter and the receipts for what a seller never delivered."""
    from x402_trust.owner import claims, statements

    if output == files.STANDARD_STREAM:
        raise ArgumentError("invalid_arguments", "A claim cannot go to stdout.", "Name a file, such as claim.zip.")
    written = session.do(claims.write, host, Path(output), statements.Period.between(since, until))
    session.report(written.to_json(), views.claim(written))
    session.screen.warn(*written.warnings)
