"""Watches. No view shows a secret or a delivery URL, which is as good as one."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text

from x402_trust.cli.views import history
from x402_trust.cli.views.cells import cell, coloured, facts, moment, number, table

if TYPE_CHECKING:
    from x402_trust import WatchRecord
    from x402_trust_api import models

# `delivery` also says that polling is on, and how the connection test went.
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


def listing(records: list[WatchRecord]) -> RenderableType:
    rows = ((r.watch_id, coloured(r.status), number(r.days_left), r.endpoint) for r in records)
    return table(("Watch", "Status", ">Days left", "Endpoint"), rows, "No watches are stored here.")


def events(data: models.WatchEvents) -> RenderableType:
    return history.events([*(data.events or ()), *(data.watch_events or ())])


def event(happened: models.WatchEvent) -> Text:
    parts = (cell(moment(happened.ts), "dim"), cell(happened.type, "bold"), cell(history.details(happened)))
    return Text("  ").join(filter(None, parts))
