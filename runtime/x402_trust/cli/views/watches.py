"""Views of watches. No view shows a delivery URL, which must be kept secret. Only `created` shows a watch's secret."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.text import Text

from x402_trust.cli.views import history
from x402_trust.cli.views.cells import aside, cell, coloured, count, facts, lines, moment, number, price, table

if TYPE_CHECKING:
    from x402_trust import Plan, WatchRecord
    from x402_trust_api import models

SOON_DAYS = 7
KEEP_THE_SECRET = "The secret could not be stored, and the service gives it only once. Keep it."
# The fields of `delivery` that name a channel. Its other fields are about polling and the connection test.
_CHANNEL = re.compile(r"(webhook|slack|discord)(_url)?s?")


def watch(data: models.Watch | models.WatchView) -> RenderableType:
    events, failures = data.subscribed_events, data.liveness_sensitivity_n
    channels = [name for name, urls in (data.delivery or {}).items() if urls and _CHANNEL.fullmatch(name)]
    return facts(
        ("Watch", data.watch_id),
        ("Endpoint", data.watched.get("resource") if isinstance(data.watched, dict) else None),
        ("Status", getattr(data, "status", None)),
        ("Expires", data.expires_at and moment(data.expires_at)),
        ("Events", ", ".join(events) if isinstance(events, list) else events),
        ("Down after", failures and f"{failures} failed probes"),
        ("Pushed to", ", ".join(channels) or None),
    )


def renewal(data: models.WatchRenewal) -> RenderableType:
    return facts(("Watch", data.watch_id), ("Renewed until", moment(data.expires_at)))


def plan(planned: Plan) -> Text:
    spared = {"already watched": planned.cached, "repeated": planned.duplicates}
    left_out = ", ".join(f"{amount:,} {why}" for why, amount in spared.items() if amount)
    head = f"Price: {price(planned.price_usd)} to watch {count(planned.to_buy, 'endpoint')} for 30 days"
    return cell(f"{head} (not bought: {left_out})" if left_out else head, "bold")


def created(endpoint: str, data: models.Watch, *, with_secret: bool) -> Text:
    head = Text("  ").join((cell(data.watch_id, "bold"), cell(endpoint)))
    return lines(head, cell(f"  Secret {data.secret}") if with_secret else None)


def expires_soon(record: WatchRecord) -> bool:
    return record.status == "active" and record.days_left is not None and record.days_left <= SOON_DAYS


def listing(records: list[WatchRecord], empty: str) -> RenderableType:
    """List the watches. Those that expire soon come first, with the soonest at the top."""
    soon = sorted(filter(expires_soon, records), key=lambda record: record.days_left or 0)
    rows = (
        (r.watch_id, coloured("expires soon" if expires_soon(r) else r.status), _days(r.days_left), r.endpoint)
        for r in (*soon, *(record for record in records if not expires_soon(record)))
    )
    grid = table(("Watch", "Status", ">Days left", "Endpoint"), rows, empty)
    advice = f"{len(soon):,} will expire within {SOON_DAYS} days. `x402-trust watch renew ID` adds 30."
    return Group(grid, cell(advice, "yellow")) if soon else grid


def events(data: models.WatchEvents) -> RenderableType:
    return history.events(_both_logs(data))


def all_events(answers: list[tuple[WatchRecord, models.WatchEvents]]) -> RenderableType:
    happened = sorted(((e, record) for record, data in answers for e in _both_logs(data)), key=lambda p: p[0].ts or 0)
    rows = (
        (moment(e.ts), cell(e.type, limit=30), lines(cell(_subject(record)), aside(history.details(e), limit=600)))
        for e, record in happened
    )
    return table(("When", "Event", "Endpoint"), rows, "There are no events.")


def event(happened: models.WatchEvent, of: WatchRecord | None) -> Text:
    where = cell(_subject(of)) if of else None
    parts = (cell(moment(happened.ts), "dim"), cell(happened.type, "bold"), where, cell(history.details(happened)))
    return Text("  ").join(filter(None, parts))


def _both_logs(data: models.WatchEvents) -> list[models.WatchEvent]:
    return [*(data.events or ()), *(data.watch_events or ())]


def _subject(record: WatchRecord) -> str:
    """Return the watch's endpoint, or its id if the watch was made elsewhere and we do not know the endpoint."""
    return record.endpoint or record.watch_id


def _days(left: float | None) -> str:
    return "<1" if left and left < 1 else number(left)
