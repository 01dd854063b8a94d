"""What was paid, and the answers that it bought."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import RenderableType

from x402_trust.cli import files
from x402_trust.cli.options import Limit, Offset
from x402_trust.cli.session import Session
from x402_trust.cli.views import history, listings, money, report, scores, watches
from x402_trust.cli.views.cells import cell
from x402_trust.errors import ArgumentError

_FORGETFUL = "The sandbox starts afresh with each command, so it has nothing from earlier ones."
_VIEWS: dict[str, Callable[[Any], RenderableType]] = {
    "Alternatives": listings.alternatives,
    "BulkScores": scores.batch,
    "EcosystemStats": listings.stats,
    "EndpointHistory": history.history,
    "Leaderboard": listings.leaderboard,
    "SearchResults": listings.search,
    "SemanticSearchResults": listings.matches,
    "TrustPreview": report.preview,
    "TrustReport": report.card,
    "VerifiedProviders": listings.providers,
    "Watch": watches.watch,
    "WatchEvents": watches.events,
    "WatchRenewal": watches.renewal,
    "WatchView": watches.watch,
}


def spend(session: Session) -> None:
    """Show the wallet, its caps and its recent payments."""
    account, screen = session.ask(lambda client: client.spend()), session.screen
    # The session has already shown the warnings about settings.
    screen.warn(*(warning for warning in account.warnings if warning not in session.settings.warnings))
    if screen.as_json:
        screen.json(screen.marked(account.to_json()))
    else:
        screen.show(money.spend(account))
    if session.sandbox:
        screen.note(_FORGETFUL)


def saved(
    session: Session,
    answer_id: Annotated[int | None, typer.Argument(metavar="ID", help="Omit it to list them.")] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the answer's original bytes to a new, private file.")
    ] = None,
    limit: Limit = None,
    offset: Offset = None,
) -> None:
    """List, show or export the answers already paid for."""
    if session.sandbox:
        session.screen.note(_FORGETFUL)
    if answer_id is None and export:
        raise ArgumentError(
            "invalid_arguments", "--export needs the id of an answer.", "`x402-trust saved` lists them."
        )
    if answer_id is None:
        _list(session, offset or 0, limit)
    elif export:
        _export(session, answer_id, export)
    else:
        _show(session, answer_id)


def _show(session: Session, answer_id: int) -> None:
    from x402_trust.client.shapes import without_secret

    result = session.client.saved(id=answer_id)
    view = _VIEWS.get(type(result.data).__name__, lambda _: cell("Read this answer with --json."))
    raw = {
        name: value for name, value in without_secret(result.raw, "***").items() if (name, value) != ("secret", "***")
    }
    session.present(replace(result, raw=raw), view, spends=True)


def _list(session: Session, offset: int, limit: int | None) -> None:
    screen = session.screen
    answers = session.client.saved(offset=offset, limit=limit)
    end = offset + len(answers)
    more = {"nextOffset": end} if session.client.saved(offset=end, limit=1) else {}
    if screen.as_json:
        screen.json(screen.marked({"answers": [answer.to_json() for answer in answers], **more}))
    else:
        screen.show(money.saved(answers), cell(f"For more: --offset {end}" if more else "", "dim"))


def _export(session: Session, answer_id: int, path: Path) -> None:
    result, screen = session.client.saved(id=answer_id), session.screen
    if str(path) == files.STANDARD_STREAM:
        raise ArgumentError("invalid_arguments", "--export writes only to a file.", "Name one, or use --json.")
    files.write_private(path, result.content)
    screen.warn(*result.warnings)
    if "secret" in result.raw:
        screen.warn("The file holds the watch's secret. Do not share it.")
    if screen.as_json:
        screen.json({"savedId": answer_id, "file": str(path), "verification": result.verification.to_json()})
    else:
        screen.show(cell(f"Wrote {len(result.content):,} bytes to {path}."), money.receipt(result, kept=True))
