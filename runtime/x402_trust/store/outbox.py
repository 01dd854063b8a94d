"""The alerts that wait to be sent, and those that have been. Each has one row for each listener.

A process claims a row by moving its `due_at` into the future. If that process dies, the row falls due again.
"""

from collections.abc import Sequence
from typing import NamedTuple

from x402_trust.store.database import Transaction, insertion
from x402_trust.store.usage import DAY

# An alert that could not be sent for this long is given up.
_TRIED_FOR_MS = 2 * DAY
# A row is kept for longer than a month, which is the longest time for which it has to prevent a second alert.
_KEPT_FOR_MS = 32 * DAY
_LONGEST_PAUSE_SECONDS = 300
_WAITING = "listener = :listener AND due_at IS NOT NULL AND created_at > :oldest"
_SAME = "topic = :topic AND listener = :listener AND created_at = :created_at AND tries = :tries"


class Alert(NamedTuple):
    """`topic` names what the alert is about. It is not sent if one on that topic has been recorded since `since`."""

    topic: str
    title: str
    body: str
    since: int = 0


class Letter(NamedTuple):
    """One alert for one listener."""

    topic: str
    listener: str
    created_at: int
    tries: int
    title: str
    body: str


def unrecorded(db: Transaction, alerts: Sequence[Alert], listeners: Sequence[str]) -> list[tuple[Alert, str]]:
    """Each of these alerts with each listener for which it has still to be recorded."""
    by_topic = {alert.topic: alert for alert in alerts}
    topics, recorded = list(by_topic), set()
    for start in range(0, len(topics), 500):
        batch = topics[start : start + 500]
        query = f"SELECT topic, listener, created_at FROM alerts WHERE topic IN ({', '.join('?' * len(batch))})"
        recorded |= {
            (topic, listener) for topic, listener, at in db.execute(query, batch) if at >= by_topic[topic].since
        }
    return [(by_topic[topic], each) for topic in topics for each in listeners if (topic, each) not in recorded]


def add(db: Transaction, alerts: Sequence[Alert], listeners: Sequence[str]) -> None:
    """Writers take turns, so of several processes that have seen the same thing only the first adds it."""
    db.execute("DELETE FROM alerts WHERE created_at < ?", (db.now_ms - _KEPT_FOR_MS,))
    for position, (alert, listener) in enumerate(unrecorded(db, alerts, listeners)):
        letter = Letter(alert.topic, listener, db.now_ms, 0, alert.title, alert.body)
        # A time in the past makes it due at once, and keeps the order of these alerts.
        row = letter._asdict() | {"due_at": position}
        db.execute(insertion("alerts", row), row)


def next_due(db: Transaction, listener: str) -> Letter | None:
    query = (
        f"SELECT {', '.join(Letter._fields)} FROM alerts WHERE {_WAITING} AND due_at <= :now"
        " ORDER BY tries, created_at, due_at LIMIT 1"
    )
    row = db.execute(query, {"listener": listener, "oldest": db.now_ms - _TRIED_FOR_MS, "now": db.now_ms}).fetchone()
    return Letter(*row) if row else None


def claim(db: Transaction, letter: Letter, seconds: int) -> Letter | None:
    """Take the letter for this long. Returns None if another process was first."""
    statement = f"UPDATE alerts SET tries = tries + 1, due_at = :until WHERE {_SAME} AND due_at IS NOT NULL"
    is_ours = db.execute(statement, letter._asdict() | {"until": db.now_ms + seconds * 1000}).rowcount
    return letter._replace(tries=letter.tries + 1) if is_ours else None


def release(db: Transaction, letter: Letter, *, was_sent: bool) -> None:
    """End a claim. After each failure the pause is about twice as long: 0, 1, 3, 7 seconds and so on."""
    pause = min(2 ** (letter.tries - 1) - 1, _LONGEST_PAUSE_SECONDS)
    due_at = None if was_sent else db.now_ms + pause * 1000
    db.execute(f"UPDATE alerts SET due_at = :due_at WHERE {_SAME}", letter._asdict() | {"due_at": due_at})


def count_failing(db: Transaction, listener: str) -> int:
    """How many alerts still wait for this listener after more than one try."""
    values = {"listener": listener, "oldest": db.now_ms - _TRIED_FOR_MS}
    return int(db.execute(f"SELECT count(*) FROM alerts WHERE {_WAITING} AND tries > 1", values).fetchone()[0])


def newest_rows(db: Transaction) -> tuple[int, ...]:
    """These ids change with each payment, refusal and change of a control, and so whenever a cap may have filled up."""
    newest = (f"(SELECT coalesce(max(id), 0) FROM {table})" for table in ("payments", "decisions", "audit"))
    return tuple(db.execute(f"SELECT {', '.join(newest)}").fetchone())
