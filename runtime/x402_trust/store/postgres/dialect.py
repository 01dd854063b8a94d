"""Translates the store's SQL, which is written for SQLite, into what psycopg expects."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from x402_trust.store.database import Values

_TOKEN = re.compile(
    r"""(?P<literal> '[^']*' | "[^"]*" | --.* | :: )
    | (?P<hint> \s(?:INDEXED\ BY\ \w+ | NOT\ INDEXED) )
    | :(?P<name> \w+ )
    | \?""",
    re.VERBOSE,
)


@lru_cache(256)
def respelt(statement: str) -> str:
    """The statement with psycopg's placeholders and without SQLite's hints on indexes. Quoted text stays as it is."""

    def respell(token: re.Match[str]) -> str:
        if token["name"]:
            return f"%({token['name']})s"
        return "" if token["hint"] else token["literal"] or "%s"

    return _TOKEN.sub(respell, statement.replace("%", "%%"))


def without_booleans(values: Values) -> Values:
    """Convert booleans to integers, because flags are stored as integers in both databases."""
    if isinstance(values, Sequence):
        return [int(value) if isinstance(value, bool) else value for value in values]
    return {name: int(value) if isinstance(value, bool) else value for name, value in values.items()}


class _Row(tuple[Any, ...]):
    """Like `sqlite3.Row`: a tuple whose values can also be looked up by column name."""

    columns: dict[str, int]

    def __getitem__(self, column: Any) -> Any:
        return super().__getitem__(self.columns[column] if isinstance(column, str) else column)

    def keys(self) -> Iterable[str]:
        return self.columns


def row_factory(cursor: Any) -> Any:
    result = cursor.pgresult
    return _row_class(tuple(result.fname(n) for n in range(result.nfields)) if result else ())


class SameColumns:
    """A row factory for a cursor that always runs the same statement. It reads the columns' names only once."""

    _rows: Any = None

    def __call__(self, cursor: Any) -> Any:
        if self._rows is None and cursor.pgresult:
            self._rows = row_factory(cursor)
        return self._rows or row_factory(cursor)


@lru_cache(256)
def _row_class(names: tuple[bytes, ...]) -> type[_Row]:
    return type("Row", (_Row,), {"columns": {name.decode(): n for n, name in enumerate(names)}})
