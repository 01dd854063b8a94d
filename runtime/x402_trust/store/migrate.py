"""Bringing a state file to the current format. Format n is what the scripts in `migrations/` up to n.sql make."""

import sqlite3
from collections.abc import Iterator
from importlib.resources import files

from x402_trust.store.database import FORMAT_VERSION

APPLICATION_ID = int.from_bytes(b"x402")


def format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def migrate(db: sqlite3.Connection) -> None:
    """All steps are one transaction, so a crash leaves the old format whole."""
    if format_of(db) >= FORMAT_VERSION:
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        # Read again under the lock, as another process may have been quicker.
        for version in range(format_of(db) + 1, FORMAT_VERSION + 1):
            for statement in _statements(script(f"sqlite/{version}")):
                db.execute(statement)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {version}")


def script(name: int | str) -> str:
    return files(__package__).joinpath("migrations", f"{name}.sql").read_text("utf-8")


def _statements(script: str) -> Iterator[str]:
    """One at a time, as `executescript` would commit the transaction first."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
