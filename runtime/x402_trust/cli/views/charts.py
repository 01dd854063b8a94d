"""Small charts. They use block characters, or ASCII if the output's encoding has no block characters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions
from rich.text import Text

_BAR_WIDTH = 14


@dataclass
class Bar:
    share: float

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        full, empty = "#." if options.ascii_only else "█░"
        share = min(max(self.share, 0), 1)
        filled = round(share * _BAR_WIDTH)
        style = "green" if share >= 0.65 else "yellow" if share >= 0.35 else "red"
        yield Text.assemble((full * filled, style), (empty * (_BAR_WIDTH - filled), "dim"), f" {share:4.0%}")


@dataclass
class UptimeStrip:
    """One mark for each period. `shares` holds each period's share of good probes, or None if it had no probe.

    Each state has its own shape as well as its own colour, so that the strip can be read on a screen without colour.
    """

    shares: Sequence[float | None]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        up, mixed, down, unknown = zip(
            "#+x." if options.ascii_only else "█▄x·", ("green", "yellow", "red", "dim"), strict=True
        )
        marks = (unknown if share is None else {1.0: up, 0.0: down}.get(share, mixed) for share in self.shares)
        yield Text.assemble(*marks)
        yield Text.assemble(up, " up  ", mixed, " partly  ", down, " down  ", unknown, " no probe")


@dataclass
class Sparkline:
    values: Sequence[float | None]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        levels = "_.-~=+*#" if options.ascii_only else "▁▂▃▄▅▆▇█"
        top = max(1, *(value or 0 for value in self.values))
        marks = (" " if value is None else levels[round(max(value, 0) / top * 7)] for value in self.values)
        yield Text("".join(marks), "cyan")
