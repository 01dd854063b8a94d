"""Monitoring for the HTTP server: one JSON log line for each call, and Prometheus metrics.

Both contain only tool names, reason codes, numbers, the names of caps and agents, and the seller's host name.
No other text from a caller or a seller reaches them.
"""

import json
import math
import sys
from datetime import UTC, datetime

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from x402_trust.base.money import UNITS_PER_USD
from x402_trust.caps.check import Level
from x402_trust.owner.gauges import Gauges
from x402_trust.server.results import LoggedCall

# Prometheus's own buckets end at 10 seconds, and a paid request to a seller may take 320.
_BUCKETS = (*Histogram.DEFAULT_BUCKETS[:-1], 20, 30, 60, 120, 180, 330, 600)


class Monitor:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self._calls = Counter("x402_calls", "Tool calls that have ended.", ("tool", "outcome"), registry=registry)
        self._seconds = Histogram(
            "x402_call_seconds", "How long tool calls took.", ("tool",), registry=registry, buckets=_BUCKETS
        )
        self._decisions = Counter("x402_decisions", "Decisions of the gate.", ("decision",), registry=registry)
        self._up = Gauge("x402_database_up", "Whether the ledger could be read.", registry=registry)
        self._ledger = {
            "in_this_run": Gauge(
                "x402_spent_usd", "What this process has signed, void payments aside.", registry=registry
            ),
            "in_a_day": Gauge(
                "x402_spent_24h_usd", "The same for the wallet, in the last 24 hours.", registry=registry
            ),
        }
        self._open = Gauge("x402_open_payments", "The wallet's payments whose outcome is not known.", registry=registry)
        self._frozen = Gauge("x402_frozen", "Whether the wallet is frozen.", registry=registry)
        self._questions = Gauge("x402_waiting_questions", "Questions that wait for a person.", registry=registry)
        self._balance = Gauge("x402_balance_usd", "The wallet's USDC, or NaN if it is unknown.", registry=registry)
        self._limits = Gauge("x402_cap_limit", "Each cap that is in force.", ("cap", "unit"), registry=registry)
        self._used = Gauge("x402_cap_used", "How much of each cap is used.", ("cap", "unit"), registry=registry)

    def record(self, call: LoggedCall, seconds: float) -> None:
        self._calls.labels(call.tool, call.outcome).inc()
        self._seconds.labels(call.tool).observe(seconds)
        if call.decision:
            self._decisions.labels(call.decision).inc()
        facts = {name: value for name, value in vars(call).items() if value is not None or name == "agent"}
        line = {"time": datetime.now(UTC).isoformat(timespec="milliseconds"), **facts, "ms": round(seconds * 1000)}
        print(json.dumps(line), file=sys.stderr, flush=True)

    def exposition(self, gauges: Gauges | None) -> bytes:
        """Return the metrics as text. `gauges` is None if the database is down, and its last figures are then kept."""
        self._up.set(gauges is not None)
        if gauges:
            for name, gauge in self._ledger.items():
                gauge.set(getattr(gauges, name) / UNITS_PER_USD)
            self._open.set(gauges.unresolved)
            self._frozen.set(gauges.frozen)
            self._questions.set(gauges.questions)
            self._show_caps(gauges.levels)
        self._balance.set(math.nan if gauges is None or gauges.balance is None else gauges.balance / UNITS_PER_USD)
        return generate_latest(self._registry)

    def _show_caps(self, levels: list[Level]) -> None:
        # A cap that the owner has removed must disappear.
        self._limits.clear()
        self._used.clear()
        for level in levels:
            unit, size = ("calls", 1) if level.counts_calls else ("usd", UNITS_PER_USD)
            self._limits.labels(level.name, unit).set(level.limit / size)
            self._used.labels(level.name, unit).set(level.used / size)
