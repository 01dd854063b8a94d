"""Many endpoints at once. Whatever can be refused is refused before the first payment."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from x402_trust.base.text import keys_in, without
from x402_trust.cli import files
from x402_trust.cli.exits import Exit
from x402_trust.cli.options import Fresh, Yes
from x402_trust.cli.session import Session
from x402_trust.cli.sheets import Entry, read_entries
from x402_trust.cli.views import money
from x402_trust.cli.views import scores as views
from x402_trust.cli.views.cells import price
from x402_trust.errors import ArgumentError, PaymentRequiredError
from x402_trust_api.operations import LOCAL_TOOLS

if TYPE_CHECKING:
    from x402_trust import Scores

_MEGABYTES = 10
_MAX_URLS: int = next(p.schema["maxItems"] for p in LOCAL_TOOLS["x402_score_many"].parameters if p.name == "resources")
_SOURCES = f"URLs, text lists or CSV files; - or nothing is stdin. Up to {_MAX_URLS:,} URLs and {_MEGABYTES} MB a file."


def bulk(
    session: Session,
    sources: Annotated[list[str] | None, typer.Argument(metavar="URL|FILE", help=_SOURCES)] = None,
    column: Annotated[str | None, typer.Option(metavar="NAME", help="The URLs' column, by header or number.")] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Write CSV, or TSV to a .tsv; - is stdout.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan and its price.")] = False,
    bulk_only: Annotated[bool, typer.Option("--bulk-only", help="No single look-ups, which publish new URLs.")] = False,
    skip_invalid: Annotated[bool, typer.Option("--skip-invalid", help="Go on without what is not a URL.")] = False,
    fresh: Fresh = False,
    yes: Yes = False,
) -> None:
    """Score many endpoints for the least money.

    The price is shown first, and on a terminal you are asked. --max-usd caps the whole plan.
    """
    from x402_trust.client.shapes import scores_json
    from x402_trust.planner.caps import check_can_finish

    screen = session.screen
    if not sources and (sys.stdin is None or sys.stdin.isatty()):
        raise _refusal("There is nothing to score.", "Give URLs or a file, or pipe a list in.")
    sources = sources or [files.STANDARD_STREAM]
    resources = _resources(session, sources, column, skip_invalid=skip_invalid)
    if output is not None:
        _check_output(output, sources, as_json=screen.as_json)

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
        check_can_finish(planned.plan, session.settings, session.ask(lambda client: client.spend()))
        if ask:
            session.confirm(f"Pay {price(planned.plan.price_usd)}?", planned.plan)
    # While the question waits, saved answers expire and the price can rise. What was agreed to is the most paid.
    client = session.client_capped_at(planned.plan.price_usd) if ask else session.client
    try:
        with screen.progress() as progress:
            scores = client.score_many(resources=resources, bulk_only=bulk_only, fresh=fresh, progress=progress)
    except PaymentRequiredError as refusal:
        if ask and refusal.reason in ("call_cap", "auto_pay_off"):
            refusal.message = f"The price has risen above the {price(planned.plan.price_usd)} that you agreed to."
            refusal.hint = "Run the command again; with --yes, only --max-usd limits the price."
        raise
    _deliver(session, scores, output)


def _resources(session: Session, sources: list[str], column: str | None, *, skip_invalid: bool) -> list[str]:
    entries: list[Entry] = []
    for position, source in enumerate(sources, 1):
        if "://" in source:
            entries.append(Entry(f"argument {position}", source.strip()))
        else:
            entries += read_entries(_text(source), files.label(source), column)
    if len(entries) > _MAX_URLS:
        raise _refusal(f"There are {len(entries):,} URLs, and the limit is {_MAX_URLS:,}.", "Split the list.")
    faults = {entry: fault for entry in entries if (fault := _fault(entry))}
    if faults and not skip_invalid:
        others = f" In all, {len(faults):,} entries are invalid." if len(faults) > 1 else ""
        raise _refusal(
            next(iter(faults.values())) + others, "Correct the list, or pass --skip-invalid. Nothing was paid."
        )
    session.screen.warn(*faults.values())
    return [entry.text for entry in entries if entry not in faults]


def _text(source: str) -> str:
    try:
        return files.read_text(source, _MEGABYTES)
    except ArgumentError as error:
        if error.reason == "unreadable_file":
            error.hint = "Check the path. If it is a URL, start it with https://."
        raise


def _fault(entry: Entry) -> str | None:
    from x402_trust.base import urls

    try:
        if "\ufffd" in entry.text:
            raise ValueError("holds a character that is not UTF-8; save the file as CSV UTF-8")
        urls.parse(entry.text)
    except ValueError as error:
        return f"{urls.shown(without(entry.text, keys_in(entry.text)))!r} ({entry.place}) {error}."
    return None


def _check_output(output: str, sources: list[str], *, as_json: bool) -> None:
    if output == files.STANDARD_STREAM:
        if as_json:
            raise _refusal("--json and --output - both want stdout.", "Give --output a file.")
        return
    files.separator_for(output)
    path = Path(output)
    files.check_writable(path)
    inputs = [source for source in sources if "://" not in source and source != files.STANDARD_STREAM]
    if path.exists() and any(map(path.samefile, inputs)):
        raise _refusal(f"--output would overwrite the list in {output}.", "Choose another path.")


def _deliver(session: Session, scores: "Scores", output: str | None) -> None:
    from x402_trust.client.shapes import scores_json

    screen = session.screen
    screen.warn(*scores.warnings, *dict.fromkeys(f"{error['error']} {error['hint']}" for error in scores.errors))
    complete = not scores.missing
    if output is not None and output != files.STANDARD_STREAM:
        try:
            files.write_bytes(Path(output), views.as_csv(scores, files.separator_for(output)).encode())
            screen.note(f"Wrote {output}.")
        except ArgumentError as error:
            screen.warn(f"{error.message} The verdicts follow here instead.")
            output, complete = None, False
    if screen.as_json:
        screen.json(scores_json(scores))
    elif output == files.STANDARD_STREAM:
        screen.write(views.as_csv(scores))
        screen.tell(views.summary(scores))
    else:
        screen.show("" if output else views.verdicts(scores), views.summary(scores))
    if any(error.get("payment", {}).get("state") in ("sent", "unknown") for error in scores.errors):
        raise typer.Exit(Exit.PAYMENT_UNKNOWN)
    if not complete:
        raise typer.Exit(Exit.INCOMPLETE)


def _refusal(message: str, fix: str) -> ArgumentError:
    return ArgumentError("invalid_arguments", message, fix)
