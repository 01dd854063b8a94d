"""The building blocks of every view. Text that other people wrote must pass through `cell`, which cleans it."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from decimal import Decimal

from rich import box
from rich.console import Group, RenderableType
from rich.constrain import Constrain
from rich.rule import Rule
from rich.table import Column, Table
from rich.text import Text

from x402_trust.base.chains import name_of
from x402_trust.base.text import plain

NOTHING = "-"
_COLOURS = {
    **dict.fromkeys(("proceed", "allow", "A", "B", "ok", "active", "settled"), "green"),
    **dict.fromkeys(("avoid", "not-payable", "deny", "D", "F", "error", "fail"), "red"),
    **dict.fromkeys(("free", "info", "void", "cancelled", "expired", "skip"), "cyan"),
}


def cell(value: object, style: str = "", limit: int | None = None) -> Text:
    if isinstance(value, Text):
        return value
    return Text(NOTHING if value is None else plain(str(value), limit), style)


def colour(word: str | None) -> str:
    """Return the colour for a verdict, grade, severity or state. A word not known to be good or bad is yellow."""
    return _COLOURS.get(word or "", "yellow")


def coloured(word: str | None) -> Text:
    return cell(word, colour(word) if word else "", 24)


def graded(score: float | None, grade: str | None) -> Text:
    return cell(None) if score is None else Text.assemble(f"{score:.1f} ", coloured(grade))


def lines(*parts: Text | None) -> Text:
    return Text("\n").join(part for part in parts if part)


def aside(*words: str | None, limit: int = 130) -> Text | None:
    return cell(": ".join(filter(None, words)), "dim", limit) if any(words) else None


def number(value: float | None, unit: str = "") -> str:
    return NOTHING if value is None else f"{value:,.0f}{unit}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def price(usd: Decimal | float | None) -> str:
    """Format a price with at least two decimals, and more if it needs them: $0.10, or $0.005."""
    return NOTHING if usd is None else re.sub(r"0{1,4}$", "", f"${usd:,.6f}")


def volume(usd: float | None) -> str:
    return NOTHING if usd is None else f"${usd:,.{0 if usd >= 1000 else 2}f}"


def network(name: str | None) -> str:
    return name_of(name) if name else "an unnamed network"


def moment(epoch_ms: object, *, seconds: bool = False) -> str:
    if isinstance(epoch_ms, int | float) and 0 <= epoch_ms < 10**13:
        return datetime.fromtimestamp(epoch_ms / 1000, UTC).strftime(f"%Y-%m-%d %H:%M{':%S' * seconds} UTC")
    return NOTHING


def duration(seconds: int) -> str:
    for size, unit in ((86_400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds // size} {unit}"
    return f"{seconds} s"


def table(
    headers: Iterable[str], rows: Iterable[Iterable[object]], empty: str = "Nothing was found."
) -> RenderableType:
    """Make a table. A column whose header starts with `>` is aligned right.

    Long text continues on the next line and is never cut off, because a shortened URL is a different URL.
    """
    columns = [
        Column(name.lstrip(">"), justify="right" if name.startswith(">") else "left", overflow="fold")
        for name in headers
    ]
    grid = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        grid.add_row(*map(cell, row))
    return grid if grid.row_count else Text(empty)


def records(
    headers: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "Nothing was found."
) -> RenderableType:
    """Like `table`, but a row may have more values than there are headers.

    Each extra value gets its own line under the row, so that a long URL stays in one piece.
    """
    grid = [[cell(name.lstrip(">"), "bold") for name in headers], *([*map(cell, row)] for row in rows)]
    widths = [max(row[column].cell_len for row in grid) for column in range(len(headers))]
    shown = []
    for row in grid:
        for name, value, width in zip(headers, row, widths, strict=False):
            value.align("right" if name.startswith(">") else "left", width)
        shown.append(Text("  ").join(row[: len(headers)]))
        shown[-1].rstrip()
        shown += [Text("    ") + detail for detail in row[len(headers) :] if detail.plain not in ("", NOTHING)]
    rule = Constrain(Rule(style="none"), sum(widths) + 2 * (len(widths) - 1))
    return Group(shown[0], rule, *shown[1:]) if len(grid) > 1 else Text(empty)


def facts(*rows: tuple[object, object]) -> Table:
    """Make a list of labels and their values. A row whose value is None is left out."""
    grid = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, value in rows:
        if value is not None:
            grid.add_row(cell(label, "dim", 24), cell(value))
    return grid
