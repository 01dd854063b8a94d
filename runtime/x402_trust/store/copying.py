"""Opens the state in SQLite or PostgreSQL, and copies all of it to another place."""

from contextlib import closing
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from x402_trust.errors import ArgumentError, SettingsError
from x402_trust.settings import Settings
from x402_trust.store import bodies
from x402_trust.store.body_files import BodyFiles
from x402_trust.store.database import BODY_TABLES, FORMAT_VERSION, Database, Snapshot, Transaction, insertion
from x402_trust.store.migrate import tables_of
from x402_trust.store.sqlite import FILE_NAME, SqliteDatabase


class Copied(NamedTuple):
    # The number of rows in each table.
    rows: dict[str, int]
    warnings: list[str]


def place_of(settings: Settings) -> str | Path:
    return settings._state_path / FILE_NAME if settings.database_url is None else settings.database_url


def open_database(place: str | Path) -> Database:
    """Open a database. A `Path` means a SQLite file, and a string is the URL of a PostgreSQL database."""
    if isinstance(place, Path):
        return SqliteDatabase(place)
    try:
        from x402_trust.store.postgres.database import PostgresDatabase
    except ImportError:
        hint = (
            "Install again with the extra `postgres`, as in `pipx install --force '.[postgres]'` in a checkout. "
            "For x402-trust-slim, that is `pip install './slim[postgres]'`."
        )
        raise SettingsError("invalid_settings", "PostgreSQL's driver, psycopg, is not installed.", hint) from None
    return PostgresDatabase(place)


def copy(source: Database, target: Database) -> Copied:
    """Copy a consistent view of the source, completely or not at all.

    The source is only read. A new file gets the source's format, so that the release which wrote the source can also
    open the backup. Any other target gets the current format.
    """
    if source.place == target.place:
        raise ArgumentError("target_not_empty", "The target is the state itself.", "Name another place.")
    # A snapshot neither migrates the target nor takes its write lock. So naming a database that is in use by mistake
    # does not stop its payments.
    with target.snapshot() as present:
        _check_empty(present, target.place)
    with source.snapshot() as old:
        if not old.version:
            hint = "Check the path and the settings."
            raise ArgumentError("unreadable_file", f"There is no state at {source.place}.", hint)
        if old.version == FORMAT_VERSION:
            return _load(old, target, source)
        if isinstance(target, SqliteDatabase) and present.version <= old.version:
            return _write_file(old, target.path)
        return _load_migrated(old, target)


def _load_migrated(old: Snapshot, target: Database) -> Copied:
    """Migrate a temporary copy of the source, and load that."""
    with TemporaryDirectory(prefix="x402-trust-") as directory:
        path = Path(directory).absolute() / FILE_NAME
        _write_file(old, path)
        with closing(SqliteDatabase(path)) as migrated, migrated.transaction("read") as db:
            return _load(Snapshot(FORMAT_VERSION, db.stream), target)


def _write_file(old: Snapshot, path: Path) -> Copied:
    with closing(SqliteDatabase(path, old.version)) as file:
        return _load(old, file)


def _load(old: Snapshot, target: Database, source: Database | None = None) -> Copied:
    """Copy the snapshot's rows into the target, which must have the same format.

    Pass the snapshot's `source` if its format can have bodies in files.
    """
    tables, files = tables_of(old.version), source.body_files if source else None
    with target.transaction("write") as new:
        copied = Snapshot(old.version, new.stream)
        with new.loading():
            _check_empty(copied, target.place)
            for table in tables:
                _copy_table(old, new, table)
            cut_short = _copy_files(old, new, files) if files else {}
        if source and cut_short:
            # A snapshot does not hold a file. If its answer was deleted in the meantime, the copy leaves it out too.
            with source.snapshot() as now:
                for body_id in cut_short.keys() - {row["body_id"] for row in now.stream(bodies.IN_PIECES_BY_ANSWER)}:
                    bodies.discard(new, body_id)
                    del cut_short[body_id]
        rows = {table: _count(copied, table) for table in tables}
    if files and cut_short:
        message, hint = bodies.on_missing_files(cut_short.values(), files)
        return Copied(rows, [f"{message} The copy lacks that part too. {hint}"])
    return Copied(rows, [])


def _copy_table(old: Snapshot, new: Transaction, table: str) -> None:
    new.execute(f"DELETE FROM {table}")
    rows = old.stream(f"SELECT * FROM {table}")
    # An answer's body may be 32 MB, so bodies are copied only a few at a time.
    while batch := [dict(row) for row in islice(rows, 4 if table in BODY_TABLES else 1000)]:
        new.executemany(insertion(table, batch[0]), batch)
    if (had := _count(old, table)) != (has := _count(Snapshot(old.version, new.stream), table)):
        message = f"The table {table} has {had} rows, and its copy {has}."
        raise SettingsError("copy_failed", message, "The target was left empty. Please report this.")


def _copy_files(old: Snapshot, new: Transaction, files: BodyFiles) -> dict[str, int]:
    """Add the rest of each large body as further pieces, so that a backup is a single file.

    Returns the id of each body that lacks some of its bytes, with the id of its answer.
    """
    cut_short = {}
    for answer in list(old.stream(bodies.IN_PIECES_BY_ANSWER)):
        body_id, position = answer["body_id"], answer["in_pieces"]
        number = bodies.count_pieces(new, body_id)
        while piece := files.read(body_id, position):
            number, position = number + 1, position + len(piece)
            bodies.add_piece(new, body_id, number, piece)
        if position < answer["size"]:
            cut_short[body_id] = answer["id"]
    return cut_short


def _check_empty(state: Snapshot, place: str) -> None:
    for table, rows_when_new in tables_of(state.version).items():
        if list(state.stream(f"SELECT 1 FROM {table} LIMIT 1 OFFSET {rows_when_new}")):
            hint = "Name a new file or an empty database. Nothing was changed."
            raise ArgumentError("target_not_empty", f"The target, {place}, is not empty.", hint)


def _count(state: Snapshot, table: str) -> int:
    [row] = state.stream(f"SELECT count(*) FROM {table}")
    return int(row[0])
