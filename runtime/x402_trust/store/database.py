"""What the rest of this package needs of a database. `sqlite` and `postgres` each provide it.

The SQL in the other modules is written once, in SQLite's spelling of what both understand. Writers take turns, so
whatever a write has read is still true when it commits; only a payment's signing and closing go out of turn.
The database's clock is the only one that is stored.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Concatenate, Literal, NamedTuple, ParamSpec, Protocol, TypeVar

from x402_trust.base.threads import DaemonThreads

FORMAT_VERSION = 3
# The condition of the index `payments_unresolved`. SQLite uses that index only for a query that repeats it.
UNRESOLVED = "state IN ('reserved', 'sent', 'unknown')"

Values = Sequence[Any] | Mapping[str, Any]
Kind = Literal["read_latest", "read", "write", "write_unsynced", "write_one", "write_one_unsynced"]
# The kinds whose commit waits for the disk.
SYNCED: tuple[Kind, ...] = ("write", "write_one")
P = ParamSpec("P")
T = TypeVar("T")


class Row(Protocol):
    def __getitem__(self, column: int | str, /) -> Any: ...
    def keys(self) -> Iterable[str]: ...


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...
    def fetchone(self) -> Any: ...
    def __iter__(self) -> Iterator[Any]: ...


class Transaction(Protocol):
    # When it began, in epoch milliseconds.
    now_ms: int

    def execute(self, statement: str, values: Values = ..., /) -> Cursor:
        """Its rows can be read until the same statement is run again."""

    def executemany(self, statement: str, rows: Iterable[Any], /) -> object: ...

    def insert(self, table: str, row: Mapping[str, Any]) -> int:
        """Add a row to a table that numbers its rows, and return its id. If a crash undoes it, the id is used again."""

    def stream(self, query: str) -> Iterator[Row]:
        """Any number of rows, for any length of time."""

    def loading(self) -> AbstractContextManager[None]:
        """For filling empty tables with rows that have their ids already. It may take any length of time.

        The triggers are off meanwhile, so the totals that they keep must be loaded too.
        """


class Snapshot(NamedTuple):
    # The format that the state has, or 0 if there is no state.
    version: int
    # Gives the rows of a query, as `Transaction.stream` does.
    stream: Callable[[str], Iterator[Row]]


Work = Callable[Concatenate[Transaction, P], T]


class Database(ABC):
    """Opened on first use. Work runs in a thread, and any failure of the database is a `StoreError`."""

    # Where it is, without a password.
    place: str

    def __init__(self, threads: int) -> None:
        self._threads = DaemonThreads(threads)

    async def read_latest(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """As `read`, but a writer may commit between two statements. That spares a server two round trips."""
        return await self._submit("read_latest", lambda db: work(db, *args, **kwargs))

    async def read(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work` on one consistent view."""
        return await self._submit("read", lambda db: work(db, *args, **kwargs))

    async def write(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work` as one transaction that excludes every other writer. It is on disk when this returns."""
        return await self._submit("write", lambda db: work(db, *args, **kwargs))

    async def write_unsynced(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """As `write`, for what a power cut may undo. It is on disk with the next `write`."""
        return await self._submit("write_unsynced", lambda db: work(db, *args, **kwargs))

    async def write_one(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """As `write`, for one statement that holds its own condition. On a server it waits for no turn."""
        return await self._submit("write_one", lambda db: work(db, *args, **kwargs))

    async def write_one_unsynced(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """As `write_one`, for an update that a power cut may undo."""
        return await self._submit("write_one_unsynced", lambda db: work(db, *args, **kwargs))

    @abstractmethod
    def transaction(self, kind: Kind) -> AbstractContextManager[Transaction]:
        """It commits unless the block raises. This blocks, so it is for threads."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[Snapshot]:
        """Read one moment of the state in whatever format it has. Nothing is created, migrated or changed."""

    @abstractmethod
    def time(self) -> float:
        """The database's time, in epoch seconds, without asking it."""

    @abstractmethod
    def close(self) -> None: ...

    async def _submit(self, kind: Kind, work: Callable[[Transaction], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._transact, kind, work)

    def _transact(self, kind: Kind, work: Callable[[Transaction], T]) -> T:
        with self.transaction(kind) as db:
            return work(db)


def insertion(table: str, columns: Iterable[str]) -> str:
    names = list(columns)
    return f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join(f':{name}' for name in names)})"


def of_agent(column: str = "agent") -> str:
    """The condition that a row is one of `:agent`'s. The owner, who is no agent, has them all."""
    return f"coalesce({column}, '') = coalesce(:agent, {column}, '')"
