"""Bringing a PostgreSQL database to the current format, with the scripts in `migrations/postgres/`.

All steps are one transaction, so a crash leaves the old format whole. The transaction holds the writers' lock. Servers
that start together therefore take turns, and a writer of an older release sees the new format before it can write.
"""

import math
import time
from contextlib import suppress

import psycopg
from psycopg import errors

from x402_trust.store.database import FORMAT_VERSION
from x402_trust.store.migrate import script, tables_of
from x402_trust.store.postgres.connection import LOCAL_SETTINGS, WRITERS_LOCK, Connection, PostgresTransaction

# Format 1 existed only as a file.
_FIRST_FORMAT = 2
# PostgreSQL looks for a deadlock after a wait of one second, and then cancels one side. We give way before that.
_LOCK_MILLISECONDS = 400
_ATTEMPTS = 6
# Between two attempts, the servers of the older release get on with their work.
_PAUSE_SECONDS = 0.4
_NO_TIMEOUT = "SET LOCAL statement_timeout = 0"


class TablesInUse(psycopg.OperationalError):
    """Another program kept reading the tables, so the migration could not begin."""


def format_of(connection: Connection) -> int:
    """0 if the database has none of our tables."""
    # `to_regclass` could answer from a cache that was filled before another server made the table.
    query = "SELECT 1 FROM pg_class WHERE relname = 'x402_format' AND pg_table_is_visible(oid)"
    if not connection.execute(query).fetchone():
        return 0
    [(version,)] = connection.execute("SELECT max(version) FROM x402_format")
    if (version or 0) < _FIRST_FORMAT:
        raise psycopg.DataError("the table x402_format holds no format version")
    return int(version)


def migrate(db: PostgresTransaction) -> None:
    """It takes as long as the ledger's size requires, and waits as long for another server's migration."""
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
    # Read again under the lock, as another server may have been quicker.
    found = format_of(connection)
    if 0 < found < FORMAT_VERSION:
        _lock_tables(connection, found)
    for version in range(max(found + 1, _FIRST_FORMAT), FORMAT_VERSION + 1):
        connection.execute(script(f"postgres/{version}"))
        connection.execute(f"UPDATE x402_format SET version = {version}")


def _lock_tables(connection: Connection, version: int) -> None:
    """Lock all tables or none. Readers take no turn, and a script that locked one table at a time could deadlock."""
    try:
        connection.execute(f"SET LOCAL statement_timeout = {_LOCK_MILLISECONDS}")
        connection.execute(f"LOCK TABLE {', '.join(tables_of(version))} IN ACCESS EXCLUSIVE MODE")
        connection.execute(_NO_TIMEOUT)
    except (errors.QueryCanceled, errors.LockNotAvailable, errors.DeadlockDetected):
        raise TablesInUse from None
