"""Backing up and moving the state."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from x402_trust.cli.session import Session
from x402_trust.cli.views.cells import cell, table
from x402_trust.errors import ArgumentError


def copy(
    session: Session,
    to: Annotated[str, typer.Option(metavar="FILE_OR_URL", help="A new file, a directory or an empty database.")],
    source: Annotated[
        str | None, typer.Option("--from", metavar="FILE_OR_URL", help="A backup to copy, in place of the state.")
    ] = None,
) -> None:
    """Copy all state to a file or to PostgreSQL. This is also the backup: it never changes its source."""
    from x402_trust.store import copying
    from x402_trust.store.sqlite import FILE_NAME

    def place(text: str) -> str | Path:
        if "://" in text:
            return text
        path = Path(text).expanduser().absolute()
        return path / FILE_NAME if path.is_dir() or text.endswith(("/", "\\")) else path

    if session.sandbox:
        raise ArgumentError("invalid_arguments", "The sandbox keeps no state to copy.", "Leave out --sandbox.")
    origin = place(source) if source else copying.place_of(session.settings)
    with closing(copying.open_database(origin)) as old, closing(copying.open_database(place(to))) as new:
        counts, warnings = copying.copy(old, new)
    summary = cell(f"Copied to {new.place}. The counts on both sides are equal.")
    session.report(
        {"to": new.place, "rows": counts, "warnings": warnings}, table(("Table", ">Rows"), counts.items()), summary
    )
    session.screen.warn(*warnings)
