"""One connection to PostgreSQL: its settings, the transactions on it, and the watchdog that ends a silent one."""

import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from typing import Any

import psycopg

from x402_trust.store.database import FORMAT_VERSION, Row, Values, insertion
from x402_trust.store.migrate import tables_of
from x402_trust.store.postgres.dialect import respelt, without_booleans

# Every release takes this lock before it writes, so its number must never change.
WRITERS_LOCK = f"SELECT pg_advisory_xact_lock({int.from_bytes(b'x402')})"

_STATEMENT_SECONDS = 3
# For a server or a network that has stopped without a word, where the server's own timeouts cannot help.
_TRANSACTION_SECONDS = 5
# The idle timeout takes the lock from a machine that hangs in a transaction. A statement is planned only once, so
# sequential scans are off: a plan that was made while a table was small is still used when it is large.
_SETTINGS = (
    f"statement_timeout = '{_STATEMENT_SECONDS}s'",
    f"idle_in_transaction_session_timeout = '{_TRANSACTION_SECONDS}s'",
    "synchronous_commit = on",
    "plan_cache_mode = force_generic_plan",
    "enable_seqscan = off",
    "jit = off",
)
LOCAL_SETTINGS = "; ".join(f"SET LOCAL {setting}" for setting in _SETTINGS)
_NO_TIMEOUTS = "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"
_NUMBERED_COLUMNS = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(?) AND attidentity != ''"


class NoAnswer(psycopg.OperationalError):
    """The watchdog has cut the connection."""


class Connection(psycopg.Connection[Any]):
    # A pooler such as PgBouncer may run each transaction in another session, which it also lends to other programs.
    # So nothing may be left in the session: no setting and no prepared statement.
    is_through_pooler = False

    def configure(self) -> None:
        # A pooler announces a process id of its own invention.
        [(process_id,)] = self.execute("SELECT pg_backend_pid()")
        self.is_through_pooler = process_id != self.info.backend_pid
        if self.is_through_pooler:
            self.prepare_threshold = None
        else:
            self.execute("; ".join(f"SET {setting}" for setting in _SETTINGS))

    @cached_property
    def cursor_for(self) -> Callable[[str], psycopg.Cursor[Any]]:
        """A cursor for each statement, as one that runs the same again need not look up its types anew."""
        return lru_cache(64)(lambda _statement: self.cursor())


class PostgresTransaction:
    def __init__(self, connection: Connection, ending: str = "") -> None:
        """`ending` is added to each statement."""
        self.connection = connection
        self._ending = ending
        self.now_ms = 0
        self.deadline = time.monotonic() + _TRANSACTION_SECONDS
        self.cut_off = self.committing = False

    def execute(self, statement: str, values: Values = (), /) -> psycopg.Cursor[Any]:
        statement = respelt(statement + self._ending)
        # A cursor holds on to its last values and rows, and a body may be 32 MB.
        cursor = (
            self.connection.cursor()
            if "answer_bodies" in statement or "body_pieces" in statement
            else self.connection.cursor_for(statement)
        )
        return cursor.execute(statement, without_booleans(values))

    def executemany(self, statement: str, rows: Iterable[Values], /) -> None:
        if values := list(map(without_booleans, rows)):
            self.connection.cursor().executemany(respelt(statement), values)

    def insert(self, table: str, row: Mapping[str, Any]) -> int:
        [(row_id,)] = self.execute(f"{insertion(table, row)} RETURNING id", row)
        return int(row_id)

    def stream(self, query: str) -> Iterator[Row]:
        self.take_any_time()
        with self.connection.cursor("rows") as cursor:
            yield from cursor.execute(query)

    @contextmanager
    def loading(self) -> Iterator[None]:
        self.take_any_time()
        tables = tables_of(FORMAT_VERSION)
        for table in tables:
            self.execute(f"ALTER TABLE {table} DISABLE TRIGGER USER")
        yield
        for table in tables:
            self.execute(f"ALTER TABLE {table} ENABLE TRIGGER USER")
            for (column,) in self.execute(_NUMBERED_COLUMNS, (table,)):
                self.execute(
                    f"SELECT setval(pg_get_serial_sequence('{table}', '{column}'), max({column})) FROM {table}"
                )
            self.execute(f"ANALYZE {table}")

    def take_any_time(self) -> None:
        self.deadline = float("inf")
        self.connection.execute(_NO_TIMEOUTS, prepare=False)


class Watchdog:
    """Cuts the connection of a transaction that is past its deadline, which ends the wait of its thread."""

    def __init__(self) -> None:
        self._open: set[PostgresTransaction] = set()
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._thread: threading.Thread | None = None
        self.stop = self._stopped.set

    @contextmanager
    def watching(self, db: PostgresTransaction) -> Iterator[PostgresTransaction]:
        with self._lock:
            self._open.add(db)
            if self._thread is None:
                self._thread = threading.Thread(target=self._watch, name="x402-trust-watchdog", daemon=True)
                self._thread.start()
        try:
            yield db
        except psycopg.OperationalError:
            if db.cut_off:
                raise NoAnswer from None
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
