"""Defines the formats of the state, and migrates a SQLite database to one of them.

Format n is the result of running the scripts in `migrations/sqlite/` up to n.sql. PostgreSQL has the same tables and
columns, so these scripts also tell us which tables are ours in a database that other programs use too.
"""

import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import cache
from graphlib import TopologicalSorter
from importlib.resources import files

from x402_trust.store.database import FORMAT_VERSION

APPLICATION_ID = int.from_bytes(b"x402")


def format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def migrate(db: sqlite3.Connection, to: int = FORMAT_VERSION, back_up: Callable[[int], None] | None = None) -> None:
    """Migrate the database in one transaction, so that a crash leaves the old format intact.

    `back_up` is called with the old format's number before anything is changed, while no other process can write.
    """
    if format_of(db) >= to:
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        # Read the format again under the lock, because another process may have migrated the file in the meantime.
        found = format_of(db)
        if back_up and 0 < found < to:
            back_up(found)
        for version in range(found + 1, to + 1):
            for statement in _statements(script(f"sqlite/{version}")):
                db.execute(statement)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {version}")


@cache
def tables_of(version: int) -> Mapping[str, int]:
    """The tables of a format, each with the number of rows that it has in a new database.

    A table is listed after the tables that its foreign keys refer to.
    """
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        migrate(db, version)
        names = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'").fetchall()
        referred_to = 'SELECT "table" FROM pragma_foreign_key_list(?1) WHERE "table" != ?1'
        order = TopologicalSorter({name: [other for (other,) in db.execute(referred_to, (name,))] for (name,) in names})
        return {name: db.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in order.static_order()}


@cache
def columns_of(version: int) -> frozenset[tuple[str, str]]:
    """The columns that a format has, as (table, column)."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        migrate(db, version)
        return columns_in(db)


def columns_in(db: sqlite3.Connection) -> frozenset[tuple[str, str]]:
    query = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
    return frozenset((table, column) for table, column in db.execute(query))


def script(name: str) -> str:
    return files(__package__).joinpath("migrations", f"{name}.sql").read_text("utf-8")


def _statements(script: str) -> Iterator[str]:
    """Split a script into statements. We cannot use `executescript`, because it commits the open transaction first."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
