"""The sellers' jobs that we have paid for. A job is found by a digest of its URL, and the URL itself is not stored."""

from collections.abc import Sequence
from typing import NamedTuple

from x402_trust.payment.ledger import Entry
from x402_trust.store import payments
from x402_trust.store.database import Transaction

JOB_HOURS = 24
_JOB_MS = JOB_HOURS * 3_600_000


class StoredJob(NamedTuple):
    url_key: str
    entry: Entry
    # Encrypted with a secret that is derived from the job's URL.
    sealed: str


def add(db: Transaction, url_key: str, sealed: str, entry_id: int) -> None:
    db.execute("DELETE FROM seller_jobs WHERE created_at < ?", (db.now_ms - _JOB_MS,))
    db.execute(
        "INSERT INTO seller_jobs VALUES (?, ?, ?, ?) ON CONFLICT (url_key)"
        " DO UPDATE SET payment_id = excluded.payment_id, sealed = excluded.sealed, created_at = excluded.created_at",
        (url_key, entry_id, sealed, db.now_ms),
    )


def find(db: Transaction, wallet: str, url_keys: Sequence[str]) -> StoredJob | None:
    """Nearly every purchase finds no job, so the payments are read only afterwards."""
    rows = db.execute(
        f"SELECT * FROM seller_jobs WHERE url_key IN ({', '.join('?' * len(url_keys))}) AND created_at >= ?",
        (*url_keys, db.now_ms - _JOB_MS),
    )
    for row in sorted(rows, key=lambda row: row["payment_id"], reverse=True):
        paid = db.execute("SELECT * FROM payments WHERE id = ? AND wallet = ?", (row["payment_id"], wallet)).fetchone()
        if paid:
            return StoredJob(row["url_key"], payments.entry_of(paid), row["sealed"])
    return None
