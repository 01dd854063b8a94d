"""The `saved` command, which lists, shows and exports the answers that were paid for."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import RenderableType

from x402_trust.base.text import without
from x402_trust.cli import files
from x402_trust.cli.options import Limit, Offset
from x402_trust.cli.session import Session
from x402_trust.cli.views import fetching, history, listings, money, report, scores, watches
from x402_trust.cli.views.cells import cell
from x402_trust.errors import ArgumentError
from x402_trust.files import NewFile

if TYPE_CHECKING:
    from x402_trust import Result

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


def saved(
    session: Session,
    answer_id: Annotated[int | None, typer.Argument(metavar="ID", help="Omit it to list them.")] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the answer's original bytes to a new, private file.")
    ] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete the answer, even if nobody has read it.")] = False,
    limit: Limit = None,
    offset: Offset = None,
) -> None:
    """List, show, export or delete the answers already paid for."""
    session.note_if_sandbox()
    if answer_id is None and (export or delete):
        message = f"{'--export' if export else '--delete'} needs the id of an answer."
        raise ArgumentError("invalid_arguments", message, "`x402-trust saved` lists them.")
    if export and delete:
        raise ArgumentError("invalid_arguments", "--export and --delete cannot be used together.", "Export it first.")
    if answer_id is None:
        _list(session, offset or 0, limit)
    elif delete:
        session.do(lambda core: core.service.saved.delete(answer_id))
        session.report({"savedId": answer_id, "deleted": True}, cell(f"Deleted answer {answer_id}."))
    elif export:
        _export(session, answer_id, export)
    else:
        _show(session, answer_id)


def _show(session: Session, answer_id: int) -> None:
    from x402_trust.client.shapes import watch_secrets

    result, size = session.do(lambda core: core.service.saved.describe(answer_id))
    if isinstance(result.data, dict):
        _show_seller_answer(session, result, size)
        return
    view = _VIEWS.get(type(result.data).__name__, lambda _: cell("Read this answer with --json."))
    raw = without({name: value for name, value in result.raw.items() if name != "secret"}, watch_secrets(result.raw))
    session.present(replace(result, raw=raw), view, spends=True)


def _show_seller_answer(session: Session, saved: "Result[dict[str, Any]]", size: int) -> None:
    from x402_trust.client.shapes import saved_goods_json

    screen, about = session.screen, saved.data
    if screen.as_json:
        screen.json(screen.marked(saved_goods_json(saved) | {"bytes": size}))
        return
    screen.warn(*saved.warnings)
    screen.show(cell(f"A seller's answer of {size:,} bytes. --export FILE writes it."))
    # These lines are not wrapped, so that a long token or URL can be copied.
    head = fetching.head(about["status"], about["contentType"], about.get("headers", {}).items())
    screen.write("".join(f"{line}\n" for line in head))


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
    screen = session.screen
    if str(path) == files.STANDARD_STREAM:
        raise ArgumentError("invalid_arguments", "--export writes only to a file.", "Name one, or use --json.")
    with NewFile(path, private=True) as file:
        result = session.do(lambda core: core.service.saved.read(answer_id, file))
    screen.warn(*result.warnings)
    if "secret" in result.raw:
        screen.warn("The file holds the watch's secret. Do not share it.")
    if screen.as_json:
        screen.json({"savedId": answer_id, "file": str(path), "verification": result.verification.to_json()})
    else:
        screen.show(cell(f"Wrote {path.stat().st_size:,} bytes to {path}."), money.footer(result, kept=True))
