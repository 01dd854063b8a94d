"""The state in a SQLite file. The file is opened on first use, only its owner can read it, and one thread works on it.

A file that is damaged, from a newer release or from another program is refused and left unchanged. A file from an older
release is backed up and then migrated.
"""

import json
import math
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakSet

from pydantic import ValidationError

from x402_trust.base.text import plain
from x402_trust.payment.ledger import StoreError
from x402_trust.store.body_files import BodyFiles
from x402_trust.store.database import (
    BODY_TABLES,
    FORMAT_VERSION,
    SYNCED,
    Database,
    Kind,
    Row,
    Snapshot,
    Transaction,
    insertion,
)
from x402_trust.store.migrate import APPLICATION_ID, columns_in, columns_of, format_of, migrate, tables_of

FILE_NAME = "x402-trust.sqlite3"
# Other processes hold the write lock only for milliseconds, and never during a network call.
_BUSY_SECONDS = 10
# The file counts as working for this long after a transaction has succeeded.
_WORKING_SECONDS = 3
_SMALLEST_PAGE_BYTES = 512
_CHECKED_WHOLE_BYTES = 256 * 1024 * 1024


class _Connection(sqlite3.Connection):
    now_ms = 0
    _is_synced = True

    def wait_for_the_disk(self, is_synced: bool) -> None:
        """Say whether the commits from now on must be on disk when they return."""
        if is_synced != self._is_synced:
            self.execute(f"PRAGMA synchronous = {'FULL' if is_synced else 'NORMAL'}")
            self._is_synced = is_synced

    def insert(self, table: str, row: Mapping[str, Any]) -> int:
        return self.execute(insertion(table, row), row).lastrowid or 0

    def stream(self, query: str) -> Iterator[Row]:
        return self.execute(query)

    @contextmanager
    def loading(self) -> Iterator[None]:
        triggers = self.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").fetchall()
        for name, _ in triggers:
            self.execute(f'DROP TRIGGER "{name}"')
        yield
        for _, definition in triggers:
            self.execute(definition)


class SqliteDatabase(Database):
    def __init__(self, path: Path, version: int = FORMAT_VERSION) -> None:
        """`version` is the format to which the file is migrated. Only a backup asks for an older format."""
        super().__init__(1)
        self._version = version
        self.path = path
        self.place = str(path)
        self.body_files = BodyFiles(path)
        self._log = path.with_name(f"{path.name}-wal")
        self._in_use = threading.Lock()
        self._connection: _Connection | None = None
        self._inode = 0
        self._succeeded_at = -math.inf
        _forks.watch(self)

    def time(self) -> float:
        return time.time()

    def is_only_busy(self) -> bool:
        return time.monotonic() - self._succeeded_at < _WORKING_SECONDS

    def close(self) -> None:
        with self._in_use:
            self._disconnect()
        self._threads.shutdown()

    @contextmanager
    def transaction(self, kind: Kind) -> Iterator[Transaction]:
        with self._explaining_failures(), self._in_use:
            db = self._connected()
            with db:
                if kind == "read":
                    db.execute("BEGIN")
                elif kind != "read_latest":
                    db.wait_for_the_disk(kind in SYNCED)
                    db.execute("BEGIN IMMEDIATE")
                self._check_version(db)
                db.now_ms = int(self.time() * 1000)
                yield db
            self._succeeded_at = time.monotonic()

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        def stream(query: str) -> Iterator[Row]:
            # When copying, these rows are read inside the target's transaction. A failure is explained here, or it
            # would be reported as the target's.
            with self._explaining_failures():
                yield from iter(db.execute(query).fetchone, None)

        with self._explaining_failures(), closing(self._connect_to_read()) as db:
            db.row_factory = sqlite3.Row
            db.execute("BEGIN")
            yield Snapshot(self._examine(db), stream)

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            if not hasattr(error, "sqlite_errorcode"):
                # Python raised this error itself, for text that is not UTF-8. Its message quotes the text, which may be
                # secret.
                raise self._damaged("a record in it cannot be read") from None
            if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
                hint = "Wait and try again, or close the program that holds it. Another directory would reset the caps."
                raise self._error("is locked by another process", hint) from None
            raise self._unusable(f"cannot be used ({error})") from None
        except sqlite3.DatabaseError as error:
            raise self._damaged(plain(str(error), 200)) from None
        except (ValidationError, json.JSONDecodeError, UnicodeDecodeError):
            raise self._damaged("a record in it cannot be read") from None
        except OSError as error:
            raise self._unusable(f"cannot be opened ({error.strerror})") from None

    def _connected(self) -> _Connection:
        # If the file was replaced, neither choice is safe. Writing to the old file would hide payments from other
        # processes, and switching to the new file would reset the caps.
        if self._inode and self._inode != self._present_inode():
            hint = "Restart this program. The daily cap counts only what the file then holds."
            raise self._error("was deleted or replaced while in use", hint)
        if self._connection is None:
            if _forks.inherited_a_connection():
                hint = "Have the application server load your program after it forks, as uWSGI's lazy-apps does."
                raise self._error("was open when this process was forked without Python being told", hint)
            if not self._inode:
                self._prepare()
            self._connection = self._connect()
            self._inode = self.path.stat().st_ino
        return self._connection

    def _present_inode(self) -> int | None:
        try:
            return self.path.stat().st_ino
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _prepare(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Closing any descriptor of a file releases all of this process's locks on that file. So we open the file here
        # only if it is new, and no other client in this process may connect to it until we have closed it.
        with _creating:
            is_new = not self.path.exists()
            if is_new:
                self.path.touch(0o600)
        if not is_new:
            with closing(self._connect_to_read()) as db:
                db.execute("BEGIN")
                self._examine(db)
        for file in (self.path.with_name(self.path.name + ending) for ending in ("", "-wal", "-shm")):
            if file.exists() and file.stat().st_mode & 0o077:
                file.chmod(0o600)

    def _connect(self) -> _Connection:
        db = sqlite3.connect(
            self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, factory=_Connection
        )
        try:
            db.row_factory = sqlite3.Row
            # Without fullfsync, macOS reports a commit as on disk while it is still in the drive's cache.
            db.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON")
            # Only the first connection sets the file up. A connection that is reopened after a fork must not treat an
            # emptied file as a new one.
            if not self._inode:
                _switch_to_wal(db)
                migrate(db, self._version, self._back_up)
        except BaseException:
            db.close()
            raise
        return db

    def _back_up(self, version: int) -> None:
        """Keep a copy that the older release can open. The copy gets its final name only when it is complete."""
        backup = self.path.with_name(f"{self.path.stem}.format-{version}{self.path.suffix}")
        partial = backup.with_name(f"{backup.name}.partial")
        partial.unlink(missing_ok=True)
        partial.touch(0o600)
        try:
            with closing(self._connect_to_read()) as source, closing(sqlite3.connect(partial)) as target:
                target.executescript("PRAGMA journal_mode = OFF; PRAGMA fullfsync = ON")
                source.backup(target)
            partial.replace(backup)
        finally:
            partial.unlink(missing_ok=True)

    def _connect_to_read(self) -> _Connection:
        """A missing file is read as an empty database, and is not created."""
        if not self.path.exists():
            return _Connection(":memory:")
        # SQLite treats a file of zero bytes or one byte as new, and deletes its write-ahead log. An empty file may
        # really be new, because another process may have just created it. But a new file gets its first page before it
        # gets a log, so an empty file with a log is damaged.
        has_log, size = self._log_bytes() > 0, self.path.stat().st_size
        if size < _SMALLEST_PAGE_BYTES and (size or has_log):
            raise self._damaged("it is too short to be a database")
        # Closing a writable connection would merge a left-over log into the file, which must stay unchanged if we
        # refuse it.
        mode = "ro" if self._log.exists() else "rw"
        return sqlite3.connect(
            f"{self.path.as_uri()}?mode={mode}", timeout=_BUSY_SECONDS, factory=_Connection, uri=True
        )

    def _examine(self, db: sqlite3.Connection) -> int:
        """Return the file's format, or 0 for a new file. Any other file that we cannot use is refused."""
        if not format_of(db) and not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            return 0
        self._check_version(db)
        if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise self._damaged("it is another program's database")
        # SQLite fills an incomplete last page with zeros. That is harmless only while the log still has the whole page.
        if self.path.stat().st_size % db.execute("PRAGMA page_size").fetchone()[0] and not self._log_bytes():
            raise self._damaged("its end is cut off")
        if any(db.execute(f"PRAGMA quick_check({what})").fetchone()[0] != "ok" for what in self._to_check(db)):
            raise self._damaged("it fails SQLite's integrity check")
        if not columns_in(db) >= columns_of(format_of(db)):
            raise self._damaged("a table or a column is missing")
        return format_of(db)

    def _to_check(self, db: sqlite3.Connection) -> list[str]:
        """The arguments for `quick_check`. Reading gigabytes of bodies, which have digests, would delay every start."""
        if self.path.stat().st_size <= _CHECKED_WHOLE_BYTES:
            return ["1"]
        return [table for table in tables_of(format_of(db)) if table not in BODY_TABLES]

    def _log_bytes(self) -> int:
        try:
            return self._log.stat().st_size
        except FileNotFoundError:
            return 0

    def _check_version(self, db: sqlite3.Connection) -> None:
        if (version := format_of(db)) > FORMAT_VERSION:
            raise self._error(
                f"has format {version}, newer than this release's {FORMAT_VERSION}",
                "Upgrade x402-trust, or set X402_TRUST_STATE_DIR to another directory. The file was left untouched.",
            )
        if version < 1:
            raise self._damaged("it has no format version")

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _damaged(self, how: str) -> StoreError:
        return self._error(
            f"is damaged: {how}",
            "It was left untouched. Restore it, or set X402_TRUST_STATE_DIR to another directory, where the daily "
            "cap starts from nothing.",
        )

    def _unusable(self, how: str) -> StoreError:
        return self._error(
            how,
            "Free some space on its disk, or make it writable. X402_TRUST_STATE_DIR can name another directory on a "
            "local disk, where the daily cap starts from nothing.",
        )

    def _error(self, what: str, hint: str) -> StoreError:
        return StoreError("ledger_unavailable", f"The ledger {self.path} {what}.", hint)


class _Forks:
    """Closes every connection before a fork. Each connection is opened again when it is next used.

    A child process inherits SQLite's record of the locks that it holds, but not the locks themselves. The child's
    connections would therefore take no locks, and another process could delete the log that they write to.
    """

    def __init__(self) -> None:
        self._forking = threading.Lock()
        self._databases: WeakSet[SqliteDatabase] = WeakSet()
        self._held: list[SqliteDatabase] = []
        self._pid = os.getpid()
        self._unannounced = False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._pause, after_in_parent=self._resume, after_in_child=self._resume)

    def watch(self, database: SqliteDatabase) -> None:
        with self._forking:
            if self._pid != os.getpid():
                self._pid = os.getpid()
                self._unannounced |= any(other._connection for other in self._databases)
            self._databases.add(database)

    def inherited_a_connection(self) -> bool:
        """Whether a fork copied an open connection. A server that forks in C code can skip Python's fork hooks."""
        return self._unannounced

    def _pause(self) -> None:
        self._forking.acquire()
        self._held = list(self._databases)
        for database in self._held:
            database._in_use.acquire()
            database._disconnect()

    def _resume(self) -> None:
        while self._held:
            self._held.pop()._in_use.release()
        if self._forking.locked():
            self._forking.release()


_forks = _Forks()
_creating = threading.Lock()


def _switch_to_wal(db: sqlite3.Connection) -> None:
    # SQLite ignores its busy timeout for this statement, and several processes may open a new file at once. So we
    # retry.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
