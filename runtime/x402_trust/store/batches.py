"""The look-ups of scores whose payments are still open. The planner repeats each as it was, and so pays nothing new."""

import json
from collections.abc import Sequence

from x402_trust.base import urls
from x402_trust.store.database import Transaction
from x402_trust.store.payments import REUSABLE

# A batch is remembered before its payment exists. One that has no open payment after this long is forgotten.
_GRACE_MS = 3_600_000


def remember(db: Transaction, request_key: str, tier: int | None, resources: Sequence[str]) -> None:
    db.execute(
        "DELETE FROM batches WHERE created_at < ? AND NOT EXISTS"
        " (SELECT 1 FROM payments p WHERE p.request_key = batches.request_key AND closed = 0 AND state != 'void')",
        (db.now_ms - _GRACE_MS,),
    )
    db.execute(
        "INSERT INTO batches VALUES (?, ?, ?) ON CONFLICT (request_key) DO UPDATE SET created_at = excluded.created_at",
        (request_key, json.dumps([tier, resources]), db.now_ms),
    )


def still_open(db: Transaction, seller: str, wallet: str, single_tool: str) -> list[tuple[int | None, list[str]]]:
    """The tier and the URLs of each. A single look-up has no tier, and its payment's subject is its URL."""
    rows = db.execute(
        "SELECT subject, (SELECT batch FROM batches b WHERE b.request_key = payments.request_key) AS batch, tool"
        f" FROM payments INDEXED BY payments_open WHERE closed = 0 AND {REUSABLE}"
        " AND api_base = :seller AND wallet = :wallet",
        {"now": db.now_ms // 1000, "seller": seller, "wallet": wallet},
    )
    return [
        tuple(json.loads(row["batch"])) if row["batch"] else (None, [urls.spelling(row["subject"])])
        for row in rows
        if row["batch"] or row["tool"] == single_tool
    ]
