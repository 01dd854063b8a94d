"""What our own payments say about a seller. The trust service does not check that goods arrive, but we can."""

from collections.abc import Collection
from typing import NamedTuple

from x402_trust.base import urls
from x402_trust.payment.ledger import Entry
from x402_trust.payment.method import Offer
from x402_trust.payment.order import Order
from x402_trust.store import allowances, decisions
from x402_trust.store.database import Transaction
from x402_trust.store.payments import LAST_PAYEE, entry_of

_MAX_FAILURES = 20
_DELIVERIES = "FROM payments WHERE host IS NOT NULL AND answer_id IS NOT NULL AND subject = ?"
_FAILURES = "FROM payments WHERE undelivered = 1 AND state != 'void' AND host = :host AND created_at >= :since"


class HostNotes(NamedTuple):
    """Whether there is anything to look up about a host, or about one of its URLs. For most there is not."""

    has_failures: bool
    has_allowances: bool
    # Whether the URL was ever denied, or has a report under another name than the order's subject.
    has_other_reports: bool


class TrackRecord(NamedTuple):
    """`failures` lists the recent payments that brought no goods, newest first. A delivery clears the earlier ones."""

    failures: list[Entry]
    has_delivered: bool


def notes_on(db: Transaction, wallet: str, api_base: str, order: Order, url: str, days: int) -> HostNotes:
    """This is one statement, because every purchase asks it. Only the failures of the last `days` count."""
    values = {"wallet": wallet, "host": order.host, "subject": order.subject, **decisions.spellings_of(api_base, url)}
    row = db.execute(
        f"SELECT EXISTS (SELECT 1 {_FAILURES}), EXISTS (SELECT 1 {allowances.AT_HOST}), {decisions.ANY_OTHER_SPELLING}",
        {**values, "now": db.now_ms, "since": db.now_ms - days * 86_400_000},
    )
    return HostNotes(*map(bool, row.fetchone()))


def last_payee(db: Transaction, wallet: str, origin: str, network: str | None) -> str | None:
    """The address at which the seller was last paid: on this network, or else on any."""
    query = LAST_PAYEE.replace(" ORDER BY", " AND network = :network ORDER BY") if network else LAST_PAYEE
    row = db.execute(query, {"seller": origin, "wallet": wallet, "network": network}).fetchone()
    return row["pay_to"] if row else None


def has_delivered(db: Transaction, endpoint: str, offer: Offer, seconds: int) -> bool:
    row = db.execute(
        f"SELECT 1 {_DELIVERIES} AND created_at >= ? AND pay_to = ? AND amount = ? AND network = ? LIMIT 1",
        (endpoint, db.now_ms - seconds * 1000, offer.pay_to, offer.amount, offer.network),
    )
    return row.fetchone() is not None


def track_record(db: Transaction, endpoints: Collection[str], days: int) -> TrackRecord:
    """Our record with one endpoint. `endpoints` holds its URLs and templates, which must all be on one host."""
    rows = db.execute(
        f"SELECT * {_FAILURES} ORDER BY id DESC",
        {"host": urls.host(urls.parse(next(iter(endpoints)))), "since": db.now_ms - days * 86_400_000},
    )
    failures = [entry_of(row) for row in rows if any(_is_about(row["subject"], each) for each in endpoints)]
    if not failures:
        return TrackRecord([], has_delivered=False)
    newest = f"SELECT id {_DELIVERIES} ORDER BY created_at DESC LIMIT 1"
    subjects = {*endpoints, *(entry.payment.subject for entry in failures[:_MAX_FAILURES])}
    last = max((row["id"] for subject in subjects for row in db.execute(newest, (subject,))), default=0)
    return TrackRecord([entry for entry in failures if entry.id > last][:_MAX_FAILURES], has_delivered=bool(last))


def _is_about(subject: str, endpoint: str) -> bool:
    """Whether a payment's subject names this endpoint. The subject is either a URL or a template."""
    return urls.route(subject) == urls.route(endpoint) or urls.fits(subject, endpoint)
