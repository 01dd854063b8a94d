"""The claims that identical calls have on their payments. `payment/claims.py` says what they are for."""

from x402_trust.payment.ledger import Claimed
from x402_trust.payment.order import Order
from x402_trust.store.database import Transaction
from x402_trust.store.payments import STANDS, moments


def on_open_payments(db: Transaction, wallet: str, order: Order) -> list[Claimed]:
    rows = db.execute(
        "SELECT id, claim, coalesce(claimed_at, 0) FROM payments INDEXED BY payments_open"
        f" WHERE closed = 0 AND request_key = :key AND wallet = :wallet AND idempotency_key IS NULL AND {STANDS}"
        " ORDER BY id",
        {"key": order.digest, "wallet": wallet, **moments(db, db.now_ms // 1000)},
    )
    return [Claimed(*row) for row in rows]


def adopt(db: Transaction, found: Claimed, name: str) -> bool:
    cursor = db.execute(
        "UPDATE payments SET claim = ?, claimed_at = ? WHERE id = ? AND closed = 0 AND coalesce(claimed_at, 0) = ?",
        (name, max(db.now_ms, found.renewed_at + 1), found.entry_id, found.renewed_at),
    )
    return bool(cursor.rowcount)


def renew(db: Transaction, order: Order, *, is_held: bool) -> None:
    db.execute(
        "UPDATE payments SET claimed_at = ? WHERE closed = 0 AND request_key = ? AND claim = ?",
        (db.now_ms if is_held else 0, order.digest, order.claim),
    )
