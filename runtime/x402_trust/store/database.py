"""The interface to a database that the rest of this package uses. `sqlite` and `postgres` each implement it.

The SQL in the other modules is written once, in SQLite's syntax, and uses only features that both databases have.

Only one write runs at a time, so whatever a write has read is still true when it commits. The exceptions are
`write_one` and `write_one_unsynced`, which sign or close a payment, or add or delete a piece of a body.
Stored times always come from the database's clock.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Concatenate, Literal, NamedTuple, ParamSpec, Protocol, TypeVar

from x402_trust.base.threads import DaemonThreads
from x402_trust.store.body_files import BodyFiles

FORMAT_VERSION = 3
# The condition of the index `payments_unresolved`. SQLite uses that index only for a query that repeats it.
UNRESOLVED = "state IN ('reserved', 'sent', 'unknown')"
# A payment counts for what was signed, until the chain shows that less was taken.
COUNTED = "coalesce(settled_amount, amount)"
# PostgreSQL normally plans a statement once, for any values. Begin a query with this if its best index depends on them.
PLANNED_EACH_TIME = "/* planned each time */"
BODY_TABLES = ("answer_bodies", "body_pieces")

Values = Sequence[Any] | Mapping[str, Any]
Kind = Literal["read_latest", "read", "write", "write_unsynced", "write_one", "write_one_unsynced"]
# The kinds of transaction whose commit waits until the data is on disk.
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
    # When the transaction began, in epoch milliseconds.
    now_ms: int

    def execute(self, statement: str, values: Values = ..., /) -> Cursor:
        """Run a statement. The cursor's rows can be read until the same statement is run again."""

    def executemany(self, statement: str, rows: Iterable[Any], /) -> object: ...

    def insert(self, table: str, row: Mapping[str, Any]) -> int:
        """Add a row to a table that numbers its rows, and return its id.

        If a crash undoes the insertion, another row may get the same id.
        """

    def stream(self, query: str) -> Iterator[Row]:
        """Yield the rows of a query, with no limit on their number or on the time that it takes."""

    def loading(self) -> AbstractContextManager[None]:
        """A context for filling empty tables with rows that already have their ids. It has no time limit.

        Triggers are off inside it, so the caller must also load the totals that the triggers normally maintain.
        """


class Snapshot(NamedTuple):
    # The format that the state has, or 0 if there is no state.
    version: int
    # Gives the rows of a query, as `Transaction.stream` does.
    stream: Callable[[str], Iterator[Row]]


Work = Callable[Concatenate[Transaction, P], T]


class Database(ABC):
    """The state's database. It opens on first use, works in a thread, and raises `StoreError` for any failure."""

    # Where the database is, for messages. It never includes a password.
    place: str
    # Where large bodies go on, or None if the database holds all their bytes itself.
    body_files: BodyFiles | None = None

    def __init__(self, threads: int) -> None:
        self._threads = DaemonThreads(threads)

    async def read_latest(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Like `read`, but another writer may commit between two statements. This saves two round trips."""
        return await self._submit("read_latest", lambda db: work(db, *args, **kwargs))

    async def read(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work` on one consistent view of the state."""
        return await self._submit("read", lambda db: work(db, *args, **kwargs))

    async def write(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work` as one transaction that excludes other writers. Its changes are on disk when this returns."""
        return await self._submit("write", lambda db: work(db, *args, **kwargs))

    async def write_unsynced(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Like `write`, but does not wait for the disk. A power cut before the next `write` may undo the changes."""
        return await self._submit("write_unsynced", lambda db: work(db, *args, **kwargs))

    async def write_one(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Like `write`, for a single statement that depends on no earlier read, as it has any condition in itself.

        On PostgreSQL it does not wait for other writers.
        """
        return await self._submit("write_one", lambda db: work(db, *args, **kwargs))

    async def write_one_unsynced(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Like `write_one`, but does not wait for the disk, so a power cut may undo the statement.

        It goes ahead of other work that is waiting. A heartbeat that queued behind many commits would come too late.
        """
        return await self._submit("write_one_unsynced", lambda db: work(db, *args, **kwargs))

    def is_only_busy(self) -> bool:
        """Whether work that has to wait is known to wait for other work, and not for a failure to end."""
        return False

    @abstractmethod
    def transaction(self, kind: Kind) -> AbstractContextManager[Transaction]:
        """A transaction that commits unless the `with` block raises. It blocks, so do not use it on the event loop."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[Snapshot]:
        """Read a consistent view of the state, in whatever format it has. Nothing is created, migrated or changed."""

    @abstractmethod
    def time(self) -> float:
        """The time on the database's clock, in epoch seconds. This does not query the database."""

    @abstractmethod
    def close(self) -> None: ...

    async def _submit(self, kind: Kind, work: Callable[[Transaction], T]) -> T:
        return await self._threads.run(partial(self._transact, kind, work), is_urgent=kind == "write_one_unsynced")

    def _transact(self, kind: Kind, work: Callable[[Transaction], T]) -> T:
        with self.transaction(kind) as db:
            return work(db)


def insertion(table: str, columns: Iterable[str]) -> str:
    names = list(columns)
    return f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join(f':{name}' for name in names)})"


def of_agent(column: str = "agent") -> str:
    """The SQL condition that a row belongs to `:agent`. For the owner, `:agent` is NULL and every row matches."""
    return f"coalesce({column}, '') = coalesce(:agent, {column}, '')"
