"""Reports that were bought and did not confirm an endpoint's terms. The gate counts them, to stop buying more."""

from x402_trust.store.database import Transaction

_KEPT_MS = 30 * 86_400_000


def add(db: Transaction, api_base: str, resource: str, difference: str) -> None:
    db.execute("DELETE FROM unconfirmed_terms WHERE noted_at < ?", (db.now_ms - _KEPT_MS,))
    db.execute("INSERT INTO unconfirmed_terms VALUES (?, ?, ?, ?)", (api_base, resource, difference, db.now_ms))


def recent(db: Transaction, api_base: str, resource: str, seconds: int) -> list[str]:
    """For each such report of the last `seconds`: the way in which the terms differed from it."""
    rows = db.execute(
        "SELECT difference FROM unconfirmed_terms WHERE resource = ? AND noted_at > ?"
        " AND noted_at <= ? AND api_base = ?",
        (resource, max(0, db.now_ms - seconds * 1000), db.now_ms, api_base),
    )
    return [row["difference"] for row in rows]
