"""The `spend` and `receipt` commands, which show where the money went."""

import csv
import json
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from x402_trust.base.money import usd_number
from x402_trust.cli import files
from x402_trust.cli.options import Since, Until
from x402_trust.cli.session import Session
from x402_trust.cli.views import money
from x402_trust.cli.views.cells import cell
from x402_trust.files import write_private

_JSON_LINES = (".jsonl", ".ndjson")


class GroupBy(StrEnum):
    HOST = "host"
    AGENT = "agent"
    DAY = "day"


def spend(
    session: Session,
    since: Since = None,
    until: Until = None,
    by: Annotated[GroupBy | None, typer.Option(case_sensitive=False, help="Show totals by this.")] = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write every payment to a .csv or .jsonl; - is stdout."),
    ] = None,
    undelivered: Annotated[bool, typer.Option("--undelivered", help="Only what was charged and never came.")] = False,
) -> None:
    """Show the wallet, its caps and its payments, or account for a period."""
    if undelivered and (by, output) == (None, None):
        _list_undelivered(session, since, until)
    elif (since, until, by, output) == (None, None, None, None):
        _overview(session)
    else:
        _statement(session, since, until, by, output, undelivered)
    session.note_if_sandbox()


def receipt(
    session: Session,
    payment_id: Annotated[int, typer.Argument(metavar="PAYMENT_ID", min=1, help="As `spend` shows it.")],
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="FILE", help="Default: stdout.")] = None,
) -> None:
    """Write one payment's evidence to a file that `verify` checks offline."""
    from x402_trust.owner import receipts

    document = session.do(receipts.make, payment_id)
    payment = document["payment"]
    if payment.get("delivered") is False:
        session.screen.warn(f"This payment's answer was {money.not_delivered(payment.get('httpStatus'))}.")
    if output is None or output == files.STANDARD_STREAM:
        session.screen.json(document)
        return
    write_private(Path(output), json.dumps(document, indent=2).encode() + b"\n")
    session.report({"paymentId": payment_id, "file": output}, cell(f"Wrote {output}."))


def _overview(session: Session) -> None:
    overview = session.call(lambda client: client.spend())
    # The session has already shown the warnings about settings.
    session.screen.warn(*(warning for warning in overview.warnings if warning not in session.settings.warnings))
    session.report(overview.to_json(), money.spend(overview))


def _list_undelivered(session: Session, since: int | None, until: int | None) -> None:
    from x402_trust.owner import statements

    payments = [entry.payment for entry in session.do(statements.undelivered, statements.Period.between(since, until))]
    document = {
        "undelivered": [payment.to_json() for payment in payments],
        "undeliveredCount": len(payments),
        "undeliveredUsd": usd_number(sum(payment.amount or 0 for payment in payments)),
    }
    session.report(document, money.undelivered(payments))


def _statement(
    session: Session, since: int | None, until: int | None, by: GroupBy | None, output: str | None, undelivered: bool
) -> None:
    from x402_trust.owner import statements

    period = statements.Period.between(since, until)
    with ExitStack() as stack:
        export = None
        if output is not None:
            to_stdout = output == files.STANDARD_STREAM
            as_lines = session.screen.as_json if to_stdout else Path(output).suffix.lower() in _JSON_LINES
            separator = None if as_lines else files.separator_for(output, instead=".csv, .tsv or .jsonl")
            export = _exporter(
                stack.enter_context(files.text_writer(output, session.screen.stdout)), statements.COLUMNS, separator
            )
        total, groups = session.do(statements.statement, period, by, export, only_undelivered=undelivered)
    view = money.statement(total, groups, by)
    if output == files.STANDARD_STREAM:
        session.screen.tell(view)
        return
    listed = {"by": by, "groups": [{str(by): name, **part.to_json()} for name, part in groups.items()]} if by else {}
    session.report({"total": total.to_json(), **listed}, view, cell(f"Wrote {output}." if output else "", "dim"))


def _exporter(
    file: TextIO, columns: tuple[str, ...], separator: str | None
) -> Callable[[Iterable[tuple[Any, ...]]], object]:
    """Return a function that writes rows to the file as CSV, or as JSON lines if there is no separator."""
    if separator is None:
        return lambda rows: file.writelines(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows)
    from x402_trust.owner.statements import csv_field

    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    writer.writerow(columns)
    return lambda rows: writer.writerows(map(csv_field, row) for row in rows)
