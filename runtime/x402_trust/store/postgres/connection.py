"""One connection to PostgreSQL: its settings, its transactions, and a watchdog for a server that goes silent."""

import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from typing import Any

import psycopg

from x402_trust.store.database import FORMAT_VERSION, PLANNED_EACH_TIME, Row, Values, insertion
from x402_trust.store.migrate import tables_of
from x402_trust.store.postgres.dialect import SameColumns, respelt, without_booleans

# Every release takes this lock before it writes, so its number must never change.
WRITERS_LOCK = f"SELECT pg_advisory_xact_lock({int.from_bytes(b'x402')})"

_STATEMENT_SECONDS = 3
# Our own deadline for a transaction. If the server or the network stops responding, the server's timeouts cannot help.
_TRANSACTION_SECONDS = 5
# The idle timeout releases the write lock if a machine hangs inside a transaction. Sequential scans are off because
# each statement is planned only once, so a plan that was made for a small table is still used when the table is large.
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
    # A pooler such as PgBouncer may run each transaction in a different session, and shares its sessions with other
    # programs. Through a pooler, we must therefore leave no setting and no prepared statement in the session.
    is_through_pooler = False

    def configure(self) -> None:
        # A pooler reports a made-up process id on connecting, which differs from the id of the real server process.
        [(process_id,)] = self.execute("SELECT pg_backend_pid()")
        self.is_through_pooler = process_id != self.info.backend_pid
        if self.is_through_pooler:
            self.prepare_threshold = None
        else:
            self.execute("; ".join(f"SET {setting}" for setting in _SETTINGS))

    @cached_property
    def cursor_for(self) -> Callable[[str], psycopg.Cursor[Any]]:
        """Keeps a cursor for each statement. A cursor that runs the same statement again need not look up its types."""
        return lru_cache(64)(lambda _statement: self.cursor(row_factory=SameColumns()))


class PostgresTransaction:
    def __init__(self, connection: Connection, ending: str = "") -> None:
        """`ending` is SQL that is appended to each statement."""
        self.connection = connection
        self._ending = ending
        self.now_ms = 0
        self.deadline = time.monotonic() + _TRANSACTION_SECONDS
        self.cut_off = self.committing = False

    def execute(self, statement: str, values: Values = (), /) -> psycopg.Cursor[Any]:
        if statement.startswith(PLANNED_EACH_TIME):
            self.connection.execute("SET LOCAL plan_cache_mode = force_custom_plan")
        statement = respelt(statement + self._ending)
        # A cursor keeps its last values and rows in memory. A body may be 32 MB, so cursors for bodies are not reused.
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
    """Cuts the connection of a transaction that is past its deadline, so that its thread stops waiting."""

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
