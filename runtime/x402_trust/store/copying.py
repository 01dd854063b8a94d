"""Opening the state wherever it is, and copying all of it to another place."""

from itertools import islice
from pathlib import Path

from x402_trust.errors import ArgumentError, SettingsError
from x402_trust.settings import Settings
from x402_trust.store.database import Database, Transaction, insertion
from x402_trust.store.sqlite import FILE_NAME, SqliteDatabase

# Each comes after those that it refers to.
RECORDS = (
    *("payments", "answers", "answer_bodies", "answer_verifications", "scored_urls", "watches"),
    *("decisions", "reports", "denials", "approvals", "freezes", "budgets", "agents"),
)
# Triggers may have filled these as the records arrived.
_TOTALS = ("run_totals", "minute_totals", "answer_totals")


def place_of(settings: Settings) -> str | Path:
    return settings._state_path / FILE_NAME if settings.database_url is None else settings.database_url


def open_database(place: str | Path) -> Database:
    """A path is a state file, and text is the URL of a PostgreSQL database."""
    if isinstance(place, Path):
        return SqliteDatabase(place)
    try:
        from x402_trust.store.postgres import PostgresDatabase
    except ImportError:
        hint = "Install again with the extra `postgres`, as in `pipx install --force '.[postgres]'` in a checkout."
        raise SettingsError("invalid_settings", "PostgreSQL's driver, psycopg, is not installed.", hint) from None
    return PostgresDatabase(place)


def copy(source: Database, target: Database) -> dict[str, int]:
    """Copy one moment of the source, all or nothing. Returns the number of rows in each table."""
    if source.place == target.place:
        raise ArgumentError("target_not_empty", "The target is the state itself.", "Name another place.")
    # The first look takes no lock, so that naming a database in use does not hold up its payments.
    with target.transaction("read") as new:
        _check_empty(new, target.place)
    with target.transaction("write") as new, new.loading(), source.transaction("read") as old:
        _check_empty(new, target.place)
        for table in (*RECORDS, *_TOTALS):
            new.execute(f"DELETE FROM {table}")
            rows = old.stream(f"SELECT * FROM {table}")
            # An answer's body may be 32 MB.
            while batch := [dict(row) for row in islice(rows, 4 if table == "answer_bodies" else 1000)]:
                new.executemany(insertion(table, batch[0]), batch)
            if (had := _count(old, table)) != (has := _count(new, table)):
                message = f"The table {table} has {had} rows, and its copy {has}."
                raise SettingsError("copy_failed", message, "The target was left empty. Please report this.")
        return {table: _count(new, table) for table in RECORDS}


def _check_empty(db: Transaction, place: str) -> None:
    if any(db.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone() for table in RECORDS):
        hint = "Name a new file or an empty database. Nothing was changed."
        raise ArgumentError("target_not_empty", f"The target, {place}, is not empty.", hint)


def _count(db: Transaction, table: str) -> int:
    return int(db.execute(f"SELECT count(*) FROM {table}").fetchone()[0])
