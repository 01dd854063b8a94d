"""The free look-ups."""

from typing import Annotated

import typer

from x402_trust.cli.options import Limit, Offset
from x402_trust.cli.session import Session
from x402_trust.cli.views import listings, report

Words = Annotated[list[str], typer.Argument(metavar="WORDS", help="What to look for.")]


def search(session: Session, words: Words, limit: Limit = None, offset: Offset = None) -> None:
    """Find endpoints by part of a host, URL or name."""
    session.call_and_present(
        lambda client: client.search(query=" ".join(words), limit=limit, offset=offset), listings.search
    )


def find(session: Session, words: Words, limit: Limit = None) -> None:
    """Find endpoints by what they do, in plain words."""
    session.call_and_present(
        lambda client: client.semantic_search(query=" ".join(words), limit=limit), listings.matches
    )


def leaderboard(session: Session, limit: Limit = None, offset: Offset = None) -> None:
    """List the best hosts by mean trust score."""
    session.call_and_present(lambda client: client.trust_leaderboard(limit=limit, offset=offset), listings.leaderboard)


def providers(session: Session, limit: Limit = None, offset: Offset = None) -> None:
    """List the hosts whose operator proved its identity."""
    session.call_and_present(lambda client: client.verified_providers(limit=limit, offset=offset), listings.providers)


def stats(session: Session) -> None:
    """Show totals for all of x402."""
    session.call_and_present(lambda client: client.ecosystem_stats(), listings.stats)


def preview(session: Session) -> None:
    """Show three sample reports."""
    session.call_and_present(lambda client: client.trust_preview(), report.preview)
