"""The queues in which payments wait for their turn. `payment/turns.py` says what they are for."""

from x402_trust.payment.ledger import HEARTBEAT_TIMEOUT_SECONDS
from x402_trust.store.database import Transaction

_LIFETIME_MS = HEARTBEAT_TIMEOUT_SECONDS * 1000


def take(db: Transaction, queue: str, name: str) -> bool:
    """Join the queue, or renew the place that this name has in it. Returns whether that place is the first."""
    values = {"queue": queue, "name": name, "now": db.now_ms}
    # A place that is dated in the future was renewed before the clock was set back.
    db.execute(
        "DELETE FROM turns WHERE renewed_at NOT BETWEEN ? AND ?", (db.now_ms - _LIFETIME_MS, db.now_ms + _LIFETIME_MS)
    )
    db.execute(
        "INSERT INTO turns VALUES (:name, :queue, (SELECT coalesce(max(place), 0) + 1 FROM turns), :now)"
        " ON CONFLICT (name) DO UPDATE SET renewed_at = excluded.renewed_at",
        values,
    )
    first = db.execute("SELECT name FROM turns WHERE queue = ? ORDER BY place LIMIT 1", (queue,)).fetchone()
    return bool(first["name"] == name)


def end(db: Transaction, name: str) -> None:
    db.execute("DELETE FROM turns WHERE name = ?", (name,))
