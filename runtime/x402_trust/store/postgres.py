"""The state in PostgreSQL, shared by any number of machines. One advisory lock orders each `write` and `note`.

Nothing here waits long. A database that is down or slow fails the call with its cause, and the next calls at once,
until it is tried again a moment later.
"""

import json
import logging
import re
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolTimeout
from pydantic import ValidationError

from x402_trust.base.text import plain, without
from x402_trust.payment.ledger import StoreError
from x402_trust.store.database import FORMAT_VERSION, Database, Kind, Row, Transaction, Values, insertion
from x402_trust.store.migrate import script

T = TypeVar("T")

_CONNECTIONS = 8
_CONNECT_SECONDS = 2
_STATEMENT_SECONDS = 3
# For a server or a network that has stopped without a word, where the server's own timeouts cannot help.
_TRANSACTION_SECONDS = 5
_PAUSE_SECONDS = 1
# For this long after a transaction has read the format and the clock, single statements go by what it found.
_KNOWN_SECONDS = 1

_LOCK = f"SELECT pg_advisory_xact_lock({int.from_bytes(b'x402')})"
_UNSYNCED = "set_config('synchronous_commit', 'off', true)"
_STATUS = "SELECT version, extract(epoch FROM clock_timestamp())::float8 FROM x402_format"
# In the other kinds of work, each statement is a transaction of its own.
_BEGIN = {
    "read": f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_STATUS}",
    "write": f"BEGIN ISOLATION LEVEL READ COMMITTED; {_LOCK}; {_STATUS}",
    "note": f"BEGIN ISOLATION LEVEL READ COMMITTED; {_LOCK}, {_UNSYNCED}; {_STATUS}",
}
# The idle timeout takes the lock from a machine that hangs in a transaction. A statement is planned only once, so
# sequential scans are off: a plan that was made while a table was small is still used when it is large.
_SESSION = (
    f"SET statement_timeout = '{_STATEMENT_SECONDS}s';"
    f" SET idle_in_transaction_session_timeout = '{_TRANSACTION_SECONDS}s';"
    " SET synchronous_commit = on; SET client_encoding = 'UTF8';"
    " SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off"
)
_NO_TIMEOUTS = "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"

# The pool would log each failure to connect. Callers get the cause in their error.
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())


class PostgresDatabase(Database):
    def __init__(self, url: str) -> None:
        super().__init__(_CONNECTIONS)
        self._url = url
        try:
            self._parts = {name: str(value) for name, value in conninfo_to_dict(url).items()}
        except psycopg.Error:
            self._parts = {}
        where = f"{self._parts.get('host', '')}:{self._parts.get('port', 5432)}/{self._parts.get('dbname', '')}"
        # An @ or a / in a password that was not escaped puts parts of it here.
        self._readable = bool(self._parts) and url.partition("?")[0].count("@") < 2 and "@" not in where
        self.place = f"PostgreSQL at {plain(where, 200)}" if self._readable else "PostgreSQL"
        self._pool: ConnectionPool[Any] | None = None
        self._opening = threading.Lock()
        self._watchdog = _Watchdog()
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
        may_repeat = False
        try:
            pool = self._opened()
            db = _Transaction(pool.getconn(_CONNECT_SECONDS), f" RETURNING {_UNSYNCED}" if kind == "jot" else "")
            try:
                with self._watchdog.watching(db):
                    try:
                        db.now_ms = int(self._start(kind, db.connection) * 1000)
                        yield db
                        db.committing = True
                        db.connection.commit()
                    finally:
                        with suppress(psycopg.Error):
                            db.connection.rollback()
            finally:
                may_repeat = db.connection.broken and not (db.committing or db.cut_off)
                pool.putconn(db.connection)
        except (psycopg.Error, UnicodeError) as error:
            cause = self._cause(error)
            if may_repeat:
                # The other connections have probably died with it.
                pool.drain()
                self._in_doubt = True
                raise _Dropped(*self._error(cause).args) from None
            if isinstance(error, psycopg.OperationalError):
                self._failure = (time.monotonic() + _PAUSE_SECONDS, cause)
            raise self._error(cause) from None
        except (ValidationError, json.JSONDecodeError):
            raise self._error("is damaged: a record in it cannot be read") from None

    def _transact(self, kind: Kind, work: Callable[[Transaction], T]) -> T:
        """A pooled connection may have died with a server that is back, so the work gets a second one.

        A transaction has been undone by then. A single statement may not have been, so each must be safe to run twice.
        """
        with suppress(_Dropped):
            return super()._transact(kind, work)
        return super()._transact(kind, work)

    def _start(self, kind: Kind, connection: psycopg.Connection[Any]) -> float:
        """Returns the database's time."""
        # By the wall clock, which unlike the monotonic one goes on while this machine sleeps.
        if kind not in _BEGIN and 0 <= time.time() - self._asked_at < _KNOWN_SECONDS:
            return self.time()
        asked_at = time.time()
        [(version, now)] = connection.execute(_BEGIN.get(kind, _STATUS), prepare=False).set_result(-1)
        self._check_version(version)
        self._epoch, self._asked_at = now - time.monotonic(), asked_at
        return float(now)

    def _opened(self) -> ConnectionPool[Any]:
        with self._opening:
            self._check_not_failing()
            if self._pool is None or self._in_doubt or not self._pool.get_stats()["pool_size"]:
                # The pool does not say why it cannot connect, and a connection of our own does.
                self._prepare()
                self._in_doubt = False
            self._pool = self._pool or ConnectionPool(
                self._url,
                connection_class=_Connection,
                kwargs={"autocommit": True, "connect_timeout": _CONNECT_SECONDS, "row_factory": _rows},
                configure=lambda connection: connection.execute(_SESSION),
                min_size=1,
                max_size=_CONNECTIONS,
                reconnect_timeout=0,
                num_workers=2,
                open=True,
            )
            return self._pool

    def _prepare(self) -> None:
        if not self._readable:
            hint = "Write it as postgresql://user:password@host:port/name, with the password percent-encoded."
            raise StoreError("ledger_unavailable", "The database's URL cannot be read.", hint)
        try:
            with (
                _Connection.connect(self._url, connect_timeout=_CONNECT_SECONDS) as connection,
                self._watchdog.watching(_Transaction(connection)),
            ):
                connection.execute(f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {_SESSION}; {_LOCK}")
                if connection.execute("SELECT to_regclass('x402_format')").fetchone() == (None,):
                    connection.execute(
                        script("postgres/2") + script("postgres/3") + "UPDATE x402_format SET version = 3"
                    )
        except psycopg.OperationalError as error:
            # Threads that wait their turn to connect must not each wait as long again.
            self._failure = (time.monotonic() + _PAUSE_SECONDS, self._cause(error))
            raise

    def _check_not_failing(self) -> None:
        until, cause = self._failure
        if time.monotonic() < until:
            raise self._error(cause)

    def _check_version(self, version: int) -> None:
        if version > FORMAT_VERSION:
            message = f"The ledger, {self.place}, has format {version}, newer than this release's {FORMAT_VERSION}."
            raise StoreError("ledger_unavailable", message, "Upgrade x402-trust. The database was left untouched.")

    def _cause(self, error: Exception) -> str:
        if isinstance(error, PoolTimeout):
            return f"is down or slow: it gave no connection within {_CONNECT_SECONDS} s"
        if isinstance(error, errors.QueryCanceled | errors.ConnectionTimeout | _NoAnswer):
            return "is too slow: it did not answer in time"
        # Only the first line, as a detail can quote a row.
        said = without(str(error).partition("\n")[0], [self._parts.get("password", "")])
        return f"{'is down' if isinstance(error, psycopg.OperationalError) else 'cannot be used'} ({plain(said, 200)})"

    def _error(self, cause: str) -> StoreError:
        hint = "Check the database and X402_TRUST_DATABASE_URL. Calls work again as soon as it does."
        return StoreError("ledger_unavailable", f"The ledger's database, {self.place}, {cause}.", hint)


class _Dropped(StoreError):
    pass


class _NoAnswer(psycopg.OperationalError):
    pass


class _Connection(psycopg.Connection[Any]):
    @cached_property
    def cursor_for(self) -> Callable[[str], psycopg.Cursor[Any]]:
        """A cursor for each statement, as one that runs the same again need not look up its types anew."""
        return lru_cache(64)(lambda _statement: self.cursor())


class _Transaction:
    def __init__(self, connection: _Connection, ending: str = "") -> None:
        """`ending` is added to each statement."""
        self.connection = connection
        self._ending = ending
        self.now_ms = 0
        self.deadline = time.monotonic() + _TRANSACTION_SECONDS
        self.cut_off = self.committing = False

    def execute(self, statement: str, values: Values = (), /) -> psycopg.Cursor[Any]:
        statement = _respelt(statement + self._ending)
        # A cursor holds on to its last values and rows, and a body may be 32 MB.
        cursor = self.connection.cursor() if "answer_bodies" in statement else self.connection.cursor_for(statement)
        return cursor.execute(statement, _without_booleans(values))

    def executemany(self, statement: str, rows: Iterable[Values], /) -> None:
        if values := list(map(_without_booleans, rows)):
            self.connection.cursor().executemany(_respelt(statement), values)

    def insert(self, table: str, row: Mapping[str, Any]) -> int:
        [(row_id,)] = self.execute(f"{insertion(table, row)} RETURNING id", row)
        return int(row_id)

    def stream(self, query: str) -> Iterator[Row]:
        self._take_any_time()
        with self.connection.cursor("rows") as cursor:
            yield from cursor.execute(query)

    @contextmanager
    def loading(self) -> Iterator[None]:
        """The totals are copied too, and counting a million payments into one row of them would take hours."""
        self._take_any_time()
        for table in ("payments", "answers"):
            self.execute(f"ALTER TABLE {table} DISABLE TRIGGER USER")
        yield
        for table in ("payments", "answers", "decisions"):
            self.execute(f"ALTER TABLE {table} ENABLE TRIGGER USER")
            self.execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}")
            self.execute(f"ANALYZE {table}")

    def _take_any_time(self) -> None:
        self.deadline = float("inf")
        self.connection.execute(_NO_TIMEOUTS, prepare=False)


class _Watchdog:
    """Cuts the connection of a transaction that is past its deadline, which ends the wait of its thread."""

    def __init__(self) -> None:
        self._open: set[_Transaction] = set()
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._thread: threading.Thread | None = None
        self.stop = self._stopped.set

    @contextmanager
    def watching(self, db: _Transaction) -> Iterator[_Transaction]:
        with self._lock:
            self._open.add(db)
            if self._thread is None:
                self._thread = threading.Thread(target=self._watch, name="x402-trust-watchdog", daemon=True)
                self._thread.start()
        try:
            yield db
        except psycopg.OperationalError:
            if db.cut_off:
                raise _NoAnswer from None
            raise
        finally:
            with self._lock:
                self._open.discard(db)

    def _watch(self) -> None:
        while not self._stopped.wait(0.5):
            with self._lock:
                for db in (db for db in self._open if db.deadline < time.monotonic()):
                    db.cut_off = True
                    with (
                        suppress(OSError, psycopg.Error),
                        socket.socket(fileno=socket.dup(db.connection.fileno())) as line,
                    ):
                        line.shutdown(socket.SHUT_RDWR)


class _Row(tuple[Any, ...]):
    """As `sqlite3.Row`: a tuple that also answers to the names of its columns."""

    columns: dict[str, int]

    def __getitem__(self, column: Any) -> Any:
        return super().__getitem__(self.columns[column] if isinstance(column, str) else column)

    def keys(self) -> Iterable[str]:
        return self.columns


def _rows(cursor: Any) -> Any:
    result = cursor.pgresult
    return _row_class(tuple(result.fname(n) for n in range(result.nfields)) if result else ())


@lru_cache(256)
def _row_class(names: tuple[bytes, ...]) -> type[_Row]:
    return type("Row", (_Row,), {"columns": {name.decode(): n for n, name in enumerate(names)}})


@lru_cache(256)
def _respelt(statement: str) -> str:
    """With psycopg's placeholders, and without SQLite's hints on indexes."""
    return re.sub(r":(\w+)", r"%(\1)s", re.sub(r" (INDEXED BY \w+|NOT INDEXED)", "", statement)).replace("?", "%s")


def _without_booleans(values: Values) -> Values:
    """Flags are integers in both databases."""
    if isinstance(values, Sequence):
        return [int(value) if isinstance(value, bool) else value for value in values]
    return {name: int(value) if isinstance(value, bool) else value for name, value in values.items()}
