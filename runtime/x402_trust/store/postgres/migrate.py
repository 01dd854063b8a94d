"""Migrates a PostgreSQL database to the current format, with the scripts in `migrations/postgres/`.

All steps run in one transaction, so a crash leaves the old format intact. The transaction holds the write lock. Servers
that start together therefore migrate one after another, and a server of an older release sees the new format before it
can write.
"""

import math
import time
from contextlib import suppress

import psycopg
from psycopg import errors

from x402_trust.store.database import FORMAT_VERSION
from x402_trust.store.migrate import script, tables_of
from x402_trust.store.postgres.connection import LOCAL_SETTINGS, WRITERS_LOCK, Connection, PostgresTransaction

# Format 1 existed only in SQLite.
_FIRST_FORMAT = 2
# PostgreSQL looks for a deadlock after a wait of one second, and then cancels one of the transactions. We stop waiting
# before that, so that no other transaction is cancelled.
_LOCK_MILLISECONDS = 400
_ATTEMPTS = 6
# The pause between two attempts lets the servers of the older release get on with their work.
_PAUSE_SECONDS = 0.4
_NO_TIMEOUT = "SET LOCAL statement_timeout = 0"


class TablesInUse(psycopg.OperationalError):
    """Another program kept reading the tables, so the migration could not begin."""


def format_of(connection: Connection) -> int:
    """The database's format, or 0 if it has none of our tables."""
    # `to_regclass` could answer from a cache that was filled before another server made the table.
    query = "SELECT 1 FROM pg_class WHERE relname = 'x402_format' AND pg_table_is_visible(oid)"
    if not connection.execute(query).fetchone():
        return 0
    [(version,)] = connection.execute("SELECT max(version) FROM x402_format")
    if (version or 0) < _FIRST_FORMAT:
        raise psycopg.DataError("the table x402_format holds no format version")
    return int(version)


def migrate(db: PostgresTransaction) -> None:
    """Migrate without a deadline, because a large ledger takes long and another server may be migrating it already."""
    db.deadline = math.inf
    for _ in range(_ATTEMPTS):
        with suppress(TablesInUse), db.connection.transaction():
            return _run_scripts(db.connection)
        time.sleep(_PAUSE_SECONDS)
    raise TablesInUse


def _run_scripts(connection: Connection) -> None:
    connection.execute(
        f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {LOCAL_SETTINGS}; SET LOCAL enable_seqscan = on;"
        f" {_NO_TIMEOUT}; {WRITERS_LOCK}"
    )
    # Read the format again under the lock, because another server may have migrated the database in the meantime.
    found = format_of(connection)
    if 0 < found < FORMAT_VERSION:
        _lock_tables(connection, found)
    for version in range(max(found + 1, _FIRST_FORMAT), FORMAT_VERSION + 1):
        connection.execute(script(f"postgres/{version}"))
        connection.execute(f"UPDATE x402_format SET version = {version}")


def _lock_tables(connection: Connection, version: int) -> None:
    """Lock all our tables at once, or raise `TablesInUse`.

    Readers do not take the write lock, so a script that locked one table at a time could deadlock with a reader.
    """
    try:
        connection.execute(f"SET LOCAL statement_timeout = {_LOCK_MILLISECONDS}")
        connection.execute(f"LOCK TABLE {', '.join(tables_of(version))} IN ACCESS EXCLUSIVE MODE")
        connection.execute(_NO_TIMEOUT)
    except (errors.QueryCanceled, errors.LockNotAvailable, errors.DeadlockDetected):
        raise TablesInUse from None
