"""The state in PostgreSQL, shared by any number of machines. One advisory lock lets one writer work at a time.

Only a migration or a copy may wait for long. If the database is down, slow or read-only, the call fails with that
cause. Further calls then fail immediately, until we try the database again a moment later.
"""

import json
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar

import psycopg
from psycopg import errors
from psycopg_pool import ConnectionPool, PoolTimeout
from pydantic import ValidationError

from x402_trust.base.text import plain, without
from x402_trust.payment.ledger import StoreError
from x402_trust.store.database import FORMAT_VERSION, Database, Kind, Row, Snapshot, Transaction
from x402_trust.store.postgres.connection import (
    LOCAL_SETTINGS,
    WRITERS_LOCK,
    Connection,
    NoAnswer,
    PostgresTransaction,
    Watchdog,
)
from x402_trust.store.postgres.dialect import row_factory
from x402_trust.store.postgres.migrate import TablesInUse, format_of, migrate
from x402_trust.store.postgres.url import DatabaseUrl

T = TypeVar("T")

_CONNECTIONS = 8
_PAUSE_SECONDS = 1
# After a transaction has read the format and the database's clock, single statements rely on those values for this
# long.
_KNOWN_SECONDS = 1

_UNSYNCED = "set_config('synchronous_commit', 'off', true)"
_IS_READ_ONLY = "pg_is_in_recovery() OR current_setting('default_transaction_read_only')::boolean"
_STATUS = f"SELECT max(version), extract(epoch FROM clock_timestamp())::float8, {_IS_READ_ONLY} FROM x402_format"
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"
_BEGIN_SNAPSHOT = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
# The statements that begin each kind of transaction. In the kinds that are not listed, each statement is a transaction
# of its own.
_OPENINGS = {
    "read": (_BEGIN_SNAPSHOT,),
    "write": (_BEGIN, WRITERS_LOCK),
    "write_unsynced": (_BEGIN, f"{WRITERS_LOCK}, {_UNSYNCED}"),
}

# The pool would log each failure to connect. Callers get the cause in their error.
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())


class _Dropped(StoreError):
    """The work was not committed, and a new connection may succeed."""


class _OlderFormat(psycopg.OperationalError):
    """The database has an older format than before, because a backup was restored while this process was running."""


class PostgresDatabase(Database):
    def __init__(self, url: str) -> None:
        super().__init__(_CONNECTIONS)
        self._url = DatabaseUrl(url)
        self.place = self._url.place
        self._pool: ConnectionPool[Any] | None = None
        self._opening = threading.Lock()
        self._watchdog = Watchdog()
        self._failure: tuple[float, str] = (0, "")
        self._epoch: float | None = None
        self._asked_at = 0.0
        self._in_doubt = False

    def time(self) -> float:
        return time.time() if self._epoch is None else self._epoch + time.monotonic()

    def close(self) -> None:
        if self._pool:
            self._pool.close(timeout=0)
        self._watchdog.stop()
        self._threads.shutdown()

    @contextmanager
    def transaction(self, kind: Kind) -> Iterator[Transaction]:
        db = None
        may_repeat = False
        try:
            pool = self._opened()
            connection = pool.getconn()
            db = PostgresTransaction(connection, f" RETURNING {_UNSYNCED}" if kind == "write_one_unsynced" else "")
            try:
                with self._watchdog.watching(db):
                    try:
                        db.now_ms = int(self._start(kind, connection) * 1000)
                        yield db
                        db.committing = kind in _OPENINGS
                        if db.committing or connection.is_through_pooler:
                            connection.commit()
                    except BaseException:
                        with suppress(psycopg.Error):
                            connection.rollback()
                        raise
            finally:
                may_repeat = connection.broken and not (db.committing or db.cut_off)
                pool.putconn(connection)
        except (psycopg.Error, UnicodeError) as error:
            cause = self._cause(error)
            is_stale = isinstance(error, errors.ReadOnlySqlTransaction | _OlderFormat)
            if db and (may_repeat or is_stale):
                # The pool's other connections have probably died too, or lead to the same server that is no longer the
                # primary.
                self._in_doubt, self._asked_at = True, 0
                pool.drain()
                raise _Dropped(*self._error(cause).args) from None
            if isinstance(error, psycopg.OperationalError):
                self._failure = (time.monotonic() + _PAUSE_SECONDS, cause)
            raise self._error(cause) from None
        except (ValidationError, json.JSONDecodeError):
            raise self._error("is damaged: a record in it cannot be read") from None

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        def stream(query: str) -> Iterator[Row]:
            # When copying, these rows are read inside the target's transaction. A failure is explained here, or it
            # would be reported as the target's.
            with self._explaining_failures():
                yield from db.stream(query)

        with self._explaining_failures(), self._own_connection(to_write=False) as db:
            if version := format_of(db.connection):
                # The lock is taken before the first read, and keeps a migration from starting while we read.
                db.connection.execute(f"{_BEGIN_SNAPSHOT}; LOCK payments IN ACCESS SHARE MODE")
                db.take_any_time()
                version = format_of(db.connection)
                self._check_not_newer(version)
            yield Snapshot(version, stream)

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except (psycopg.Error, UnicodeError) as error:
            raise self._error(self._cause(error)) from None

    def _transact(self, kind: Kind, work: Callable[[Transaction], T]) -> T:
        """Run the work, and run it again on a new connection if the first was lost, as in a server restart.

        A lost transaction has been rolled back. A single statement may already have committed, so each such statement
        must be safe to run twice.
        """
        with suppress(_Dropped):
            return super()._transact(kind, work)
        return super()._transact(kind, work)

    def _start(self, kind: Kind, connection: Connection) -> float:
        """Begin the work, check the format, and return the database's time."""
        opening: tuple[str, ...] = _OPENINGS.get(kind, ())
        if connection.is_through_pooler:
            begin, *locks = opening or (_BEGIN,)
            opening = (begin, LOCAL_SETTINGS, *locks)
        # This uses the wall clock, because the monotonic clock stops while this machine is asleep.
        if not opening and 0 <= time.time() - self._asked_at < _KNOWN_SECONDS:
            return self.time()
        asked_at = time.time()
        statement = "; ".join([*opening, _STATUS])
        [(version, now, is_read_only)] = (
            connection.cursor_for(statement).execute(statement, prepare=False).set_result(-1)
        )
        self._check_writable(is_read_only)
        if (version or 0) < FORMAT_VERSION:
            raise _OlderFormat("it went back to an older format")
        self._check_not_newer(version)
        self._epoch, self._asked_at = now - time.monotonic(), asked_at
        return float(now)

    def _opened(self) -> ConnectionPool[Any]:
        with self._opening:
            self._check_not_failing()
            if self._pool is None or self._in_doubt or not self._pool.get_stats()["pool_size"]:
                # The pool does not say why it cannot connect, so we first connect directly to get a useful error.
                self._prepare()
                self._in_doubt = False
            self._pool = self._pool or ConnectionPool(
                connection_class=Connection,
                kwargs=self._options(to_write=True),
                configure=Connection.configure,
                min_size=1,
                max_size=_CONNECTIONS,
                timeout=self._url.connect_seconds(),
                reconnect_timeout=0,
                num_workers=2,
                open=True,
            )
            return self._pool

    def _prepare(self) -> None:
        try:
            with self._own_connection(to_write=True) as db:
                [(is_read_only,)] = db.connection.execute(f"SELECT {_IS_READ_ONLY}")
                self._check_writable(is_read_only)
                if format_of(db.connection) < FORMAT_VERSION:
                    migrate(db)
        except (psycopg.OperationalError, errors.ReadOnlySqlTransaction) as error:
            # Remember the failure, so that the threads which are queued to connect do not each wait for the same
            # timeout.
            self._failure = (time.monotonic() + _PAUSE_SECONDS, self._cause(error))
            raise

    @contextmanager
    def _own_connection(self, *, to_write: bool) -> Iterator[PostgresTransaction]:
        """A connection outside the pool. It leaves nothing in its session, because it may go through a pooler."""
        connection = Connection.connect(**self._options(to_write=to_write), prepare_threshold=None)
        with closing(connection), self._watchdog.watching(PostgresTransaction(connection)) as db:
            yield db

    def _options(self, *, to_write: bool) -> dict[str, Any]:
        return {**self._url.parameters(to_write=to_write), "autocommit": True, "row_factory": row_factory}

    def _check_not_failing(self) -> None:
        until, cause = self._failure
        if time.monotonic() < until:
            raise self._error(cause)

    def _check_writable(self, is_read_only: bool) -> None:
        """Refuse a read-only database, even for reading.

        A replica may not have the latest freeze yet, and an MCP server that cannot pay must not look healthy.
        """
        if is_read_only and not self._url.asks_for_replica:
            raise errors.ReadOnlySqlTransaction

    def _check_not_newer(self, version: int) -> None:
        if version > FORMAT_VERSION:
            message = f"The ledger, {self.place}, has format {version}, newer than this release's {FORMAT_VERSION}."
            raise StoreError("ledger_unavailable", message, "Upgrade x402-trust. The database was left untouched.")

    def _cause(self, error: Exception) -> str:
        if isinstance(error, PoolTimeout):
            return f"is down or slow: it gave no connection within {self._url.connect_seconds()} s"
        if isinstance(error, errors.QueryCanceled | errors.ConnectionTimeout | NoAnswer):
            return "is too slow: it did not answer in time"
        if isinstance(error, errors.ReadOnlySqlTransaction):
            return "is read-only: it is a replica, or a failover is under way"
        if isinstance(error, TablesInUse):
            return f"cannot be migrated to format {FORMAT_VERSION} while a backup or another long query reads it"
        # We show only the first line, because the details that follow can quote a row.
        said = without(str(error).partition("\n")[0], [self._url.password])
        return f"{'is down' if isinstance(error, psycopg.OperationalError) else 'cannot be used'} ({plain(said, 200)})"

    def _error(self, cause: str) -> StoreError:
        hint = "Check the database and X402_TRUST_DATABASE_URL. Calls work again as soon as it does."
        return StoreError("ledger_unavailable", f"The ledger's database, {self.place}, {cause}.", hint)
