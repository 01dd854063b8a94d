"""What our own payments say about a seller. The service does not check delivery, and we can."""

from collections.abc import Iterable

from x402_trust.base import urls
from x402_trust.payment.ledger import Entry
from x402_trust.payment.offers import Offer
from x402_trust.store.database import Transaction
from x402_trust.store.payments import LAST_PAYEE, entry_of

_MAX_UNDELIVERED = 20


def last_payee(db: Transaction, wallet: str, origin: str) -> str | None:
    row = db.execute(LAST_PAYEE, {"seller": origin, "wallet": wallet.lower()}).fetchone()
    return row["pay_to"] if row else None


def has_delivered(db: Transaction, endpoint: str, offer: Offer, seconds: int) -> bool:
    row = db.execute(
        "SELECT 1 FROM payments WHERE host IS NOT NULL AND answer_status < 300 AND subject = ? AND created_at >= ?"
        " AND lower(pay_to) = ? AND amount = ? AND chain_id = ? LIMIT 1",
        (endpoint, db.now_ms - seconds * 1000, offer.pay_to.lower(), offer.amount, offer.chain.id),
    )
    return row.fetchone() is not None


def undelivered(db: Transaction, host: str | None, endpoints: Iterable[str], days: int) -> list[Entry]:
    """The recent payments that these endpoints, however spelt, failed to answer with a 2xx. Settled ones come first."""
    rows = db.execute(
        "SELECT * FROM payments WHERE undelivered = 1 AND state != 'void' AND host = ? AND created_at >= ?"
        " ORDER BY state = 'settled' DESC, created_at DESC",
        (host, db.now_ms - days * 86_400_000),
    )
    wanted = set(map(urls.endpoint, endpoints))
    return [entry_of(row) for row in rows if urls.endpoint(row["subject"]) in wanted][:_MAX_UNDELIVERED]
