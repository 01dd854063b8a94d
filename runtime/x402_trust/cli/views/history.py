"""An endpoint's past: an uptime strip, a latency sparkline and its events."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import mean, median
from typing import TYPE_CHECKING

from rich.console import Console, ConsoleOptions, Group, RenderableType

from x402_trust.cli.views.cells import cell, count, moment, number, table
from x402_trust.cli.views.charts import Sparkline, UptimeStrip

if TYPE_CHECKING:
    from x402_trust_api import models

_MAX_PERIODS = 90


def history(data: models.EndpointHistory) -> RenderableType:
    # The service does not count excluded probes in its own uptime figure, so we leave them out too.
    probes = [probe for probe in data.probes or () if not probe.excluded and probe.ok is not None]
    chart = _Chart(probes) if probes else cell("There are no probes that count.")
    return Group(cell(data.resource, "bold"), "", chart, "", events(data.events or ()))


def events(happened: Iterable[models.HistoryEvent | models.WatchEvent]) -> RenderableType:
    rows = [(moment(e.ts), cell(e.type, limit=30), details(e)) for e in sorted(happened, key=lambda e: e.ts or 0)]
    width = 3 if any(row[2] for row in rows) else 2
    return table(("When", "Event", "Details")[:width], (row[:width] for row in rows), "There are no events.")


def details(event: models.HistoryEvent | models.WatchEvent) -> str:
    """Show all of an event's extra fields, because the service has not documented which ones there are."""
    return ", ".join(
        f"{name}: {value if isinstance(value, str) else json.dumps(value)}"
        for name, value in (event.model_extra or {}).items()
        if value is not None
    )


@dataclass
class _Chart:
    probes: list[models.Probe]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        good = sum(bool(probe.ok) for probe in self.probes)
        # The share is rounded down, so that an endpoint that has ever failed does not show 100%.
        share = good * 1000 // len(self.probes) / 10
        yield cell(f"Uptime {share:.1f}% of {count(len(self.probes), 'probe')}", "bold")
        times = [probe.ts for probe in self.probes if probe.ts is not None]
        if not times:
            return
        first, last = min(times), max(times)
        periods: list[list[models.Probe]] = [[] for _ in range(min(len(times), options.max_width, _MAX_PERIODS))]
        for probe in self.probes:
            if probe.ts is not None:
                periods[(probe.ts - first) * len(periods) // (last - first + 1)].append(probe)
        yield UptimeStrip([mean(bool(probe.ok) for probe in period) if period else None for period in periods])
        if latencies := _latencies(self.probes):
            yield ""
            yield cell(f"Latency {number(median(latencies))} ms median, {number(max(latencies))} ms at worst", "bold")
            yield Sparkline([mean(values) if values else None for values in map(_latencies, periods)])
        yield cell(f"{moment(first)} to {moment(last)}", "dim")


def _latencies(probes: list[models.Probe]) -> list[float]:
    return [probe.latency_ms for probe in probes if probe.ok and probe.latency_ms is not None]
