"""The state file: opened on first use, private, versioned, and worked on by one thread off the event loop.

A file that is newer, foreign or damaged is refused and left as it is.
"""

import asyncio
import json
import os
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib.resources import files
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import platformdirs
from pydantic import ValidationError

from x402_trust.errors import SettingsError

FILE_NAME = "x402-trust.sqlite3"
FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"x402")
# Other processes hold the write lock for milliseconds, never over a network call.
_BUSY_SECONDS = 10

P = ParamSpec("P")
T = TypeVar("T")


class StoreError(SettingsError):
    """The state file cannot be used."""


class Database:
    def __init__(self, directory: str | Path | None) -> None:
        chosen = Path(directory).expanduser() if directory else platformdirs.user_state_path("x402-trust", False)
        self.path = chosen.absolute() / FILE_NAME
        self._thread = ThreadPoolExecutor(1, "x402-trust-store")
        self._connection: sqlite3.Connection | None = None
        self._inode = 0

    async def read(self, work: Callable[Concatenate[sqlite3.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work` on one consistent view of the file."""
        return await self._submit("BEGIN", lambda db: work(db, *args, **kwargs))

    async def write(
        self, work: Callable[Concatenate[sqlite3.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` as one transaction that excludes every other writer. It is on disk when this returns."""
        return await self._submit("BEGIN IMMEDIATE", lambda db: work(db, *args, **kwargs))

    async def aclose(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._disconnect)
        self._thread.shutdown()

    async def _submit(self, begin: str, work: Callable[[sqlite3.Connection], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._transact, begin, work)

    def _transact(self, begin: str, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            # Writing on to the old file would hide payments from other processes, and a new one would reset the caps.
            if self._connection and not (self.path.exists() and self.path.stat().st_ino == self._inode):
                raise StoreError(
                    "ledger_unavailable",
                    f"The ledger {self.path} was deleted or replaced while in use.",
                    "Restart this program. The daily cap counts only what the file then holds.",
                )
            db = self._connection = self._connection or self._connect()
            with db:
                db.execute(begin)
                self._check_version(db)
                return work(db)
        except sqlite3.OperationalError as error:
            raise self._unusable(f"cannot be used ({error})") from None
        except sqlite3.DatabaseError as error:
            raise self._damaged(str(error)) from None
        except (ValidationError, json.JSONDecodeError):
            raise self._damaged("a record in it cannot be read") from None
        except OSError as error:
            raise self._unusable(f"cannot be opened ({error.strerror})") from None

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Not by opening it whenever it exists: closing any descriptor of a file drops this process's locks on it.
        try:
            os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, 0o600))
        except FileExistsError:
            self._examine()
        for file in self.path.parent.glob(f"{FILE_NAME}*"):
            if file.exists() and file.stat().st_mode & 0o077:
                file.chmod(0o600)
        db = sqlite3.connect(self.path, timeout=_BUSY_SECONDS, isolation_level=None)
        try:
            db.row_factory = sqlite3.Row
            db.execute("PRAGMA synchronous = FULL")
            db.execute("PRAGMA foreign_keys = ON")
            _switch_to_wal(db)
            _create(db)
        except BaseException:
            db.close()
            raise
        self._inode = self.path.stat().st_ino
        return db

    def _examine(self) -> None:
        # Closing a writable connection would fold a left-over log into a file that we may be about to refuse.
        mode = "ro" if self.path.with_name(f"{FILE_NAME}-wal").exists() else "rw"
        with closing(sqlite3.connect(f"{self.path.as_uri()}?mode={mode}", timeout=_BUSY_SECONDS, uri=True)) as db:
            db.execute("BEGIN")
            if _is_blank(db):
                return
            self._check_version(db)
            if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise self._damaged("it is another program's database")
            if db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                raise self._damaged("it fails SQLite's integrity check")

    def _check_version(self, db: sqlite3.Connection) -> None:
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise StoreError(
                "ledger_unavailable",
                f"The ledger {self.path} has format {version}, newer than this release's {FORMAT_VERSION}.",
                "Upgrade x402-trust, or set X402_TRUST_STATE_DIR to another directory. The file was left untouched.",
            )
        if version < 1:
            raise self._damaged("it has no format version")

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _damaged(self, how: str) -> StoreError:
        return StoreError(
            "ledger_unavailable",
            f"The ledger {self.path} is damaged: {how}.",
            "It was left untouched. Restore it, or set X402_TRUST_STATE_DIR to another directory, where the daily "
            "cap starts from nothing.",
        )

    def _unusable(self, how: str) -> StoreError:
        return StoreError(
            "ledger_unavailable",
            f"The ledger {self.path} {how}.",
            "Set X402_TRUST_STATE_DIR to a writable directory on a local disk with free space.",
        )


def _is_blank(db: sqlite3.Connection) -> bool:
    empty = db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0] == 0
    return bool(empty and db.execute("PRAGMA user_version").fetchone()[0] == 0)


def _switch_to_wal(db: sqlite3.Connection) -> None:
    # SQLite does not wait for its turn here, and several processes may start on a new file at once.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _create(db: sqlite3.Connection) -> None:
    if not _is_blank(db):
        return
    schema = files(__package__).joinpath("schema.sql").read_text("utf-8")
    stamp = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
    try:
        db.executescript(f"BEGIN IMMEDIATE; {schema} {stamp} COMMIT;")
    except sqlite3.OperationalError:
        db.rollback()
        # Losing the race to another process is fine.
        if _is_blank(db):
            raise
