"""The `bulk` command, which scores many endpoints. It checks its input and its output file before it pays anything."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from x402_trust.cli import files
from x402_trust.cli.exits import Exit
from x402_trust.cli.options import Fresh, Yes
from x402_trust.cli.screen import Screen
from x402_trust.cli.session import Session
from x402_trust.cli.sheets import copies
from x402_trust.cli.sheets.sources import (
    MAX_URLS,
    MEGABYTES,
    Column,
    Sheet,
    SkipInvalid,
    UrlList,
    invalid_arguments,
    is_url,
    read,
)
from x402_trust.cli.views import money
from x402_trust.cli.views import scores as views
from x402_trust.cli.views.cells import price
from x402_trust.errors import ArgumentError, PaymentRequiredError, with_facts

if TYPE_CHECKING:
    from x402_trust import Scores

_SOURCES = f"URLs, or text, CSV or .xlsx files; - or nothing is stdin. Up to {MAX_URLS:,} URLs, {MEGABYTES} MB a file."
_KEEP = f"Write your own columns and rows, and add {', '.join(views.ADDED)}. The default for a workbook."

_Render = Callable[["Scores"], bytes]


def bulk(
    session: Session,
    sources: Annotated[list[str] | None, typer.Argument(metavar="URL|FILE", help=_SOURCES)] = None,
    sheet: Sheet = None,
    column: Column = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Write .xlsx, .tsv or CSV; - is stdout.")
    ] = None,
    keep_columns: Annotated[bool | None, typer.Option("--keep-columns/--no-keep-columns", help=_KEEP)] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan and its price.")] = False,
    bulk_only: Annotated[bool, typer.Option("--bulk-only", help="No single look-ups, which publish new URLs.")] = False,
    skip_invalid: SkipInvalid = False,
    fresh: Fresh = False,
    yes: Yes = False,
) -> None:
    """Score many endpoints for the least money.

    The price is shown first. In a terminal, you are then asked to confirm it. --max-usd caps the whole plan.
    """
    from x402_trust.client.shapes import scores_json
    from x402_trust.planner.caps import check_can_finish

    screen = session.screen
    if not sources and (sys.stdin is None or sys.stdin.isatty()):
        raise invalid_arguments("There is nothing to score.", "Give URLs or a file, or pipe a list in.")
    sources = sources or [files.STANDARD_STREAM]
    if keep_columns and output is None and not dry_run:
        raise invalid_arguments(
            "--keep-columns writes a copy of the list.", "Name it with --output, or give --output - for stdout."
        )
    given = read(screen, sources, sheet, column, skip_invalid=skip_invalid)
    # Duplicate URLs stay in, so that the plan can report them, unless they would take the list over its limit.
    resources = given.urls if len(given.urls) <= MAX_URLS else list(dict.fromkeys(given.urls))
    if output is not None:
        _check_output(output, sources, as_json=screen.as_json)
    elif given.is_workbook and not (dry_run or screen.as_json):
        screen.note("With --output FILE.xlsx, the verdicts go into a copy of the workbook.")
    render = _renderer(screen, given, output or files.STANDARD_STREAM, keep_columns if output else False)

    planned = session.client.score_many(resources=resources, bulk_only=bulk_only, fresh=fresh, dry_run=True)
    if dry_run:
        screen.warn(*planned.warnings)
        if screen.as_json:
            screen.json(scores_json(planned))
        else:
            screen.show(money.plan(planned.plan))
        return
    screen.tell(money.plan(planned.plan))
    ask = screen.interactive and not yes
    if planned.plan.price:
        check_can_finish(planned.plan, session.settings, session.call(lambda client: client.spend()))
        if ask:
            session.confirm(f"Pay {price(planned.plan.price_usd)}?", planned.plan)
    # Saved answers can expire while the user decides, which raises the price. Never pay more than was agreed.
    client = session.client_capped_at(planned.plan.price_usd) if ask else session.client
    try:
        with screen.progress() as progress:
            scores = client.score_many(resources=resources, bulk_only=bulk_only, fresh=fresh, progress=progress)
    except PaymentRequiredError as refused:
        if ask and refused.reason in ("call_cap", "auto_pay_off"):
            message = f"The price has risen above the {price(planned.plan.price_usd)} that you agreed to."
            hint = "Run the command again; with --yes, only --max-usd limits the price."
            raise with_facts(refused, message=message, hint=hint) from None
        raise
    _deliver(session, scores, output, render)


def _check_output(output: str, sources: list[str], *, as_json: bool) -> None:
    if output == files.STANDARD_STREAM:
        if as_json:
            raise invalid_arguments("--json and --output - both want stdout.", "Give --output a file.")
        return
    if any(files.is_same(Path(output), source) for source in sources if not is_url(source)):
        raise invalid_arguments(f"--output would overwrite the list in {output}.", "Choose another path.")
    files.check_writable(Path(output))


def _renderer(screen: Screen, given: UrlList, output: str, keep_columns: bool | None) -> _Render:
    to_workbook = Path(output).suffix.lower() == ".xlsx"
    separator = None if to_workbook else files.separator_for(output, ".xlsx, .csv or .tsv, or use --json")
    original = given.only_file
    if keep_columns is None:
        keep_columns = given.is_workbook or (original is not None and to_workbook)
    if not keep_columns:
        return (lambda scores: views.as_csv(scores, separator).encode()) if separator else _as_workbook
    if original is None:
        raise invalid_arguments("--keep-columns copies one file.", "Give one file, and no other URLs.")
    copy = copies.prepare(original, views.ADDED, separator)
    screen.warn(*copy.warnings)
    if copy.layout.is_rerun:
        screen.note(f"The copy gets new values in the columns of an earlier run: {', '.join(copy.layout.names)}.")
    elif tuple(copy.layout.names) != views.ADDED:
        screen.note(f"The list uses one of our names, so the added columns are {', '.join(copy.layout.names)}.")
    return lambda scores: copy.filled(views.added(scores, original.entries, given.faults))


def _as_workbook(scores: "Scores") -> bytes:
    from x402_trust.cli.sheets.xlsx import new_workbook

    return new_workbook(views.as_rows(scores))


def _deliver(session: Session, scores: "Scores", output: str | None, render: _Render) -> None:
    from x402_trust.client.shapes import scores_json

    screen = session.screen
    screen.warn(*scores.warnings, *dict.fromkeys(f"{error['error']} {error['hint']}" for error in scores.errors))
    complete = not scores.missing
    if output is not None and output != files.STANDARD_STREAM:
        try:
            files.write_bytes(Path(output), render(scores))
            screen.note(f"Wrote {output}.")
        except ArgumentError as error:
            screen.warn(f"{error.message} The verdicts follow here instead.")
            output, complete = None, False
    if screen.as_json:
        screen.json(scores_json(scores))
    elif output == files.STANDARD_STREAM:
        screen.write(render(scores))
        screen.tell(views.summary(scores))
    else:
        screen.show("" if output else views.verdicts(scores), views.summary(scores))
    if any(error.get("payment", {}).get("state") in ("sent", "unknown") for error in scores.errors):
        raise typer.Exit(Exit.PAYMENT_UNKNOWN)
    if not complete:
        raise typer.Exit(Exit.INCOMPLETE)
