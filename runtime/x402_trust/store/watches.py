"""Stores each watch: its secret, which the service shows only once, its expiry, and how far its events were read."""

import json
import math
from collections.abc import Mapping
from typing import Any, Literal

from x402_trust.records.calls import Record
from x402_trust.store.database import Row, Transaction, of_agent

CREATE, EVENTS, EDIT, CANCEL, RENEW = TOOLS = tuple(
    f"x402_watch_{verb}" for verb in ("create", "events", "edit", "cancel", "renew")
)
# A watch has two event logs. This maps the argument that takes each log's cursor to the field of the answer that gives
# the next cursor.
CURSORS = {"since": "next_cursor", "watch_since": "watch_events_cursor"}


class WatchRecord(Record):
    """What we have stored about a watch, without its secret."""

    watch_id: str
    endpoint: str | None
    status: Literal["active", "cancelled", "expired"]
    expires_at: int | None
    days_left: float | None
    events: list[str] | None
    liveness_sensitivity_n: int | None


def recall(db: Transaction, api_base: str, agent: str | None, watch_id: str) -> dict[str, str]:
    """The stored secret and cursors, by argument name."""
    row = db.execute(
        f"SELECT secret, since, watch_since FROM watches WHERE api_base = :api_base AND watch_id = :id"
        f" AND {of_agent()}",
        {"api_base": api_base, "id": watch_id, "agent": agent},
    ).fetchone()
    return {name: value for name, value in dict(row or {}).items() if value is not None}


def is_anothers(db: Transaction, api_base: str, agent: str | None, watch_id: str) -> bool:
    return bool(agent and recall(db, api_base, None, watch_id) and not recall(db, api_base, agent, watch_id))


def record(
    db: Transaction,
    api_base: str,
    agent: str | None,
    tool: str,
    arguments: Mapping[str, Any],
    answer: Mapping[str, Any],
) -> None:
    """Update the watch's record after a successful call.

    A secret that has just worked is stored, even if the watch was created somewhere else.
    """
    origin = answer if tool == CREATE else arguments
    watch_id, secret = origin.get("watch_id"), origin.get("secret")
    if not isinstance(watch_id, str) or is_anothers(db, api_base, agent, watch_id):
        return
    if isinstance(secret, str):
        # If the answer to a create call names a watch that we already have, it must not overwrite that watch's secret.
        on_conflict = "NOTHING" if tool == CREATE else "UPDATE SET secret = excluded.secret"
        db.execute(
            "INSERT INTO watches (api_base, watch_id, secret, endpoint, created_at, agent) VALUES (?, ?, ?, ?, ?, ?)"
            f" ON CONFLICT (api_base, watch_id) DO {on_conflict}",
            (api_base, watch_id, secret, arguments.get("endpoint"), db.now_ms, agent),
        )
    events = arguments.get("events")
    db.execute(
        "UPDATE watches SET expires_at = coalesce(?, expires_at), cancelled = coalesce(?, cancelled),"
        " events = coalesce(?, events), sensitivity = coalesce(?, sensitivity) WHERE api_base = ? AND watch_id = ?",
        (
            _time(answer.get("expires_at")) or _time(answer.get("watch_expires_at")),
            {CANCEL: True, RENEW: False}.get(tool),
            None if events is None else json.dumps(events),
            arguments.get("liveness_sensitivity_n"),
            *(api_base, watch_id),
        ),
    )


def advance(
    db: Transaction, api_base: str, agent: str | None, arguments: Mapping[str, Any], answer: Mapping[str, Any]
) -> bool:
    """Move the cursors past the events of a poll, and return whether any cursor moved.

    A cursor never moves backwards, and never moves past events that the poll skipped.
    """
    if not (stored := recall(db, api_base, agent, arguments["watch_id"])):
        return False
    moved = False
    for name, source in CURSORS.items():
        if not isinstance(reached := answer.get(source), int | str):
            continue
        was = stored.get(name, "0")
        if _up_to(str(arguments.get(name, "0")), was) and not _up_to(str(reached), was):
            update = f"UPDATE watches SET {name} = ? WHERE api_base = ? AND watch_id = ?"
            moved |= bool(db.execute(update, (str(reached), api_base, arguments["watch_id"])).rowcount)
    return moved


def listing(db: Transaction, api_base: str, agent: str | None) -> list[WatchRecord]:
    rows = db.execute(
        f"SELECT * FROM watches WHERE api_base = :api_base AND {of_agent()} ORDER BY created_at DESC",
        {"api_base": api_base, "agent": agent},
    )
    return [_record(row, db.now_ms) for row in rows]


def _record(row: Row, now_ms: int) -> WatchRecord:
    days = None if row["expires_at"] is None else (row["expires_at"] - now_ms) / 86_400_000
    return WatchRecord(
        watch_id=row["watch_id"],
        endpoint=row["endpoint"],
        status="cancelled" if row["cancelled"] else "expired" if days is not None and days <= 0 else "active",
        expires_at=row["expires_at"],
        days_left=None if days is None else max(0, math.ceil(days * 10) / 10),
        events=row["events"] and json.loads(row["events"]),
        liveness_sensitivity_n=row["sensitivity"],
    )


def _up_to(cursor: str, other: str) -> bool:
    """Whether `cursor` is at or before `other`.

    Cursors are sequence numbers today. For any other kind, we know only that "0" is the start and that equal cursors
    are the same position.
    """
    if all(text.isascii() and text.isdigit() and len(text) < 30 for text in (cursor, other)):
        return int(cursor) <= int(other)
    return cursor in ("0", other)


def _time(value: object) -> int | None:
    return int(value) if isinstance(value, int | float) and 0 < value < 2**53 else None
