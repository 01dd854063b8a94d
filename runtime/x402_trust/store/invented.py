"""Gives the sandbox's ledger a past, so that the console has something to show. No real ledger is ever passed here."""

from collections.abc import Iterable

from x402_trust.store.database import Transaction


def repeat_earlier(db: Transaction, copies: Iterable[tuple[int, int]]) -> None:
    """Add copies of payments, each given as the payment's id and the copy's age in milliseconds."""
    for payment_id, age in copies:
        row = dict(db.execute("SELECT * FROM payments WHERE id = ?", (payment_id,)).fetchone())
        del row["id"]
        earlier = {"created_at": db.now_ms - age, "attended_at": 0}
        db.insert("payments", row | earlier | {"run": "invented", "job": None, "closed": 1, "header": None})
