"""Where our columns go in a copy of the user's list. They never overwrite one of the user's own columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count

from x402_trust.cli.sheets.table import UrlTable, Value, folded

# The values of the added columns, by the line of the list that they belong to.
Additions = Mapping[int, Sequence[Value]]


@dataclass(frozen=True)
class Layout:
    """The names of our columns, and their positions from 0. `is_rerun` says that an earlier run already added them."""

    names: list[str]
    columns: list[int]
    is_rerun: bool

    @classmethod
    def beside(cls, table: UrlTable, names: Sequence[str], taken: int = 0) -> "Layout":
        """Place our columns after the table's last column, and after the first `taken` columns of the sheet.

        If the user already has a column with one of our names, all of our names get a prefix such as `x402_`.
        """
        header, used = table.header.cells, set(map(folded, table.header.cells))
        for prefix in chain(["", "x402_"], (f"x402_{number}_" for number in count(2))):
            ours = [prefix + name for name in names]
            columns = [header.index(name) for name in ours if name in header]
            if len(columns) == len(ours) and columns == sorted(columns):
                return cls(ours, columns, is_rerun=True)
            # If an earlier run used the prefix, look for those columns, even if the user's column that made the prefix
            # necessary has since been renamed.
            if not used.intersection(ours) and (prefix or f"x402_{names[0]}" not in header):
                break
        first = max(taken, *(row.width for row in (table.header, *table.rows)))
        return cls(ours, list(range(first, first + len(ours))), is_rerun=False)

    def put(self, cells: Sequence[Value], values: Sequence[Value]) -> list[Value]:
        row = [*cells, *[""] * (self.columns[-1] + 1 - len(cells))]
        for column, value in zip(self.columns, values, strict=True):
            row[column] = value
        return row
