"""The commands that show what came of the money that each seller was paid."""

from x402_trust.cli.options import Limit, Offset
from x402_trust.cli.paging import show_a_page
from x402_trust.cli.session import Session
from x402_trust.cli.views import sellers as views


def sellers(session: Session, limit: Limit = None, offset: Offset = None) -> None:
    """List what each seller was paid, and what it delivered."""
    from x402_trust.owner import sellers

    show_a_page(session, "sellers", sellers.listing, views.sellers, offset, limit)
